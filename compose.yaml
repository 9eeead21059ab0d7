# Copy .env.example to .env and fill it in, then: docker compose up
services:
  gatehouse:
    build: .
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
    # Plain HTTP, so only this machine reaches it. Put a TLS proxy before it for others.
    ports: ["127.0.0.1:8000:8000"]
    env_file: .env
    environment:
      DATABASE_URL: postgres://gatehouse:${POSTGRES_PASSWORD:?set it in .env}@postgres/gatehouse
      SECRETSTORE_FERNET_KEY: ${SECRETSTORE_FERNET_KEY:?set it in .env}
    volumes: ["gatehouse:/data"]
    # Longer than Gatehouse waits for running calls.
    stop_grace_period: 45s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: gatehouse
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since a first start serves the socket alone for a while.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gatehouse]
      interval: 2s
      retries: 30

volumes:
  gatehouse:
  postgres:
