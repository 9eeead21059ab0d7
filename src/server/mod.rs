//! Runs the server: one port for every door.

mod assets;
mod connections;
mod guard;
mod monitoring;
mod operations;
pub mod request;
mod router;
pub mod telemetry;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gatehouse_services::Gatehouse;
use gatehouse_services::access::Caller;
use gatehouse_services::configuration::ApplyOptions;
use gatehouse_services::installation::{DataFolder, Settings};
use gatehouse_services::models::{ProviderKind, VendorKey};
use secrecy::{ExposeSecret, SecretString};
use telemetry::Traces;
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::cli::{ConfigurationFile, Target, say};

#[derive(clap::Args)]
pub struct Options {
    /// The address to listen on
    #[arg(long, env = "GATEHOUSE_LISTEN", default_value = "127.0.0.1:8000", value_name = "ADDRESS")]
    listen: String,
    /// A configuration file to apply at the start
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Serve two organizations with made-up data, from a folder of their own
    #[arg(long, conflicts_with = "config")]
    pub demo: bool,
    /// The address at which people and clients reach Gatehouse through a proxy
    #[arg(long, env = "GATEHOUSE_PUBLIC_URL", value_name = "URL")]
    public_url: Option<Url>,
    /// How long an MCP call waits for approval before its client is told to repeat it
    #[arg(long, env = "GATEHOUSE_HOLD_SECONDS", default_value_t = 45, value_name = "SECONDS")]
    hold_seconds: u16,
    /// Let anyone make an account and found an organization
    #[arg(long, env = "GATEHOUSE_OPEN_REGISTRATION", value_parser = clap::builder::BoolishValueParser::new())]
    open_registration: bool,
    /// Other web origins whose scripts may call the API and MCP
    #[arg(long, env = "CORS_ALLOWED_ORIGINS", value_delimiter = ',', value_name = "ORIGINS")]
    cors_allowed_origins: Vec<String>,
    #[command(flatten)]
    identity_provider: Box<crate::oauth::ProviderOptions>,
    #[command(flatten)]
    operations: Box<operations::Operations>,
}

pub async fn serve(options: Options, data: DataFolder, target: &Target) -> Result<()> {
    let file = options.config.as_deref().map(|path| ConfigurationFile::read(path, target)).transpose()?;
    let listener =
        TcpListener::bind(&options.listen).await.with_context(|| format!("cannot listen on {}", options.listen))?;
    let listen = listener.local_addr()?;
    let local_url = format!(
        "http://{}",
        if listen.ip().is_unspecified() { SocketAddr::from((Ipv4Addr::LOCALHOST, listen.port())) } else { listen }
    );
    let public_url = match &options.public_url {
        Some(url) if url.path() != "/" || !url.origin().is_tuple() => {
            bail!("the public URL must be a bare origin, such as https://gatehouse.example")
        }
        Some(url) => url.origin().ascii_serialization(),
        None => local_url.clone(),
    };
    let guard = guard::Guard::new(listen, &public_url, &options.cors_allowed_origins)?;
    let stop = stop_on_signal()?;
    let ((database_url, master_key), operations, traces) = (database_and_key(), *options.operations, Traces::start()?);
    let settings = Settings {
        data,
        database_url,
        master_key,
        vendor_keys: vendor_keys()?,
        listen,
        public_url,
        hold: Duration::from_secs(options.hold_seconds.into()),
        open_registration: options.open_registration,
        identity_provider: options.identity_provider.into_provider()?,
        max_calls: operations.max_calls as usize,
        retention: operations.retention,
        checkpoint_file: operations.checkpoint_file,
        checkpoint_url: operations.checkpoint_url,
        metrics_token: variable("GATEHOUSE_METRICS_TOKEN").map(Into::into),
        tracer: traces.as_ref().map(Traces::tracer),
    };
    crate::demo::check_folder(&settings, options.demo)?;
    let (house, superuser) =
        stop.run_until_cancelled(Gatehouse::open(settings)).await.context("stopped while starting")??;
    let prepared = async {
        let guide = if options.demo { Some(crate::demo::furnish(&house, &superuser).await?) } else { None };
        prepare(&house, &superuser, file, &local_url).await?;
        guide.iter().try_for_each(|guide| say!("{guide}"))
    };
    let (prepared, mut deadline) = (prepared.await, Instant::now());
    if prepared.is_ok() {
        let serving = connections::serve(listener, router::service(house.clone(), guard), house.draining.clone());
        let serving = tokio::spawn(serving);
        stop.cancelled().await;
        house.draining.cancel();
        deadline = Instant::now() + Duration::from_secs(operations.drain_seconds.into());
        _ = timeout_at(deadline, serving).await;
    }
    let stopped = house.stop(deadline).await;
    if let Some(traces) = traces {
        traces.finish().await;
    }
    prepared.and(stopped.map_err(Into::into))
}

/// An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn database_and_key() -> (Option<SecretString>, Option<SecretString>) {
    (variable("DATABASE_URL").map(Into::into), variable("SECRETSTORE_FERNET_KEY").map(Into::into))
}

async fn prepare(
    house: &Arc<Gatehouse>,
    superuser: &Caller,
    file: Option<ConfigurationFile>,
    local_url: &str,
) -> Result<()> {
    if let Some(file) = file {
        let applied = house
            .apply(superuser, file.document.clone(), ApplyOptions { no_wait: true, ..ApplyOptions::default() })
            .await;
        let applied = applied.map_err(|error| file.locate(error))?;
        applied.notes.iter().chain(&applied.overrides).for_each(|note| tracing::warn!("{note}"));
    }
    let link = house.sign_in_link(superuser, None).await?;
    let Settings { data, public_url, .. } = &house.settings;
    data.save_address(local_url)?;
    say!("Gatehouse is listening on {local_url}, with its data in {}", data.0.display())?;
    say!("  MCP endpoint:  {public_url}/mcp")?;
    say!("  Sign in, once: {}", link.expose_secret())
}

/// From the variables that the vendors' own SDKs read.
fn vendor_keys() -> Result<Vec<VendorKey>> {
    let mut keys = Vec::new();
    for (kind, vendor) in [(ProviderKind::Anthropic, "ANTHROPIC"), (ProviderKind::Openai, "OPENAI")] {
        let variable = |suffix| variable(&format!("{vendor}_{suffix}"));
        let Some(key) = variable("API_KEY") else { continue };
        let base_url = variable("BASE_URL")
            .map(|url| url.parse())
            .transpose()
            .with_context(|| format!("{vendor}_BASE_URL is no URL"))?;
        keys.push(VendorKey { kind, key: key.into(), base_url });
    }
    Ok(keys)
}

/// Cancelled by SIGTERM or Ctrl-C.
pub fn stop_on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    #[cfg(unix)]
    for kind in [tokio::signal::unix::SignalKind::terminate(), tokio::signal::unix::SignalKind::interrupt()] {
        let (mut signal, stop) = (tokio::signal::unix::signal(kind)?, stop.clone());
        tokio::spawn(async move { signal.recv().await.map(|()| stop.cancel()) });
    }
    #[cfg(not(unix))]
    tokio::spawn({
        let stop = stop.clone();
        async move { tokio::signal::ctrl_c().await.map(|()| stop.cancel()) }
    });
    Ok(stop)
}
