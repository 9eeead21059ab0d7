//! The server's options for an identity provider.

use anyhow::{Result, anyhow};
use gatehouse_services::oauth::{AgentMapping, IdentityProvider, RoleMapping, SignInClient};
use url::Url;

#[derive(clap::Args)]
pub struct ProviderOptions {
    /// The issuer URL of an OpenID Connect provider
    #[arg(long, env = "OIDC_ISSUER", value_name = "URL")]
    oidc_issuer: Option<String>,
    /// Lets people sign in through the provider. Give the client's secret in OIDC_CLIENT_SECRET
    #[arg(long, env = "OIDC_CLIENT_ID", requires = "oidc_issuer", value_name = "ID")]
    oidc_client_id: Option<String>,
    /// The scopes that signing in asks for, with spaces between them
    #[arg(long, env = "OIDC_SCOPES", value_name = "SCOPES")]
    oidc_scopes: Option<String>,
    /// The claim that lists a person's groups
    #[arg(long, env = "OIDC_GROUPS_CLAIM", default_value = "groups", value_name = "CLAIM")]
    oidc_groups_claim: String,
    /// The role of each group: GROUP=ROLE or GROUP=ORGANIZATION/ROLE
    #[arg(long, env = "OIDC_ROLES", value_delimiter = ',', value_name = "MAPPINGS")]
    oidc_roles: Vec<RoleMapping>,
    /// Accepts the provider's JWTs for this audience as credentials
    #[arg(long, env = "OIDC_AUDIENCE", requires = "oidc_issuer", value_name = "AUDIENCE")]
    oidc_audience: Option<String>,
    /// The provider's keys, if it has no discovery document
    #[arg(long, env = "OIDC_JWKS_URI", value_name = "URL")]
    oidc_jwks_uri: Option<Url>,
    /// Subjects whose JWTs act as agents: SUBJECT=AGENT or SUBJECT=ORGANIZATION/ENVIRONMENT/AGENT
    #[arg(long, env = "OIDC_AGENTS", value_delimiter = ',', value_name = "MAPPINGS")]
    oidc_agents: Vec<AgentMapping>,
}

impl ProviderOptions {
    pub fn into_provider(self) -> Result<Option<IdentityProvider>> {
        let given = |value: Option<String>| value.filter(|value| !value.is_empty());
        let Some(issuer) = given(self.oidc_issuer) else { return Ok(None) };
        let secret = given(std::env::var("OIDC_CLIENT_SECRET").ok()).map(Into::into);
        let provider = IdentityProvider {
            issuer,
            client: given(self.oidc_client_id).map(|id| SignInClient { id, secret, scopes: given(self.oidc_scopes) }),
            audience: given(self.oidc_audience),
            jwks_uri: self.oidc_jwks_uri,
            groups_claim: self.oidc_groups_claim,
            roles: self.oidc_roles,
            agents: self.oidc_agents,
        };
        provider.check().map_err(|problem| anyhow!(problem))?;
        Ok(Some(provider))
    }
}
