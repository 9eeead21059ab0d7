//! `connection`, `tool` and `secret`.

use anyhow::{Context, Result, bail};
use reqwest::Method;
use serde_json::json;

use super::output::{Json, Listing, counted};
use super::{Client, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the connections and their health
    List(Listing),
    /// Contact a server now, and show the last lines of its log
    Test { name: String },
    /// Delete a connection, with its tools and secrets
    Remove { name: String },
}

#[derive(clap::Subcommand)]
pub enum ToolCommand {
    /// List the tools, with their classes and labels
    List(Listing),
    /// Show what has changed in a held tool, or in every one
    Diff { tool: Option<String> },
    /// Accept the version of a tool that `diff` showed
    Accept {
        tool: String,
        /// As `diff` prints it
        sha256: String,
    },
}

#[derive(clap::Subcommand)]
pub enum SecretCommand {
    /// Store the value on standard input as a connection's `${secret:NAME}`
    Set { connection: String, name: String },
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List(listing) => {
                let columns = [
                    ("NAME", "name"),
                    ("STATUS", "status"),
                    ("TRANSPORT", "transport"),
                    ("MCP", "protocol"),
                    ("TOOLS", "tool_count"),
                    ("HELD", "held_tool_count"),
                    ("HALTED BY", "halted.by"),
                    ("PROBLEM", "problem"),
                ];
                listing.print(
                    &client.all_here("/connections").await?,
                    &columns,
                    "No connections. Add some with `gatehouse import FILE`.",
                )
            }
            Self::Test { name } => {
                let report = test(client, &client.path_of("connection", &name).await?).await?;
                if report.text("status") != "ok" {
                    bail!("{name} is not working");
                }
                print_log(&report)
            }
            Self::Remove { name } => client.delete(&client.path_of("connection", &name).await?).await,
        }
    }
}

impl ToolCommand {
    pub async fn run(self, client: &Client) -> Result<()> {
        let mut tools = client.all_here("/tools").await?;
        tools.sort_by_cached_key(|tool| tool.text("exposed_name"));
        let path_of = |wanted: &str| {
            let names = |tool: &Json| {
                [
                    tool.text("exposed_name"),
                    format!("{}/{}", tool.at("connection.name"), tool.at("name")),
                    tool.text("id"),
                ]
            };
            let found = tools.iter().find(|tool| names(tool).iter().any(|name| name == wanted));
            found
                .map(|tool| format!("/tools/{}", tool.at("id")))
                .with_context(|| format!("there is no tool \"{wanted}\""))
        };
        match self {
            Self::List(listing) => {
                let columns = [
                    ("NAME", "exposed_name"),
                    ("CLASS", "class"),
                    ("LABELS", "labels"),
                    ("ENABLED", "enabled"),
                    ("HELD", "held"),
                    ("STATUS", "sync_status"),
                    ("SCREENING", "findings"),
                ];
                listing.print(
                    &tools,
                    &columns,
                    "No tools. `gatehouse connection list` shows whether the servers are up.",
                )
            }
            Self::Diff { tool } => {
                let held = || {
                    tools
                        .iter()
                        .filter(|tool| tool.text("held") == "true")
                        // A prompt may share its name with a tool.
                        .map(|tool| tool.text(if tool.text("kind") == "tool" { "exposed_name" } else { "id" }))
                        .collect()
                };
                let names: Vec<String> = tool.map_or_else(held, |tool| vec![tool]);
                for name in &names {
                    print_diff(&client.json(client.api(Method::GET, &(path_of(name)? + "/diff"))).await?, name)?;
                }
                if names.is_empty() { say!("No tool is held.") } else { Ok(()) }
            }
            Self::Accept { tool, sha256 } => {
                let accepted = client.post(&(path_of(&tool)? + "/accept"), &json!({"sha256": sha256})).await?;
                let (class, kind, labels) = (accepted.at("class"), accepted.at("kind"), accepted.at("labels"));
                say!("Accepted {tool} as a {class} {kind}, with the labels [{labels}].")
            }
        }
    }
}

fn print_diff(diff: &Json, name: &str) -> Result<()> {
    say!("{}\n{}", diff.at("tool"), diff.text("diff").trim_end())?;
    diff.list("findings").iter().try_for_each(|finding| say!("screening found: {finding}"))?;
    say!("To accept this version: gatehouse tool accept {name} {}\n", diff.at("sha256"))
}

impl SecretCommand {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Self::Set { connection, name } = self;
        let path = client.path_of("connection", &connection).await?;
        let value = std::io::read_to_string(std::io::stdin()).context("cannot read standard input")?;
        let value = value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        if value.is_empty() {
            bail!("standard input is empty; pipe the secret into this command");
        }
        client.json(client.api(Method::PATCH, &path).json(&json!({"secrets": {name: value}}))).await?;
        test(client, &path).await.map(drop)
    }
}

async fn test(client: &Client, path: &str) -> Result<Json> {
    let report = client.post(&format!("{path}/test"), &json!({})).await?;
    print_health(&report).map(|()| report)
}

pub fn print_health(report: &Json) -> Result<()> {
    let name = report.at("name");
    match (report.text("status").as_str(), report.at("problem").read::<String>()) {
        ("ok", _) => say!("{name} is up, with {}", counted(report.at("tool_count"), "tool", "tools"))?,
        (_, Some(problem)) => say!("{name} {problem}").and_then(|()| print_log(report))?,
        (_, None) => say!("{name} is still starting; `gatehouse connection list` shows when it is up")?,
    }
    if let Some(held @ 1..) = report.at("held_tool_count").read::<u64>() {
        say!("  {held} of them are new or changed, and are held; `gatehouse tool diff` shows them")?;
    }
    report.list("skipped_tools").iter().try_for_each(|skipped| say!("  skipped {skipped}"))
}

fn print_log(report: &Json) -> Result<()> {
    report.list("log").iter().try_for_each(|line| say!("  | {line}"))
}
