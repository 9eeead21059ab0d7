//! The provider's JWT as a credential. It stands for the agent that its subject is mapped to, or else for a person.

use super::AgentMapping;
use crate::access::{Caller, Identity, VerifiedToken};
use crate::ids::AgentId;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

impl Gatehouse {
    pub(crate) async fn holder_of_jwt(&self, jwt: &str) -> Result<Caller> {
        let provider = self.settings.identity_provider.as_ref();
        let Some((provider, audience)) = provider.and_then(|provider| Some((provider, provider.audience.as_ref()?)))
        else {
            return Err(Error::Unauthenticated("this is no token or API key of this Gatehouse".into()));
        };
        let claims = self.issuer_keys.verify(provider, jwt, audience).await?;
        if let Some(mapping) = provider.agents.iter().find(|mapping| mapping.subject == claims.subject()) {
            let token = self.mapped_agent(mapping, claims.seconds("exp"))?;
            return Ok(Caller::new(Identity::Agent(token.into())));
        }
        let issued_at = Time(claims.seconds("iat").saturating_mul(1_000_000)).min(Time::now());
        let person = self.vouched(provider, &claims, claims.groups(&provider.groups_claim), issued_at);
        let mut caller = self.admit_vouched(person, None).await?;
        caller.is_vouched_for = true;
        Ok(caller)
    }

    /// For a call that was approved after its JWT has gone. It holds while some subject is mapped to the agent.
    pub(crate) fn subject_acting_as(&self, agent: AgentId) -> Result<Caller> {
        let mappings = self.settings.identity_provider.iter().flat_map(|provider| &provider.agents);
        let token =
            mappings.flat_map(|mapping| self.mapped_agent(mapping, i64::MAX)).find(|token| token.agent == agent);
        let token = token.ok_or_else(|| Error::Unauthenticated("no subject may act as the agent any more".into()))?;
        Ok(Caller::new(Identity::Agent(token.into())))
    }

    fn mapped_agent(&self, mapping: &AgentMapping, expires_at_second: i64) -> Result<VerifiedToken> {
        let missing = || Error::Unauthenticated(format!("the token's agent, {}, does not exist", mapping.agent));
        let snapshot = self.mapped_organization(mapping.organization.as_deref()).ok_or_else(missing)?;
        let home = snapshot.environment(mapping.environment.as_deref()).map_err(|_| missing())?.id;
        let mut agents = snapshot.agents.values().filter(|agent| agent.row.environment_id == home);
        let agent = agents.find(|agent| agent.is_called(&mapping.agent)).ok_or_else(missing)?;
        let token = VerifiedToken::of_subject(agent, &mapping.subject, expires_at_second);
        token.agent_in(&snapshot)?;
        Ok(token)
    }
}
