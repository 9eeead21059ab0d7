//! Starting, showing and cancelling the runs of plans.

use std::sync::Arc;

use sea_orm::sea_query::{Expr, OnConflict};
use sea_orm::{
    ColumnTrait, Condition, DatabaseTransaction, DeriveActiveEnum, EntityTrait, EnumIter, IntoActiveModel, Iterable,
    QueryFilter, QuerySelect, QueryTrait, Set,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::LivePlan;
use super::progress::Progress;
use super::store::{RunUpdate, owner};
use crate::access::{Caller, Right};
use crate::audit::{Companion, Entry, Party, Payload, Recorded, RunStep, Usage};
use crate::costs::Spend;
use crate::database::rows::plan_run::{ActiveModel, Column, Entity, Model};
use crate::database::{AsJson, Batches};
use crate::ids::{ApprovalId, EnvironmentId, OrganizationId, PlanVersionId, RunId};
use crate::paging::{Page, Paging};
use crate::resource::Named;
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result, json};

/// An event is stored again with each step of its run.
const MAX_EVENT_BYTES: usize = 1 << 20;
/// The stored progress nests it further.
const MAX_EVENT_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, EnumIter, DeriveActiveEnum)]
#[serde(rename_all = "snake_case")]
#[sea_orm(rs_type = "String", db_type = "Text", rename_all = "snake_case")]
pub enum PlanStatus {
    Queued,
    Running,
    AwaitingApproval,
    Succeeded,
    Failed,
    Cancelled,
    BlockedByPolicy,
}

impl PlanStatus {
    pub(super) const OPEN: [Self; 3] = [Self::Queued, Self::Running, Self::AwaitingApproval];

    pub fn is_over(self) -> bool {
        !Self::OPEN.contains(&self)
    }

    pub(super) fn action(self) -> &'static str {
        match self {
            Self::Queued | Self::Running | Self::AwaitingApproval => "plan.run",
            Self::Succeeded => "plan.run.success",
            Self::Failed => "plan.run.failed",
            Self::Cancelled => "plan.run.cancelled",
            Self::BlockedByPolicy => "plan.run.blocked",
        }
    }
}

/// What started a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    /// `user:EMAIL`, `key:NAME`, `webhook:SOURCE` or `cron`.
    pub actor: String,
    pub person: Option<(Option<Uuid>, String)>,
}

/// What a list shows of a run's progress.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub step: Option<String>,
    pub spend: Spend,
    /// A code and a message.
    pub error: Option<(String, String)>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanRunInput {
    /// A plan's name for its latest version, `NAME@VERSION`, or a version's id.
    pub plan: String,
    /// A name or id; the first by default.
    pub environment: Option<String>,
    /// The event's `data`.
    #[serde(default, deserialize_with = "json::deserialize_data")]
    pub input: Value,
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PlanRunFilter {
    /// A plan's name.
    pub plan: Option<String>,
    #[param(inline)]
    pub status: Option<PlanStatus>,
    pub environment_id: Option<EnvironmentId>,
    /// The cursor of the page before.
    pub before: Option<RunId>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PlanRun {
    /// The run id of all its audit entries.
    pub id: RunId,
    pub created_at: Time,
    pub updated_at: Time,
    pub organization: Named,
    pub environment: Named,
    pub plan: String,
    pub version: Option<String>,
    pub plan_version_id: PlanVersionId,
    pub started_by: String,
    pub status: PlanStatus,
    /// The step that it is at, or that it ended in.
    pub step: Option<String>,
    pub approval_id: Option<ApprovalId>,
    pub error_code: Option<String>,
    pub error: Option<String>,
    #[serde(flatten)]
    pub usage: Usage,
    /// In a single run, for a role that may read the audit log: each step's output.
    pub outputs: Option<Value>,
    /// In a single run: all that has happened, in order.
    pub steps: Vec<RunStep>,
}

/// Declines if a delivery with the same key has started a run.
struct NewRun(Model);

#[async_trait::async_trait]
impl Companion for NewRun {
    async fn write(&self, transaction: &DatabaseTransaction) -> Result<bool> {
        let insert =
            Entity::insert(self.0.clone().into_active_model()).on_conflict(OnConflict::new().do_nothing().to_owned());
        Ok(insert.exec_without_returning(transaction).await? == 1)
    }
}

impl Model {
    pub(super) fn entry(&self, snapshot: &Snapshot, actor: &str, action: &str, payload: Payload) -> Entry {
        let subject = format!(
            "plan:{}@{}/{}",
            self.name,
            snapshot.organization.name,
            snapshot.environment_name(self.environment_id)
        );
        let party = Party { id: None, subject: subject.into(), actor: actor.into() };
        Entry {
            environment_id: Some(self.environment_id),
            parent_run_id: Some(self.id),
            ..Entry::draft(self.organization_id, &party, action, &self.name, payload)
        }
    }

    fn view(self, snapshot: &Snapshot) -> PlanRun {
        let (Report { step, spend, error }, status) = (self.report.0, self.status);
        let (error_code, error) = error.unzip();
        PlanRun {
            id: self.id,
            created_at: self.created_at,
            updated_at: self.updated_at,
            organization: snapshot.named(),
            environment: snapshot.named_environment(self.environment_id),
            plan: self.name,
            version: snapshot.plans.get(&self.plan_version_id).map(|live| live.plan.version.to_string()),
            plan_version_id: self.plan_version_id,
            started_by: self.cause.0.actor,
            status,
            step,
            approval_id: self.waiting_on.filter(|_| status == PlanStatus::AwaitingApproval),
            error_code,
            error,
            usage: Some(spend).into(),
            outputs: None,
            steps: Vec::new(),
        }
    }
}

impl Gatehouse {
    pub async fn start_plan(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        input: PlanRunInput,
    ) -> Result<PlanRun> {
        let snapshot = self.authorize(caller, organization, Right::ActAsAgent).await?;
        let environment = snapshot.environment(input.environment.as_deref())?.id;
        let (name, version) =
            input.plan.split_once('@').map_or((input.plan.as_str(), None), |(name, version)| (name, Some(version)));
        let by_name = || {
            snapshot
                .versions_of(environment, name)
                .find(|live| version.is_none_or(|version| live.plan.version.to_string() == version))
        };
        let plan = name
            .parse()
            .ok()
            .and_then(|id| snapshot.plans.get(&id))
            .or_else(by_name)
            .ok_or_else(|| Error::not_found("plan", &input.plan))?;
        let party = caller.party();
        let cause = Cause { actor: party.actor.to_string(), person: Some((party.id, party.subject.to_string())) };
        let (id, _) =
            self.queue_run(&snapshot, plan, cause, event("manual", "manual", input.input), [None, None]).await?;
        self.plan_run(caller, organization, id).await
    }

    /// The run, and whether it is new. Either of `keys` that an earlier run of the plan has makes this that run.
    pub(super) async fn queue_run(
        &self,
        snapshot: &Snapshot,
        plan: &LivePlan,
        cause: Cause,
        event: Value,
        keys: [Option<&str>; 2],
    ) -> Result<(RunId, bool)> {
        let text = snapshot.catalog.redactor.json(&event.to_string()).into_owned();
        if text.len() > MAX_EVENT_BYTES || json::is_deeper_than(&text, MAX_EVENT_DEPTH) {
            return Err(Error::invalid(
                "input",
                format!("an event may have at most 1 MiB and {MAX_EVENT_DEPTH} levels of nesting"),
            ));
        }
        self.require_room_in_queue(snapshot.id()).await?;
        let (id, now, LivePlan { row: version, .. }) = (RunId::generate(), Time::now(), plan);
        let progress = Progress {
            event: serde_json::from_str(&text).map_err(|cause| Error::invalid("input", cause))?,
            ..Progress::default()
        };
        let [delivery_key, signature_key] = keys.map(|key| {
            key.map(|key| crate::secrets::digest(format!("{}/{}/{key}", version.environment_id, version.name)))
        });
        // Held until the row is stored, so that a rotation of the master key waits for it.
        let vault = self.vault.load_full();
        let row = Model {
            id,
            created_at: now,
            updated_at: now,
            organization_id: snapshot.id(),
            environment_id: version.environment_id,
            name: version.name.clone(),
            plan_version_id: version.id,
            cause: AsJson(cause),
            status: PlanStatus::Queued,
            report: AsJson::default(),
            sealed_progress: vault.seal(&owner(snapshot.id(), id), &json::text(&progress)),
            call_state: None,
            instance_id: None,
            waiting_on: None,
            delivery_key: delivery_key.clone(),
            signature_key: signature_key.clone(),
        };
        let payload = Payload::new()
            .with("version", &plan.plan.version.to_string())
            .with("digest", &plan.plan.digest)
            .with_excerpt("event", &text);
        let entry = row.entry(snapshot, &row.cause.actor, row.status.action(), payload);
        if self.audit.record(entry, None, vec![Arc::new(NewRun(row))]).await? == Recorded::Durably {
            self.workers.wake.notify_one();
            return Ok((id, true));
        }
        let same = Condition::any()
            .add_option(delivery_key.map(|key| Column::DeliveryKey.eq(key)))
            .add_option(signature_key.map(|key| Column::SignatureKey.eq(key)));
        let earlier = Entity::find()
            .filter(same)
            .select_only()
            .column(Column::Id)
            .into_tuple()
            .one(&self.database.reader)
            .await?;
        earlier.map(|id| (id, false)).ok_or_else(|| Error::internal("a run was neither queued nor found"))
    }

    /// Newest first.
    pub async fn plan_runs(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        filter: PlanRunFilter,
        paging: Paging,
    ) -> Result<Page<PlanRun>> {
        let snapshot = self.authorize(caller, organization, Right::ReadRuns).await?;
        let matching = Entity::find()
            .filter(Column::OrganizationId.eq(organization))
            .apply_if(filter.plan, |all, plan| all.filter(Column::Name.eq(plan)))
            .apply_if(filter.status, |all, status| all.filter(Column::Status.eq(status)))
            .apply_if(filter.environment_id, |all, environment| all.filter(Column::EnvironmentId.eq(environment)));
        // These two may hold megabytes, and a list shows neither.
        let is_shown = |column: &Column| !matches!(column, Column::SealedProgress | Column::CallState);
        let matching = matching
            .select_only()
            .columns(Column::iter().filter(is_shown))
            .expr_as(Expr::cust("CAST('' AS TEXT)"), "sealed_progress")
            .expr_as(Expr::cust("CAST(NULL AS TEXT)"), "call_state");
        let page =
            paging.newest_rows(&self.database.reader, matching, Column::Id, filter.before.map(|id| id.0)).await?;
        Ok(page.with(|rows| rows.into_iter().map(|row| row.view(&snapshot)).collect()))
    }

    pub async fn plan_run(&self, caller: &Caller, organization: OrganizationId, id: RunId) -> Result<PlanRun> {
        let snapshot = self.authorize(caller, organization, Right::ReadRuns).await?;
        let row = self.run_row(organization, id).await?;
        self.audit.catch_up().await;
        let mut entries = self.entries_under(organization, id).await?;
        let mut outputs = None;
        if caller.require(&snapshot, Right::ReadAudit).is_ok() {
            let progress = self.vault.load().open(&owner(organization, id), &row.sealed_progress);
            let progress = progress.and_then(|progress| {
                serde_json::from_str::<Progress>(&snapshot.catalog.redactor.json(progress.expose_secret())).ok()
            });
            outputs = progress.map(|progress| progress.outputs.into());
        } else {
            entries.iter_mut().for_each(|entry| entry.payload = None);
        }
        Ok(PlanRun { outputs, steps: entries.into_iter().map(Into::into).collect(), ..row.view(&snapshot) })
    }

    /// Nothing more is sent. A call in flight is cancelled, and a request for approval is withdrawn.
    pub async fn cancel_plan_run(&self, caller: &Caller, organization: OrganizationId, id: RunId) -> Result<PlanRun> {
        let snapshot = self.authorize(caller, organization, Right::ActAsAgent).await?;
        let row = self.run_row(organization, id).await?;
        if !self.cancel_run(&row, &snapshot, &caller.party().actor, Payload::new()).await? {
            return Err(Error::Conflict("the run has ended already".into()));
        }
        self.plan_run(caller, organization, id).await
    }

    /// Whether it was still open.
    pub(super) async fn cancel_run(&self, row: &Model, snapshot: &Snapshot, actor: &str, why: Payload) -> Result<bool> {
        let cancelled = Entity::update_many().set(ActiveModel {
            status: Set(PlanStatus::Cancelled),
            updated_at: Set(Time::now()),
            ..Default::default()
        });
        let cancel = RunUpdate(cancelled.filter(Column::Id.eq(row.id)).filter(Column::Status.is_in(PlanStatus::OPEN)));
        let entry = row.entry(snapshot, actor, PlanStatus::Cancelled.action(), why);
        if self.audit.record(entry, None, vec![Arc::new(cancel)]).await? == Recorded::Stale {
            return Ok(false);
        }
        self.workers.stop(row.id);
        self.withdraw_requests(row.id, actor).await.map(|()| true)
    }

    pub(super) async fn withdraw_requests(&self, id: RunId, actor: &str) -> Result<()> {
        self.cancel_unused_requests(Some(id.0), actor, "Its run was cancelled.").await
    }

    pub(super) async fn run_row(&self, organization: OrganizationId, id: RunId) -> Result<Model> {
        Entity::find_by_id(id)
            .filter(Column::OrganizationId.eq(organization))
            .one(&self.database.reader)
            .await?
            .ok_or_else(|| Error::not_found("run", id))
    }

    pub(crate) async fn forget_ended_runs(&self, before: Time) -> Result<()> {
        let ended = Condition::all().add(Column::Status.is_not_in(PlanStatus::OPEN)).add(Column::UpdatedAt.lt(before));
        Batches::<Entity>::new(Column::Id, ended).delete(&self.database).await
    }
}

/// A CloudEvent around the data.
pub(super) fn event(kind: &str, source: &str, data: Value) -> Value {
    json!({"specversion": "1.0", "id": Uuid::now_v7(), "type": format!("io.gatehouse.{kind}"), "source": source, "time": Time::now(), "data": data})
}
