//! The guard on whatever Gatehouse fetches for a tenant. It resolves a name once, checks the addresses, and
//! dials the one that it checked.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Uri;
use http_body_util::Full;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use ipnet::IpNet;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use url::Url;

/// Node and uvicorn close an idle connection after five seconds. A call sent into that moment would be lost.
const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(4);
/// A connection keeps its buffer. It also bounds the head of an answer.
const MAX_BUFFER_BYTES: usize = 64 << 10;
const DIAL_PATIENCE: Duration = Duration::from_secs(5);

/// IANA's special-purpose IPv4 ranges, and those within IPv6's global range that lead elsewhere.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.88.99.0/24 \
     192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 168.63.129.16/32 ::/3 4000::/2 8000::/1 2001::/23 2002::/16"
        .split_whitespace()
        .map(|range| range.parse().expect("a valid range"))
        .collect()
});

pub type Client = hyper_util::client::legacy::Client<HttpsConnector<Guarded<Internet>>, Full<Bytes>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Egress {
    /// What a superuser defines may reach any address.
    pub is_trusted: bool,
    /// The private ranges that a superuser has opened to this organization.
    pub opened: Vec<IpNet>,
    /// Host names, globs and ranges. If there are any, the address must also match one.
    pub allowlist: Vec<String>,
}

impl Egress {
    pub fn client(&self, url: &Url) -> Result<Client, String> {
        let connector =
            HttpsConnector::from((Guarded { egress: Arc::new(self.clone()), network: Internet }, tls(url)?));
        let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
        builder.http1_max_buf_size(MAX_BUFFER_BYTES);
        Ok(builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_CONNECTION_LIFE).build(connector))
    }

    pub fn check_allowlist_entry(entry: &str) -> Result<(), String> {
        globset::Glob::new(entry).map(drop).map_err(|cause| cause.to_string())
    }

    fn check(&self, host: &str, address: IpAddr) -> io::Result<()> {
        let address = address.to_canonical();
        let within = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
        let is_listed = |entry: &String| match entry.parse::<IpNet>() {
            Ok(range) => within(&[range]),
            Err(_) => globset::Glob::new(&entry.to_lowercase()).is_ok_and(|glob| glob.compile_matcher().is_match(host)),
        };
        if !self.is_trusted && within(&NOT_PUBLIC) && !within(&self.opened) {
            return Err(io::Error::other(format!("{host} is a private address, which only a superuser can open")));
        }
        if !self.allowlist.is_empty() && !self.allowlist.iter().any(is_listed) {
            return Err(io::Error::other(format!("{host} is not in the connection's egress_allowlist")));
        }
        Ok(())
    }

    async fn connect<N: Network>(&self, network: N, uri: &Uri) -> io::Result<N::Stream> {
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
        let addresses = match host.parse() {
            Ok(literal) => vec![SocketAddr::new(literal, port)],
            Err(_) => network.resolve(host, port).await?,
        };
        let mut failure = io::Error::other(format!("{host} has no address"));
        for address in addresses {
            match async {
                self.check(host, address.ip())?;
                network.dial(address).await
            }
            .await
            {
                Ok(stream) => return Ok(stream),
                Err(cause) => failure = cause,
            }
        }
        Err(failure)
    }
}

#[expect(deprecated, reason = "sqlx links ring already, and aws-lc would add minutes of C to every install")]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The system's roots are loaded once, and only when some URL needs them.
fn tls(url: &Url) -> Result<Arc<ClientConfig>, String> {
    fn config(with_roots: bool) -> Result<Arc<ClientConfig>, rustls::Error> {
        let builder =
            ClientConfig::builder_with_provider(tls_provider().into()).with_safe_default_protocol_versions()?;
        let builder = if with_roots {
            builder.try_with_platform_verifier()?
        } else {
            builder.with_root_certificates(RootCertStore::empty())
        };
        Ok(Arc::new(builder.with_no_client_auth()))
    }
    static WITH_ROOTS: LazyLock<Result<Arc<ClientConfig>, rustls::Error>> = LazyLock::new(|| config(true));
    let config = if url.scheme() == "https" { WITH_ROOTS.clone() } else { config(false) };
    config.map_err(|cause| format!("cannot be reached over TLS: {cause}"))
}

pub fn innermost_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

pub trait Network: Clone + Send + Sync + 'static {
    type Stream: Send;

    fn resolve(&self, host: &str, port: u16) -> impl Future<Output = io::Result<Vec<SocketAddr>>> + Send;
    fn dial(&self, address: SocketAddr) -> impl Future<Output = io::Result<Self::Stream>> + Send;
}

#[derive(Clone)]
pub struct Internet;

impl Network for Internet {
    type Stream = TokioIo<TcpStream>;

    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        Ok(tokio::net::lookup_host((host, port)).await?.collect())
    }

    async fn dial(&self, address: SocketAddr) -> io::Result<Self::Stream> {
        let stream = tokio::time::timeout(DIAL_PATIENCE, TcpStream::connect(address)).await??;
        stream.set_nodelay(true)?;
        Ok(TokioIo::new(stream))
    }
}

/// The connector under every client, so a redirect passes the guard like any other request.
#[derive(Clone)]
pub struct Guarded<N> {
    egress: Arc<Egress>,
    network: N,
}

impl<N: Network> tower_service::Service<Uri> for Guarded<N> {
    type Response = N::Stream;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<N::Stream>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let Self { egress, network } = self.clone();
        Box::pin(async move { egress.connect(network, &uri).await })
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use tower_service::Service;

    use super::*;

    /// Gives each look-up the next of its answers, and opens no socket.
    #[derive(Clone, Default)]
    struct Fake {
        answers: Arc<Mutex<Vec<&'static str>>>,
        dialed: Arc<Mutex<Vec<String>>>,
    }

    impl Network for Fake {
        type Stream = ();

        async fn resolve(&self, _: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
            Ok(self.answers.lock().remove(0).split(' ').map(|ip| SocketAddr::new(ip.parse().unwrap(), port)).collect())
        }

        async fn dial(&self, address: SocketAddr) -> io::Result<()> {
            self.dialed.lock().push(address.ip().to_string());
            Ok(())
        }
    }

    /// Connects once for each answer, or once if there is none, and tells what was dialed.
    async fn dialed(egress: &Egress, url: &str, answers: &[&'static str]) -> Vec<String> {
        let network = Fake { answers: Arc::new(Mutex::new(answers.into())), ..Fake::default() };
        let mut guarded = Guarded { egress: Arc::new(egress.clone()), network: network.clone() };
        for _ in 0..answers.len().max(1) {
            _ = guarded.call(Url::parse(url).unwrap().as_str().parse().unwrap()).await;
        }
        network.dialed.lock().clone()
    }

    #[tokio::test]
    async fn a_tenant_reaches_no_private_address_however_it_is_written() {
        let hosts = "127.0.0.1 2130706433 0x7f.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.0.1 169.254.0.9 100.64.0.1 [::1] [::] \
                     [::ffff:10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::] [fd00::1] [fe80::1]";
        for host in hosts.split_whitespace() {
            let url = format!("http://{host}/mcp");
            assert_eq!(dialed(&Egress::default(), &url, &[]).await, [""; 0], "{host}");
            assert_eq!(dialed(&Egress { is_trusted: true, ..Egress::default() }, &url, &[]).await.len(), 1, "{host}");
        }
    }

    #[tokio::test]
    async fn only_the_checked_address_is_dialed_when_a_name_changes_its_answer() {
        let answers = ["203.0.113.7", "10.0.0.1", "127.0.0.1 2001:db8::7"];
        assert_eq!(dialed(&Egress::default(), "https://shifty.test/", &answers).await, ["203.0.113.7", "2001:db8::7"]);
    }

    #[tokio::test]
    async fn a_superuser_opens_a_range_and_an_allowlist_only_narrows() {
        let opened = Egress { opened: vec!["10.1.0.0/16".parse().unwrap()], ..Egress::default() };
        assert_eq!(dialed(&opened, "http://crm.test/", &["10.1.2.3", "10.2.0.1"]).await, ["10.1.2.3"]);

        let listed = Egress { allowlist: vec!["*.Corp.test".into(), "10.0.0.0/8".into()], ..Egress::default() };
        assert_eq!(dialed(&listed, "http://a.corp.test/", &["203.0.113.7", "10.0.0.1"]).await, ["203.0.113.7"]);
        assert_eq!(dialed(&listed, "http://other.test/", &["203.0.113.7"]).await, [""; 0]);
    }
}
