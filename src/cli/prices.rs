//! `price`.

use anyhow::{Result, bail};
use gatehouse_services::costs::Money;
use serde_json::json;

use super::output::{Json, Listing};
use super::{Client, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the organization's prices
    List(Listing),
    /// Give a tool or a model a price in dollars, which supersedes its earlier ones
    Set(Set),
    /// Delete every price of a tool or a model, or one price by its id
    Remove { name: String },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("price").args(["per_call", "input"]).required(true))]
pub struct Set {
    /// A tool as connection/tool, or a model's exact name
    name: String,
    /// For a call of the tool
    #[arg(long, value_name = "USD", conflicts_with_all = ["input", "output", "cache_read", "cache_write"])]
    per_call: Option<Money>,
    /// For a million input tokens
    #[arg(long, value_name = "USD", value_parser = per_thousand, requires = "output")]
    input: Option<Money>,
    /// For a million output tokens
    #[arg(long, value_name = "USD", value_parser = per_thousand)]
    output: Option<Money>,
    /// For a million tokens read from the cache [default: as input]
    #[arg(long, value_name = "USD", value_parser = per_thousand)]
    cache_read: Option<Money>,
    /// For a million tokens written to the cache [default: as input]
    #[arg(long, value_name = "USD", value_parser = per_thousand)]
    cache_write: Option<Money>,
    /// The date or moment from which it holds [default: now]
    #[arg(long, value_name = "DATE")]
    from: Option<String>,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List(listing) => {
                let mut prices = client.all("/pricing", &[]).await?;
                if !listing.json {
                    prices = prices.iter().map(table_row).collect::<Result<_>>()?;
                }
                let columns = [
                    ("NAME", "name"),
                    ("A CALL", "call"),
                    ("1M INPUT", "input"),
                    ("1M OUTPUT", "output"),
                    ("FROM", "from"),
                    ("UNTIL", "until"),
                    ("ACTIVE", "active"),
                    ("ID", "id"),
                ];
                listing.print(&prices, &columns, "No prices. Add one with `gatehouse price set`.")
            }
            Self::Set(set) => set.run(client).await,
            Self::Remove { name } => remove(client, &name).await,
        }
    }
}

impl Set {
    async fn run(self, client: &Client) -> Result<()> {
        let is_tool = self.per_call.is_some();
        let terms = json!({
            "tool": is_tool.then_some(&self.name),
            "cost_per_call": self.per_call,
            "model_name": (!is_tool).then_some(&self.name),
            "input_cost_per_1k": self.input,
            "output_cost_per_1k": self.output,
            "cache_read_cost_per_1k": self.cache_read,
            "cache_write_cost_per_1k": self.cache_write,
            "effective_from": self.from,
        });
        let price = client.post("/pricing", &terms).await?;
        let (name, from) = (name_of(&price), moment(&price, "effective_from").unwrap_or_default());
        match moment(&price, "effective_until") {
            Some(until) => say!("{name} has this price from {from}, but only until {until}, when another takes over.")?,
            None => say!("{name} has this price from {from}.")?,
        }
        let is_it = |tool: &Json| format!("{}/{}", tool.at("connection").text("name"), tool.text("name")) == name;
        if is_tool && !client.all("/tools", &[]).await?.iter().any(is_it) {
            say!("note: no tool has this name yet; `gatehouse tool list` has their names")?;
        }
        Ok(())
    }
}

async fn remove(client: &Client, name: &str) -> Result<()> {
    let mut prices = client.all("/pricing", &[]).await?;
    prices.retain(|price| name_of(price) == name || price.text("id") == name);
    if prices.is_empty() {
        bail!("there is no price \"{name}\"; `gatehouse price list` has their names");
    }
    for price in prices {
        client.delete(&format!("/pricing/{}", price.text("id"))).await?;
        say!("removed the price of {} from {}", name_of(&price), price.text("effective_from"))?;
    }
    Ok(())
}

fn per_thousand(per_million: &str) -> Result<Money, &'static str> {
    per_million.parse::<Money>()?.for_a_thousandth()
}

/// A price has one of the two.
fn name_of(price: &Json) -> String {
    price.text("tool") + &price.text("model_name")
}

fn moment(price: &Json, field: &str) -> Option<String> {
    price.at(field).read::<String>().map(|moment| format!("{moment:.19}Z"))
}

fn table_row(price: &Json) -> Result<Json> {
    let per_million = |field: &str| price.at(field).read::<Money>().map(|cost| Money(cost.0.saturating_mul(1000)));
    let row = json!({
        "name": name_of(price),
        "call": price.text("cost_per_call"),
        "input": per_million("input_cost_per_1k"),
        "output": per_million("output_cost_per_1k"),
        "from": moment(price, "effective_from"),
        "until": moment(price, "effective_until"),
        "active": price.text("is_active"),
        "id": price.text("id"),
    });
    Ok(serde_json::from_str(&row.to_string())?)
}
