//! A connection's `auth`: what is valid, and where it lets Gatehouse go.

use http::HeaderName;
use url::{Position, Url};

use crate::database::rows::connection;
use crate::files::{AuthMode, AuthSpec};
use crate::ids::{ConnectionId, OrganizationId};
use crate::oauth::fetch::Reach;
use crate::upstream::Egress;
use crate::{Error, Result};

/// The transport sets these.
const RESERVED_HEADERS: [&str; 8] =
    ["host", "content-length", "content-type", "transfer-encoding", "connection", "upgrade", "via", "accept"];

#[derive(PartialEq)]
pub struct Terms {
    pub organization: OrganizationId,
    pub connection: ConnectionId,
    /// With its secret filled in.
    pub auth: AuthSpec,
    pub url: Url,
    /// How to name the server where it does not name itself. A browser may see this, so it holds no secret.
    pub resource: String,
    egress: Egress,
}

impl Terms {
    pub fn new(row: &connection::Model, auth: AuthSpec, url: &Url, egress: &Egress) -> Self {
        let has_secret_path = row.spec.url.iter().filter_map(|url| url.split('?').next()).any(|url| url.contains("${"));
        let resource = url[..if has_secret_path { Position::AfterPort } else { Position::AfterPath }].into();
        let (organization, connection) = (row.organization_id, row.id);
        Self { organization, connection, auth, url: url.clone(), resource, egress: egress.clone() }
    }

    /// The addresses that whoever defined the connection wrote, unlike those that some document names.
    fn written(&self) -> impl Iterator<Item = Url> {
        let authorities = [&self.auth.issuer, &self.auth.token_url].into_iter().flatten();
        authorities.flat_map(|url| Url::parse(url)).chain([self.url.clone()])
    }
}

impl Reach for Terms {
    /// The superuser's trust does not pass to the hosts that a server names.
    fn egress_to(&self, url: &Url) -> Egress {
        let is_trusted = self.egress.is_trusted && self.written().any(|written| written.host() == url.host());
        Egress { is_trusted, ..self.egress.clone() }
    }

    fn allows_plain_http(&self, url: &Url) -> bool {
        self.written().any(|written| written.origin() == url.origin())
    }
}

pub fn check_auth(auth: &AuthSpec) -> Result<()> {
    let fault = |field: &str, message: &str| Err(Error::invalid(format!("auth.{field}"), message));
    let (is_key, is_own) = (auth.mode == AuthMode::PersonalKey, auth.mode == AuthMode::ClientCredentials);
    let fields = [
        ("client_id", auth.client_id.is_some(), !is_key),
        ("client_secret", auth.client_secret.is_some(), !is_key),
        ("scopes", !auth.scopes.is_empty(), !is_key),
        ("issuer", auth.issuer.is_some(), !is_key),
        ("token_url", auth.token_url.is_some(), is_own),
        ("header", auth.header.is_some(), is_key),
    ];
    if let Some((field, ..)) = fields.into_iter().find(|(_, is_given, belongs)| *is_given && !belongs) {
        return fault(field, "does not belong to this mode");
    }
    if is_own && auth.client_secret.is_none() {
        return fault("client_secret", "client credentials need one");
    }
    if auth.client_secret.is_some() && auth.client_id.is_none() {
        return fault("client_id", "a client_secret needs one");
    }
    if auth.client_id.as_ref().is_some_and(|id| id.is_empty() || id.contains("${")) {
        return fault("client_id", "must be written out, since it is no secret");
    }
    let is_plain =
        |url: Url| matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none();
    for (field, url) in [("issuer", &auth.issuer), ("token_url", &auth.token_url)] {
        if url.as_ref().is_some_and(|url| url.contains("${") || !Url::parse(url).is_ok_and(is_plain)) {
            return fault(field, "must be an http:// or https:// URL, written out and with no login");
        }
    }
    let is_free = |name: HeaderName| !RESERVED_HEADERS.contains(&name.as_str()) && !name.as_str().starts_with("mcp-");
    if auth.header.as_ref().is_some_and(|name| !name.parse().is_ok_and(is_free)) {
        return fault("header", "is not the name of a header that may carry a key");
    }
    Ok(())
}
