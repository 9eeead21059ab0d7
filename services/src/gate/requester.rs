//! Who makes a call, and where.

use std::sync::Arc;

use super::Limits;
use crate::access::{Caller, Identity, LiveAgent, Right, StepIdentity, TokenScope};
use crate::audit::Party;
use crate::ids::{AgentId, EnvironmentId, OrganizationId, RunId};
use crate::policy::Principal;
use crate::resource::Named;
use crate::snapshot::Snapshot;
use crate::{Error, Gatehouse, Result};

/// Where a request says that it is aimed. With an agent's token, whatever it says must agree with the token.
#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    pub organization: Option<OrganizationId>,
    /// A name or id.
    pub environment: Option<&'a str>,
    /// The agent that a user or key acts as, by name or id. Never chosen automatically.
    pub agent: Option<&'a str>,
}

#[derive(Clone)]
pub struct Requester {
    pub caller: Caller,
    pub organization: OrganizationId,
    pub environment: EnvironmentId,
    pub(super) acting_as: Option<AgentId>,
    /// What acting as that agent takes: a dry run asks for less than a call.
    pub(super) right: Right,
    /// The call came through a connection that points at this gateway.
    pub(super) is_nested: bool,
    /// The run of the plan, or of the agent, that its calls are part of.
    pub(crate) parent_run: Option<RunId>,
}

/// A requester as one snapshot sees it.
pub struct Who<'a> {
    /// The agent's, or that of the user or key that acts as itself. Limits attach to it.
    pub id: uuid::Uuid,
    pub principal: Principal<'a>,
    /// The caller before `X-Role` narrowed it. Policies must allow both, or narrowing could escape a deny.
    pub unnarrowed: Option<Principal<'a>>,
    pub party: Party,
    pub limits: Limits,
}

impl Gatehouse {
    pub async fn requester(&self, caller: Caller, place: Place<'_>) -> Result<Requester> {
        self.requester_with(caller, place, Right::ActAsAgent).await
    }

    pub(super) async fn requester_with(&self, caller: Caller, place: Place<'_>, right: Right) -> Result<Requester> {
        let (snapshot, environment, acting_as) = match &caller.identity {
            Identity::Agent(token) => {
                if let Some(other) = place.organization.filter(|asked| *asked != token.organization) {
                    return Err(Error::not_found("organization", other));
                }
                let snapshot = self.snapshot_for_calls(token.organization).await?;
                if let Some(other) = place
                    .environment
                    .filter(|asked| !snapshot.environment(Some(asked)).is_ok_and(|found| found.id == token.environment))
                {
                    return Err(Error::not_found("environment", other));
                }
                if place.agent.is_some_and(|asked| !token.agent_in(&snapshot).is_ok_and(|agent| agent.is_called(asked)))
                {
                    return Err(Error::Forbidden("the token belongs to another agent".into()));
                }
                (snapshot, token.environment, None)
            }
            _ => {
                let organization = match place.organization {
                    Some(organization) => organization,
                    None => self.default_organization(&caller).await?,
                };
                let settle = |snapshot: Arc<Snapshot>| {
                    let (environment, acting_as) = place.for_person(&caller, &snapshot, right)?;
                    Ok::<_, Error>((snapshot, environment, acting_as))
                };
                // Whatever is then done checks the caller again, so only a refusal needs the database's word.
                match self.snapshots.get(organization).map(settle) {
                    Some(Ok(settled)) => settled,
                    _ => settle(self.fresh_snapshot(organization).await?)?,
                }
            }
        };
        Ok(Requester {
            caller,
            organization: snapshot.id(),
            environment,
            acting_as,
            right,
            is_nested: false,
            parent_run: None,
        })
    }

    /// For handing a caller something with no new decision: another replica may have revoked its rights.
    pub async fn confirm(&self, requester: &Requester) -> Result<()> {
        requester.in_snapshot(&*self.fresh_snapshot(requester.organization).await?).map(drop)
    }

    /// Counts a request in words against the caller's rate limit, since each may cost a model's call.
    pub(crate) fn count_request(&self, requester: &Requester, snapshot: &Snapshot) -> Result<Party> {
        let who = requester.in_snapshot(snapshot)?;
        let throttled = |refusal: super::Refusal| Error::Throttled {
            message: refusal.message,
            seconds: refusal.retry_after_seconds.unwrap_or(1),
        };
        self.meters.count_call(who.id, who.limits).map(|()| who.party).map_err(throttled)
    }

    /// Reads no database. If it is stale, the audit commit says so.
    pub(super) async fn snapshot_for_calls(&self, organization: OrganizationId) -> Result<Arc<Snapshot>> {
        match self.snapshots.get(organization) {
            Some(snapshot) => Ok(snapshot),
            None => self.fresh_snapshot(organization).await,
        }
    }
}

impl Place<'_> {
    /// The environment of a user or key, and the agent that it acts as, which takes `right`.
    fn for_person(
        self,
        caller: &Caller,
        snapshot: &Snapshot,
        right: Right,
    ) -> Result<(EnvironmentId, Option<AgentId>)> {
        caller.require(snapshot, if self.agent.is_some() { right } else { Right::ReadConfiguration })?;
        match self.agent.map(|agent| find_agent(snapshot, self.environment, agent)).transpose()? {
            Some(agent) => Ok((agent.row.environment_id, Some(agent.row.id))),
            None => Ok((snapshot.environment(self.environment)?.id, None)),
        }
    }
}

/// A name means the agent in the given environment, or else in the first. An id means it anywhere.
fn find_agent<'a>(snapshot: &'a Snapshot, environment: Option<&str>, wanted: &str) -> Result<&'a LiveAgent> {
    let home = snapshot.environment(environment)?.id;
    let by_id = wanted
        .parse()
        .ok()
        .and_then(|id| snapshot.agents.get(&id))
        .filter(|agent| environment.is_none() || agent.row.environment_id == home);
    let by_name =
        || snapshot.agents.values().find(|agent| agent.row.environment_id == home && agent.row.name == wanted);
    by_id.or_else(by_name).ok_or_else(|| Error::not_found("agent", wanted))
}

impl Requester {
    pub fn require_scope(&self, scope: TokenScope) -> Result<()> {
        self.caller.require_scope(scope)
    }

    /// For a call that must be an agent's.
    pub fn require_agent(&self) -> Result<()> {
        if self.acting_as.is_some() || self.caller.is_agent() {
            return Ok(());
        }
        Err(Error::invalid("agent", "is required without an agent's token: Gatehouse never chooses an agent"))
    }

    pub(crate) fn of_step(step: StepIdentity) -> Self {
        let (organization, environment, parent_run) =
            (step.plan.row.organization_id, step.plan.row.environment_id, Some(step.run));
        let caller = Caller::new(Identity::Step(step.into()));
        Self {
            caller,
            organization,
            environment,
            acting_as: None,
            right: Right::ActAsAgent,
            is_nested: false,
            parent_run,
        }
    }

    pub(super) fn step(&self) -> Option<&StepIdentity> {
        if let Identity::Step(step) = &self.caller.identity { Some(step) } else { None }
    }

    pub(crate) fn under(self, run: RunId) -> Self {
        Self { parent_run: Some(run), ..self }
    }

    pub(crate) fn nested(self) -> Self {
        Self { is_nested: true, ..self }
    }

    pub(crate) fn party(&self, snapshot: &Snapshot) -> Result<Party> {
        Ok(self.in_snapshot(snapshot)?.party)
    }

    pub(super) fn named(&self, snapshot: &Snapshot) -> Option<Named> {
        let id = self.acting_as.unwrap_or(self.caller.id().into());
        snapshot.agents.get(&id).map(|agent| Named { id: id.0, name: agent.row.name.clone() })
    }

    /// Checks the credential again, which is how a revocation holds for a call that was decided just before it.
    pub(super) fn in_snapshot<'a>(&'a self, snapshot: &'a Snapshot) -> Result<Who<'a>> {
        let caller = &self.caller;
        let as_agent = |agent: &'a LiveAgent, actor| {
            let party = Party { id: Some(agent.row.id.0), subject: agent.subject.clone(), actor };
            Who { id: agent.row.id.0, principal: agent.principal(), unnarrowed: None, party, limits: agent.limits() }
        };
        let (user, name) = match &caller.identity {
            Identity::Agent(token) => {
                let agent = token.agent_in(snapshot)?;
                return Ok(as_agent(agent, caller.with_claim(token.actor().unwrap_or(&agent.subject))));
            }
            // Limits, approvals and flow control attach to the run, so what one step has read counts for the next.
            Identity::Step(step) => {
                let principal = Principal::Step { name: &step.name };
                return Ok(Who {
                    id: step.run.0,
                    principal,
                    unnarrowed: None,
                    party: step.party.clone(),
                    limits: Limits::default(),
                });
            }
            Identity::User { id, email, .. } => (Some(*id), email),
            Identity::ServiceKey { name, .. } => (None, name),
        };
        if let Some(id) = self.acting_as {
            caller.require(snapshot, self.right)?;
            let agent = snapshot.agents.get(&id).ok_or_else(|| Error::not_found("agent", id))?;
            if !agent.is_enabled() {
                return Err(Error::Forbidden(format!("the agent {} is disabled", agent.row.name)));
            }
            return Ok(as_agent(agent, caller.party().actor));
        }
        let granted = caller.granted_role_in(snapshot).ok_or_else(|| caller.as_stranger_to(snapshot))?;
        let person = |role| Principal::Person { user, name, role };
        let role = granted.min(caller.ceiling);
        Ok(Who {
            id: caller.id(),
            principal: person(role),
            unnarrowed: (role != granted).then(|| person(granted)),
            party: caller.party(),
            limits: Limits::default(),
        })
    }
}
