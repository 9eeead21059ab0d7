//! One call's way through the gate. The decision is written down before anything happens.

use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;

use super::Escort;
use super::course::Course;
use super::held::Holding;
use super::judge::{Cleared, Judge};
use super::limits::Slot;
use super::{Action, Call, CallReport, Outcome, Refusal, RefusalCode, Requester};
use crate::audit::{Companion, Entry, Payload, Recorded, action};
use crate::catalog::{LiveTool, OfferKind, Target};
use crate::costs::{FirstCall, Money, Spend};
use crate::ids::RunId;
use crate::policy::Effect;
use crate::safeguards::{Exposure, Finding, Label, Reading, ScreeningMode};
use crate::snapshot::Snapshot;
use crate::telemetry::{CallSpan, EndedCall};
use crate::time::Time;
use crate::{Gatehouse, Result};

/// Each further attempt needs something to change in the moment between deciding and committing.
pub const MAX_DECISIONS: usize = 50;

/// A plan may wait days for a person, and must not forget meanwhile what it has read.
const LONGEST_RUN: Duration = Duration::from_secs(366 * 24 * 3600);

pub struct Passage<'a> {
    pub house: &'a Gatehouse,
    pub requester: &'a Requester,
    pub call: &'a Call,
    pub run_id: RunId,
    pub started_at: Time,
    pub holding: Holding,
    pub escort: Option<Arc<dyn Escort>>,
    pub span: Option<Box<CallSpan>>,
    spend: Spend,
    /// Deciding again is not calling again.
    is_counted: bool,
    /// `Some` once the call has waited to learn what its tool costs.
    first_call: Option<Option<FirstCall>>,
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
    pub settlement: Option<Arc<dyn Companion>>,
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
            escort: None,
            span: house.settings.tracer.as_ref().map(|tracer| CallSpan::start(tracer, requester, call)),
            spend: Spend::default(),
            is_counted: false,
            first_call: None,
        }
    }

    pub async fn run(mut self) -> Result<CallReport> {
        let Self { house, requester, call, .. } = self;
        // The runs of plans have a room of their own.
        let _share = match self.escort {
            None => Some(house.share_for_call(requester.organization.0, call.size())?),
            Some(_) => None,
        };
        let mut snapshot = house.snapshot_knowing(requester, call).await?;
        let mut decisions = 0;
        loop {
            decisions += 1;
            let who = requester.in_snapshot(&snapshot)?;
            let judge = Judge { house, snapshot: &snapshot, requester, who: &who };
            let found = judge.find(call.action.kind(), &call.tool);
            let found = found.as_deref().map(Arc::as_ref).map_err(Refusal::clone);
            let tool = found.as_ref().ok().copied();
            let outcome = match self.turn(&judge, found).await? {
                Turn::Over(outcome) => outcome,
                Turn::Again if decisions == MAX_DECISIONS => Outcome::Refused(Refusal::unrecorded()),
                Turn::Again => {
                    snapshot = Box::pin(house.fresh_snapshot(requester.organization)).await?;
                    continue;
                }
            };
            let report = CallReport {
                run_id: self.run_id,
                agent: requester.named(&snapshot),
                tool: tool.map(LiveTool::named),
                started_at: self.started_at,
                ended_at: Time::now(),
                outcome,
                spend: self.spend,
            };
            let (subject, method) = (&who.party.subject, call.action.method());
            house.observe(
                &EndedCall { snapshot: &snapshot, requester, subject, method, tool, report: &report },
                self.span,
            );
            return Ok(report);
        }
    }

    /// The rarer ways are boxed, which keeps the future of an ordinary call small.
    async fn turn<'j>(&mut self, judge: &Judge<'j>, found: Result<&'j LiveTool, Refusal>) -> Result<Turn> {
        let tool = found.as_ref().ok().copied();
        let refusal = match self.judge(judge, found).await {
            Ok((tool, cleared)) if cleared.needs_approval() || self.holding.request.is_some() => {
                return Box::pin(self.through_approval(judge, tool, cleared)).await;
            }
            Ok((tool, cleared)) => {
                if !self.call.action.is_incidental()
                    && judge.snapshot.asked.includes(judge.who.id, tool.row.id)
                    && Box::pin(self.settles_earlier_request(judge, tool)).await?
                {
                    return Ok(Turn::Again);
                }
                if cleared.budgets.has_limit()
                    && tool.is_tool()
                    && !tool.definition.forecast.is_known()
                    && self.first_call.is_none()
                {
                    let turn = tokio::time::timeout(cleared.upstream.timeout, tool.definition.forecast.take_turn());
                    let turn = Box::pin(self.call.cancel.run_until_cancelled(turn)).await;
                    self.first_call = Some(turn.and_then(|turn| turn.ok()?));
                    return Ok(Turn::Again);
                }
                match self.take_slot(judge) {
                    Ok(slot) => return self.send_now(judge, tool, cleared, slot).await,
                    Err(refusal) => refusal,
                }
            }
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
            .require_scope(self.call.action.kind().scope_to_use())
            .map_err(|error| Refusal::new(RefusalCode::InsufficientScope, error.to_string()))?;
        let (tool, call) = (found?, self.call);
        if call.action.is_incidental() {
            return Ok((tool, Box::pin(judge.incidental(tool, call.arguments())).await?));
        }
        let cleared = judge.call(tool, Some(call.arguments())).await?;
        if let (Some(sent), Some(Ok(schema))) = (&call.param_headers, tool.schema())
            && let Some(header) = schema.mirrors.mismatch(&cleared.mirrored_arguments, sent)
        {
            let message = format!("The {header} header is missing, or differs from its argument.");
            return Err(Refusal::new(RefusalCode::HeaderMismatch, message));
        }
        Ok((tool, cleared))
    }

    async fn send_now(&mut self, judge: &Judge<'_>, tool: &LiveTool, cleared: Cleared, slot: Slot) -> Result<Turn> {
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

    /// The only place where a call's course begins.
    pub async fn send(&mut self, judge: &Judge<'_>, departure: Departure<'_>) -> Result<Arrival, Turn> {
        let (house, call) = (self.house, self.call);
        let Departure { tool, arguments, cleared, entry, slot, claim } = departure;
        // With the decision and not the result, because progress and errors carry content too.
        let exposure =
            self.exposure(judge, tool, tool.labels().iter().filter_map(Reading::of), cleared.upstream.timeout);
        let reservation = cleared.budgets.reserve(cleared.price, tool.definition.forecast.cost());
        let (claim, turn) = claim.unzip();
        let companions = [
            claim,
            self.escort.as_ref().map(|escort| escort.with_decision()),
            reservation.taking(),
            exposure.clone().map(|it| it as _),
        ];
        let (header, entry) = (entry.header(), Entry { instance_id: Some(house.audit.instance_id), ..entry });
        match house.audit.record(entry, Some(judge.snapshot.version), companions.into_iter().flatten().collect()).await
        {
            Ok(Recorded::Durably) => exposure.iter().for_each(|exposure| house.exposures.note_committed(exposure)),
            Ok(Recorded::Stale) => return Err(Turn::Again),
            Err(_) => return Err(Refusal::unrecorded().into()),
        }
        drop(turn);

        let sent_at = Time::now();
        let course = Course { passage: self, judge, tool, arguments, cleared: &cleared, header: &header };
        let outcome = call.cancel.run_until_cancelled(course.run()).await.unwrap_or_else(|| course.outcome(None));
        drop(slot);

        let spend = spend_on(&outcome, tool, cleared.price, judge.snapshot, sent_at);
        self.spend = spend.clone().unwrap_or_default();
        let mode = judge.screening().results;
        let findings = outcome.screen(mode);
        let is_withheld = mode == ScreeningMode::Block && !findings.is_empty();
        let payload =
            Payload::new().with("duration_ms", &Time::now().millis_since(sent_at)).with_any("findings", &findings);
        let payload = spend.iter().fold(payload, |payload, spend| payload.with("usage", spend));
        let (action, payload) = outcome.record(if is_withheld { payload.with("withheld", &true) } else { payload });
        let flags = (mode == ScreeningMode::Approve && !findings.is_empty()).then_some(Reading::Flagged);
        Ok(Arrival {
            outcome: outcome.for_release(&findings, is_withheld, tool.labels().contains(&Label::Untrusted)),
            entry: Entry { spend: spend.map(Box::new), ..header.followed_by(action, payload) },
            flagged: self.exposure(judge, tool, flags.into_iter(), Duration::ZERO),
            settlement: reservation.settling(self.spend.cost()),
        })
    }

    pub fn exposure(
        &self,
        judge: &Judge,
        tool: &LiveTool,
        readings: impl Iterator<Item = Reading>,
        call_may_take: Duration,
    ) -> Option<Arc<Exposure>> {
        let lasts_beyond_the_hour = if self.requester.step().is_some() { LONGEST_RUN } else { call_may_take };
        self.house.exposures.of(
            self.requester.organization,
            judge.who.id,
            &tool.source(),
            readings,
            lasts_beyond_the_hour,
        )
    }

    /// An outcome with nothing else to commit rides the next group, after the reply.
    pub async fn release(
        &self,
        Arrival { outcome, entry, flagged, settlement }: Arrival,
        settle: Option<Arc<dyn Companion>>,
    ) -> Outcome {
        let is_flagged = flagged.is_some();
        let escort = self.escort.as_ref().map(|escort| escort.with_outcome(&outcome, &self.spend));
        let companions: Vec<_> =
            [flagged.map(|exposure| exposure as _), settlement, settle, escort].into_iter().flatten().collect();
        if companions.is_empty() {
            self.house.audit.record_soon(entry);
        } else if self.house.audit.record_outcome(entry, companions).await.is_err() && is_flagged {
            let message = "The call ran, but its result is withheld: Gatehouse could not write its audit log.";
            return Outcome::Refused(Refusal::new(RefusalCode::ResultWithheld, message));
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
        let stored = tool.filter(|tool| tool.row.kind != OfferKind::Resource);
        let mut payload = Payload::new().with("tool_id", &stored.map(|tool| tool.row.id));
        if !matches!(self.call.action, Action::CallTool) {
            payload = payload.with("method", &self.call.action.method());
        }
        let redactor = &judge.snapshot.catalog.redactor;
        if let Some(id) = &self.requester.caller.request_id {
            payload = payload.with("request_id", &redactor.text(id));
        }
        payload.with_redacted("arguments", self.call.arguments().get(), redactor).with_any("findings", findings)
    }

    fn opening_entry(&self, judge: &Judge, tool: Option<&LiveTool>, action: &str, payload: Payload) -> Entry {
        let target = tool.map_or_else(
            || {
                std::borrow::Cow::from(self.call.action.kind().prefix())
                    + judge.snapshot.catalog.redactor.text(&self.call.tool)
            },
            |tool| tool.full_name.as_ref().into(),
        );
        let draft = Entry::draft(self.requester.organization, &judge.who.party, action, &target, payload);
        Entry {
            environment_id: Some(self.requester.environment),
            run_id: Some(self.run_id),
            parent_run_id: self.requester.parent_run,
            ..draft
        }
    }
}

/// `None` for a call that has no price and reports no usage.
fn spend_on(outcome: &Outcome, tool: &LiveTool, price: Money, snapshot: &Snapshot, at: Time) -> Option<Spend> {
    let reported = match outcome {
        Outcome::Refused(refusal) if !refusal.code.may_have_run() => return None,
        // Behind a connection to this gateway, the inner call has been counted.
        Outcome::Result { json, .. } if tool.is_tool() && tool.connection.target != Target::ThisGateway => {
            Spend::reported_in(json, snapshot, at)
        }
        _ => None,
    };
    if reported.is_some() || matches!(outcome, Outcome::Result { is_error: false, .. }) {
        tool.definition.forecast.learn(reported.as_ref().map(Spend::cost));
    }
    (reported.is_some() || price > Money::ZERO).then(|| Spend { call_cost: price, ..reported.unwrap_or_default() })
}
