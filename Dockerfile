FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
# tini collects the processes that a stdio server leaves behind.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home gatehouse \
    && install --directory --owner gatehouse --group gatehouse --mode 700 /data
COPY --from=build /source/target/release/gatehouse /usr/local/bin/
USER 10001:10001
WORKDIR /home/gatehouse
ENV GATEHOUSE_DATA=/data GATEHOUSE_LISTEN=0.0.0.0:8000
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=60s CMD ["gatehouse", "health"]
ENTRYPOINT ["tini", "--", "gatehouse"]
CMD ["serve"]
