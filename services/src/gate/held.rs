//! The way of a call that needs approval: it opens a request or joins its twin, waits, and runs at most once.

use std::sync::Arc;
use std::time::Duration;

use sea_orm::Set;
use secrecy::ExposeSecret;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::judge::{Cleared, Judge};
use super::outcome::MAY_HAVE_RUN;
use super::passage::{Departure, Passage, Turn};
use super::{Outcome, Refusal, RefusalCode, Waiting};
use crate::approvals::{ApprovalStatus, NewRequest, Request};
use crate::audit::{Payload, Recorded, action, excerpt};
use crate::catalog::LiveTool;
use crate::database::AsJson;
use crate::database::rows::approval::{ActiveModel, Model};
use crate::ids::ApprovalId;
use crate::policy::Effect;
use crate::safeguards::Reading;
use crate::secrets::hex_digest;
use crate::time::Time;
use crate::{Error, Gatehouse, Result, json};

const PROGRESS_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Holding {
    /// Once a call has joined a request it stays with it, even if policy comes to allow it outright.
    pub request: Option<ApprovalId>,
    /// Who runs the request, if not its caller. They do not start the minute of sharing.
    pub executor: Option<Arc<str>>,
    /// The request was named by its id, so no other may take its place.
    pub is_fixed: bool,
    deadline: Option<Instant>,
    frames_sent: u32,
}

impl Holding {
    pub fn of_request(id: ApprovalId, executor: Option<Arc<str>>) -> Self {
        Self { request: Some(id), executor, is_fixed: true, ..Self::default() }
    }
}

impl Passage<'_> {
    pub async fn through_approval(&mut self, judge: &Judge<'_>, tool: &LiveTool, cleared: Cleared) -> Result<Turn> {
        // A repeat may be given a stored outcome, with no commit to tell that its caller has since been revoked.
        if self.house.fresh_snapshot(self.requester.organization).await?.version != judge.snapshot.version {
            return Ok(Turn::Again);
        }
        if let Err(refusal) = self.count(judge) {
            return self.refuse(judge, Some(tool), refusal).await;
        }
        let row = match self.holding.request {
            Some(id) => self.house.request_row(self.requester.organization, id).await?,
            None => match self.join_or_open(judge, tool, &cleared).await? {
                Ok(row) => row,
                Err(turn) => return Ok(turn),
            },
        };
        (self.holding.request, self.run_id) = (Some(row.id), row.run_id);
        match row.status_now() {
            ApprovalStatus::Pending | ApprovalStatus::Executing => self.wait(&row).await,
            ApprovalStatus::Approved => self.execute(judge, tool, cleared, &row).await,
            status => {
                let outcome = self.house.outcome_of(&row).await?;
                if self.holding.executor.is_none() {
                    self.house.note_delivery(&row).await?;
                }
                Ok(Turn::Over(if status == ApprovalStatus::Executed { outcome.shared() } else { outcome }))
            }
        }
    }

    /// For a call that needs no approval now, though an identical one did: the two must not both run.
    /// It withdraws a request that nobody has decided, and joins any other.
    pub async fn settles_earlier_request(&mut self, judge: &Judge<'_>, tool: &LiveTool) -> Result<bool> {
        let house = self.house;
        let Some(row) = Model::taking_repeats(&house.database.reader, self.fingerprint(judge, tool)?).await? else {
            return Ok(false);
        };
        if row.status == ApprovalStatus::Pending {
            let reason = "The rules now allow this call, and a repeat has taken its place.";
            let outcome =
                Outcome::Refused(Refusal::new(RefusalCode::ApprovalEnded, format!("{reason} Do not repeat it.")));
            house.cancel_request(&row, "system", reason, Some(house.seal_outcome(&row, &outcome))).await?;
        } else {
            self.holding.request = Some(row.id);
        }
        Ok(true)
    }

    fn fingerprint(&self, judge: &Judge, tool: &LiveTool) -> Result<Vec<u8>> {
        let (arguments, person) = (canonical(self.call.arguments())?, self.requester.caller.apart_at(&tool.connection));
        Ok(self.house.keys.seal(&[
            b"approval",
            judge.who.id.as_bytes(),
            person.as_ref().map_or(&[], |person| person.0.as_bytes()),
            tool.row.id.0.as_bytes(),
            arguments.as_bytes(),
        ]))
    }

    async fn join_or_open(
        &mut self,
        judge: &Judge<'_>,
        tool: &LiveTool,
        cleared: &Cleared,
    ) -> Result<Result<Model, Turn>> {
        let (house, reader) = (self.house, &self.house.database.reader);
        let row = self.draft_request(judge, tool, cleared).await?;
        judge.snapshot.asked.note(judge.who.id, tool.row.id);
        if let Some(twin) = row.twin(reader).await? {
            return Ok(Ok(twin));
        }
        if row.is_over_the_cap(reader).await? {
            let message =
                "This caller has too many calls waiting for approval. Nothing ran. Wait until some are decided.";
            return self.refuse(judge, Some(tool), Refusal::new(RefusalCode::TooManyApprovals, message)).await.map(Err);
        }
        let payload = self
            .opening_payload(judge, Some(tool), &cleared.findings)
            .with("policy", &cleared.decision.effect)
            .with("reason", &row.request.why);
        let entry =
            row.entry(&row.request.actor, action::APPROVAL_REQUEST, payload).decided(Effect::Approve, cleared.rule());
        let new = NewRequest {
            sealed_arguments: house.vault.load().seal(&row.owner(), self.call.arguments().get()),
            row: row.clone(),
        };
        Ok(match house.audit.record(entry, Some(judge.snapshot.version), vec![Arc::new(new)]).await {
            Ok(Recorded::Durably) => {
                house.notify_approvers(&row, judge.snapshot);
                Ok(row)
            }
            Ok(Recorded::Stale) => Err(Turn::Again),
            Err(_) => Err(Refusal::unrecorded().into()),
        })
    }

    async fn draft_request(&self, judge: &Judge<'_>, tool: &LiveTool, cleared: &Cleared) -> Result<Model> {
        let (house, who, arguments, now) = (self.house, judge.who, self.call.arguments(), Time::now());
        let (excerpt, is_excerpt_cut) = excerpt(&judge.snapshot.catalog.redactor.json(arguments.get()));
        let history = house.history_of(self.requester.organization, who.id).await?;
        let terms = cleared.terms();
        let life =
            Duration::from_secs(terms.iter().map(|terms| terms.expires_seconds).min().unwrap_or_default().into());
        let request = Request {
            subject: who.party.subject.to_string(),
            actor: who.party.actor.to_string(),
            origin: house.origin_of(self.requester).await?,
            person: self.requester.caller.apart_at(&tool.connection),
            parent_run_id: self.requester.parent_run,
            party_id: who.party.id,
            tool_id: tool.row.id,
            tool: tool.full_name.to_string(),
            excerpt,
            is_excerpt_cut,
            arguments_sha256: hex_digest(arguments.get()),
            rule: cleared.rule().map(Into::into),
            why: cleared.why_approval(),
            terms,
            untrusted_sources: history.sources(Reading::Untrusted).into_iter().map(Into::into).collect(),
            findings: cleared.findings.clone(),
        };
        Ok(Model {
            id: ApprovalId::generate(),
            created_at: now,
            updated_at: now,
            organization_id: self.requester.organization,
            environment_id: self.requester.environment,
            run_id: self.run_id,
            caller_id: who.id,
            fingerprint: self.fingerprint(judge, tool)?,
            request: AsJson(request),
            status: ApprovalStatus::Pending,
            expires_at: now.after(life),
            verdict: AsJson(None),
            instance_id: None,
            delivered_at: None,
        })
    }

    /// Takes no concurrency slot. It ends before clients' own time limits do, which are often a minute.
    async fn wait(&mut self, row: &Model) -> Result<Turn> {
        let (house, call) = (self.house, self.call);
        let Some(hold) = &call.hold else { return Ok(house.still_waiting(row).into()) };
        let deadline = *self.holding.deadline.get_or_insert_with(|| Instant::now() + house.settings.hold);
        let cancelled =
            || Refusal::new(RefusalCode::Cancelled, "The caller cancelled while the call waited for approval.").into();
        tokio::select! {
            // In this order, so that a call which is cancelled and approved in one moment does not run.
            biased;
            () = call.cancel.cancelled() => Ok(cancelled()),
            () = hold.cancelled() => Ok(cancelled()),
            () = house.draining.cancelled() => Ok(house.still_waiting(row).into()),
            () = self.report_progress(row) => Ok(Turn::Again),
            changed = house.until_request_changes(row) => changed.map(|()| Turn::Again),
            () = sleep_until(deadline) => Ok(house.still_waiting(row).into()),
        }
    }

    /// Never returns.
    async fn report_progress(&mut self, row: &Model) {
        loop {
            if let Some(frames) = self.call.progress.as_ref().filter(|_| row.status == ApprovalStatus::Pending) {
                self.holding.frames_sent += 1;
                // Progress must rise, and the upstream's own comes after ours.
                let progress = f64::from(self.holding.frames_sent) / 1e6;
                let message = format!("Waiting for a person to approve: {}", self.house.approval_url(row.id));
                _ = frames.try_send(json!({"progress": progress, "message": message}).to_string());
            }
            sleep(PROGRESS_EVERY).await;
        }
    }

    async fn execute(&mut self, judge: &Judge<'_>, tool: &LiveTool, cleared: Cleared, row: &Model) -> Result<Turn> {
        let house = self.house;
        if let Some(flaw) = self.flaw_in_approval(judge, tool, &cleared, row).await? {
            house.cancel_request(row, "system", &flaw, Some(house.seal_outcome(row, &ended(&flaw)))).await?;
            // The call itself may be fine, and then it asks anew.
            if !self.holding.is_fixed {
                (self.holding.request, self.run_id) = (None, crate::ids::RunId::generate());
            }
            return Ok(Turn::Again);
        }
        // What runs is the very text that was approved, whichever of its twins is waiting here.
        let arguments = house.request_arguments(row).await?;
        // Fifty twins wake at once. They take turns, so that those who will only share need no slot.
        let turn = house.claiming.lock().await;
        if house.request_row(row.organization_id, row.id).await?.status_now() != ApprovalStatus::Approved {
            return Ok(Turn::Again);
        }
        if self.has_given_up() {
            return Ok(Refusal::new(RefusalCode::Cancelled, "The caller cancelled before the call was sent.").into());
        }
        let slot = match self.take_slot(judge) {
            Ok(slot) => slot,
            Err(refusal) => return self.refuse(judge, Some(tool), refusal).await,
        };
        let actor = self.holding.executor.as_ref().unwrap_or(&judge.who.party.actor);
        let entry = row.entry(actor, action::APPROVAL_EXECUTE, Payload::new()).decided(Effect::Allow, cleared.rule());
        let claimed =
            ActiveModel { instance_id: Set(Some(house.audit.instance_id)), ..ApprovalStatus::Executing.as_change() };
        let claim = Some((row.transition(&[ApprovalStatus::Approved], claimed, None), turn));
        let arrival =
            match self.send(judge, Departure { tool, arguments: &arguments, cleared, entry, slot, claim }).await {
                Ok(arrival) => arrival,
                Err(turn) => return Ok(turn),
            };
        let reaches_caller = self.holding.executor.is_none() && !self.has_given_up();
        let executed =
            ActiveModel { delivered_at: Set(reaches_caller.then(Time::now)), ..ApprovalStatus::Executed.as_change() };
        let settle = row.transition(
            &[ApprovalStatus::Executing, ApprovalStatus::Executed],
            executed,
            Some(house.seal_outcome(row, &arrival.outcome)),
        );
        let outcome = self.release(arrival, Some(settle)).await;
        house.announce(row.id);
        Ok(Turn::Over(outcome))
    }

    fn has_given_up(&self) -> bool {
        self.call.cancel.is_cancelled() || self.call.hold.as_ref().is_some_and(|hold| hold.is_cancelled())
    }

    /// Why an approval that was good when it was given is no longer.
    async fn flaw_in_approval(
        &self,
        judge: &Judge<'_>,
        tool: &LiveTool,
        cleared: &Cleared,
        row: &Model,
    ) -> Result<Option<String>> {
        // A URI may have passed to another server meanwhile.
        if row.request.tool_id != tool.row.id {
            return Ok(Some(format!("The approval is for {}, and the call now leads elsewhere.", row.request.tool)));
        }
        // A step has no credential: its run is what vouches for it, in the call's escort.
        if !row.request.origin.is_step()
            && let Err(flaw) = self.house.asker_of(row, judge.snapshot).await?
        {
            return Ok(Some(flaw));
        }
        let Some(verdict) = row.verdict.as_ref().filter(|verdict| verdict.vouches_for(row, &self.house.keys)) else {
            return Ok(Some("The approval has no valid receipt.".into()));
        };
        Ok(cleared
            .terms()
            .iter()
            .find_map(|terms| terms.objection_to(&verdict.approver))
            .map(|objection| format!("The rules have changed: {objection}.")))
    }

    /// A call that the gate now refuses takes its unused request with it, so that it cannot run later unasked.
    pub async fn abandon_request(&self, refusal: &Refusal) -> Result<()> {
        if let Some(id) = self.holding.request {
            let row = self.house.request_row(self.requester.organization, id).await?;
            let outcome = self.house.seal_outcome(&row, &Outcome::Refused(refusal.clone()));
            self.house.cancel_request(&row, "system", &refusal.message, Some(outcome)).await?;
        }
        Ok(())
    }
}

impl Gatehouse {
    /// The outcome of a request that has ended.
    pub(super) async fn outcome_of(&self, row: &Model) -> Result<Outcome> {
        if let Some(stored) =
            self.request_contents(row).await?.1.and_then(|stored| Outcome::from_stored(stored.expose_secret()))
        {
            return Ok(stored);
        }
        Ok(match (row.status_now(), row.verdict.as_ref().map(|verdict| &verdict.receipt.statement)) {
            (ApprovalStatus::Executed, _) => Outcome::Refused(Refusal::new(
                RefusalCode::OutcomeUnknown,
                format!("The call's outcome is unknown. {MAY_HAVE_RUN}"),
            )),
            (ApprovalStatus::Rejected, Some(statement)) => {
                let comment = if statement.comment.is_empty() {
                    String::new()
                } else {
                    format!(" Their comment: {}", statement.comment)
                };
                let message = format!(
                    "A person rejected the call to {}. Nothing ran; do not repeat it.{comment}",
                    row.request.tool
                );
                Outcome::Refused(Refusal::new(RefusalCode::ApprovalRejected, message))
            }
            (status, _) => ended(&format!("The request for approval is {status}.")),
        })
    }

    pub(super) fn still_waiting(&self, row: &Model) -> Refusal {
        let (approval_id, approval_url) = (row.id, self.approval_url(row.id));
        let (code, message) = match row.status {
            ApprovalStatus::Executing => (RefusalCode::StillRunning, "The call was approved and is still running. Repeat the identical call to get its result; it will not run again.".into()),
            _ => (
                RefusalCode::ApprovalRequired,
                format!("{} Nothing ran. A person can approve it at {approval_url}. Repeat the identical call to go on: it joins the same request and runs once.", row.request.why),
            ),
        };
        let waiting = Some(Box::new(Waiting { approval_id, approval_url, expires_at: row.expires_at }));
        Refusal { rule: row.request.rule.as_deref().map(Into::into), waiting, ..Refusal::new(code, message) }
    }

    pub(super) fn seal_outcome(&self, row: &Model, outcome: &Outcome) -> String {
        self.vault.load().seal(&row.owner(), &outcome.to_stored())
    }
}

pub fn ended(why: &str) -> Outcome {
    Outcome::Refused(Refusal::new(
        RefusalCode::ApprovalEnded,
        format!("{why} Nothing ran. Calling again opens a new request."),
    ))
}

/// The same for arguments that differ only in white space, escapes or the order of keys, as a model's repeat may.
fn canonical(arguments: &RawValue) -> Result<String> {
    // A `Value` would round a long number, so it goes in as a string. A prefix keeps it apart from real strings.
    let exact = json::tokens(arguments.get()).flat_map(|token| match token.strip_prefix('"') {
        Some(string) => ["\"s", string, ""],
        None if token.len() > 15 => ["\"n", token, "\""],
        None => [token, "", ""],
    });
    let mut value: Value = serde_json::from_str(&exact.collect::<String>()).map_err(Error::internal)?;
    value.sort_all_objects();
    Ok(value.to_string())
}
