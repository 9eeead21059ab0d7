//! Totals, trends and breakdowns over a period of whole days, in UTC.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::Money;
use super::budgets::{month_of, spent};
use super::rollup::{SAMPLE_SUBJECT, SUMS, day_of, start_of};
use super::summaries::Detail;
use crate::access::{Caller, Right};
use crate::database::Row;
use crate::ids::{EnvironmentId, OrganizationId, ToolId};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

const DEFAULT_DAYS: u32 = 30;
const MAX_DAYS: u32 = 366;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CostFilter {
    /// Today and the days before it: 30 by default.
    #[param(minimum = 1, maximum = 366)]
    pub days: Option<u32>,
    /// A name or id; all by default.
    pub environment: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Dimension {
    Agent,
    Environment,
    Model,
    Tool,
    Plan,
    Day,
}

/// A run here is one call that was sent, to a tool or to a model.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Totals {
    /// Null if there were tokens and none of them is priced.
    #[serde(serialize_with = "as_number_or_null")]
    #[schema(value_type = Option<f64>)]
    pub total_cost: Option<Money>,
    #[serde(serialize_with = "Money::as_number")]
    #[schema(value_type = f64)]
    pub total_cost_input: Money,
    #[serde(serialize_with = "Money::as_number")]
    #[schema(value_type = f64)]
    pub total_cost_output: Money,
    /// Of tools that charge by the call.
    #[serde(serialize_with = "Money::as_number")]
    #[schema(value_type = f64)]
    pub total_cost_calls: Money,
    pub total_runs: i64,
    pub successful_runs: i64,
    pub failed_runs: i64,
    pub total_tokens: i64,
    pub total_input_tokens: i64,
    pub total_output_tokens: i64,
    /// Tokens of models with no price. They are in no cost.
    pub unpriced_tokens: i64,
    /// Tokens that tools reported of themselves, which Gatehouse cannot check.
    pub self_reported_tokens: i64,
    /// Some of it is the demo's made-up history.
    pub includes_sample: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct CostSummary {
    pub organization_id: OrganizationId,
    pub environment_id: Option<EnvironmentId>,
    pub period_days: u32,
    pub start_date: Time,
    pub end_date: Time,
    pub currency: &'static str,
    /// The organization's, for the calendar month.
    pub monthly_budget: Option<Money>,
    pub spent_this_month: Money,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Breakdown {
    /// `agent_id` and `agent_name`, `model_name`, `date`, and so on.
    #[serde(flatten)]
    #[schema(ignore)]
    pub labels: IndexMap<String, Option<String>>,
    #[serde(flatten)]
    pub totals: Totals,
}

/// Usage summed over all that a dimension does not need, which is blank here.
struct Group {
    day: i64,
    environment: EnvironmentId,
    caller: Option<Uuid>,
    /// Of the tool or the model.
    name: String,
    subject: String,
    totals: Totals,
}

type ToolIds<'a> = HashMap<(EnvironmentId, &'a str), ToolId>;

impl Gatehouse {
    pub async fn cost_summary(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        filter: CostFilter,
    ) -> Result<CostSummary> {
        let snapshot = self.authorize(caller, organization, Right::ReadRuns).await?;
        let (period_days, environment_id, now) = (filter.days()?, filter.environment(&snapshot)?, Time::now());
        let mut totals = Totals::default();
        self.sums(&snapshot, &filter, Dimension::Environment).await?.iter().for_each(|group| totals.add(&group.totals));
        Ok(CostSummary {
            organization_id: organization,
            environment_id,
            period_days,
            start_date: start_of(filter.first_day()?),
            end_date: now,
            currency: "USD",
            monthly_budget: snapshot.organization.monthly_budget,
            spent_this_month: spent(&self.database.reader, organization.0, month_of(now)).await?,
            totals: totals.finished(),
        })
    }

    /// Dearest first; by day, oldest first and with every day.
    pub async fn cost_breakdown(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        filter: CostFilter,
        dimension: Dimension,
    ) -> Result<Vec<Breakdown>> {
        let snapshot = self.authorize(caller, organization, Right::ReadRuns).await?;
        let mut groups = BTreeMap::<(String, Option<String>), Totals>::new();
        if dimension == Dimension::Day {
            groups
                .extend((filter.first_day()?..=day_of(Time::now())).map(|day| ((date(day), None), Totals::default())));
        }
        let tools = snapshot.catalog.tools.values().filter(|_| dimension == Dimension::Tool);
        let tools: ToolIds = tools.map(|tool| ((tool.row.environment_id, &*tool.full_name), tool.row.id)).collect();
        for group in self.sums(&snapshot, &filter, dimension).await? {
            if let Some(label) = dimension.label(&group, &snapshot, &tools) {
                groups.entry(label).or_default().add(&group.totals);
            }
        }
        let mut rows: Vec<_> = groups
            .into_iter()
            .map(|(label, totals)| Breakdown { labels: dimension.fields(label), totals: totals.finished() })
            .collect();
        if dimension != Dimension::Day {
            rows.sort_by_key(|row| std::cmp::Reverse((row.totals.total_cost, row.totals.total_runs)));
        }
        Ok(rows)
    }

    async fn sums(&self, snapshot: &Snapshot, filter: &CostFilter, dimension: Dimension) -> Result<Vec<Group>> {
        self.audit.catch_up().await;
        let (detail, kept): (_, &[_]) = match dimension {
            Dimension::Agent | Dimension::Plan => (Detail::Caller, &["caller_id"]),
            Dimension::Tool => (Detail::Tool, &["tool"]),
            Dimension::Model => (Detail::Model, &["model"]),
            Dimension::Day => (Detail::Model, &["day"]),
            Dimension::Environment => (Detail::Model, &[]),
        };
        let column = |name, blank| if kept.contains(&name) { name } else { blank };
        let (day, caller) = (column("day", "CAST(0 AS BIGINT)"), column("caller_id", "CAST(NULL AS UUID)"));
        let name = column("tool", column("model", "''"));
        let reported = "CASE WHEN tool = '' THEN 0 ELSE input_tokens + output_tokens END";
        let sums: Vec<_> = SUMS.iter().chain([&reported]).map(|sum| format!("CAST(SUM({sum}) AS BIGINT)")).collect();
        let sql = format!(
            "SELECT {day}, environment_id, {caller}, {name}, subject, {} FROM ({}) AS used GROUP BY {}",
            sums.join(", "),
            detail.rows_since(filter.first_day()?, dimension == Dimension::Day),
            [kept, &["environment_id", "subject"]].concat().join(", "),
        );
        let only = filter.environment(snapshot)?;
        let mut groups = self.database.read_raw(self.database.about(snapshot.id(), sql), Group::from_row).await?;
        groups.retain(|group| only.is_none_or(|only| only == group.environment));
        Ok(groups)
    }
}

impl Group {
    fn from_row(row: Row) -> Result<Self> {
        let subject: String = row.get(4)?;
        let totals = Totals {
            total_runs: row.get(5)?,
            successful_runs: row.get(6)?,
            total_input_tokens: row.get(7)?,
            total_output_tokens: row.get(8)?,
            unpriced_tokens: row.get(9)?,
            total_cost_input: Money(row.get(10)?),
            total_cost_output: Money(row.get(11)?),
            total_cost_calls: Money(row.get(12)?),
            self_reported_tokens: row.get(13)?,
            includes_sample: subject.starts_with(SAMPLE_SUBJECT),
            ..Totals::default()
        };
        let environment = EnvironmentId(row.get(1)?);
        Ok(Self { day: row.get(0)?, environment, caller: row.get(2)?, name: row.get(3)?, subject, totals })
    }
}

impl CostFilter {
    fn days(&self) -> Result<u32> {
        Some(self.days.unwrap_or(DEFAULT_DAYS))
            .filter(|days| (1..=MAX_DAYS).contains(days))
            .ok_or_else(|| Error::invalid("days", format!("must be from 1 to {MAX_DAYS}")))
    }

    fn first_day(&self) -> Result<i64> {
        Ok(day_of(Time::now()) + 1 - i64::from(self.days()?))
    }

    fn environment(&self, snapshot: &Snapshot) -> Result<Option<EnvironmentId>> {
        self.environment.as_deref().map(|wanted| Ok(snapshot.environment(Some(wanted))?.id)).transpose()
    }
}

impl Dimension {
    /// A name and an id. `None` for a row that has no place here, such as a model call among the tools.
    fn label(
        self,
        Group { day, environment, caller, name, subject, .. }: &Group,
        snapshot: &Snapshot,
        tools: &ToolIds,
    ) -> Option<(String, Option<String>)> {
        let (kind, who) = subject.split_once(':').unwrap_or_default();
        let who = if matches!(kind, "agent" | "step") { who.rsplit_once('@').map_or(who, |(who, _)| who) } else { who };
        match self {
            Self::Day => Some((date(*day), None)),
            Self::Environment => Some((snapshot.environment_name(*environment).into(), Some(environment.to_string()))),
            Self::Agent => caller.map(|id| {
                (snapshot.agents.get(&id.into()).map_or(who, |agent| &agent.row.name).into(), Some(id.to_string()))
            }),
            Self::Plan => who.split_once('/').and_then(|(plan, _)| match kind {
                "step" => Some((plan.into(), None)),
                "sample" => Some((format!("{plan} (sample)"), None)),
                _ => None,
            }),
            Self::Model | Self::Tool if name.is_empty() => None,
            Self::Model => Some((name.clone(), None)),
            Self::Tool => Some((name.clone(), tools.get(&(*environment, name)).map(ToString::to_string))),
        }
    }

    fn fields(self, (name, id): (String, Option<String>)) -> IndexMap<String, Option<String>> {
        let (kind, has_id) = match self {
            Self::Day => return [("date".into(), Some(name))].into(),
            Self::Agent => ("agent", true),
            Self::Environment => ("environment", true),
            Self::Tool => ("tool", true),
            Self::Model => ("model", false),
            Self::Plan => ("plan", false),
        };
        has_id.then(|| (format!("{kind}_id"), id)).into_iter().chain([(format!("{kind}_name"), Some(name))]).collect()
    }
}

impl Totals {
    fn add(&mut self, other: &Self) {
        self.total_runs += other.total_runs;
        self.successful_runs += other.successful_runs;
        self.total_input_tokens += other.total_input_tokens;
        self.total_output_tokens += other.total_output_tokens;
        self.unpriced_tokens += other.unpriced_tokens;
        self.self_reported_tokens += other.self_reported_tokens;
        self.total_cost_input = self.total_cost_input + other.total_cost_input;
        self.total_cost_output = self.total_cost_output + other.total_cost_output;
        self.total_cost_calls = self.total_cost_calls + other.total_cost_calls;
        self.includes_sample |= other.includes_sample;
    }

    fn finished(self) -> Self {
        let cost = self.total_cost_input + self.total_cost_output + self.total_cost_calls;
        Self {
            total_cost: Some(cost).filter(|cost| *cost > Money::ZERO || self.unpriced_tokens == 0),
            failed_runs: self.total_runs - self.successful_runs,
            total_tokens: self.total_input_tokens + self.total_output_tokens,
            ..self
        }
    }
}

fn date(day: i64) -> String {
    format!("{:.10}", start_of(day).to_string())
}

fn as_number_or_null<S: serde::Serializer>(cost: &Option<Money>, serializer: S) -> Result<S::Ok, S::Error> {
    match cost {
        Some(cost) => cost.as_number(serializer),
        None => serializer.serialize_none(),
    }
}
