//! Gatehouse as an OAuth 2.1 resource server and authorization server. A grant is a token of an agent, issued to the
//! person who consented, so the gate needs to know nothing more of it.

mod clients;
mod consent;
mod exchange;
mod grants;

pub use clients::ClientMetadata;
pub use consent::{AuthorizationRequest, Choice, Consent, Review};
pub use exchange::{TokenReply, TokenRequest};
pub use grants::{Grant, GrantTerms, end_grants_of};
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use crate::ids::OrganizationId;
use crate::installation::Settings;
use crate::{Error, Gatehouse};

/// Stands for every scope of an agent's token.
const SCOPE: &str = "mcp";
const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];
const AUTH_METHODS: [&str; 3] = ["none", "client_secret_basic", "client_secret_post"];

/// A refusal in OAuth's own words (RFC 6749, 5.2).
#[derive(Debug, Serialize)]
pub struct OAuthError {
    pub error: &'static str,
    pub error_description: String,
}

impl OAuthError {
    pub fn new(error: &'static str, description: impl ToString) -> Self {
        Self { error, error_description: description.to_string() }
    }
}

impl From<Error> for OAuthError {
    fn from(error: Error) -> Self {
        error.log_cause();
        match error {
            Error::Unauthenticated(_) | Error::NotFound(_) => Self::new("invalid_grant", "the grant has ended"),
            _ => Self::new("server_error", error),
        }
    }
}

impl From<sea_orm::DbErr> for OAuthError {
    fn from(cause: sea_orm::DbErr) -> Self {
        Error::from(cause).into()
    }
}

/// One of the gateway's MCP endpoints, as a resource indicator names it (RFC 8707).
#[derive(Default, PartialEq)]
pub struct Audience {
    /// The organization, and the environment's name or id.
    place: Option<(OrganizationId, String)>,
}

impl Audience {
    pub fn parse(settings: &Settings, resource: &str) -> Option<Self> {
        let url = Url::parse(resource).ok().filter(|url| url.fragment().is_none())?;
        (url.origin().ascii_serialization() == settings.public_url).then(|| Self::at(url.path()))?
    }

    fn at(path: &str) -> Option<Self> {
        match *path.trim_end_matches('/').split('/').collect::<Vec<_>>() {
            [""] | ["", "mcp"] => Some(Self::default()),
            ["", "mcp", organization, environment] => {
                Some(Self { place: Some((organization.parse().ok()?, environment.into())) })
            }
            _ => None,
        }
    }

    fn path(&self) -> String {
        self.place
            .as_ref()
            .map_or("/mcp".into(), |(organization, environment)| format!("/mcp/{organization}/{environment}"))
    }

    fn url(&self, settings: &Settings) -> String {
        format!("{}{}", settings.public_url, self.path())
    }
}

impl Gatehouse {
    /// RFC 9728, for the MCP endpoint at this path. It does not tell whether the path's organization exists.
    pub fn resource_metadata(&self, path: &str) -> Option<Value> {
        let audience = Audience::at(path)?;
        Some(json!({
            "resource": audience.url(&self.settings),
            "resource_name": "Gatehouse",
            "authorization_servers": [self.settings.public_url],
            "scopes_supported": [SCOPE],
            "bearer_methods_supported": ["header"],
            "resource_metadata": self.resource_metadata_url(&audience),
        }))
    }

    /// What `WWW-Authenticate` tells a client that was refused at this path, and the scope to ask for.
    pub fn way_to_sign_in(&self, path: &str) -> (String, &'static str) {
        (self.resource_metadata_url(&Audience::at(path).unwrap_or_default()), SCOPE)
    }

    fn resource_metadata_url(&self, audience: &Audience) -> String {
        format!("{}/.well-known/oauth-protected-resource{}", self.settings.public_url, audience.path())
    }

    /// RFC 8414.
    pub fn authorization_server_metadata(&self) -> Value {
        let issuer = &self.settings.public_url;
        json!({
            "issuer": issuer,
            "authorization_endpoint": format!("{issuer}/oauth/authorize"),
            "token_endpoint": format!("{issuer}/oauth/token"),
            "registration_endpoint": format!("{issuer}/oauth/register"),
            "revocation_endpoint": format!("{issuer}/oauth/revoke"),
            "scopes_supported": [SCOPE],
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": GRANT_TYPES,
            "token_endpoint_auth_methods_supported": AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
            "client_id_metadata_document_supported": true,
        })
    }
}
