//! Sums of each day's calls, kept by the transaction that records their outcomes. Reports read only these.

use std::collections::HashMap;
use std::sync::LazyLock;

use sea_orm::{ConnectionTrait, DatabaseTransaction, DbBackend, Statement, Value};
use uuid::Uuid;

use super::Spend;
use crate::access::{Caller, Right};
use crate::audit::{Entry, action};
use crate::ids::{EnvironmentId, OrganizationId};
use crate::models::wire::TokenUsage;
use crate::time::Time;
use crate::{Gatehouse, Result};

const MICROS_PER_DAY: i64 = 86_400_000_000;
pub const SAMPLE_SUBJECT: &str = "sample:";

pub fn day_of(time: Time) -> i64 {
    time.0 / MICROS_PER_DAY
}

pub fn start_of(day: i64) -> Time {
    Time(day * MICROS_PER_DAY)
}

#[derive(PartialEq, Eq, Hash)]
struct Key<'a> {
    organization: OrganizationId,
    day: i64,
    environment: EnvironmentId,
    caller: Uuid,
    /// Empty for a model call.
    tool: &'a str,
    model: &'a str,
    subject: &'a str,
}

#[derive(Default)]
struct Sums {
    runs: i64,
    successful_runs: i64,
    spend: Spend,
}

/// A group's calls nearly always share a few rows, so they are summed first.
pub async fn roll_up(transaction: &DatabaseTransaction, entries: &[&Entry]) -> Result<()> {
    let mut rows = HashMap::<Key, Sums>::new();
    for entry in entries {
        let is_tool_call = action::OUTCOMES.contains(&entry.action.as_str());
        if !is_tool_call && !action::MODEL_OUTCOMES.contains(&entry.action.as_str()) {
            continue;
        }
        let Some((environment, caller)) = entry.environment_id.zip(entry.caller_id) else { continue };
        let (tool, model) = (
            if is_tool_call { entry.target.as_str() } else { "" },
            entry.spend.as_ref().map_or("", |spend| &spend.model),
        );
        let key = Key {
            organization: entry.organization_id,
            day: day_of(entry.time),
            environment,
            caller,
            tool,
            model,
            subject: &entry.subject,
        };
        let sums = rows.entry(key).or_default();
        sums.runs += 1;
        sums.successful_runs +=
            i64::from([action::RUN_SUCCEEDED, action::MODEL_ANSWERED].contains(&entry.action.as_str()));
        entry.spend.iter().for_each(|spend| sums.spend.add(spend));
    }
    for (key, sums) in rows {
        add(transaction, key, sums).await?;
    }
    Ok(())
}

/// Written out, because every group of calls runs it.
async fn add(
    transaction: &DatabaseTransaction,
    key: Key<'_>,
    Sums { runs, successful_runs, spend }: Sums,
) -> Result<()> {
    const KEY: &str = "organization_id, day, environment_id, caller_id, tool, model";
    const SUMS: [&str; 8] = [
        "runs",
        "successful_runs",
        "input_tokens",
        "output_tokens",
        "unpriced_tokens",
        "input_cost",
        "output_cost",
        "call_cost",
    ];
    static SQL: LazyLock<[String; 2]> = LazyLock::new(|| {
        ["?", "$"].map(|mark| {
            let values = (1..=7 + SUMS.len()).map(|number| format!("{mark}{number}")).collect::<Vec<_>>().join(", ");
            let sums = SUMS.map(|sum| format!("{sum} = usage_days.{sum} + excluded.{sum}")).join(", ");
            let columns = SUMS.join(", ");
            format!("INSERT INTO usage_days ({KEY}, subject, {columns}) VALUES ({values}) ON CONFLICT ({KEY}) DO UPDATE SET subject = excluded.subject, {sums}")
        })
    });
    let Key { organization, day, environment, caller, tool, model, subject } = key;
    let key: [Value; 7] =
        [organization.into(), day.into(), environment.into(), caller.into(), tool.into(), model.into(), subject.into()];
    let [input_tokens, output_tokens, unpriced_tokens] =
        [spend.input_tokens, spend.output_tokens, spend.unpriced_tokens].map(u64::cast_signed);
    let sums = [
        runs,
        successful_runs,
        input_tokens,
        output_tokens,
        unpriced_tokens,
        spend.input_cost.0,
        spend.output_cost.0,
        spend.call_cost.0,
    ];
    let (backend, [sqlite, postgres]) = (transaction.get_database_backend(), &*SQL);
    let sql = if backend == DbBackend::Postgres { postgres } else { sqlite };
    transaction
        .execute_raw(Statement::from_sql_and_values(backend, sql, key.into_iter().chain(sums.map(Value::from))))
        .await?;
    Ok(())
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
                organization,
                day: day_of(change.now) - days_ago,
                environment: prices.environment(Some(environment))?.id,
                caller: Uuid::new_v5(&organization.0, agent.as_bytes()),
                tool,
                model,
                subject: &subject,
            };
            let usage = TokenUsage { input: input_tokens, output: output_tokens, ..TokenUsage::default() };
            let each = Spend {
                call_cost: prices.price_of_call(tool, change.now),
                ..Spend::on_tokens(prices, model, usage, change.now)
            };
            let mut sums = Sums { runs, successful_runs: runs - failures, ..Sums::default() };
            (0..sums.successful_runs).for_each(|_| sums.spend.add(&each));
            add(&change.transaction, key, sums).await?;
        }
        change.commit().await.map(drop)
    }
}
