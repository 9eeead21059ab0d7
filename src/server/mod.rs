//! Runs the server: one port for every door.

mod assets;
mod guard;
pub mod request;
mod router;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::ServiceExt;
use axum::serve::ListenerExt;
use gatehouse_services::Gatehouse;
use gatehouse_services::access::Caller;
use gatehouse_services::configuration::ApplyOptions;
use gatehouse_services::installation::{DataFolder, Settings};
use gatehouse_services::models::{ProviderKind, VendorKey};
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::cli::{ConfigurationFile, Target, say};

/// How long a stop waits for requests in progress.
const DRAIN_PATIENCE: Duration = Duration::from_secs(10);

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
    let from_environment = |name| std::env::var(name).ok().filter(|value| !value.is_empty()).map(Into::into);
    let (database_url, master_key) = (from_environment("DATABASE_URL"), from_environment("SECRETSTORE_FERNET_KEY"));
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
    };
    crate::demo::check_folder(&settings, options.demo)?;
    let (house, superuser) = Gatehouse::open(settings).await?;
    let served = async {
        let guide = if options.demo { Some(crate::demo::furnish(&house, &superuser).await?) } else { None };
        prepare(&house, &superuser, file, &local_url).await?;
        guide.iter().try_for_each(|guide| say!("{guide}"))?;
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let serving = axum::serve(listener, router::service(house.clone(), guard).into_make_service());
        tokio::select! {
            served = serving.with_graceful_shutdown(stop.clone().cancelled_owned()) => served?,
            () = async { stop.cancelled().await; house.draining.cancel(); tokio::time::sleep(DRAIN_PATIENCE).await } => {}
        }
        anyhow::Ok(())
    };
    let served = served.await;
    served.and(house.stop().await.map_err(Into::into))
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
        let variable = |suffix| std::env::var(format!("{vendor}_{suffix}")).ok().filter(|value| !value.is_empty());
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
