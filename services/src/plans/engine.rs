//! Runs a plan's steps in order: conditions, inputs and handovers. Each pass does one thing and stores it.

use std::sync::Arc;

use sea_orm::Set;
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::progress::{Ending, Progress, StepProgress, Used};
use super::store::{CallState, Claim};
use super::{LivePlan, PlanStatus, Report};
use crate::access::StepIdentity;
use crate::audit::{Entry, Party, Payload, Recorded};
use crate::catalog::Connection;
use crate::database::AsJson;
use crate::database::rows::plan_run::{ActiveModel, Model};
use crate::ids::ApprovalId;
use crate::models::Asker;
use crate::plan::Step;
use crate::resource::find_named;
use crate::snapshot::Snapshot;
use crate::{Error, Gatehouse, Result, json};

pub struct Engine {
    pub house: Arc<Gatehouse>,
    pub snapshot: Arc<Snapshot>,
    pub plan: Arc<LivePlan>,
    pub row: Model,
    pub claim: Claim,
    pub progress: Progress,
    pub call_state: CallState,
    pub cancel: CancellationToken,
}

/// Why the engine puts a run down.
pub enum Pause {
    Ended(Ending),
    AwaitsApproval(ApprovalId),
    /// It was cancelled, or another process has it.
    Lost,
    /// The database failed, or this process is stopping. The run is queued again.
    Interrupted(Option<Error>),
}

impl From<Ending> for Pause {
    fn from(ending: Ending) -> Self {
        Self::Ended(ending)
    }
}

impl From<Error> for Pause {
    fn from(error: Error) -> Self {
        match error {
            Error::Database(_) | Error::Conflict(_) => Self::Interrupted(Some(error)),
            other => {
                other.log_cause();
                Self::Ended(Ending::failed("internal_error", other.to_string()))
            }
        }
    }
}

impl Engine {
    pub async fn take_up(house: Arc<Gatehouse>, row: Model, cancel: CancellationToken) -> Result<Self> {
        let snapshot = house.fresh_snapshot(row.organization_id).await?;
        let plan =
            snapshot.plans.get(&row.plan_version_id).cloned().ok_or_else(|| Error::not_found("plan", &row.name))?;
        let claim = Claim {
            run: row.id,
            organization: row.organization_id,
            instance_id: house.audit.instance_id,
            vault: house.vault.load_full(),
        };
        let progress = claim
            .vault
            .open(&claim.owner(), &row.sealed_progress)
            .ok_or_else(|| Error::internal("a run's progress does not open"))?;
        let progress = serde_json::from_str(progress.expose_secret()).map_err(Error::internal)?;
        Ok(Self { call_state: claim.call_state(&row), house, snapshot, plan, row, claim, progress, cancel })
    }

    /// Returns once the run has ended, waits for a person, or is no longer ours.
    pub async fn run(mut self) -> Result<()> {
        let (status, ending) = match self.run_steps().await {
            Ok(()) => (PlanStatus::Succeeded, None),
            Err(Pause::Ended(ending)) => (ending.status, Some(ending)),
            Err(Pause::AwaitsApproval(id)) => {
                let waiting = ActiveModel {
                    status: Set(PlanStatus::AwaitingApproval),
                    waiting_on: Set(Some(id)),
                    instance_id: Set(None),
                    ..Default::default()
                };
                if self.claim.update(waiting).apply(&self.house.database.writer).await? {
                    return Ok(());
                }
                return self.let_go().await;
            }
            Err(Pause::Lost) => return self.let_go().await,
            Err(Pause::Interrupted(error)) => {
                return Err(error.unwrap_or_else(|| Error::Conflict("Gatehouse is stopping".into())));
            }
        };
        let error = ending
            .map(|ending| (ending.code.to_owned(), self.snapshot.catalog.redactor.text(&ending.message).into_owned()));
        let payload =
            error.iter().fold(Payload::new().with("usage", &self.progress.used.spend), |payload, (code, reason)| {
                payload.with("code", code).with("reason", reason)
            });
        let entry = self.row.entry(&self.snapshot, &Party::system().actor, status.action(), payload);
        let report = AsJson(Report { error, ..self.report() });
        let ended = self.claim.update(ActiveModel {
            status: Set(status),
            report: Set(report),
            instance_id: Set(None),
            ..self.stored_progress()
        });
        self.house.audit.record(entry, None, vec![ended]).await.map(drop)
    }

    /// A request that was opened in the moment of cancelling must not wait for a person in vain.
    async fn let_go(&self) -> Result<()> {
        if self.house.run_row(self.row.organization_id, self.row.id).await?.status.is_over() {
            self.house.withdraw_requests(self.row.id, &Party::system().actor).await?;
        }
        Ok(())
    }

    async fn run_steps(&mut self) -> Result<(), Pause> {
        let plan = self.plan.clone();
        while let Some(step) = plan.plan.steps.get(self.progress.step) {
            if self.cancel.is_cancelled() {
                return Err(Pause::Lost);
            }
            if self.house.draining.is_cancelled() {
                return Err(Pause::Interrupted(None));
            }
            self.snapshot = self.house.fresh_snapshot(self.row.organization_id).await?;
            self.claim.vault = self.house.vault.load_full();
            match self
                .progress
                .current
                .as_mut()
                .map(|current| (current.answer.take(), current.pending.front().cloned()))
            {
                None => self.begin(step).await?,
                Some((Some(answer), _)) => self.hand_over(step, answer).await?,
                Some((None, Some(call))) => self.call_tool(step, call).await?,
                Some((None, None)) => self.ask_model(step).await?,
            }
        }
        Ok(())
    }

    async fn begin(&mut self, step: &Step) -> Result<(), Pause> {
        let (id, progress) = (&step.id, &self.progress);
        let holds = step.when.as_ref().map_or(Ok(true), |when| when.holds(&progress.event, &progress.outputs));
        if !holds.map_err(|problem| {
            Ending::failed("condition_error", format!("The condition of the step {id} gave no answer: {problem}"))
        })? {
            self.progress.step += 1;
            return self
                .store(self.step_entry(
                    step,
                    "plan.step.skip",
                    Payload::new().with("reason", &"Its condition is false."),
                ))
                .await;
        }
        let connection = |name| find_named::<Connection>(&self.snapshot, Some(self.row.environment_id), name);
        if let Some(gone) = step.servers().find(|name| connection(name).is_none()) {
            return Err(Ending::failed(
                "server_missing",
                format!("The step {id} is granted tools of {gone}, and there is no such connection."),
            )
            .into());
        }
        let (input, shown) = self.input_of(step)?;
        let checked = step.input_schema.as_ref().map_or(Ok(()), |schema| schema.check(&input));
        checked.map_err(|problem| {
            Ending::failed("handover_invalid", format!("The input of the step {id} is not valid: {problem}"))
        })?;
        let payload = Payload::new().with_redacted("input", &input.to_string(), &self.snapshot.catalog.redactor);
        let mut current = StepProgress { input, ..StepProgress::default() };
        current.transcript.push_user(&shown);
        self.progress.current = Some(current);
        self.store(self.step_entry(step, "plan.step.start", payload)).await
    }

    /// The step's input, and the text that its model is shown. With `from`, it sees nothing else.
    fn input_of(&self, step: &Step) -> Result<(Value, String), Ending> {
        let Progress { event, outputs, .. } = &self.progress;
        let data = event.get("data").cloned().unwrap_or_default();
        let input = match (&step.input_from, outputs.values().next_back()) {
            (Some(sources), _) => {
                let missing = |source| {
                    Ending::failed(
                        "handover_missing",
                        format!("The step {} needs the output of {source}, which was skipped.", step.id),
                    )
                };
                let value = |source: &String| {
                    if source == "event" {
                        Ok(data.clone())
                    } else {
                        outputs.get(source).cloned().ok_or_else(|| missing(source.clone()))
                    }
                };
                Value::Object(
                    sources
                        .iter()
                        .map(|source| Ok((source.clone(), value(source)?)))
                        .collect::<Result<Map<_, _>, Ending>>()?,
                )
            }
            (None, Some(previous)) => return Ok((previous.clone(), format!("Event:\n{data}\n\nInput:\n{previous}"))),
            (None, None) => data,
        };
        let shown = format!("Input:\n{input}");
        Ok((input, shown))
    }

    async fn hand_over(&mut self, step: &Step, answer: String) -> Result<(), Pause> {
        let output = match read_output(step, &answer) {
            Ok(output) => output,
            Err(problem) => {
                let reason = format!("The output of the step {} is not valid: {problem}", step.id);
                let current = self.progress.current.get_or_insert_default();
                if !step.retries_invalid_output || std::mem::replace(&mut current.has_retried, true) {
                    return Err(Ending::failed("handover_invalid", reason).into());
                }
                current
                    .transcript
                    .push_user(&format!("That answer is not valid: {problem}\nAnswer again, with only the JSON."));
                return self
                    .store(self.step_entry(
                        step,
                        "plan.step.retry",
                        Payload::new().with("reason", &self.snapshot.catalog.redactor.text(&reason)),
                    ))
                    .await;
            }
        };
        let payload = Payload::new().with_redacted("output", &output.to_string(), &self.snapshot.catalog.redactor);
        self.progress.outputs.insert(step.id.clone(), output);
        (self.progress.step, self.progress.current) = (self.progress.step + 1, None);
        self.store(self.step_entry(step, "plan.step.output", payload)).await
    }

    pub fn count(&mut self, used: &Used) -> &mut StepProgress {
        self.progress.used.add(used);
        let current = self.progress.current.get_or_insert_default();
        current.used.add(used);
        current
    }

    pub fn asker(&self, step: &Step) -> Asker {
        let (organization, environment, run) = (self.row.organization_id, self.row.environment_id, self.row.id);
        let party = StepIdentity::party(&self.snapshot, &self.plan, step).1;
        Asker {
            organization,
            environment,
            party,
            run,
            guard: Some(self.claim.update(ActiveModel::default())),
            cancel: self.cancel.child_token(),
        }
    }

    fn step_entry(&self, step: &Step, action: &str, payload: Payload) -> Entry {
        self.asker(step).entry(action, &format!("{}/{}", self.row.name, step.id), payload)
    }

    /// Commits the progress with the entry that tells of it.
    async fn store(&self, entry: Entry) -> Result<(), Pause> {
        match self.house.audit.record(entry, None, vec![self.claim.update(self.stored_progress())]).await? {
            Recorded::Durably => Ok(()),
            Recorded::Stale => Err(Pause::Lost),
        }
    }

    pub fn stored_progress(&self) -> ActiveModel {
        let sealed_progress = Set(self.claim.vault.seal(&self.claim.owner(), &json::text(&self.progress)));
        ActiveModel {
            sealed_progress,
            report: Set(AsJson(self.report())),
            call_state: Set(None),
            waiting_on: Set(None),
            ..Default::default()
        }
    }

    fn report(&self) -> Report {
        let step = self.plan.plan.steps.get(self.progress.step).map(|step| step.id.clone());
        Report { step, spend: self.progress.used.spend.clone(), error: None }
    }
}

fn read_output(step: &Step, answer: &str) -> Result<Value, String> {
    if !step.is_json {
        return Ok(json!(answer));
    }
    // Models like to fence their JSON.
    let unfenced = answer
        .trim()
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"))
        .map(|inner| inner.trim_start_matches("json"));
    let output = json::read_data(unfenced.unwrap_or(answer)).map_err(|cause| format!("it is not JSON: {cause}"))?;
    step.output_schema.as_ref().map_or(Ok(()), |schema| schema.check(&output)).map(|()| output)
}
