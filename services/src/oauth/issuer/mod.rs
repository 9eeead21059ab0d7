//! The installation's identity provider: signing in through it, and taking its JWTs as credentials.

mod bearer;
mod claims;
mod keys;
mod sign_in;

use std::str::FromStr;

pub use keys::IssuerKeys;
use secrecy::SecretString;
use url::Url;

use crate::access::Role;
use crate::upstream::Egress;

pub struct IdentityProvider {
    pub issuer: String,
    /// With it, people sign in to the dashboard through the provider.
    pub client: Option<SignInClient>,
    /// With it, the provider's JWTs for this audience are credentials.
    pub audience: Option<String>,
    /// In place of the one that the provider's metadata names.
    pub jwks_uri: Option<Url>,
    pub groups_claim: String,
    pub roles: Vec<RoleMapping>,
    pub agents: Vec<AgentMapping>,
}

pub struct SignInClient {
    pub id: String,
    pub secret: Option<SecretString>,
    /// By default `openid email profile`, and `groups` if the provider offers it.
    pub scopes: Option<String>,
}

/// `GROUP=ROLE` or `GROUP=ORGANIZATION/ROLE`. The group `*` is everyone.
#[derive(Clone)]
pub struct RoleMapping {
    group: String,
    organization: Option<String>,
    role: Role,
}

/// `SUBJECT=AGENT` or `SUBJECT=ORGANIZATION/ENVIRONMENT/AGENT`.
#[derive(Clone)]
pub struct AgentMapping {
    subject: String,
    organization: Option<String>,
    environment: Option<String>,
    agent: String,
}

impl FromStr for RoleMapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (group, target) = text.trim().rsplit_once('=').ok_or("write GROUP=ROLE or GROUP=ORGANIZATION/ROLE")?;
        let (organization, role) = target.rsplit_once('/').map_or((None, target), |(name, role)| (Some(name), role));
        Ok(Self { group: group.into(), organization: organization.map(Into::into), role: role.parse()? })
    }
}

impl FromStr for AgentMapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write SUBJECT=AGENT or SUBJECT=ORGANIZATION/ENVIRONMENT/AGENT";
        let (subject, target) = text.trim().rsplit_once('=').ok_or(FORM)?;
        let (organization, environment, agent) = match *target.split('/').collect::<Vec<_>>() {
            [agent] => (None, None, agent),
            [organization, environment, agent] => (Some(organization.into()), Some(environment.into()), agent),
            _ => return Err(FORM),
        };
        Ok(Self { subject: subject.into(), organization, environment, agent: agent.into() })
    }
}

impl IdentityProvider {
    /// Refuses settings that could never work.
    pub fn check(&self) -> Result<(), &'static str> {
        if !Url::parse(&self.issuer).is_ok_and(|url| super::is_secure(&url)) {
            Err("OIDC_ISSUER must be an https URL, or an http URL on loopback")
        } else if self.client.is_none() && self.audience.is_none() {
            Err("OIDC_ISSUER needs OIDC_CLIENT_ID for signing in, or OIDC_AUDIENCE for accepting JWTs")
        } else if self.audience.is_none() && !self.agents.is_empty() {
            Err("OIDC_AGENTS needs OIDC_AUDIENCE")
        } else {
            Ok(())
        }
    }

    /// The provider's host, if people sign in through it.
    pub fn sign_in_host(&self) -> Option<String> {
        self.client.as_ref().and(Url::parse(&self.issuer).ok()).map(|url| url.authority().into())
    }
}

/// Whoever runs the installation has named the provider.
fn egress() -> Egress {
    Egress { is_trusted: true, ..Egress::default() }
}
