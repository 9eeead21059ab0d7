//! Finds entries for people to read.

use std::time::Duration;

use futures_util::{Stream, stream};
use sea_orm::sea_query::{Expr, Func, LikeExpr};
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, ExprTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Select,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::entry::{Column, Entity};
use super::{Entry, action};
use crate::access::Caller;
use crate::database::rows::audit_head;
use crate::ids::{EnvironmentId, OrganizationId, RunId};
use crate::paging::{Page, Paging};
use crate::time::Time;
use crate::{Error, Gatehouse, Result, json};

const MAX_COUNTED: u64 = 10_000;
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
        if filter.ts_from.is_none() && filter.run_id.is_none() && filter.after.is_none() {
            filter.ts_from = Some(filter.ts_to.unwrap_or_else(Time::now).before(DEFAULT_PERIOD));
        }
        let before = filter.before.take();
        let page = self.newest_first(self.matching(&head, filter).await?, before, paging).await?;
        Ok(page.with(|entries| entries.into_iter().map(Into::into).collect()))
    }

    /// Every matching entry, oldest first, in batches.
    pub(super) async fn stream_audit(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        filter: AuditFilter,
    ) -> Result<impl Stream<Item = Result<Vec<AuditEvent>>> + use<>> {
        let matching = self.matching(&self.head_for(caller, organization).await?, filter).await?;
        let reader = self.database.reader.clone();
        Ok(stream::try_unfold(0, move |after| {
            let next = matching
                .clone()
                .filter(Column::Sequence.gt(after))
                .order_by_asc(Column::Sequence)
                .limit(EVENTS_PER_READ);
            let reader = reader.clone();
            async move {
                let entries = next.all(&reader).await?;
                let last = entries.last().map(|entry| entry.sequence);
                Ok(last.map(|last| (entries.into_iter().map(Into::into).collect(), last)))
            }
        }))
    }

    pub(super) async fn newest_first(
        &self,
        matching: Select<Entity>,
        before: Option<i64>,
        paging: Paging,
    ) -> Result<Page<Entry>> {
        let (skip, take) = paging.window()?;
        let reader = &self.database.reader;
        let counted = matching
            .clone()
            .select_only()
            .column(Column::Sequence)
            .order_by_desc(Column::Sequence)
            .limit(MAX_COUNTED)
            .into_query();
        let count =
            sea_orm::sea_query::Query::select().expr(Expr::cust("COUNT(*)")).from_subquery(counted, "counted").take();
        let count = sea_orm::ConnectionTrait::query_one(reader, &count)
            .await?
            .map_or(Ok(0), |row| row.try_get_by_index::<i64>(0))? as u64;
        let page = matching.apply_if(before, |page, before| page.filter(Column::Sequence.lt(before)));
        let mut results = page.order_by_desc(Column::Sequence).offset(skip).limit(take + 1).all(reader).await?;
        let has_more = results.len() as u64 > take;
        results.truncate(take as usize);
        let cursor = results.last().map(|entry| entry.sequence);
        Ok(Page { results, count, count_is_exact: count < MAX_COUNTED, has_more, cursor })
    }

    /// One entry, as it is stored.
    pub async fn audit_entry(&self, caller: &Caller, organization: OrganizationId, sequence: i64) -> Result<Entry> {
        self.head_for(caller, organization).await?;
        let entry = Entity::find_by_id((organization, sequence)).one(&self.database.reader).await?;
        entry.ok_or_else(|| Error::not_found("audit entry", sequence))
    }

    pub(super) async fn matching(&self, head: &audit_head::Model, filter: AuditFilter) -> Result<Select<Entity>> {
        let (mut first, mut last) = (filter.after.map_or(1, |after| after.saturating_add(1)), head.sequence);
        last = Ord::min(last, filter.before.map_or(last, |before| before.saturating_sub(1)));
        if let Some(from) = filter.ts_from {
            first = Ord::max(first, self.first_sequence_since(head, from).await?);
        }
        if let Some(to) = filter.ts_to {
            last = Ord::min(last, self.first_sequence_since(head, to.after(Duration::from_micros(1))).await? - 1);
        }
        let mut matching = Entity::find()
            .filter(Column::OrganizationId.eq(head.organization_id))
            .filter(Column::Sequence.between(first, last));
        if let Some(run) = filter.run_id {
            let mut entries = self.entries_of_runs(head.organization_id, vec![run]).await?;
            entries.extend(self.entries_under(head.organization_id, run).await?);
            matching = matching.filter(Column::Sequence.is_in(entries.iter().map(|entry| entry.sequence)));
        }
        Ok(matching
            .apply_if(filter.subject, |all, part| all.filter(contains(Column::Subject, &part)))
            .apply_if(filter.actor, |all, part| all.filter(contains(Column::Actor, &part)))
            .apply_if(filter.target, |all, part| all.filter(contains(Column::Target, &part)))
            .apply_if(filter.search, |all, part| {
                all.filter(SEARCHED.iter().fold(Condition::any(), |any, column| any.add(contains(*column, &part))))
            })
            .apply_if(filter.caller_id, |all, id| all.filter(Column::CallerId.eq(id)))
            .apply_if(filter.tool, |all, tool| all.filter(Column::Target.eq(tool)))
            .apply_if(filter.outcomes.filter(|only| *only), |all, _| {
                all.filter(Column::Action.is_in(action::OUTCOMES.into_iter().chain(action::MODEL_OUTCOMES)))
            })
            .apply_if(filter.action, |all, action| match action.strip_suffix('*') {
                Some(start) => all.filter(Column::Action.starts_with(start)),
                None => all.filter(Column::Action.eq(action)),
            })
            .apply_if(filter.decision, |all, decision| all.filter(Column::Decision.eq(decision.to_lowercase())))
            .apply_if(filter.environment_id, |all, environment| all.filter(Column::EnvironmentId.eq(environment))))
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
        let mut entries = Entity::find().filter(is_of_run).all(&self.database.reader).await?;
        entries.retain(|entry| entry.organization_id == organization);
        entries.sort_by_key(|entry| entry.sequence);
        Ok(entries)
    }

    /// Bisects the chain, which saves every call the cost of an index on time.
    pub(crate) async fn first_sequence_since(&self, head: &audit_head::Model, moment: Time) -> Result<i64> {
        let (mut low, mut high) = (1, head.sequence + 1);
        while low < high {
            let middle = low + (high - low) / 2;
            let probe = Entity::find_by_id((head.organization_id, middle)).select_only().column(Column::Time);
            match probe.into_tuple::<Time>().one(&self.database.reader).await? {
                Some(time) if time < moment => low = middle + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }
}

fn contains(column: Column, part: &str) -> Expr {
    let literal = part.to_ascii_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_");
    Expr::expr(Func::lower(Expr::col(column))).like(LikeExpr::new(format!("%{literal}%")).escape('!'))
}
