//! Who asks for access. A client's id is the URL of its metadata document, or else holds its registration, sealed:
//! anyone may register, and so registering must store nothing.

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::{AUTH_METHODS, GRANT_TYPES, OAuthError};
use crate::oauth::{fetch, is_loopback, is_secure};
use crate::time::Time;
use crate::upstream::Egress;
use crate::{Error, Gatehouse, Result, json};

const PREFIX: &str = "ghc_";
/// The id travels in URLs.
const MAX_REGISTRATION_BYTES: usize = 1500;
/// A browser would run or show these itself, or send them in the clear.
const UNSAFE_SCHEMES: [&str; 11] =
    ["http", "javascript", "vbscript", "data", "blob", "file", "filesystem", "about", "ftp", "ws", "wss"];

/// RFC 7591. Other fields are ignored.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClientMetadata {
    client_id: Option<String>,
    client_name: Option<String>,
    redirect_uris: Vec<String>,
    token_endpoint_auth_method: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Client {
    /// Its own word.
    pub name: String,
    redirects: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_secret: bool,
    /// Keeps two registrations apart.
    nonce: u64,
}

impl Client {
    fn of(metadata: ClientMetadata, has_secret: bool) -> Self {
        let name = metadata.client_name.filter(|name| !name.trim().is_empty());
        let name =
            name.as_deref().unwrap_or("An unnamed client").chars().filter(|c| !c.is_control()).take(80).collect();
        Self { name, redirects: metadata.redirect_uris, has_secret, nonce: rand::random() }
    }

    /// Where the browser may be sent. Only the port of a loopback address may differ from what was registered.
    pub fn redirect(&self, asked: Option<&str>) -> Option<Url> {
        let asked = asked.or(if let [only] = self.redirects.as_slice() { Some(only) } else { None })?;
        let without_port = |text: &str| {
            let mut url = Url::parse(text).ok().filter(is_loopback)?;
            url.set_port(None).ok().map(|()| url)
        };
        let is_asked =
            |known: &String| known == asked || without_port(known).is_some_and(|it| Some(it) == without_port(asked));
        safe_redirect(asked).filter(|_| self.redirects.iter().any(is_asked))
    }
}

fn safe_redirect(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_plain = url.fragment().is_none() && url.username().is_empty() && url.password().is_none();
    (is_plain && (is_secure(&url) || !UNSAFE_SCHEMES.contains(&url.scheme()))).then_some(url)
}

impl Gatehouse {
    pub fn register_client(&self, metadata: ClientMetadata) -> Result<Value, OAuthError> {
        if metadata.redirect_uris.is_empty() || metadata.redirect_uris.iter().any(|uri| safe_redirect(uri).is_none()) {
            let rule =
                "redirect_uris must list https URLs, http URLs on loopback, or an app's own scheme, with no fragment";
            return Err(OAuthError::new("invalid_redirect_uri", rule));
        }
        let method = metadata.token_endpoint_auth_method.clone().unwrap_or_else(|| "client_secret_basic".into());
        if !AUTH_METHODS.contains(&method.as_str()) {
            let rule = format!("token_endpoint_auth_method must be one of {}", AUTH_METHODS.join(", "));
            return Err(OAuthError::new("invalid_client_metadata", rule));
        }
        let client = Client::of(metadata, method != "none");
        let contents = json::text(&client);
        if contents.len() > MAX_REGISTRATION_BYTES {
            return Err(OAuthError::new("invalid_client_metadata", "redirect_uris is too long"));
        }
        let seal = hex::encode(self.keys.seal(&[b"client", contents.as_bytes()]));
        let id = format!("{PREFIX}{}.{seal}", BASE64_URL_SAFE_NO_PAD.encode(contents));
        let mut registered = json!({
            "client_id": id, "client_id_issued_at": Time::now().seconds(), "client_name": client.name,
            "redirect_uris": client.redirects, "token_endpoint_auth_method": method,
            "grant_types": GRANT_TYPES, "response_types": ["code"],
        });
        if let Some(fields) = registered.as_object_mut().filter(|_| client.has_secret) {
            let secret = hex::encode(self.keys.seal(&[b"client secret", id.as_bytes()]));
            fields.extend([("client_secret".into(), secret.into()), ("client_secret_expires_at".into(), 0.into())]);
        }
        Ok(registered)
    }

    fn registered_client(&self, id: &str) -> Option<Client> {
        let (contents, seal) = id.strip_prefix(PREFIX)?.split_once('.')?;
        let contents = BASE64_URL_SAFE_NO_PAD.decode(contents).ok()?;
        let is_ours = self.keys.is_sealed(&[b"client", &contents], &hex::decode(seal).ok()?);
        is_ours.then(|| serde_json::from_slice(&contents).ok())?
    }

    /// A client with a metadata document has no secret, and its document is not read again.
    pub(super) fn check_client(&self, id: &str, secret: Option<&str>) -> Result<(), OAuthError> {
        let is_right = |secret: Vec<u8>| self.keys.is_sealed(&[b"client secret", id.as_bytes()], &secret);
        match self.registered_client(id) {
            Some(client) if client.has_secret && !secret.and_then(|it| hex::decode(it).ok()).is_some_and(is_right) => {
                Err(OAuthError::new("invalid_client", "the client's secret is missing or wrong"))
            }
            None if document_url(id).is_none() => Err(OAuthError::new("invalid_client", "the client_id is unknown")),
            _ => Ok(()),
        }
    }

    pub(super) async fn find_client(&self, id: &str, egress: &Egress) -> Result<Client> {
        if let Some(client) = self.registered_client(id) {
            return Ok(client);
        }
        let fault = |problem: String| Error::invalid("client_id", problem);
        let url =
            document_url(id).ok_or_else(|| fault("is neither registered here nor an https URL with a path".into()))?;
        match fetch::document::<ClientMetadata>(egress, &url).await.map_err(fault)? {
            Some(document) if document.client_id.as_deref() == Some(id) => Ok(Client::of(document, false)),
            Some(_) => Err(fault("its metadata document names another client".into())),
            None => Err(fault("has no metadata document at its URL".into())),
        }
    }
}

/// Only in its plain spelling, so that the consent page shows the host that was asked.
pub fn document_url(id: &str) -> Option<Url> {
    safe_redirect(id).filter(|url| is_secure(url) && url.as_str() == id && url.path() != "/")
}
