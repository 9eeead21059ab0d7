//! Somebody else's authorization server, as its client sees it: its metadata and its token endpoint.

use base64::prelude::*;
use http::Request;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::fetch::{self, Fetched, Reach};

/// RFC 8414, and OpenID Connect Discovery.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub issuer: String,
    pub authorization_endpoint: Option<Url>,
    pub token_endpoint: Option<Url>,
    pub userinfo_endpoint: Option<Url>,
    pub jwks_uri: Option<Url>,
    pub registration_endpoint: Option<Url>,
    pub revocation_endpoint: Option<Url>,
    pub code_challenge_methods_supported: Vec<String>,
    pub client_id_metadata_document_supported: bool,
    pub scopes_supported: Vec<String>,
    pub token_endpoint_auth_methods_supported: Vec<String>,
    pub authorization_response_iss_parameter_supported: bool,
}

impl Metadata {
    /// `None` if the issuer publishes none.
    pub async fn discover(reach: &dyn Reach, issuer: &str) -> Fetched<Option<Self>> {
        let base = Url::parse(issuer).map_err(|_| format!("the issuer {issuer:.200} is no URL"))?;
        let path = base.path().trim_end_matches('/');
        let mut paths = vec![
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ];
        paths.dedup();
        Self::first_of(reach, issuer, &base, paths).await
    }

    /// Only this document is sure to name the keys and the user-info endpoint.
    pub async fn of_openid_provider(reach: &dyn Reach, issuer: &str) -> Fetched<Self> {
        let base = Url::parse(issuer).map_err(|_| format!("the issuer {issuer:.200} is no URL"))?;
        let path = format!("{}/.well-known/openid-configuration", base.path().trim_end_matches('/'));
        let found = Self::first_of(reach, issuer, &base, vec![path]).await?;
        found.ok_or_else(|| format!("{issuer} has no OpenID configuration"))
    }

    async fn first_of(reach: &dyn Reach, issuer: &str, base: &Url, paths: Vec<String>) -> Fetched<Option<Self>> {
        for path in paths {
            let mut url = base.clone();
            url.set_path(&path);
            match fetch::document::<Self>(reach, &url).await? {
                Some(found) if found.issuer.trim_end_matches('/') == issuer.trim_end_matches('/') => {
                    return Ok(Some(found));
                }
                Some(_) => return Err(format!("the metadata of {issuer:.200} names another issuer")),
                None => {}
            }
        }
        Ok(None)
    }

    pub fn client(&self, id: &str, secret: Option<&str>) -> Fetched<Client> {
        let token_endpoint =
            self.token_endpoint.clone().ok_or_else(|| format!("{:.200} names no token endpoint", self.issuer))?;
        let offers = |method: &str| self.token_endpoint_auth_methods_supported.iter().any(|offered| offered == method);
        let posts_secret = offers("client_secret_post") && !offers("client_secret_basic");
        Ok(Client { token_endpoint, id: id.into(), secret: secret.map(Into::into), posts_secret })
    }
}

/// Gatehouse's registration at one server. It holds a secret, so it is stored only sealed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    pub token_endpoint: Url,
    pub id: String,
    pub secret: Option<String>,
    pub posts_secret: bool,
}

#[derive(Deserialize)]
pub struct Issued {
    pub access_token: String,
    pub id_token: Option<String>,
    pub refresh_token: Option<String>,
    expires_in: Option<Value>,
}

impl Issued {
    /// Some servers write the number as a string.
    pub fn life(&self) -> Option<std::time::Duration> {
        let seconds = self.expires_in.as_ref()?;
        seconds
            .as_u64()
            .or_else(|| seconds.as_str()?.parse().ok())
            .filter(|it| *it > 0)
            .map(std::time::Duration::from_secs)
    }
}

pub enum NotIssued {
    /// The server said no, and would again.
    Refused(String),
    Unavailable(String),
}

impl std::fmt::Display for NotIssued {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Refused(clause) | Self::Unavailable(clause)) = self;
        formatter.write_str(clause)
    }
}

impl Client {
    pub async fn ask_for_token(&self, reach: &dyn Reach, fields: &[(&str, &str)]) -> Result<Issued, NotIssued> {
        let reply = self.post(reach, &self.token_endpoint, fields).await.map_err(NotIssued::Unavailable)?;
        if let Some(issued) = reply.json::<Issued>().filter(|_| reply.status.is_success()) {
            return Ok(issued);
        }
        let server = self.token_endpoint.origin().ascii_serialization();
        let answer = reply.json::<Value>().unwrap_or_default();
        // Some servers refuse with a 200.
        let is_final = matches!(reply.status.as_u16(), 200 | 400 | 401 | 403);
        Err(match answer.get("error").and_then(Value::as_str).map(error_code) {
            Some(code) if is_final && !["temporarily_unavailable", "server_error", "slow_down"].contains(&code) => {
                NotIssued::Refused(format!("{server} refused to give a token ({code})"))
            }
            _ => NotIssued::Unavailable(format!("{server} answered HTTP {} with no token", reply.status)),
        })
    }

    /// Fields that are empty are left out.
    pub async fn post(&self, reach: &dyn Reach, url: &Url, fields: &[(&str, &str)]) -> Fetched<fetch::Reply> {
        let mut request =
            fetch::asking_for_json(Request::post("/")).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut fields: Vec<(&str, &str)> = fields.iter().copied().filter(|(_, value)| !value.is_empty()).collect();
        match &self.secret {
            Some(secret) if self.posts_secret => fields.extend([("client_id", &*self.id), ("client_secret", secret)]),
            Some(secret) => {
                let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                let login = BASE64_STANDARD.encode(format!("{}:{}", encoded(&self.id), encoded(secret)));
                request = request.header(AUTHORIZATION, format!("Basic {login}"));
            }
            None => fields.push(("client_id", &self.id)),
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        fetch::send(reach, url, request, body).await
    }
}

/// Only a plain code is passed on: any other text might quote a secret, or come from a forged link.
pub fn error_code(said: &str) -> &str {
    let is_plain = said.len() <= 40 && said.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    if is_plain { said } else { "an unknown error" }
}
