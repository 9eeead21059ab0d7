//! Remembers which credential asked for an approval, so that it can pass the gate again when nobody presents it.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Requester;
use crate::access::{Caller, CredentialId, Role};
use crate::ids::{AgentId, EnvironmentId, OrganizationId};
use crate::{Gatehouse, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    credential: CredentialId,
    ceiling: Role,
    acting_as: Option<AgentId>,
    is_nested: bool,
    /// Who issued the agent's token, or made the call: their id if it is known, and their name.
    person: (Option<Uuid>, String),
}

impl Origin {
    pub fn has_behind_it(&self, caller: &Caller) -> bool {
        self.person.0 == Some(caller.id()) || self.person.1 == *caller.party().subject
    }

    pub fn is_step(&self) -> bool {
        self.credential == CredentialId::Step
    }

    pub fn is(&self, caller: &Caller) -> bool {
        self.credential == caller.credential()
    }
}

impl Gatehouse {
    pub(super) async fn origin_of(&self, requester: &Requester) -> Result<Origin> {
        let Requester { caller, acting_as, is_nested, .. } = requester;
        let person = match (requester.step(), caller.credential()) {
            (Some(step), _) => step.person.clone(),
            (_, CredentialId::Token(token)) => self.issuer_of(token).await?,
            _ => (Some(caller.id()), caller.party().subject.to_string()),
        };
        Ok(Origin {
            credential: caller.credential(),
            ceiling: caller.ceiling,
            acting_as: *acting_as,
            is_nested: *is_nested,
            person,
        })
    }

    pub(super) async fn requester_from(
        &self,
        origin: &Origin,
        organization: OrganizationId,
        environment: EnvironmentId,
    ) -> Result<Requester> {
        let mut caller = self.holder_of(origin.credential).await?;
        caller.ceiling = origin.ceiling;
        let (acting_as, is_nested) = (origin.acting_as, origin.is_nested);
        Ok(Requester {
            caller,
            organization,
            environment,
            acting_as,
            right: crate::access::Right::ActAsAgent,
            is_nested,
            parent_run: None,
        })
    }
}
