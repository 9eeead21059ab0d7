//! Tries a draft of the policies on the calls that are on the record, and tells which decisions would change.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{Stream, stream};
use sea_orm::ColumnTrait;
use sea_orm::sea_query::Order;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::ApplyOptions;
use super::apply::Applier;
use crate::access::{Caller, Right, Role};
use crate::audit::entry::Column;
use crate::audit::{Entry, action};
use crate::catalog::{Connection, OfferKind};
use crate::files::{ConnectionSpec, Document};
use crate::gate::RefusalCode;
use crate::ids::{AgentId, EnvironmentId, RunId, UserId};
use crate::policy::{Arguments, Effect, Principal, ToolRules};
use crate::resource::find_named;
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

const ENTRIES_PER_READ: i64 = 4000;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct ReplayOptions {
    /// As if the environment's policies that the draft does not name were deleted.
    pub prune: bool,
    /// Only calls from this moment on.
    pub since: Option<Time>,
}

/// One line of a replay's answer. The last is the summary.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplayLine {
    Progress { done: i64, total: i64 },
    Change(ChangedDecision),
    Summary(ReplaySummary),
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ChangedDecision {
    pub sequence: i64,
    pub time: Time,
    pub run_id: Option<RunId>,
    pub subject: String,
    pub tool: String,
    pub was: Effect,
    pub would_be: Effect,
    pub rule: Option<String>,
    /// The stored arguments were cut or redacted, so the real ones might be judged otherwise.
    pub uncertain: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ReplaySummary {
    /// Calls whose arguments are on the record whole.
    pub calls: u64,
    pub changed: u64,
    /// Calls whose stored arguments were cut or redacted. They are not among `calls`.
    pub uncertain_calls: u64,
    pub uncertain_changed: u64,
}

#[derive(Deserialize)]
struct Recorded<'a> {
    #[serde(borrow)]
    arguments: &'a RawValue,
    code: Option<RefusalCode>,
    /// Of all but a tool's call.
    method: Option<&'a str>,
    /// What policy said, where something else asked for the approval.
    policy: Option<Effect>,
    #[serde(default)]
    redacted: bool,
    whole: Option<serde::de::IgnoredAny>,
}

struct Replay {
    draft: Snapshot,
    rules: HashMap<EnvironmentId, HashMap<String, ToolRules>>,
    summary: ReplaySummary,
}

impl Gatehouse {
    /// Replays the whole organization's calls, with the document's policies, tags and tool classes in force.
    pub async fn replay(
        self: &Arc<Self>,
        caller: &Caller,
        document: Document,
        options: ReplayOptions,
    ) -> Result<impl Stream<Item = Result<Vec<ReplayLine>>> + use<>> {
        let organization = self.find_organization(caller, document.organization.as_deref()).await?;
        let head = self.head_for(caller, organization).await?;
        let first = match options.since {
            Some(since) => self.first_sequence_since(&head, since).await?,
            None => 1,
        };
        let replay = Replay {
            draft: self.draft(caller, organization, document, options.prune).await?,
            rules: HashMap::new(),
            summary: ReplaySummary::default(),
        };
        let (database, last) = (self.database.clone(), head.sequence);
        let read = move |from: i64| {
            let calls = Entry::select()
                .and_where(Column::OrganizationId.eq(organization))
                .and_where(Column::Sequence.between(from, last.min(from + ENTRIES_PER_READ - 1)))
                .and_where(Column::Action.is_in(action::OPENINGS))
                .order_by(Column::Sequence, Order::Asc)
                .take();
            let database = database.clone();
            tokio::spawn(async move { database.read(&calls, Entry::from_row).await })
        };
        // The next batch is read while this one is judged.
        Ok(stream::try_unfold(Some((replay, first, read(first))), move |state| {
            let read = read.clone();
            async move {
                let Some((mut replay, from, reading)) = state else { return Ok(None) };
                if from > last {
                    return Ok(Some((vec![ReplayLine::Summary(replay.summary)], None)));
                }
                let (rows, next) = (reading.await.map_err(Error::internal)??, from + ENTRIES_PER_READ);
                let reading = read(next);
                let judging = tokio::task::spawn_blocking(move || {
                    (
                        rows.into_iter()
                            .filter_map(|row| replay.judge(row))
                            .map(ReplayLine::Change)
                            .collect::<Vec<_>>(),
                        replay,
                    )
                });
                let (mut lines, replay) = judging.await.map_err(Error::internal)?;
                lines.push(ReplayLine::Progress { done: next.min(last + 1) - first, total: last + 1 - first });
                Ok(Some((lines, Some((replay, next, reading)))))
            }
        }))
    }

    /// Applies the document in a transaction that is never committed.
    async fn draft(
        &self,
        caller: &Caller,
        organization: crate::ids::OrganizationId,
        mut document: Document,
        prune: bool,
    ) -> Result<Snapshot> {
        let mut change = self.begin_change(caller, organization, Right::Explain).await?;
        let before = change.before.clone();
        let environment = before.environment(document.environment.as_deref())?.id;
        let classes = std::mem::take(&mut document.connections).into_iter().filter_map(|(name, drafted)| {
            let stored = find_named::<Connection>(&before, Some(environment), &name)?.row.spec.0.clone();
            Some((name, ConnectionSpec { tools: drafted.tools, ..stored }))
        });
        let document =
            Document { connections: classes.collect(), providers: Default::default(), webhook: None, ..document };
        let mut applier = Applier::new(&mut change, document.environment.as_deref()).await?;
        if prune {
            applier.prune_policies(&document).await?;
        }
        applier.apply(document, ApplyOptions::default()).await?;
        change.preview().await
    }
}

impl Replay {
    fn judge(&mut self, entry: Entry) -> Option<ChangedDecision> {
        let Entry { sequence, time, run_id, environment_id, caller_id, subject, action, target: tool, payload, .. } =
            entry;
        // A step is allowed by its grants, which no policy changes.
        let recorded: Recorded =
            serde_json::from_str(payload.as_deref().filter(|_| !subject.starts_with("step:"))?).ok()?;
        let was = match action.as_str() {
            action::RUN => Effect::Allow,
            action::APPROVAL_REQUEST => recorded.policy?,
            // No policy would have saved a call that failed its schema or its limit.
            _ => recorded.code.filter(|code| *code == RefusalCode::PolicyDenied).map(|_| Effect::Deny)?,
        };
        let kind = match recorded.method {
            None => OfferKind::Tool,
            Some("prompts/get" | "resources/read") => OfferKind::split(&tool).0,
            Some(_) => return None,
        };
        let (environment, draft) = (environment_id?, &self.draft);
        let rules = self.rules.entry(environment).or_default();
        if !rules.contains_key(&tool) {
            rules.insert(tool.clone(), rules_for(draft, environment, kind, &tool));
        }
        let decision = rules.get(&tool)?.decide(
            principal(draft, caller_id?, &subject),
            &Arguments::parse(recorded.arguments).ok()?,
            time.into(),
        );
        let (uncertain, summary) = (recorded.redacted || recorded.whole.is_some(), &mut self.summary);
        let (calls, changed) = if uncertain {
            (&mut summary.uncertain_calls, &mut summary.uncertain_changed)
        } else {
            (&mut summary.calls, &mut summary.changed)
        };
        *calls += 1;
        if decision.effect == was {
            return None;
        }
        *changed += 1;
        let rule = decision.rule.map(|rule| rule.label.to_string());
        Some(ChangedDecision { sequence, time, run_id, subject, tool, was, would_be: decision.effect, rule, uncertain })
    }
}

/// A tool that has gone since counts as a write.
fn rules_for(draft: &Snapshot, environment: EnvironmentId, kind: OfferKind, full_name: &str) -> ToolRules {
    if let Some(tool) = draft.catalog.offers_in(environment, kind).find(|tool| *tool.full_name == *full_name) {
        return tool.rules(draft).clone();
    }
    draft.rules_for(kind, environment, kind.facts_from(full_name.strip_prefix(kind.prefix()).unwrap_or(full_name)))
}

/// The caller with today's tags or role.
fn principal<'a>(draft: &'a Snapshot, id: Uuid, subject: &'a str) -> Principal<'a> {
    let (kind, name) = subject.split_once(':').unwrap_or_default();
    match kind {
        "agent" => {
            // The subject of one that has been deleted still has its name, before `@organization/environment`.
            let name = name.rsplit_once('@').map_or(name, |(name, _)| name);
            let deleted = Principal::Agent { id: AgentId(id), name, tags: &[] };
            draft.agents.get(&AgentId(id)).map_or(deleted, |agent| agent.principal())
        }
        "user" => Principal::Person {
            user: Some(UserId(id)),
            name,
            role: draft.roles.get(&UserId(id)).copied().unwrap_or(Role::Viewer),
        },
        _ => Principal::Person {
            user: None,
            name,
            role: draft.service_keys.get(&id.into()).and_then(|key| key.role).unwrap_or(Role::Viewer),
        },
    }
}
