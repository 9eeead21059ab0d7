//! Finds entries for people to read.

use std::time::Duration;

use futures_util::{Stream, stream};
use sea_orm::sea_query::{Expr, Func, LikeExpr, Order};
use sea_orm::{ColumnTrait, EntityTrait, ExprTrait};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::entry::{Column, Entity};
use super::postings::{Exact, Field};
use super::selection::Selection;
use super::{Entry, action};
use crate::access::Caller;
use crate::database::rows::audit_head;
use crate::ids::{EnvironmentId, OrganizationId, RunId};
use crate::paging::{Page, Paging};
use crate::time::Time;
use crate::{Error, Gatehouse, Result, json};

const DEFAULT_PERIOD: Duration = Duration::from_secs(24 * 3600);
const EVENTS_PER_READ: u64 = 1000;
const SEARCHED: [Column; 6] =
    [Column::Subject, Column::Actor, Column::Action, Column::Target, Column::Rule, Column::Payload];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    /// Part of the subject, in any case.
    pub subject: Option<String>,
    /// Part of the actor, in any case.
    pub actor: Option<String>,
    /// Part of the target, in any case.
    pub target: Option<String>,
    /// Part of the subject, actor, action, target, rule or payload, in any case.
    pub search: Option<String>,
    /// The id of an agent, step, user or key.
    pub caller_id: Option<uuid::Uuid>,
    /// The whole target, such as `connection/tool`.
    pub tool: Option<String>,
    /// Only the outcomes of calls to tools and models: the entries that cost reports sum.
    pub outcomes: Option<bool>,
    /// An action, or its beginning and then `*`.
    pub action: Option<String>,
    /// `allow`, `approve` or `deny`.
    pub decision: Option<String>,
    pub environment_id: Option<EnvironmentId>,
    pub run_id: Option<RunId>,
    /// By default 24 hours before `ts_to`, unless `run_id` or `after` is given.
    pub ts_from: Option<Time>,
    pub ts_to: Option<Time>,
    /// Only entries before this sequence number.
    pub before: Option<i64>,
    /// Only entries after this sequence number.
    pub after: Option<i64>,
}

/// An audit entry as the API shows it.
#[derive(Debug, Serialize, ToSchema)]
pub struct AuditEvent {
    /// The entry's sequence number in its organization's chain.
    pub id: i64,
    pub ts: Time,
    pub organization: OrganizationId,
    pub environment_id: Option<EnvironmentId>,
    pub event_type: String,
    pub subject: String,
    pub actor: String,
    pub action: String,
    /// The same as `action`.
    pub action_field: String,
    pub object_type: String,
    pub target: String,
    pub decision: Option<String>,
    /// The rule that decided: its policy, effect and pattern.
    pub rule_id: Option<String>,
    /// Within a plan, the plan's run.
    pub run_id: Option<RunId>,
    /// Within a plan, the single tool call's.
    pub call_id: Option<RunId>,
    /// The payload.
    #[schema(value_type = Value)]
    pub details: Option<Box<RawValue>>,
    /// The same as `details`.
    #[schema(value_type = Value)]
    pub event_data: Option<Box<RawValue>>,
    /// The ids that the entry concerns.
    #[schema(value_type = Object)]
    pub context: Box<RawValue>,
    pub hash: String,
}

impl From<Entry> for AuditEvent {
    fn from(entry: Entry) -> Self {
        let event_type = match entry.action.as_str() {
            action::RUN => "run_started".into(),
            action::RUN_SUCCEEDED => "run_succeeded".into(),
            action::RUN_FAILED => "run_failed_error".into(),
            action::RUN_UNKNOWN => "run_failed_unexpected".into(),
            action::RUN_CANCELLED => "run_cancelled".into(),
            action::RUN_DENIED => match entry.payload_field::<String>("code").as_deref() {
                Some("invalid_arguments") => "run_denied_validation".into(),
                Some("rate_limited" | "too_many_calls") => "run_denied_rate_limit".into(),
                Some("unknown_tool" | "tool_unavailable") => "run_denied_sync_status".into(),
                _ => "run_denied_policy".into(),
            },
            event if entry.run_id.or(entry.parent_run_id).is_some() => event.replace('.', "_"),
            change => format!("api.{change}"),
        };
        let details = entry.payload.and_then(|payload| RawValue::from_string(payload).ok());
        let context = serde_json::json!({
            "organization_id": entry.organization_id, "environment_id": entry.environment_id,
            "caller_id": entry.caller_id, "run_id": entry.parent_run_id.or(entry.run_id),
        });
        Self {
            id: entry.sequence,
            ts: entry.time,
            organization: entry.organization_id,
            environment_id: entry.environment_id,
            event_type,
            subject: entry.subject,
            actor: entry.actor,
            object_type: entry.action.split('.').next().unwrap_or_default().into(),
            action_field: entry.action.clone(),
            action: entry.action,
            target: entry.target,
            decision: entry.decision,
            rule_id: entry.rule,
            run_id: entry.parent_run_id.or(entry.run_id),
            call_id: entry.parent_run_id.and(entry.run_id),
            event_data: details.clone(),
            details,
            context: json::raw(&context),
            hash: hex::encode(entry.hash),
        }
    }
}

impl AuditFilter {
    pub(super) fn with_default_period(mut self) -> Self {
        if self.ts_from.is_none() && self.run_id.is_none() && self.after.is_none() {
            self.ts_from = Some(self.ts_to.unwrap_or_else(Time::now).before(DEFAULT_PERIOD));
        }
        self
    }
}

impl Entry {
    pub(super) fn payload_field<T: serde::de::DeserializeOwned>(&self, key: &str) -> Option<T> {
        json::Object::parse(self.payload.as_deref()?)?.read(key)
    }
}

impl Gatehouse {
    /// Newest first.
    pub async fn search_audit(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        mut filter: AuditFilter,
        paging: Paging,
    ) -> Result<Page<AuditEvent>> {
        let head = self.head_for(caller, organization).await?;
        let before = filter.before.take();
        let page =
            self.matching(&head, filter.with_default_period()).await?.page(&self.database, before, paging).await?;
        Ok(page.with(|entries| entries.into_iter().map(Into::into).collect()))
    }

    /// Every matching entry, oldest first, in batches. It reads the entries themselves, and never the index.
    pub(super) async fn stream_audit(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        filter: AuditFilter,
    ) -> Result<impl Stream<Item = Result<Vec<AuditEvent>>> + use<>> {
        let matching = self.matching(&self.head_for(caller, organization).await?, filter).await?;
        let database = self.database.clone();
        Ok(stream::try_unfold(matching, move |mut rest| {
            let database = database.clone();
            async move {
                let next =
                    rest.restrict(Entry::select()).order_by(Column::Sequence, Order::Asc).limit(EVENTS_PER_READ).take();
                let entries = database.read(&next, Entry::from_row).await?;
                let Some(last) = entries.last() else { return Ok(None) };
                rest.first = last.sequence + 1;
                Ok(Some((entries.into_iter().map(Into::into).collect(), rest)))
            }
        }))
    }

    /// One entry, as it is stored.
    pub async fn audit_entry(&self, caller: &Caller, organization: OrganizationId, sequence: i64) -> Result<Entry> {
        self.head_for(caller, organization).await?;
        let entry = Entity::find_by_id((organization, sequence)).one(&self.database.reader).await?;
        entry.ok_or_else(|| Error::not_found("audit entry", sequence))
    }

    pub(super) async fn matching(&self, head: &audit_head::Model, filter: AuditFilter) -> Result<Selection> {
        if filter.ts_from.zip(filter.ts_to).is_some_and(|(from, to)| from > to) {
            return Err(Error::invalid("ts_from", "the period begins after its end"));
        }
        let mut matching = Selection::whole(head).before(filter.before);
        matching.first = filter.after.map_or(1, |after| Ord::max(after, 0).saturating_add(1));
        if let Some(from) = filter.ts_from {
            matching.first = Ord::max(matching.first, self.first_sequence_since(head, from).await?);
        }
        if let Some(to) = filter.ts_to.filter(|to| *to < head.time) {
            matching =
                matching.before(Some(self.first_sequence_since(head, to.after(Duration::from_micros(1))).await?));
        }
        if let Some(run) = filter.run_id {
            let mut entries = self.entries_of_runs(head.organization_id, vec![run]).await?;
            entries.extend(self.entries_under(head.organization_id, run).await?);
            matching.conditions.push(Column::Sequence.is_in(entries.iter().map(|entry| entry.sequence)));
        }
        let parts: [(&[Column], _); 4] = [
            (&[Column::Subject], filter.subject),
            (&[Column::Actor], filter.actor),
            (&[Column::Target], filter.target),
            (&SEARCHED, filter.search),
        ];
        matching.conditions.extend(parts.into_iter().filter_map(|(columns, part)| {
            let part = part?;
            columns.iter().map(|column| self.contains(*column, &part)).reduce(Expr::or)
        }));
        let outcomes = action::OUTCOMES.into_iter().chain(action::MODEL_OUTCOMES).map(Into::into);
        let exact = [
            filter.tool.map(|tool| Exact::AnyOf(Field::Target, vec![tool])),
            filter.caller_id.map(|id| Exact::Id(Field::Caller, id)),
            filter.action.map(|action| match action.strip_suffix('*') {
                Some(start) => Exact::StartingWith(Field::Action, start.into()),
                None => Exact::AnyOf(Field::Action, vec![action]),
            }),
            filter.decision.map(|decision| Exact::AnyOf(Field::Decision, vec![decision.to_lowercase()])),
            filter.environment_id.map(|id| Exact::Id(Field::Environment, id.0)),
            filter.outcomes.filter(|only| *only).map(|_| Exact::AnyOf(Field::Action, outcomes.collect())),
        ];
        matching.exact.extend(exact.into_iter().flatten());
        Ok(matching)
    }

    fn contains(&self, column: Column, part: &str) -> Expr {
        let literal = part.to_ascii_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_");
        // SQLite's LIKE ignores case by itself.
        let text = if self.database.is_sqlite() { Expr::col(column) } else { Func::lower(Expr::col(column)).into() };
        text.like(LikeExpr::new(format!("%{literal}%")).escape('!'))
    }

    /// In the order of the chain.
    pub(super) async fn entries_of_runs(&self, organization: OrganizationId, runs: Vec<RunId>) -> Result<Vec<Entry>> {
        self.entries_where(organization, Column::RunId.is_in(runs)).await
    }

    /// All that a run of a plan, or of the agent, has done.
    pub(crate) async fn entries_under(&self, organization: OrganizationId, run: RunId) -> Result<Vec<Entry>> {
        self.entries_where(organization, Column::ParentRunId.eq(run)).await
    }

    async fn entries_where(&self, organization: OrganizationId, is_of_run: Expr) -> Result<Vec<Entry>> {
        // Asked by run alone: given the organization too, SQLite would walk the whole chain.
        let mut entries = self.database.read(&Entry::select().and_where(is_of_run).take(), Entry::from_row).await?;
        entries.retain(|entry| entry.organization_id == organization);
        entries.sort_by_key(|entry| entry.sequence);
        Ok(entries)
    }
}
