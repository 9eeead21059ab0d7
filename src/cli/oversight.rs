//! `policy replay`, `halt` and `resume`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use gatehouse_services::configuration::{ChangedDecision, ReplayLine, ReplayOptions, ReplaySummary};
use gatehouse_services::time::Time;
use reqwest::Method;
use serde_json::json;

use super::client::lines_of;
use super::output::{printable, progress_bar};
use super::{Client, ConfigurationFile, Target};

#[derive(clap::Subcommand)]
pub enum PolicyCommand {
    /// Try a file's policies on the recorded calls, and list each decision that would change
    Replay {
        file: PathBuf,
        /// As if the environment's policies that the file does not name were deleted
        #[arg(long)]
        prune: bool,
        /// Only calls from this moment on (RFC 3339)
        #[arg(long, value_name = "TIME")]
        since: Option<jiff::Timestamp>,
        /// Print a line of JSON for each change, and one for the summary
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Subcommand)]
pub enum Switch {
    /// One agent
    Agent { name: String },
    /// Every tool of one connection
    Connection { name: String },
    /// Every call in the organization
    #[command(visible_alias = "org")]
    Organization,
}

#[derive(clap::Args)]
pub struct Halt {
    #[command(subcommand)]
    switch: Switch,
    /// For the audit log
    #[arg(long, global = true)]
    reason: Option<String>,
}

impl PolicyCommand {
    pub async fn run(self, target: &Target) -> Result<()> {
        let Self::Replay { file, prune, since, json } = self;
        let (file, client) = (ConfigurationFile::read_policies(&file, target)?, Client::connect(target).await?);
        let request = client
            .request(Method::POST, "/api/v1/policies/replay")
            .query(&ReplayOptions { prune, since: since.map(Time::from) });
        let response = client.checked(request.json(&file.document)).await.map_err(|error| file.locate(error))?;
        let mut lines = lines_of(response);
        let (progress, mut unwritten) = (progress_bar(1), String::new());
        while let Some(line) = lines.next_line().await.context("the replay broke off")? {
            let parsed: ReplayLine = serde_json::from_str(&line)?;
            match &parsed {
                ReplayLine::Progress { done, total } => {
                    progress.update(|bar| (bar.set_len(total.unsigned_abs()), bar.set_pos(done.unsigned_abs())).1)
                }
                _ if json => unwritten.extend([&line, "\n"]),
                ReplayLine::Change(change) => unwritten.push_str(&describe(change)),
                ReplayLine::Summary(summary) => unwritten.push_str(&sum_up(summary)),
            }
            // A batch at a time: a write for each line would take longer than the replay.
            if !matches!(parsed, ReplayLine::Change(_)) {
                progress
                    .suspend(|| std::io::stdout().write_all(printable(&std::mem::take(&mut unwritten)).as_bytes()))?;
            }
            if let ReplayLine::Summary(_) = parsed {
                progress.finish_and_clear();
                return Ok(());
            }
        }
        bail!("the replay broke off")
    }
}

fn describe(
    ChangedDecision { sequence, time, subject, tool, was, would_be, rule, uncertain, .. }: &ChangedDecision,
) -> String {
    let doubt = if *uncertain { "  (arguments cut or redacted)" } else { "" };
    format!(
        "{sequence:>6}  {:.19}Z  {was} -> {would_be}  {subject}  {tool}  [{}]{doubt}\n",
        time.to_string(),
        rule.as_deref().unwrap_or("no rule")
    )
}

fn sum_up(ReplaySummary { calls, changed, uncertain_calls, uncertain_changed }: &ReplaySummary) -> String {
    let mut summary = format!("{changed} of {calls} decisions would change.\n");
    if *uncertain_calls > 0 {
        summary += &format!(
            "Another {uncertain_calls} calls have cut or redacted arguments; judged on those, {uncertain_changed} would change.\n"
        );
    }
    summary
}

impl Halt {
    pub async fn run(self, client: &Client) -> Result<()> {
        let halt = client.post(&(self.switch.path(client).await? + "/halt"), &json!({"reason": self.reason})).await?;
        super::say!("Halted by {} since {}. `gatehouse resume` clears it.", halt.at("by"), halt.at("at"))
    }
}

impl Switch {
    pub async fn resume(self, client: &Client) -> Result<()> {
        client.checked(client.api(Method::POST, &(self.path(client).await? + "/resume"))).await?;
        super::say!("Resumed.")
    }

    async fn path(&self, client: &Client) -> Result<String> {
        match self {
            Self::Agent { name } => client.path_of("agent", name).await,
            Self::Connection { name } => client.path_of("connection", name).await,
            Self::Organization => Ok(format!("/orgs/{}", client.organization_id().await?)),
        }
    }
}
