//! Runs. A run is no row of its own: it is the entries that carry its id, so each fact is written once.

use std::collections::HashMap;

use sea_orm::sea_query::{Expr, Query};
use sea_orm::{ColumnTrait, EntityTrait, ExprTrait, QueryFilter, QuerySelect};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::entry::{Column, Entity};
use super::postings::{Exact, Field};
use super::selection::Selection;
use super::{Entry, action};
use crate::access::{Caller, Right};
use crate::approvals::ApprovalStatus;
use crate::costs::{Money, Spend};
use crate::database::rows::{approval, audit_head, instance};
use crate::ids::{AgentId, ApprovalId, EnvironmentId, OrganizationId, RunId, ToolId};
use crate::json::Object;
use crate::paging::{Page, Paging};
use crate::resource::Named;
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Pending,
    Running,
    Succeeded,
    Failed,
}

/// Finer than the status.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunOutcome {
    AwaitingApproval,
    /// Its caller has not come back for it yet.
    Approved,
    Rejected,
    Expired,
    Running,
    Succeeded,
    Failed,
    Denied,
    Cancelled,
    /// The call may have reached its upstream, and no answer came.
    Unknown,
}

/// The entry that leaves a run in each state.
const STATES: [(&str, RunOutcome, RunStatus); 14] = [
    (action::APPROVAL_REQUEST, RunOutcome::AwaitingApproval, RunStatus::Pending),
    (action::APPROVAL_APPROVE, RunOutcome::Approved, RunStatus::Pending),
    (action::APPROVAL_REJECT, RunOutcome::Rejected, RunStatus::Failed),
    (action::APPROVAL_EXPIRE, RunOutcome::Expired, RunStatus::Failed),
    (action::APPROVAL_CANCEL, RunOutcome::Cancelled, RunStatus::Failed),
    (action::APPROVAL_EXECUTE, RunOutcome::Running, RunStatus::Running),
    (action::RUN, RunOutcome::Running, RunStatus::Running),
    (action::RUN_ASKED, RunOutcome::Running, RunStatus::Running),
    (action::RUN_ANSWERED, RunOutcome::Running, RunStatus::Running),
    (action::RUN_SUCCEEDED, RunOutcome::Succeeded, RunStatus::Succeeded),
    (action::RUN_FAILED, RunOutcome::Failed, RunStatus::Failed),
    (action::RUN_DENIED, RunOutcome::Denied, RunStatus::Failed),
    (action::RUN_CANCELLED, RunOutcome::Cancelled, RunStatus::Failed),
    (action::RUN_UNKNOWN, RunOutcome::Unknown, RunStatus::Failed),
];

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunFilter {
    #[param(inline)]
    pub status: Option<RunStatus>,
    #[param(inline)]
    pub outcome: Option<RunOutcome>,
    pub environment_id: Option<EnvironmentId>,
    pub agent_id: Option<AgentId>,
    /// `connection/tool`
    pub tool: Option<String>,
    /// The cursor of the page before.
    pub before: Option<i64>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Run {
    pub id: RunId,
    pub created_at: Time,
    pub updated_at: Time,
    pub organization_id: OrganizationId,
    pub organization_name: String,
    pub environment_id: Option<EnvironmentId>,
    pub environment_name: String,
    /// Null for a user or key acting as itself.
    pub agent_id: Option<AgentId>,
    pub agent_name: Option<String>,
    pub tool_id: Option<ToolId>,
    pub tool_name: String,
    pub tool_kind: &'static str,
    pub subject: String,
    pub actor: String,
    /// `connection/tool`
    pub target: String,
    pub rule: Option<String>,
    pub status: RunStatus,
    pub outcome: RunOutcome,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub duration_ms: Option<i64>,
    /// The run of the plan, or of the agent, that made this call.
    pub parent_run_id: Option<RunId>,
    pub approval_id: Option<ApprovalId>,
    /// Who approved or rejected it.
    pub decided_by: Option<String>,
    /// How many refusals for a limit this one stands for.
    pub count: Option<u64>,
    #[serde(flatten)]
    pub usage: Usage,
}

/// Null for a call that reported no usage and has no price. The costs are also null if nothing in it is priced.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub total_tokens: Option<u64>,
    pub model_name: Option<String>,
    pub cost_input: Option<Money>,
    pub cost_output: Option<Money>,
    pub cost_total: Option<Money>,
    pub cost_currency: Option<&'static str>,
    /// Tokens of a model with no price. They are in no cost.
    pub unpriced_tokens: Option<u64>,
}

impl From<Option<Spend>> for Usage {
    fn from(spend: Option<Spend>) -> Self {
        let Some(spend) = spend else { return Self::default() };
        let priced = |cost| Some(cost).filter(|_| spend.unpriced_tokens == 0 || spend.cost() > Money::ZERO);
        Self {
            input_tokens: Some(spend.input_tokens),
            output_tokens: Some(spend.output_tokens),
            total_tokens: Some(spend.tokens()),
            cost_input: priced(spend.input_cost),
            cost_output: priced(spend.output_cost),
            cost_total: priced(spend.cost()),
            cost_currency: Some("USD"),
            unpriced_tokens: Some(spend.unpriced_tokens),
            model_name: Some(spend.model.clone()).filter(|model| !model.is_empty()),
        }
    }
}

/// Arguments, results and steps' details are null for a role that may not read the audit log.
#[derive(Debug, Serialize, ToSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub run: Run,
    pub organization: Named,
    pub environment: Option<Named>,
    pub agent: Option<Named>,
    pub tool: Option<Named>,
    pub curated_tool: Option<Named>,
    /// As the audit log keeps them: redacted, and cut if long.
    #[schema(value_type = Value)]
    pub input_json: Option<Box<RawValue>>,
    #[schema(value_type = Value)]
    pub output_json: Option<Box<RawValue>>,
    pub error_text: Option<String>,
    pub steps: Vec<RunStep>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RunStep {
    /// The audit entry's sequence number.
    pub id: i64,
    /// The tool call that it belongs to, if any.
    pub call_id: Option<RunId>,
    /// `check`, `execution`, `success`, `warning`, `error` or `info`.
    pub step_type: &'static str,
    pub action: String,
    pub target: String,
    pub actor: String,
    pub message: String,
    #[schema(value_type = Value)]
    pub details: Option<Box<RawValue>>,
    pub timestamp: Time,
}

impl Gatehouse {
    /// Newest first.
    pub async fn runs(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        filter: RunFilter,
        paging: Paging,
    ) -> Result<Page<Run>> {
        self.runs_in(&*self.authorize(caller, organization, Right::ReadRuns).await?, filter, paging).await
    }

    pub(crate) async fn runs_in(&self, snapshot: &Snapshot, filter: RunFilter, paging: Paging) -> Result<Page<Run>> {
        self.audit.catch_up().await;
        let head = audit_head::Entity::find_by_id(snapshot.id()).one(&self.database.reader).await?;
        let mut matching = Selection::whole(&head.ok_or_else(|| Error::not_found("organization", snapshot.id()))?);
        matching.exact.extend(filter.tool.map(|tool| Exact::AnyOf(Field::Target, vec![tool])));
        matching.exact.extend(filter.agent_id.map(|agent| Exact::Id(Field::Caller, agent.0)));
        let is_wanted = |(_, outcome, status): &&(_, RunOutcome, RunStatus)| {
            filter.outcome.is_none_or(|wanted| wanted == *outcome)
                && filter.status.is_none_or(|wanted| wanted == *status)
        };
        let actions: Vec<_> = STATES.iter().filter(is_wanted).map(|(action, ..)| *action).collect();
        let any_of = |actions: &[&str]| Exact::AnyOf(Field::Action, actions.iter().copied().map(Into::into).collect());
        match STATES.iter().find(is_wanted).map(|(.., status)| status) {
            _ if actions.len() == STATES.len() => matching.exact.push(any_of(&action::OPENINGS)),
            Some(RunStatus::Running) => self.keep_running(snapshot.id(), &mut matching).await?,
            Some(RunStatus::Pending) => matching.conditions.push(self.is_pending(snapshot.id(), actions).await?),
            _ => matching.exact.push(any_of(&actions)),
        }
        matching.exact.extend(filter.environment_id.map(|id| Exact::Id(Field::Environment, id.0)));
        let page = matching.page(&self.database, filter.before, paging).await?;
        let mut stories = HashMap::<_, Vec<_>>::new();
        for entry in
            self.entries_of_runs(snapshot.id(), page.results.iter().filter_map(|entry| entry.run_id).collect()).await?
        {
            stories.entry(entry.run_id).or_default().push(entry);
        }
        Ok(page.with(|entries| {
            entries.iter().filter_map(|entry| Run::told_by(&stories.remove(&entry.run_id)?, snapshot)).collect()
        }))
    }

    pub async fn run_detail(&self, caller: &Caller, organization: OrganizationId, id: RunId) -> Result<RunDetail> {
        let snapshot = self.authorize(caller, organization, Right::ReadRuns).await?;
        self.audit.catch_up().await;
        let mut entries = self.entries_of_runs(organization, vec![id]).await?;
        let run = Run::told_by(&entries, &snapshot).ok_or_else(|| Error::not_found("run", id))?;
        if caller.require(&snapshot, Right::ReadAudit).is_err() {
            entries.iter_mut().for_each(|entry| entry.payload = None);
        }
        let named = |id: Option<uuid::Uuid>, name: &str| id.map(|id| Named { id, name: name.into() });
        Ok(RunDetail {
            organization: snapshot.named(),
            environment: run.environment_id.map(|id| snapshot.named_environment(id)),
            agent: named(run.agent_id.map(|id| id.0), run.agent_name.as_deref().unwrap_or_default()),
            tool: named(run.tool_id.map(|id| id.0), &run.tool_name),
            curated_tool: None,
            input_json: entries.iter().find_map(|entry| entry.payload_field("arguments")),
            output_json: entries.iter().find_map(|entry| entry.payload_field("result")),
            error_text: entries.last().filter(|_| run.status == RunStatus::Failed).and_then(complaint),
            steps: entries.into_iter().map(RunStep::from).collect(),
            run,
        })
    }

    /// The queue knows which runs wait, and each is found by its last entry.
    async fn is_pending(&self, organization: OrganizationId, actions: Vec<&str>) -> Result<Expr> {
        let unused = approval::Entity::find()
            .filter(approval::Column::OrganizationId.eq(organization))
            .filter(approval::Column::Status.is_in(ApprovalStatus::UNUSED));
        let runs = unused
            .select_only()
            .column(approval::Column::RunId)
            .limit(10_000)
            .into_tuple()
            .all(&self.database.reader)
            .await?;
        let last: HashMap<_, _> = self
            .entries_of_runs(organization, runs)
            .await?
            .into_iter()
            .map(|entry| (entry.run_id, entry.sequence))
            .collect();
        Ok(Column::Sequence.is_in(last.into_values()).and(Column::Action.is_in(actions)))
    }

    /// Only the part of the chain that some lease has not settled can hold a running call.
    async fn keep_running(&self, organization: OrganizationId, matching: &mut Selection) -> Result<()> {
        let leases = instance::Entity::find().all(&self.database.reader).await?;
        let settled =
            leases.iter().map(|lease| lease.settled.get(&organization).copied().unwrap_or(0)).min().unwrap_or(0);
        let outcome = Query::select()
            .expr(Expr::cust("1"))
            .from_as(Entity, "later")
            .and_where(Expr::col(("later", Column::RunId)).equals((Entity, Column::RunId)))
            .and_where(Expr::col(("later", Column::Action)).is_in(action::OUTCOMES))
            .take();
        matching.first = settled + 1;
        matching.conditions.push(Column::InstanceId.is_not_null().and(Expr::not_exists(outcome)));
        Ok(())
    }
}

impl Run {
    fn told_by(entries: &[Entry], snapshot: &Snapshot) -> Option<Self> {
        let (first, last) = (entries.first()?, entries.last()?);
        let (_, outcome, status) = *STATES.iter().find(|(action, ..)| *action == last.action)?;
        let agent_name =
            first.subject.strip_prefix("agent:").and_then(|rest| rest.rsplit_once('@')).map(|(name, _)| name);
        let agent_id = first.caller_id.filter(|_| agent_name.is_some()).map(AgentId);
        let current_name = agent_id.and_then(|id| snapshot.agents.get(&id)).map(|agent| agent.row.name.as_str());
        Some(Self {
            id: first.run_id?,
            created_at: first.time,
            updated_at: last.time,
            organization_id: first.organization_id,
            organization_name: snapshot.organization.name.clone(),
            environment_id: first.environment_id,
            environment_name: first.environment_id.map(|id| snapshot.environment_name(id)).unwrap_or_default().into(),
            agent_id,
            agent_name: current_name.or(agent_name).map(Into::into),
            tool_id: first.payload_field("tool_id"),
            tool_name: first.target.split_once('/').map_or(first.target.as_str(), |(_, name)| name).into(),
            tool_kind: "raw",
            subject: first.subject.clone(),
            actor: first.actor.clone(),
            target: first.target.clone(),
            rule: first.rule.clone(),
            status,
            outcome,
            started_at: first.time,
            ended_at: matches!(status, RunStatus::Succeeded | RunStatus::Failed).then_some(last.time),
            duration_ms: last.payload_field("duration_ms"),
            approval_id: first.payload_field("approval_id"),
            decided_by: entries
                .iter()
                .rfind(|entry| [action::APPROVAL_APPROVE, action::APPROVAL_REJECT].contains(&entry.action.as_str()))
                .map(|entry| entry.actor.clone()),
            count: last.payload_field("count"),
            usage: last.payload_field::<Spend>("usage").into(),
            parent_run_id: first.parent_run_id,
        })
    }
}

impl From<Entry> for RunStep {
    fn from(entry: Entry) -> Self {
        let (step_type, message) = match entry.action.as_str() {
            action::RUN => ("check", format!("Allowed by the rule \"{}\".", entry.rule.as_deref().unwrap_or_default())),
            action::RUN_ASKED => ("info", "The server asked the client for input.".into()),
            action::RUN_ANSWERED => ("execution", "The client's answer was sent to the upstream.".into()),
            action::RUN_SUCCEEDED => ("success", "The tool answered.".into()),
            action::RUN_DENIED => ("error", "Denied.".into()),
            action::RUN_FAILED => ("error", "The call failed.".into()),
            action::RUN_CANCELLED => ("warning", "Cancelled.".into()),
            action::RUN_UNKNOWN => ("warning", "Outcome unknown.".into()),
            action::APPROVAL_REQUEST => ("check", "Waiting for approval.".into()),
            action::APPROVAL_APPROVE => ("success", format!("Approved by {}.", entry.actor)),
            action::APPROVAL_REJECT => ("error", format!("Rejected by {}.", entry.actor)),
            action::APPROVAL_EXPIRE => ("warning", "The request expired.".into()),
            action::APPROVAL_CANCEL => ("warning", "The request was cancelled.".into()),
            action::APPROVAL_EXECUTE => ("execution", "Sent to the upstream.".into()),
            other => ("info", other.into()),
        };
        Self {
            id: entry.sequence,
            call_id: entry.run_id,
            step_type,
            message: entry.payload_field("reason").unwrap_or(message),
            details: entry.payload.and_then(|payload| RawValue::from_string(payload).ok()),
            action: entry.action,
            target: entry.target,
            actor: entry.actor,
            timestamp: entry.time,
        }
    }
}

/// Gatehouse's reason, the upstream's error, or the text of the tool's.
fn complaint(entry: &Entry) -> Option<String> {
    let payload = Object::parse(entry.payload.as_deref()?)?;
    let from_upstream = || payload.read::<Object>("error")?.read("message");
    let from_tool = || Some(crate::protocol::text_of(&payload.read::<Object>("result")?));
    payload.read("reason").or_else(from_upstream).or_else(from_tool)
}
