//! Totals, trends and breakdowns over a period of whole days, in UTC.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use sea_orm::sea_query::{Expr, Func};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, ExprTrait, QueryFilter, QuerySelect, QueryTrait};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::Money;
use super::budgets::{month_of, spent};
use super::rollup::{SAMPLE_SUBJECT, day_of, start_of};
use crate::access::{Caller, Right};
use crate::database::rows::usage_day::{Column, Entity};
use crate::ids::{EnvironmentId, OrganizationId};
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

/// day, environment, caller, tool or model, subject; then the sums
type Row = (i64, Option<EnvironmentId>, Option<Uuid>, String, String, i64, i64, i64, i64, i64, Money, Money);
/// The cost by the call, and the tokens that tools reported.
type OfTools = (Money, i64);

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
        self.sums(&snapshot, &filter, Dimension::Environment)
            .await?
            .iter()
            .for_each(|(row, of_tools)| totals.add(row, *of_tools));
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
        for (row, of_tools) in self.sums(&snapshot, &filter, dimension).await? {
            if let Some(label) = dimension.label(&row, &snapshot) {
                groups.entry(label).or_default().add(&row, of_tools);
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

    /// The database sums away what the dimension does not need.
    async fn sums(
        &self,
        snapshot: &Snapshot,
        filter: &CostFilter,
        dimension: Dimension,
    ) -> Result<Vec<(Row, OfTools)>> {
        self.audit.catch_up().await;
        let (by_caller, name) = (
            matches!(dimension, Dimension::Agent | Dimension::Plan),
            if dimension == Dimension::Tool { Column::Tool } else { Column::Model },
        );
        let kept = [
            (Column::Day, dimension == Dimension::Day, "CAST(0 AS BIGINT)"),
            (Column::EnvironmentId, matches!(dimension, Dimension::Environment | Dimension::Tool), "NULL"),
            (Column::CallerId, by_caller, "NULL"),
            (name, matches!(dimension, Dimension::Tool | Dimension::Model), "''"),
        ];
        let mut query = Entity::find()
            .filter(Column::OrganizationId.eq(snapshot.id()))
            .filter(Column::Day.gte(filter.first_day()?))
            .apply_if(filter.environment(snapshot)?, |all, environment| {
                all.filter(Column::EnvironmentId.eq(environment))
            })
            .select_only();
        for (column, is_kept, instead) in kept {
            let instead = if instead == "NULL" && !self.database.is_sqlite() { "CAST(NULL AS UUID)" } else { instead };
            query = if is_kept { query.column(column).group_by(column) } else { query.expr(Expr::cust(instead)) };
        }
        query = query.column(Column::Subject).group_by(Column::Subject);
        let sums = [
            Column::Runs,
            Column::SuccessfulRuns,
            Column::InputTokens,
            Column::OutputTokens,
            Column::UnpricedTokens,
            Column::InputCost,
            Column::OutputCost,
            Column::CallCost,
        ];
        let query = sums
            .into_iter()
            .fold(query, |query, column| query.expr(Expr::expr(Func::sum(Expr::col(column))).cast_as("BIGINT")));
        let reported = "CAST(SUM(CASE WHEN tool = '' THEN 0 ELSE input_tokens + output_tokens END) AS BIGINT)";
        let query = query.expr(Expr::cust(reported));
        let rows = self.database.reader.query_all(&query.into_query()).await?;
        let read = |row: sea_orm::QueryResult| {
            Ok((row.try_get_many_by_index()?, (row.try_get_by_index(12)?, row.try_get_by_index(13)?)))
        };
        rows.into_iter().map(read).collect()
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
        (day, environment, caller, name, subject, ..): &Row,
        snapshot: &Snapshot,
    ) -> Option<(String, Option<String>)> {
        let (kind, who) = subject.split_once(':').unwrap_or_default();
        let who = if matches!(kind, "agent" | "step") { who.rsplit_once('@').map_or(who, |(who, _)| who) } else { who };
        match self {
            Self::Day => Some((date(*day), None)),
            Self::Environment => environment.map(|id| (snapshot.environment_name(id).into(), Some(id.to_string()))),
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
            Self::Tool => Some((
                name.clone(),
                snapshot
                    .catalog
                    .tools_in((*environment)?)
                    .find(|tool| *tool.full_name == **name)
                    .map(|tool| tool.row.id.to_string()),
            )),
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
    fn add(
        &mut self,
        (.., subject, runs, successful, input, output, unpriced, input_cost, output_cost): &Row,
        (calls, reported): OfTools,
    ) {
        self.total_runs += runs;
        self.successful_runs += successful;
        self.total_input_tokens += input;
        self.total_output_tokens += output;
        self.unpriced_tokens += unpriced;
        self.self_reported_tokens += reported;
        self.total_cost_input = self.total_cost_input + *input_cost;
        self.total_cost_output = self.total_cost_output + *output_cost;
        self.total_cost_calls = self.total_cost_calls + calls;
        self.includes_sample |= subject.starts_with(SAMPLE_SUBJECT);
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
