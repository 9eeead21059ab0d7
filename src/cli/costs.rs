//! `costs`.

use anyhow::Result;
use gatehouse_services::json::Object;
use reqwest::Method;

use super::output::{Json, Listing};
use super::{Client, say};

#[derive(clap::Args)]
pub struct Costs {
    /// What to group by
    #[arg(long, default_value = "agent", value_parser = ["agent", "environment", "model", "tool", "plan", "day"])]
    by: String,
    /// Today and the days before it
    #[arg(long, default_value_t = 30)]
    days: u32,
    #[command(flatten)]
    listing: Listing,
}

impl Costs {
    pub async fn run(self, client: &Client) -> Result<()> {
        let (path, name) = if self.by == "day" {
            ("trend".into(), "date".into())
        } else {
            (format!("by_{}", self.by), format!("{}_name", self.by))
        };
        let ask = |path: &str| {
            client.json(
                client
                    .api(Method::GET, path)
                    .query(&[("days", self.days)])
                    .query(&[("environment", &client.environment)]),
            )
        };
        let rows = ask(&format!("/costs/{path}")).await?.read::<Vec<Json>>().unwrap_or_default();
        let heading = self.by.to_uppercase();
        let columns = [
            (heading.as_str(), name.as_str()),
            ("COST (USD)", "total_cost"),
            ("CALLS", "total_runs"),
            ("FAILED", "failed_runs"),
            ("TOKENS", "total_tokens"),
            ("UNPRICED TOKENS", "unpriced_tokens"),
        ];
        if self.listing.json {
            return self.listing.print(&rows, &columns, "");
        }
        self.listing.print(&marking_unpriced(&rows, "total_cost"), &columns, "Nothing in this period.")?;
        let total = ask("/costs").await?;
        let sample = if total.at("includes_sample").read() == Some(true) {
            " This includes the demo's sample history."
        } else {
            ""
        };
        let cost = Some(total.text("total_cost"))
            .filter(|cost| !cost.is_empty())
            .map_or("unpriced".into(), |cost| format!("${cost}"));
        let unpriced = total.at("unpriced_tokens");
        let advice = if unpriced.read() == Some(0) { "" } else { " Add prices with `gatehouse price set`." };
        say!("In all, over {} days: {cost}, with {unpriced} unpriced tokens.{sample}{advice}", self.days)
    }
}

/// An empty cell could be taken for free.
pub fn marking_unpriced(rows: &[Json], cost: &str) -> Vec<Json> {
    let marked = |row: &Json| {
        let mut fields = Object::parse(row.raw()).filter(|_| row.text(cost).is_empty())?;
        fields.write(cost, &"unpriced");
        serde_json::from_str(&fields.to_json()).ok()
    };
    rows.iter().map(|row| marked(row).unwrap_or_else(|| row.clone())).collect()
}
