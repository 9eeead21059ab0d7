//! OAuth in its three roles: for clients (`server`), with the installation's identity provider (`issuer`), and with
//! upstream servers (`upstream`).

mod authority;
mod fetch;
mod flow;
mod issuer;
mod server;
mod upstream;

pub use flow::{Callback, Departure};
pub(crate) use issuer::IssuerKeys;
pub use issuer::{AgentMapping, IdentityProvider, RoleMapping, SignInClient};
pub(crate) use server::{Audience, GrantTerms, end_grants_of};
pub use server::{
    AuthorizationRequest, Choice, ClientMetadata, Consent, Grant, OAuthError, Review, TokenReply, TokenRequest,
};
pub use upstream::{AccountState, Slot, UpstreamAccount};
pub(crate) use upstream::{Credential, Keyring, PersonalSessions, check_auth, forget_accounts_of, settle_accounts};
use url::{Host, Url};

/// Where a code, a token or a secret may be sent.
fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}

fn is_loopback(url: &Url) -> bool {
    url.scheme() == "http"
        && match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.is_loopback(),
            None => false,
        }
}

/// PKCE's S256.
fn challenge_of(verifier: &str) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, crate::secrets::digest(verifier))
}
