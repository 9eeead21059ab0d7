//! Sums of each day's calls, kept by the transaction that records their outcomes.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::{Money, Spend};
use crate::access::{Caller, Right};
use crate::audit::{Entry, action};
use crate::database::{Cell, Insert, RowsToInsert};
use crate::ids::OrganizationId;
use crate::models::wire::TokenUsage;
use crate::time::Time;
use crate::{Gatehouse, Result};

const MICROS_PER_DAY: i64 = 86_400_000_000;
pub const SAMPLE_SUBJECT: &str = "sample:";

/// The columns that are summed.
pub(super) const SUMS: [&str; 8] = *COLUMNS.last_chunk().expect("the sums come last");
const COLUMNS: [&str; 15] = [
    "organization_id",
    "day",
    "environment_id",
    "caller_id",
    "tool",
    "model",
    "subject",
    "runs",
    "successful_runs",
    "input_tokens",
    "output_tokens",
    "unpriced_tokens",
    "input_cost",
    "output_cost",
    "call_cost",
];

pub fn day_of(time: Time) -> i64 {
    time.0 / MICROS_PER_DAY
}

pub fn start_of(day: i64) -> Time {
    Time(day * MICROS_PER_DAY)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    organization: &'a Uuid,
    day: i64,
    environment: &'a Uuid,
    caller: &'a Uuid,
    /// Empty for a model call.
    tool: &'a str,
    model: &'a str,
}

#[derive(Default)]
struct Sums<'a> {
    subject: &'a str,
    runs: i64,
    successful_runs: i64,
    spend: Spend,
}

/// A group's calls nearly always share a few rows, so they are summed first.
pub fn roll_up<'a>(entries: &[&'a Entry]) -> RowsToInsert<'a> {
    let mut days = BTreeMap::<Key, Sums>::new();
    for entry in entries {
        let is_tool_call = action::OUTCOMES.contains(&entry.action.as_str());
        if !is_tool_call && !action::MODEL_OUTCOMES.contains(&entry.action.as_str()) {
            continue;
        }
        let (Some(environment), Some(caller)) = (&entry.environment_id, &entry.caller_id) else { continue };
        let key = Key {
            organization: &entry.organization_id.0,
            day: day_of(entry.time),
            environment: &environment.0,
            caller,
            tool: if is_tool_call { &entry.target } else { "" },
            model: entry.spend.as_ref().map_or("", |spend| &spend.model),
        };
        if let Some((charged_at, price)) = entry.already_charged {
            if day_of(charged_at) < key.day {
                // That day is closed, with the run and its price. Only the tokens are news.
                let sums = days.entry(key).or_default();
                sums.subject = &entry.subject;
                entry
                    .spend
                    .iter()
                    .for_each(|spend| sums.spend.add(&Spend { call_cost: Money::ZERO, ..Spend::clone(spend) }));
                continue;
            }
            let unknown = days.entry(Key { model: "", ..key }).or_default();
            (unknown.subject, unknown.runs) = (&entry.subject, unknown.runs - 1);
            unknown.spend.call_cost.0 -= price.0;
        }
        let sums = days.entry(key).or_default();
        sums.subject = &entry.subject;
        sums.runs += 1;
        sums.successful_runs +=
            i64::from([action::RUN_SUCCEEDED, action::MODEL_ANSWERED].contains(&entry.action.as_str()));
        entry.spend.iter().for_each(|spend| sums.spend.add(spend));
    }
    rows(days)
}

fn rows<'a>(days: impl IntoIterator<Item = (Key<'a>, Sums<'a>)>) -> RowsToInsert<'a> {
    static ADD: Insert = Insert::new("usage_days", &COLUMNS, || {
        let key = "organization_id, day, environment_id, caller_id, tool, model";
        format!("ON CONFLICT ({key}) DO UPDATE SET subject = excluded.subject, {}", adding_to("usage_days"))
    });
    ADD.rows(days.into_iter().map(|(key, Sums { subject, runs, successful_runs, spend })| {
        [
            Cell::from(key.organization),
            key.day.into(),
            key.environment.into(),
            key.caller.into(),
            key.tool.into(),
            key.model.into(),
            subject.into(),
            runs.into(),
            successful_runs.into(),
            spend.input_tokens.cast_signed().into(),
            spend.output_tokens.cast_signed().into(),
            spend.unpriced_tokens.cast_signed().into(),
            spend.input_cost.0.into(),
            spend.output_cost.0.into(),
            spend.call_cost.0.into(),
        ]
    }))
}

/// The assignments of an upsert that adds its sums to those of the row that is there.
pub(super) fn adding_to(table: &str) -> String {
    SUMS.map(|sum| format!("{sum} = {table}.{sum} + excluded.{sum}")).join(", ")
}

/// Made-up usage for the demo.
pub struct SampleDay {
    pub days_ago: i64,
    pub environment: &'static str,
    /// An agent's name, or `plan/step`.
    pub agent: &'static str,
    pub tool: &'static str,
    pub model: &'static str,
    pub runs: i64,
    pub failures: i64,
    /// Of each run.
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Gatehouse {
    /// Reports mark it as sample. It is in no chain and counts against no budget.
    pub async fn add_sample_usage(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        days: Vec<SampleDay>,
    ) -> Result<()> {
        caller.require_superuser("add sample data")?;
        let mut change = self.begin_change(caller, organization, Right::ChangeConfiguration).await?;
        change.record("sample.create", "usage", None, &serde_json::json!({"rows": days.len()}));
        for SampleDay { days_ago, environment, agent, tool, model, runs, failures, input_tokens, output_tokens } in days
        {
            let (prices, subject) = (&change.before, format!("{SAMPLE_SUBJECT}{agent} (sample)"));
            let key = Key {
                organization: &organization.0,
                day: day_of(change.now) - days_ago,
                environment: &prices.environment(Some(environment))?.id.0,
                caller: &Uuid::new_v5(&organization.0, agent.as_bytes()),
                tool,
                model,
            };
            let usage = TokenUsage { input: input_tokens, output: output_tokens, ..TokenUsage::default() };
            let each = Spend {
                call_cost: prices.price_of_call(tool, change.now),
                ..Spend::on_tokens(prices, model, usage, change.now)
            };
            let mut sums = Sums { subject: &subject, runs, successful_runs: runs - failures, spend: Spend::default() };
            (0..sums.successful_runs).for_each(|_| sums.spend.add(&each));
            rows([(key, sums)]).write(&change.transaction).await?;
        }
        change.forget_summaries().await?;
        change.commit().await.map(drop)
    }
}
