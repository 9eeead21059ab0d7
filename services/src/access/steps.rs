//! A step as the gate sees it: a caller with nothing but its grants.

use std::collections::HashMap;
use std::sync::Arc;

use uuid::Uuid;

use crate::audit::Party;
use crate::catalog::LiveTool;
use crate::ids::RunId;
use crate::plan::{Grant, Step};
use crate::plans::LivePlan;
use crate::policy::Terms;
use crate::snapshot::Snapshot;

pub struct StepIdentity {
    pub plan: Arc<LivePlan>,
    pub index: usize,
    pub run: RunId,
    /// `plan/step`
    pub name: String,
    /// The same in every run and version, so that costs add up.
    pub party: Party,
    /// The id and name of whoever started the run, or else published the plan.
    pub person: (Option<Uuid>, String),
    /// How often each grant has been used in this run.
    pub calls: HashMap<String, u32>,
}

impl StepIdentity {
    pub fn party(snapshot: &Snapshot, plan: &LivePlan, step: &Step) -> (String, Party) {
        let (name, environment) = (format!("{}/{}", plan.row.name, step.id), plan.row.environment_id);
        let subject = format!("step:{name}@{}/{}", snapshot.organization.name, snapshot.environment_name(environment));
        let party = Party::new(Some(Uuid::new_v5(&environment.0, name.as_bytes())), subject.into());
        (name, party)
    }

    /// The error is a sentence for the model.
    pub fn grant_for(&self, tool: &LiveTool) -> Result<&Grant, String> {
        let step = self.plan.plan.steps.get(self.index).ok_or("The plan has no such step.")?;
        step.grant_for(&self.plan.row.pinned_tools, &tool.connection.row.name, &tool.row.name, tool.class())
    }

    pub fn has_grants_on(&self, connection: &str) -> bool {
        self.plan.plan.steps.get(self.index).is_some_and(|step| step.servers().any(|server| server == connection))
    }

    /// A profile's limit is for each of its tools.
    pub fn counter(grant: &Grant, tool: &LiveTool) -> String {
        format!("{} {}", grant.label, tool.full_name)
    }

    pub fn check_count(&self, grant: &Grant, tool: &LiveTool) -> Result<(), String> {
        match grant
            .max_calls
            .filter(|most| self.calls.get(&Self::counter(grant, tool)).is_some_and(|calls| calls >= most))
        {
            Some(most) => Err(format!(
                "The grant \"{}\" allows {most} calls in a run, and they are used. [call_limit]",
                grant.label
            )),
            None => Ok(()),
        }
    }

    pub fn approval_terms(&self) -> Terms {
        let plan = &self.plan.plan;
        Terms {
            approvers: plan.approver_roles.iter().map(ToString::to_string).collect(),
            independent: false,
            expires_seconds: plan.approval_timeout_seconds,
        }
    }
}
