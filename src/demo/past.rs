//! What a new demo has behind it: prices, a quarter of sample usage, and a few real calls and runs, so that every
//! page has something to show.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use gatehouse_services::Gatehouse;
use gatehouse_services::access::{Caller, Claims, Environment, OrganizationInput};
use gatehouse_services::approvals::Ruling;
use gatehouse_services::costs::{Price, SampleDay};
use gatehouse_services::gate::Place;
use gatehouse_services::ids::{ApprovalId, OrganizationId, RunId};
use gatehouse_services::plans::{PlanRunInput, PlanStatus};
use jiff::tz::Offset;
use serde_json::{Value, from_value, json};

const DAYS_OF_HISTORY: i64 = 90;
const LOOK_EVERY: Duration = Duration::from_millis(5);
const RUN_PATIENCE: Duration = Duration::from_secs(20);

/// Environment, caller, tool, model, calls on a usual day, and the input and output tokens of each.
const USES: [(&str, &str, &str, &str, i64, u64, u64); 9] = [
    ("dev", "ticket-triage/research", "", "claude-sonnet-5-6", 80, 1800, 260),
    ("dev", "ticket-triage/research", "crm/get_customer_orders", "", 40, 0, 0),
    ("dev", "ticket-triage/action", "", "claude-haiku-5-5", 50, 700, 110),
    ("dev", "ticket-triage/action", "helpdesk/create_support_ticket", "", 25, 0, 0),
    ("dev", "support", "", "claude-haiku-5-5", 420, 2900, 220),
    ("dev", "support", "knowledge/search_knowledge", "", 160, 0, 0),
    ("prod", "weekly-report/draft", "", "gpt-6.2-sol", 8, 14_000, 1500),
    ("prod", "contract-review", "", "claude-opus-5-6", 5, 22_000, 1800),
    ("prod", "tagging", "", "qwen3", 90, 600, 40),
];

pub struct Past<'a> {
    pub house: &'a Arc<Gatehouse>,
    pub superuser: &'a Caller,
    pub organization: OrganizationId,
    pub is_first: bool,
}

impl Past<'_> {
    /// `keys` are those of the viewer, the analyst and the operator, in that order.
    pub async fn make(&self, keys: &[String]) -> Result<()> {
        let Self { house, superuser, organization, is_first } = *self;
        house
            .save::<Environment>(superuser, organization, None, from_value(json!({"name": "prod", "type": "prod"}))?)
            .await?;
        for price in [
            json!({"model_name": "simulated", "provider": "demo", "input_cost_per_1m": 2, "output_cost_per_1m": 10}),
            json!({"tool": "knowledge/search_knowledge", "provider": "demo", "cost_per_call": "0.002"}),
        ] {
            house.save::<Price>(superuser, organization, None, from_value(price)?).await?;
        }
        let budget = OrganizationInput { monthly_budget_usd: Some("100".parse().ok()), ..OrganizationInput::default() };
        house.update_organization(superuser, organization, budget).await?;
        house.add_sample_usage(superuser, organization, history(if is_first { 100 } else { 40 })).await?;
        if is_first {
            self.work(keys).await
        } else {
            self.ask(None, "Find customer Dana and show her orders.").await.map(drop)
        }
    }

    /// One of each outcome.
    async fn work(&self, keys: &[String]) -> Result<()> {
        let Self { house, superuser, organization, .. } = *self;
        let [viewer, analyst, operator] = [0, 1, 2].map(|role| keys.get(role));
        let ruling = |comment: &str| Ruling { comment: Some(comment.into()) };
        self.ask(analyst, "Show Chen's orders and tickets, and retrieve the shipping policy.").await?;
        self.ask(viewer, "Show Bruno's orders.").await?;
        self.ask(None, "Look up the partner FAQ.").await?;
        if let Some(request) = self.ask(operator, "Export a snapshot of Bruno.").await? {
            house.reject(superuser, organization, request, ruling("He has not asked for one.")).await?;
        }
        self.triage(json!({"subject": "No customer", "description": "The form came without an id."})).await?;
        let lamp =
            json!({"customer_id": "C-1002", "subject": "Flickering lamp", "description": "It flickers when dimmed."});
        if let Some(request) = self.triage(lamp).await? {
            house.approve(superuser, organization, request, ruling("Under warranty.")).await?;
        }
        self.triage(
            json!({"customer_id": "C-1003", "subject": "Collection", "description": "Nobody came for the chair."}),
        )
        .await?;
        self.ask(None, "Open a ticket for Chen: the refund for the chair is overdue.").await.map(drop)
    }

    /// With a key, or else as `support-bot`. Gives the request for approval, if it came to one.
    async fn ask(&self, key: Option<&String>, request: &str) -> Result<Option<ApprovalId>> {
        let (caller, agent) = match key {
            Some(key) => (self.house.authenticate(key, Claims::default()).await?, None),
            None => (self.superuser.clone(), Some("support-bot")),
        };
        let place = Place { organization: Some(self.organization), environment: None, agent };
        let answer = self.house.answer_without_model(self.house.requester(caller, place).await?, request).await?;
        Ok(answer.calls.iter().find_map(|call| call.approval_id))
    }

    async fn triage(&self, input: Value) -> Result<Option<ApprovalId>> {
        let start = PlanRunInput { plan: "ticket-triage@1.0.0".into(), environment: None, input };
        let run = self.house.start_plan(self.superuser, self.organization, start).await?.id;
        tokio::time::timeout(RUN_PATIENCE, self.until_at_rest(run)).await.context("the demo's plan did not run")?
    }

    async fn until_at_rest(&self, run: RunId) -> Result<Option<ApprovalId>> {
        loop {
            let run = self.house.plan_run(self.superuser, self.organization, run).await?;
            if !matches!(run.status, PlanStatus::Queued | PlanStatus::Running) {
                return Ok(run.approval_id);
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

/// Use that grows over the quarter, and dips at weekends.
fn history(size: i64) -> Vec<SampleDay> {
    let today = i64::from(Offset::UTC.to_datetime(jiff::Timestamp::now()).weekday().to_monday_zero_offset());
    let day = |days_ago: i64| {
        let is_weekend = (today - days_ago).rem_euclid(7) >= 5;
        USES.map(|(environment, agent, tool, model, calls, input_tokens, output_tokens)| {
            let percent =
                (150 - days_ago + (days_ago * days_ago * 7 + calls * days_ago) % 31) / if is_weekend { 3 } else { 1 };
            let runs = calls * percent * size / 10_000 + 1;
            SampleDay {
                days_ago,
                environment,
                agent,
                tool,
                model,
                runs,
                failures: runs / 30,
                input_tokens,
                output_tokens,
            }
        })
    };
    (0..DAYS_OF_HISTORY).flat_map(day).collect()
}
