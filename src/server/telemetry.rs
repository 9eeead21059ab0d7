//! Where logs and traces go.

use std::io::IsTerminal;

use anyhow::{Context, Result, bail};
use opentelemetry::global::{self, BoxedTracer};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::EnvFilter;

use super::variable;

const NAME: &str = "gatehouse";
const DEFAULT_FILTER: &str = "warn,gatehouse=info,sqlx=error";

pub fn start_logging() -> Result<()> {
    let log = |default: &str| {
        let filter = EnvFilter::new(variable("GATEHOUSE_LOG").as_deref().unwrap_or(default));
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr)
    };
    match variable("GATEHOUSE_LOG_FORMAT").as_deref() {
        None | Some("text") => log(DEFAULT_FILTER).with_ansi(std::io::stderr().is_terminal()).init(),
        // A line for each call would flood a terminal, and is what a collector is for.
        Some("json") => log(&format!("{DEFAULT_FILTER},calls=info")).json().flatten_event(true).init(),
        Some(other) => bail!("GATEHOUSE_LOG_FORMAT must be text or json, not {other}"),
    }
    Ok(())
}

pub struct Traces(SdkTracerProvider);

impl Traces {
    /// `None` unless OpenTelemetry's own variables name a collector.
    pub fn start() -> Result<Option<Self>> {
        let setting = |name| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        if setting("ENDPOINT").is_none()
            || variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"))
        {
            return Ok(None);
        }
        if let Some(other) = setting("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
            bail!("Gatehouse sends traces as http/protobuf, usually to port 4318, and not as {other}");
        }
        _ = gatehouse_services::tls_provider().install_default();
        global::set_text_map_propagator(TraceContextPropagator::new());
        let exporter = SpanExporter::builder().with_http().build().context("cannot send traces")?;
        let resource = Resource::builder().with_service_name(variable("OTEL_SERVICE_NAME").unwrap_or(NAME.into()));
        Ok(Some(Self(
            SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build(),
        )))
    }

    pub fn tracer(&self) -> BoxedTracer {
        BoxedTracer::new(Box::new(self.0.tracer(NAME)))
    }

    /// Sends the spans that are still queued.
    pub async fn finish(self) {
        if let Ok(Err(cause)) = tokio::task::spawn_blocking(move || self.0.shutdown()).await {
            tracing::warn!(%cause, "the last spans were not sent");
        }
    }
}
