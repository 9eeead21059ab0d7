//! One call to a model. Like a tool call, it is on the record before it leaves, and within the budgets.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::wire::{self, Endpoint, Prompt, Reply, TokenUsage, Transcript};
use crate::audit::{Companion, Entry, Party, Payload, Recorded, action};
use crate::costs::{Budgets, Money, Spend};
use crate::ids::{EnvironmentId, OrganizationId, RunId};
use crate::time::Time;
use crate::{Error, Gatehouse, Result, json};

const BYTES_PER_TOKEN: usize = 4;
const MAX_ATTEMPTS: usize = 50;

/// Whose call it is.
pub struct Asker {
    pub organization: OrganizationId,
    pub environment: EnvironmentId,
    pub party: Party,
    pub run: RunId,
    /// Commits with the call's entry, and can decline it.
    pub guard: Option<Arc<dyn Companion>>,
    pub cancel: CancellationToken,
}

pub struct Question<'a> {
    pub provider: &'a str,
    pub prompt: Prompt<'a>,
    pub transcript: &'a Transcript,
    /// The provider's address, or the reply that a simulation has ready.
    pub source: Result<&'a Endpoint, Reply>,
}

/// The caller commits the entry and its companions, together with whatever it makes of the reply.
pub struct Answered {
    pub reply: Result<Reply, String>,
    pub spend: Spend,
    pub entry: Entry,
    pub companions: Vec<Arc<dyn Companion>>,
}

/// Why the model was not asked.
pub struct Unanswered {
    pub code: &'static str,
    pub message: String,
}

impl Asker {
    pub fn entry(&self, action: &str, target: &str, payload: Payload) -> Entry {
        Entry {
            environment_id: Some(self.environment),
            parent_run_id: Some(self.run),
            ..Entry::draft(self.organization, &self.party, action, target, payload)
        }
    }
}

impl Gatehouse {
    pub(crate) async fn ask_model(
        &self,
        asker: &Asker,
        question: Question<'_>,
    ) -> Result<Result<Answered, Unanswered>> {
        let Question { provider, prompt, transcript, source } = question;
        let (target, started_at) = (format!("{provider}/{}", prompt.model), Time::now());
        let length = json::text(transcript).len() + json::text(&prompt.tools).len() + prompt.system.len();
        let at_most = TokenUsage {
            input: (length / BYTES_PER_TOKEN) as u64,
            output: prompt.max_tokens.into(),
            ..TokenUsage::default()
        };
        let mut attempts = 0..MAX_ATTEMPTS;
        let (snapshot, reservation) = loop {
            attempts
                .next()
                .filter(|_| !asker.cancel.is_cancelled())
                .ok_or_else(|| Error::Conflict("the run was stopped".into()))?;
            let snapshot = self.fresh_snapshot(asker.organization).await?;
            if [Some(snapshot.id().0), asker.party.id].iter().flatten().any(|id| snapshot.halts.contains_key(id)) {
                return Ok(Err(Unanswered { code: "halted", message: "A kill switch has halted this caller.".into() }));
            }
            let budgets = Budgets::of(&snapshot, asker.party.id, started_at);
            if let Some(message) = budgets.objection(&self.database.reader, Money::ZERO).await? {
                return Ok(Err(Unanswered { code: "budget_exceeded", message }));
            }
            let reservation =
                budgets.reserve(Money::ZERO, Spend::on_tokens(&snapshot, prompt.model, at_most, started_at).cost());
            let companions = asker.guard.clone().into_iter().chain(reservation.taking()).collect();
            if self
                .audit
                .record(asker.entry(action::MODEL_CALL, &target, Payload::new()), Some(snapshot.version), companions)
                .await?
                == Recorded::Durably
            {
                break (snapshot, reservation);
            }
        };
        let is_simulated = source.is_err();
        let reply = match source {
            Ok(endpoint) => asker
                .cancel
                .run_until_cancelled(wire::complete(endpoint, &prompt, transcript))
                .await
                .unwrap_or_else(|| Err("The call was stopped.".into())),
            Err(scripted) => Ok(scripted),
        };
        let redactor = &snapshot.catalog.redactor;
        let reply = reply.map_err(|message| redactor.text(&message).into_owned());
        let usage = reply.as_ref().ok().and_then(|reply| reply.usage);
        let mut spend = Spend::on_tokens(&snapshot, prompt.model, usage.unwrap_or_default(), started_at);
        if let (Ok(reply), None) = (&reply, usage) {
            // An answer that tells no usage was not free. A guess keeps budgets in tokens working, and is in no cost.
            (spend.input_tokens, spend.output_tokens) = (at_most.input, (reply.text.len() / BYTES_PER_TOKEN) as u64);
            spend.unpriced_tokens = spend.tokens();
        }
        spend.unpriced_tokens = if is_simulated { 0 } else { spend.unpriced_tokens };
        let payload = Payload::new().with("duration_ms", &Time::now().millis_since(started_at)).with("usage", &spend);
        let (action, payload) = match &reply {
            Ok(reply) => {
                let said = serde_json::json!({"text": reply.text, "calls": reply.calls.iter().map(|call| &call.name).collect::<Vec<_>>()});
                (action::MODEL_ANSWERED, payload.with_redacted("reply", &said.to_string(), redactor))
            }
            Err(message) => (action::MODEL_FAILED, payload.with("reason", message)),
        };
        let entry = Entry { spend: Some(spend.clone().into()), ..asker.entry(action, &target, payload) };
        Ok(Ok(Answered { reply, companions: reservation.settling(spend.cost()).into_iter().collect(), spend, entry }))
    }
}
