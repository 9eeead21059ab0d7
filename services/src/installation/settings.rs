//! What the person who runs an installation can set.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;
use url::{Host, Url};

use super::DataFolder;

pub struct Settings {
    pub data: DataFolder,
    /// PostgreSQL. Without it the database is SQLite, in the data folder.
    pub database_url: Option<SecretString>,
    /// Without it the key is made on a first start, and kept in the data folder.
    pub master_key: Option<SecretString>,
    pub vendor_keys: Vec<crate::models::VendorKey>,
    pub listen: SocketAddr,
    /// Where people and clients reach the gateway, with no slash at the end. Links begin with it.
    pub public_url: String,
    /// How long an MCP call waits for approval before its client is told to repeat it.
    pub hold: Duration,
    /// Anyone may make an account and found an organization.
    pub open_registration: bool,
    pub identity_provider: Option<crate::oauth::IdentityProvider>,
    /// The size of the [room](crate::room) for calls in progress.
    pub max_calls: usize,
    /// How long payloads are kept. Without it, for good.
    pub retention: Option<Duration>,
    pub checkpoint_file: Option<PathBuf>,
    pub checkpoint_url: Option<Url>,
    /// Reads `/metrics`, and nothing else.
    pub metrics_token: Option<SecretString>,
    pub tracer: Option<opentelemetry::global::BoxedTracer>,
}

impl Settings {
    /// Whether the URL plainly leads to this gateway. One that does so by another name is caught by `Via`.
    pub(crate) fn is_own(&self, url: &Url) -> bool {
        let listening = self.listen.ip();
        let is_this_host = match url.host() {
            Some(Host::Domain(name)) => name == "localhost" && (listening.is_loopback() || listening.is_unspecified()),
            Some(Host::Ipv4(ip)) => listening == ip || (ip.is_loopback() && listening.is_unspecified()),
            Some(Host::Ipv6(ip)) => listening == ip || (ip.is_loopback() && listening.is_unspecified()),
            None => false,
        };
        let is_public = Url::parse(&self.public_url).is_ok_and(|public| public.origin() == url.origin())
            && matches!(url.path().split('/').nth(1), Some("" | "mcp"));
        is_public || (is_this_host && url.port_or_known_default() == Some(self.listen.port()))
    }
}
