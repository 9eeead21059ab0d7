//! One call's way through the gate. The decision is written down before anything happens.

use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;

use super::held::Holding;
use super::judge::{Cleared, Judge};
use super::limits::Slot;
use super::{Call, CallReport, Outcome, Permit, Refusal, RefusalCode, Requester};
use crate::access::TokenScope;
use crate::audit::{Companion, Entry, Payload, Recorded, action};
use crate::catalog::LiveTool;
use crate::ids::RunId;
use crate::policy::Effect;
use crate::safeguards::{Exposure, Finding, Label, Reading, ScreeningMode};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::upstream::ProgressSender;
use crate::{Gatehouse, Result};

/// Each further attempt needs something to change in the moment between deciding and committing.
const MAX_DECISIONS: usize = 50;
/// A call that comes just after a start waits this long for its server's first listing.
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(5);

pub struct Passage<'a> {
    pub house: &'a Gatehouse,
    pub requester: &'a Requester,
    pub call: &'a Call,
    pub run_id: RunId,
    pub started_at: Time,
    pub holding: Holding,
    /// Deciding again is not calling again.
    is_counted: bool,
}

pub enum Turn {
    /// What the decision rested on has changed.
    Again,
    Over(Outcome),
}

impl From<Refusal> for Turn {
    fn from(refusal: Refusal) -> Self {
        Self::Over(Outcome::Refused(refusal))
    }
}

/// What is about to be sent, and the entry that must be on disk first.
pub struct Departure<'a> {
    pub tool: &'a LiveTool,
    pub arguments: &'a RawValue,
    pub cleared: Cleared,
    pub entry: Entry,
    pub slot: Slot,
    /// Uses up the approval in the same transaction, while its twins wait their turn.
    pub claim: Option<(Arc<dyn Companion>, tokio::sync::MutexGuard<'a, ()>)>,
}

/// A call that was sent, and what is yet to be recorded of it.
pub struct Arrival {
    pub outcome: Outcome,
    pub entry: Entry,
    /// To commit before the outcome is released.
    pub flagged: Option<Arc<Exposure>>,
}

impl<'a> Passage<'a> {
    pub fn new(house: &'a Gatehouse, requester: &'a Requester, call: &'a Call) -> Self {
        Self {
            house,
            requester,
            call,
            run_id: RunId::generate(),
            started_at: Time::now(),
            holding: Holding::default(),
            is_counted: false,
        }
    }

    pub async fn run(mut self) -> Result<CallReport> {
        let Self { house, requester, call, .. } = self;
        let mut snapshot = house.snapshot_knowing(requester, &call.tool).await?;
        let mut decisions = 0;
        loop {
            decisions += 1;
            let who = requester.in_snapshot(&snapshot)?;
            let judge = Judge { house, snapshot: &snapshot, requester, who: &who };
            let found = judge.find_tool(&call.tool);
            let tool = found.as_ref().ok().map(|tool| tool.as_ref());
            let outcome = match self.turn(&judge, found.clone().map(AsRef::as_ref)).await? {
                Turn::Over(outcome) => outcome,
                Turn::Again if decisions == MAX_DECISIONS => Outcome::Refused(Refusal::unrecorded()),
                Turn::Again => {
                    snapshot = Box::pin(house.fresh_snapshot(requester.organization)).await?;
                    continue;
                }
            };
            let (agent, tool) = (requester.named(&snapshot), tool.map(LiveTool::named));
            return Ok(CallReport {
                run_id: self.run_id,
                agent,
                tool,
                started_at: self.started_at,
                ended_at: Time::now(),
                outcome,
            });
        }
    }

    /// The rarer ways are boxed, which keeps the future of an ordinary call small.
    async fn turn<'j>(&mut self, judge: &Judge<'j>, found: Result<&'j LiveTool, Refusal>) -> Result<Turn> {
        let tool = found.as_ref().ok().copied();
        let refusal = match self.judge(judge, found).await {
            Ok((tool, cleared)) if cleared.needs_approval() || self.holding.request.is_some() => {
                return Box::pin(self.through_approval(judge, tool, cleared)).await;
            }
            Ok((tool, cleared)) => match self.take_slot(judge) {
                Ok(slot) => return self.send_now(judge, tool, cleared, slot).await,
                Err(refusal) => refusal,
            },
            Err(refusal) => refusal,
        };
        Box::pin(self.refuse(judge, tool, refusal)).await
    }

    async fn judge<'j>(
        &self,
        judge: &Judge<'j>,
        found: Result<&'j LiveTool, Refusal>,
    ) -> Result<(&'j LiveTool, Cleared), Refusal> {
        self.requester
            .require_scope(TokenScope::Run)
            .map_err(|error| Refusal::new(RefusalCode::InsufficientScope, error.to_string()))?;
        let tool = found?;
        Ok((tool, judge.call(tool, Some(self.call.arguments())).await?))
    }

    async fn send_now(&self, judge: &Judge<'_>, tool: &LiveTool, cleared: Cleared, slot: Slot) -> Result<Turn> {
        let payload = self.opening_payload(judge, Some(tool), &cleared.findings);
        let entry = self.opening_entry(judge, Some(tool), action::RUN, payload).decided(Effect::Allow, cleared.rule());
        let departure = Departure { tool, arguments: self.call.arguments(), cleared, entry, slot, claim: None };
        Ok(match self.send(judge, departure).await {
            Ok(arrival) => Turn::Over(self.release(arrival, None).await),
            Err(turn) => turn,
        })
    }

    pub fn take_slot(&mut self, judge: &Judge) -> Result<Slot, Refusal> {
        let slot = self.house.meters.take_slot(judge.who.id, judge.who.limits)?;
        self.count(judge).map(|()| slot)
    }

    pub fn count(&mut self, judge: &Judge) -> Result<(), Refusal> {
        if !self.is_counted {
            self.house.meters.count_call(judge.who.id, judge.who.limits)?;
            self.is_counted = true;
        }
        Ok(())
    }

    /// The only place where a permit is made.
    pub async fn send(&self, judge: &Judge<'_>, departure: Departure<'_>) -> Result<Arrival, Turn> {
        let (Self { house, requester, call, .. }, Departure { tool, arguments, cleared, entry, slot, claim }) =
            (self, departure);
        let exposed = |readings: &mut dyn Iterator<Item = Reading>| {
            house.exposures.of(
                requester.organization,
                judge.who.id,
                &tool.full_name,
                readings,
                cleared.upstream.timeout,
            )
        };
        // With the decision and not the result, because progress and errors carry content too.
        let exposure = exposed(&mut tool.labels().iter().filter_map(Reading::of));
        let (claim, turn) = claim.unzip();
        let companions = claim.into_iter().chain(exposure.clone().map(|exposure| exposure as _)).collect();
        let header = entry.header();
        match house
            .audit
            .record(
                Entry { instance_id: Some(house.audit.instance_id), ..entry },
                Some(judge.snapshot.version),
                companions,
            )
            .await
        {
            Ok(Recorded::Durably) => exposure.iter().for_each(|exposure| house.exposures.note_committed(exposure)),
            Ok(Recorded::Stale) => return Err(Turn::Again),
            Err(_) => return Err(Refusal::unrecorded().into()),
        }
        drop(turn);

        let (redactor, sent_at) = (&judge.snapshot.catalog.redactor, Time::now());
        let progress = call.progress.clone().map(|frames| ProgressSender { frames, redactor: redactor.clone() });
        let permit =
            Permit { requester, call, tool, arguments, mirrored_arguments: &cleared.mirrored_arguments, progress };
        let answer = call.cancel.run_until_cancelled(cleared.upstream.send(permit)).await;
        drop(slot);

        let mut outcome = Outcome::of(answer, &tool.connection.row.name, redactor);
        let mode = judge.screening().results;
        let findings = outcome.screen(mode);
        let is_withheld = mode == ScreeningMode::Block && !findings.is_empty();
        let payload =
            Payload::new().with("duration_ms", &Time::now().millis_since(sent_at)).with_any("findings", &findings);
        let (action, payload) = outcome.record(if is_withheld { payload.with("withheld", &true) } else { payload });
        if is_withheld {
            let message = format!(
                "The call ran, but its result is withheld: screening found {} in it.",
                Finding::list(&findings)
            );
            outcome = Outcome::Refused(Refusal::new(RefusalCode::ResultWithheld, message));
        } else if !findings.is_empty() {
            outcome = outcome.marked("gatehouse/screening", &findings);
        }
        if tool.labels().contains(&Label::Untrusted) {
            outcome = outcome.marked("gatehouse/labels", &[Label::Untrusted]);
        }
        let flagged = exposed(
            &mut (mode == ScreeningMode::Approve && !findings.is_empty()).then_some(Reading::Flagged).into_iter(),
        );
        Ok(Arrival { outcome, entry: header.followed_by(action, payload), flagged })
    }

    /// An outcome with nothing else to commit rides the next group, after the reply.
    pub async fn release(
        &self,
        Arrival { outcome, entry, flagged }: Arrival,
        settle: Option<Arc<dyn Companion>>,
    ) -> Outcome {
        let is_flagged = flagged.is_some();
        let companions: Vec<_> = flagged.map(|exposure| exposure as _).into_iter().chain(settle).collect();
        if companions.is_empty() {
            self.house.audit.record_soon(entry);
        } else if self.house.audit.record_outcome(entry, companions).await.is_err() && is_flagged {
            return Outcome::Refused(Refusal::new(
                RefusalCode::ResultWithheld,
                "The call ran, but its result is withheld: Gatehouse could not write its audit log.",
            ));
        }
        outcome
    }

    pub async fn refuse(&mut self, judge: &Judge<'_>, tool: Option<&LiveTool>, refusal: Refusal) -> Result<Turn> {
        let (house, who) = (self.house, judge.who);
        let flooding =
            (!refusal.is_for_a_limit()).then(|| house.meters.count_denial(who.id, who.limits).err()).flatten();
        let mut refusal = flooding.unwrap_or(refusal);
        // A complaint about the arguments may name one of their keys.
        refusal.message = judge.snapshot.catalog.redactor.text(&refusal.message).into();
        // A run has one opening entry, and an approval's run has had its own.
        self.run_id = if self.holding.request.is_some() { RunId::generate() } else { self.run_id };
        let payload =
            self.opening_payload(judge, tool, &[]).with("code", &refusal.code).with("reason", &refusal.message);
        let entry =
            self.opening_entry(judge, tool, action::RUN_DENIED, payload).decided(Effect::Deny, refusal.rule.as_deref());
        if refusal.is_for_a_limit() {
            house.record_folded(who.id, entry);
            return Ok(refusal.into());
        }
        match house.audit.record(entry, Some(judge.snapshot.version), Vec::new()).await {
            Ok(Recorded::Stale) => Ok(Turn::Again),
            Ok(Recorded::Durably) => self.abandon_request(&refusal).await.map(|()| refusal.into()),
            Err(_) => Ok(refusal.into()),
        }
    }

    pub fn opening_payload(&self, judge: &Judge, tool: Option<&LiveTool>, findings: &[Finding]) -> Payload {
        let payload = Payload::new().with("tool_id", &tool.map(|tool| tool.row.id));
        payload
            .with_redacted("arguments", self.call.arguments().get(), &judge.snapshot.catalog.redactor)
            .with_any("findings", findings)
    }

    fn opening_entry(&self, judge: &Judge, tool: Option<&LiveTool>, action: &str, payload: Payload) -> Entry {
        let target = tool.map_or_else(
            || judge.snapshot.catalog.redactor.text(&self.call.tool),
            |tool| tool.full_name.as_ref().into(),
        );
        let draft = Entry::draft(self.requester.organization, &judge.who.party, action, &target, payload);
        Entry { environment_id: Some(self.requester.environment), run_id: Some(self.run_id), ..draft }
    }
}

impl Gatehouse {
    async fn snapshot_knowing(&self, requester: &Requester, tool: &str) -> Result<Arc<Snapshot>> {
        let snapshot = self.snapshot_for_calls(requester.organization).await?;
        let is_its_server = |name: &str| tool.strip_prefix(name).is_some_and(|rest| rest.starts_with(['/', '_']));
        let known = snapshot.catalog.exposed_as(requester.environment, tool).map(|tool| &tool.connection);
        if known.is_some_and(|connection| connection.is_known()) {
            return Ok(snapshot);
        }
        // Also for a stored tool: the server may have changed it while Gatehouse was not running.
        let connections = snapshot
            .catalog
            .connections
            .values()
            .filter(|it| it.row.environment_id == requester.environment && is_its_server(&it.row.name));
        Box::pin(Self::until_discovered(known.into_iter().chain(connections), DISCOVERY_PATIENCE)).await;
        self.snapshot_for_calls(requester.organization).await
    }
}
