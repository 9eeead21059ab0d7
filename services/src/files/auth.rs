//! How a connection signs in to its server, as `gatehouse.yaml` and the REST API spell it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::lenient;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuthMode {
    /// Gatehouse gets tokens as itself.
    ClientCredentials,
    /// An admin signs in once, for every caller.
    Shared,
    /// Each person signs in for their own calls.
    Personal,
    /// Each person gives a key for their own calls.
    PersonalKey,
}

/// OAuth, or each person's own key, for an HTTP server.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthSpec {
    pub mode: AuthMode,
    /// A client that is registered at the authorization server. Without one, Gatehouse registers itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// It goes into the secret store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<String>,
    /// In place of those that the server asks for.
    #[serde(default, deserialize_with = "lenient::list", skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// The authorization server, in place of the one that the server names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// For client credentials, at an authorization server that publishes no metadata.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_url: Option<String>,
    /// The header for a personal key, in place of `Authorization: Bearer`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
}

impl AuthMode {
    pub fn is_personal(self) -> bool {
        matches!(self, Self::Personal | Self::PersonalKey)
    }
}

impl std::fmt::Debug for AuthSpec {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("AuthSpec").field("mode", &self.mode).finish_non_exhaustive()
    }
}

impl super::ConnectionSpec {
    /// Where the client's secret is sent, if the connection says so.
    pub(crate) fn authorities(&self) -> [Option<&String>; 2] {
        self.auth.as_ref().map(|auth| [auth.issuer.as_ref(), auth.token_url.as_ref()]).unwrap_or_default()
    }
}
