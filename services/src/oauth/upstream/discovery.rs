//! Finds the authorization server of an MCP server, and makes Gatehouse known there.

use std::sync::LazyLock;

use http::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, Request};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::terms::Terms;
use crate::Gatehouse;
use crate::ids::ConnectionId;
use crate::oauth::authority::{Client, Metadata};
use crate::oauth::fetch::{self, Fetched};
use crate::protocol::headers;

pub struct Discovered {
    pub server: Metadata,
    /// The resource indicator.
    pub resource: String,
    /// What the connection, or else its server, asks for.
    pub scope: String,
}

/// RFC 9728.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Vec<String>,
}

/// A parameter of the `WWW-Authenticate` challenge.
pub fn challenged(headers: &HeaderMap, name: &str) -> Option<String> {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]+))"#).expect("the pattern is valid")
    });
    let challenges = headers.get_all(WWW_AUTHENTICATE).iter().flat_map(|challenge| challenge.to_str());
    let found = challenges
        .flat_map(|it| PARAMETER.captures_iter(it))
        .find(|found| found.get(1).is_some_and(|key| key.as_str().eq_ignore_ascii_case(name)))?;
    Some(found.get(2).or(found.get(3))?.as_str().into())
}

impl Terms {
    pub async fn discover(&self) -> Fetched<Discovered> {
        let chosen_scope = Some(self.auth.scopes.join(" ")).filter(|scope| !scope.is_empty());
        if let Some(token_url) = &self.auth.token_url {
            let server = Metadata { token_endpoint: token_url.parse().ok(), ..Metadata::default() };
            return Ok(Discovered { server, resource: self.resource.clone(), scope: chosen_scope.unwrap_or_default() });
        }
        let challenge = self.challenge().await;
        let described = self.resource_metadata(challenged(&challenge, "resource_metadata")).await?;
        let server = match self.auth.issuer.as_ref().or(described.authorization_servers.first()) {
            Some(issuer) => {
                Metadata::discover(self, issuer).await?.ok_or_else(|| format!("{issuer:.200} publishes no metadata"))?
            }
            None => self.own_authorization_server().await?,
        };
        Ok(Discovered {
            server,
            scope: chosen_scope.or(challenged(&challenge, "scope")).unwrap_or(described.scopes_supported.join(" ")),
            resource: if described.resource.is_empty() { self.resource.clone() } else { described.resource },
        })
    }

    /// The headers with which the server refuses a stranger.
    async fn challenge(&self) -> HeaderMap {
        let request = Request::post("/").header(CONTENT_TYPE, headers::JSON).header(ACCEPT, headers::JSON_OR_EVENTS);
        let body = json!({"jsonrpc": "2.0", "id": 0, "method": "tools/list"}).to_string();
        fetch::send(self, &self.url, request, body).await.map(|reply| reply.headers).unwrap_or_default()
    }

    /// Empty if the server has none.
    async fn resource_metadata(&self, named: Option<String>) -> Fetched<ResourceMetadata> {
        let well_known = |path: &str| self.url.join(&format!("/.well-known/oauth-protected-resource{path}")).ok();
        let mut candidates = match named.and_then(|url| Url::parse(&url).ok()) {
            Some(named) => vec![named],
            None => [self.url.path().trim_end_matches('/'), ""].into_iter().filter_map(well_known).collect(),
        };
        candidates.dedup();
        for url in candidates {
            let Some(found) = fetch::document::<ResourceMetadata>(self, &url).await? else { continue };
            // Otherwise a server could have Gatehouse fetch it a token for another.
            let covers_server = |resource: Url| {
                let within = format!("{}/", resource.path().trim_end_matches('/'));
                resource.origin() == self.url.origin() && format!("{}/", self.url.path()).starts_with(&within)
            };
            return match Url::parse(&found.resource).is_ok_and(covers_server) {
                true => Ok(found),
                false => Err("the server's metadata describes another resource".into()),
            };
        }
        Ok(ResourceMetadata::default())
    }

    /// Under MCP 2025-03-26 a server is its own, and needs no metadata.
    async fn own_authorization_server(&self) -> Fetched<Metadata> {
        let issuer = self.url.origin().ascii_serialization();
        Ok(Metadata::discover(self, &issuer).await?.unwrap_or_else(|| Metadata {
            authorization_endpoint: self.url.join("/authorize").ok(),
            token_endpoint: self.url.join("/token").ok(),
            registration_endpoint: self.url.join("/register").ok(),
            code_challenge_methods_supported: vec!["S256".into()],
            issuer,
            ..Metadata::default()
        }))
    }
}

impl Gatehouse {
    /// Each connection has its own, so that one authorization server's code cannot be passed off as another's.
    pub fn upstream_redirect(&self, connection: ConnectionId) -> String {
        format!("{}/linked/servers/{connection}/callback", self.settings.public_url)
    }

    /// Gatehouse's client metadata document for a connection. It does not tell whether the connection exists.
    pub fn client_document(&self, connection: ConnectionId) -> Value {
        let mut document = self.client_metadata(connection, "none");
        document.insert("client_id".into(), self.client_document_url(connection).into());
        document.into()
    }

    fn client_document_url(&self, connection: ConnectionId) -> String {
        format!("{}/oauth/clients/{connection}", self.settings.public_url)
    }

    fn client_metadata(&self, connection: ConnectionId, auth_method: &str) -> serde_json::Map<String, Value> {
        let kind = if self.settings.public_url.starts_with("https:") { "web" } else { "native" };
        let fields = [
            ("client_name", json!("Gatehouse")),
            ("application_type", json!(kind)),
            ("redirect_uris", json!([self.upstream_redirect(connection)])),
            ("grant_types", json!(["authorization_code", "refresh_token"])),
            ("response_types", json!(["code"])),
            ("token_endpoint_auth_method", json!(auth_method)),
        ];
        fields.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    /// The connection's own client, without its secret; else the metadata document; else a new registration.
    pub(super) async fn client_at(&self, terms: &Terms, server: &Metadata) -> Fetched<Client> {
        #[derive(Deserialize)]
        struct Registered {
            client_id: String,
            client_secret: Option<String>,
            token_endpoint_auth_method: Option<String>,
        }

        if let Some(id) = &terms.auth.client_id {
            return server.client(id, None);
        }
        if server.client_id_metadata_document_supported && self.settings.public_url.starts_with("https:") {
            return server.client(&self.client_document_url(terms.connection), None);
        }
        let advice =
            format!("{:.200} did not register Gatehouse; give the connection an `auth.client_id`", server.issuer);
        let url = server.registration_endpoint.as_ref().ok_or(&advice)?;
        let offered = &server.token_endpoint_auth_methods_supported;
        let mut methods = ["none", "client_secret_basic", "client_secret_post"].into_iter();
        let method = methods.find(|method| offered.iter().any(|it| it == method)).unwrap_or("none");
        let request = fetch::asking_for_json(Request::post("/")).header(CONTENT_TYPE, headers::JSON);
        let body = Value::from(self.client_metadata(terms.connection, method)).to_string();
        let reply = fetch::send(terms, url, request, body).await?;
        let registered = reply.json::<Registered>().filter(|_| reply.status.is_success()).ok_or(advice)?;
        let method = registered.token_endpoint_auth_method.as_deref();
        let secret = registered.client_secret.as_deref().filter(|_| method != Some("none"));
        let client = server.client(&registered.client_id, secret)?;
        Ok(Client { posts_secret: method.map_or(client.posts_secret, |it| it == "client_secret_post"), ..client })
    }
}
