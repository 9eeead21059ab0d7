//! Remembers which credential asked for an approval, so that it can pass the gate again when nobody presents it.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Requester;
use crate::access::{Caller, CredentialId, Role};
use crate::ids::{AgentId, EnvironmentId, OrganizationId};
use crate::time::Time;
use crate::{Gatehouse, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    credential: CredentialId,
    ceiling: Role,
    acting_as: Option<AgentId>,
    is_nested: bool,
    /// Who issued the agent's token, or made the call: their id if it is known, and their name.
    person: (Option<Uuid>, String),
    /// If that was a service key, the name of the user who made it.
    #[serde(default)]
    key_maker: Option<String>,
}

impl Origin {
    /// A service key counts as the user who made it, whom `key_maker` names if the caller is one.
    pub fn has_behind_it(&self, caller: &Caller, key_maker: Option<&str>) -> bool {
        let is_behind = |name: &str| name == self.person.1.as_str() || self.key_maker.as_deref() == Some(name);
        self.person.0 == Some(caller.id()) || is_behind(&caller.party().subject) || key_maker.is_some_and(is_behind)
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
        let (person, acted_at) = match (requester.step(), caller.credential()) {
            (Some(step), _) => (step.person.clone(), step.plan.row.created_at),
            (_, CredentialId::Token(token)) => {
                let row = self.token_row(token).await?;
                ((row.issued_to.map(|user| user.0), row.issued_by), row.created_at)
            }
            _ => ((Some(caller.id()), caller.party().subject.to_string()), Time::now()),
        };
        let key_maker = self.maker_of_key(requester.organization, person.clone(), acted_at).await?;
        Ok(Origin {
            credential: caller.credential(),
            ceiling: caller.ceiling,
            acting_as: *acting_as,
            is_nested: *is_nested,
            person,
            key_maker,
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
