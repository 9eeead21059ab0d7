//! Decides on a call and writes the decision down, before anything happens.

use std::sync::Arc;
use std::time::Duration;

use super::judge::{Cleared, Judge};
use super::limits::{Folded, Slot};
use super::requester::Who;
use super::{Call, Refusal, RefusalCode, Requester};
use crate::access::TokenScope;
use crate::audit::{Entry, Payload, Recorded, action};
use crate::catalog::LiveTool;
use crate::ids::RunId;
use crate::policy::Effect;
use crate::snapshot::Snapshot;
use crate::{Gatehouse, Result};

/// Each further attempt needs another change to land in the moment between deciding and committing.
const MAX_DECISIONS: usize = 50;
const FOLD_PERIOD: Duration = Duration::from_secs(1);
/// A call that comes just after a start waits this long for its server's first listing.
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(5);

pub struct Admission {
    pub snapshot: Arc<Snapshot>,
    pub tool: Option<Arc<LiveTool>>,
    pub verdict: Result<Admitted, Refusal>,
}

/// A call whose entry is on disk.
pub struct Admitted {
    pub cleared: Cleared,
    pub slot: Slot,
    /// The header of that entry.
    pub start: Entry,
}

impl Gatehouse {
    pub(super) async fn admit(&self, requester: &Requester, call: &Call, run: RunId) -> Result<Admission> {
        let mut snapshot = self.snapshot_knowing(requester, &call.tool).await?;
        // Kept across attempts, so that deciding again does not count as calling again.
        let mut slot = None;
        for _ in 0..MAX_DECISIONS {
            let who = requester.in_snapshot(&snapshot)?;
            let judge = Judge { snapshot: &snapshot, requester, who: &who };
            let tool = judge.find_tool(&call.tool);
            let verdict = self.decide(&judge, tool.clone(), call, &mut slot);
            let tool = tool.ok().cloned();
            let entry = self.opening_entry(&judge, tool.as_deref(), call, run, verdict.as_ref());
            if let Err(refusal) = &verdict
                && refusal.is_for_a_limit()
            {
                self.record_folded(entry);
                return Ok(Admission { verdict: Err(refusal.clone()), tool, snapshot });
            }
            let start = entry.header();
            let verdict = match (self.audit.record_decision(entry, snapshot.version).await, verdict) {
                (Ok(Recorded::Stale), _) => {
                    snapshot = self.fresh_snapshot(requester.organization).await?;
                    continue;
                }
                (_, Err(refusal)) => Err(refusal),
                (Ok(Recorded::Durably), Ok(cleared)) => {
                    slot.take().map(|slot| Admitted { cleared, slot, start }).ok_or_else(unrecorded)
                }
                (Err(_), Ok(_)) => Err(unrecorded()),
            };
            return Ok(Admission { snapshot, tool, verdict });
        }
        Ok(Admission { snapshot, tool: None, verdict: Err(unrecorded()) })
    }

    fn decide(
        &self,
        judge: &Judge,
        tool: Result<&Arc<LiveTool>, Refusal>,
        call: &Call,
        slot: &mut Option<Slot>,
    ) -> Result<Cleared, Refusal> {
        let Who { party, limits, .. } = judge.who;
        let judged = judge
            .requester
            .require_scope(TokenScope::Run)
            .map_err(|error| Refusal::new(RefusalCode::InsufficientScope, error.to_string()))
            .and_then(|()| judge.call(tool?, call.arguments()))
            .and_then(|cleared| match cleared.decision.effect {
                Effect::Allow => Ok(cleared),
                _ => Err(Refusal::for_approval(cleared.decision)),
            });
        match &judged {
            Ok(_) if slot.is_none() => *slot = Some(self.meters.begin_call(party.id, *limits)?),
            Ok(_) => {}
            Err(_) => self.meters.count_denial(party.id, *limits)?,
        }
        // A complaint about the arguments may name one of their keys.
        judged.map_err(|refusal| Refusal {
            message: judge.snapshot.catalog.redactor.text(&refusal.message).into(),
            ..refusal
        })
    }

    fn opening_entry(
        &self,
        judge: &Judge,
        tool: Option<&LiveTool>,
        call: &Call,
        run: RunId,
        verdict: Result<&Cleared, &Refusal>,
    ) -> Entry {
        let redactor = &judge.snapshot.catalog.redactor;
        let payload = Payload::new().with("tool_id", &tool.map(|tool| tool.row.id)).with_redacted(
            "arguments",
            call.arguments().get(),
            redactor,
        );
        let target = tool.map_or_else(|| redactor.text(&call.tool), |tool| tool.full_name.as_str().into());
        let draft =
            |action, payload| Entry::draft(judge.requester.organization, &judge.who.party, action, &target, payload);
        let entry = match verdict {
            Ok(Cleared { decision, .. }) => {
                let entry =
                    draft(action::RUN, payload).decided(Effect::Allow, decision.rule.as_ref().map(|rule| &*rule.label));
                Entry { instance_id: Some(self.audit.instance_id), ..entry }
            }
            Err(refusal) => {
                let payload = payload.with("code", &refusal.code).with("reason", &refusal.message);
                draft(action::RUN_DENIED, payload).decided(Effect::Deny, refusal.rule.as_deref())
            }
        };
        Entry { environment_id: Some(judge.requester.environment), run_id: Some(run), ..entry }
    }

    /// The first refusal is recorded at once, and those that follow as one counted entry a second.
    fn record_folded(&self, entry: Entry) {
        let meter = self.meters.of(entry.caller_id);
        match &mut meter.lock().folding {
            Some(folded) => return *folded = Folded { count: folded.count + 1, last: Some(entry) },
            idle => *idle = Some(Folded::default()),
        }
        self.audit.record_soon(entry.counted(1));
        let Some(house) = self.me.upgrade() else { return };
        self.background.spawn(async move {
            loop {
                house.stopping.run_until_cancelled(tokio::time::sleep(FOLD_PERIOD)).await;
                let folding = &mut meter.lock().folding;
                let Some(Folded { count, last: Some(last) }) = folding.take() else { return };
                *folding = Some(Folded::default());
                house.audit.record_soon(last.counted(count));
            }
        });
    }

    async fn snapshot_knowing(&self, requester: &Requester, tool: &str) -> Result<Arc<Snapshot>> {
        let snapshot = self.snapshot_for_calls(requester.organization).await?;
        if snapshot.catalog.exposed_as(requester.environment, tool).is_some() {
            return Ok(snapshot);
        }
        let candidates = snapshot.catalog.connections.values().filter(|connection| {
            let row = &connection.row;
            row.environment_id == requester.environment
                && tool.strip_prefix(&row.name).is_some_and(|rest| rest.starts_with(['/', '_']))
        });
        Self::until_discovered(candidates, DISCOVERY_PATIENCE).await;
        self.snapshot_for_calls(requester.organization).await
    }
}

fn unrecorded() -> Refusal {
    Refusal::new(
        RefusalCode::AuditUnavailable,
        "Gatehouse could not write its audit log, so the call was not sent. Try again later.".into(),
    )
}
