//! Coarser sums of the days that are over. A day has a row for each pair of caller and tool that met, which makes
//! too many to read for a report, and keeping coarser ones up to date would slow every call.

use sea_orm::{ConnectionTrait, EntityTrait};

use super::rollup::{SAMPLE_SUBJECT, SUMS, adding_to, day_of};
use crate::audit::Chain;
use crate::change::Change;
use crate::database::rows::audit_head;
use crate::{Gatehouse, Result};

/// Each day is summed by itself, and again with the others of its stretch.
const STRETCH_DAYS: i64 = 16;
/// Later than any.
const NO_DAY: i64 = i32::MAX as i64;
const KEY: &str = "day, environment_id, caller_id, tool, model, subject";
/// The last day that has been summed. `$1` is the organization, in every statement here.
const LAST_SUMMED: &str = "SELECT MAX(day) FROM usage_summaries WHERE organization_id = $1 AND detail = 0 AND days = 1";

/// What a summary tells apart, beside the environment.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Model = 0,
    Caller = 1,
    Tool = 2,
}

impl Detail {
    /// The columns of `KEY` after the day, as this detail keeps them. Whatever the detail, a row still tells a tool's
    /// call from a model's, and the demo's sample from real use. Where callers are not told apart, the environment's
    /// id fills their column.
    fn of_a_day(self) -> String {
        let any_tool = "CASE WHEN tool = '' THEN '' ELSE '*' END";
        let anyone = format!("CASE WHEN subject LIKE '{SAMPLE_SUBJECT}%' THEN '{SAMPLE_SUBJECT}' ELSE '' END");
        let [caller, tool, model, subject] = match self {
            Self::Model => ["environment_id", any_tool, "model", &anyone],
            Self::Caller => ["caller_id", any_tool, "''", "subject"],
            Self::Tool => ["environment_id", "tool", "''", &anyone],
        };
        format!("environment_id, {caller} AS caller_id, {tool} AS tool, {model} AS model, {subject} AS subject")
    }

    /// A query for rows that together hold all usage from `first_day` on. Being one statement, it sees each day once,
    /// whatever is being summed meanwhile.
    pub fn rows_since(self, first_day: i64, by_day: bool) -> String {
        let (sums, detail) = (SUMS.join(", "), self as i64);
        let summaries =
            format!("SELECT {KEY}, {sums} FROM usage_summaries WHERE organization_id = $1 AND detail = {detail}");
        let first_stretch = if by_day { NO_DAY } else { stretch_of(first_day + STRETCH_DAYS - 1) };
        // Without an upper bound, PostgreSQL takes the days since for a third of all, and reads the whole table.
        format!(
            "{summaries} AND days = 1 AND day >= {first_day} AND day < {first_stretch}
            UNION ALL {summaries} AND days = {STRETCH_DAYS} AND day >= {first_stretch}
            UNION ALL SELECT day, {}, {sums} FROM usage_days
                WHERE organization_id = $1 AND day > COALESCE(({LAST_SUMMED} AND day >= {first_day}), {first_day} - 1)
                AND day < {NO_DAY}",
            self.of_a_day()
        )
    }
}

impl Gatehouse {
    /// Time never runs backwards in a chain, so a day before that of its head can get no more.
    pub(crate) async fn summarize_past_days(&self) -> Result<()> {
        let database = &self.database;
        for head in audit_head::Entity::find().all(&database.reader).await? {
            let (organization, open_day) = (head.organization_id, day_of(head.time));
            let next = format!(
                "SELECT day FROM usage_days WHERE organization_id = $1
                AND day > COALESCE(({LAST_SUMMED}), -1) AND day < {open_day} ORDER BY day LIMIT 1"
            );
            while database.reader.query_one_raw(database.about(organization, &next)).await?.is_some() {
                let transaction = database.begin_write().await?;
                Chain::lock(&transaction, organization).await?;
                // Another replica may have been here since.
                if let Some(row) = transaction.query_one_raw(database.about(organization, &next)).await? {
                    for sql in summarizing(row.try_get_by_index(0)?) {
                        transaction.execute_raw(database.about(organization, sql)).await?;
                    }
                }
                transaction.commit().await?;
            }
        }
        Ok(())
    }
}

impl Change<'_> {
    /// For when days that are over have changed. They are summed anew.
    pub(super) async fn forget_summaries(&self) -> Result<()> {
        let sql = "DELETE FROM usage_summaries WHERE organization_id = $1";
        Ok(self.transaction.execute_raw(self.house.database.about(self.organization(), sql)).await.map(drop)?)
    }
}

fn summarizing(day: i64) -> Vec<String> {
    let mut statements = Vec::new();
    let (sums, summed) = (SUMS.join(", "), SUMS.map(|sum| format!("SUM({sum})")).join(", "));
    let (key, adding) = (format!("organization_id, detail, days, {KEY}"), adding_to("usage_summaries"));
    for detail in [Detail::Model, Detail::Caller, Detail::Tool] {
        for (days, first_day) in [(1, day), (STRETCH_DAYS, stretch_of(day))] {
            statements.push(format!(
                "INSERT INTO usage_summaries ({key}, {sums})
                SELECT organization_id, {}, {days}, {first_day}, environment_id, caller_id, tool, model, subject, {summed}
                FROM (SELECT organization_id, {}, {sums} FROM usage_days WHERE organization_id = $1 AND day = {day}) AS kept
                GROUP BY organization_id, environment_id, caller_id, tool, model, subject
                ON CONFLICT ({key}) DO UPDATE SET {adding}",
                detail as i64,
                detail.of_a_day(),
            ));
        }
    }
    statements
}

/// The first day of the stretch that holds `day`.
fn stretch_of(day: i64) -> i64 {
    day - day % STRETCH_DAYS
}
