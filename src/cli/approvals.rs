//! `approvals`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use gatehouse_services::approvals::{Receipt, Statement};
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use super::audit::read_checkpoints;
use super::calls::print_run;
use super::configuration::read_text;
use super::output::{Json, Listing};
use super::{Client, Target, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the calls that wait for approval
    List {
        /// Also those that have been decided
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        listing: Listing,
    },
    /// Show a request, with its exact arguments
    Show { id: uuid::Uuid },
    /// Let the call go on
    Approve(Ruling),
    /// Refuse the call
    Reject(Ruling),
    /// Run an approved call that nobody is waiting on
    Execute {
        id: uuid::Uuid,
        /// Print the whole answer as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a decision's signed receipt
    Receipt { id: uuid::Uuid },
    /// Check a receipt offline
    Verify(Verify),
}

#[derive(clap::Args)]
pub struct Ruling {
    id: uuid::Uuid,
    /// Goes into the receipt. The agent is shown that of a rejection
    #[arg(long, short = 'm')]
    comment: Option<String>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("trust").required(true))]
pub struct Verify {
    file: PathBuf,
    /// A checkpoint of the same installation, whose key is to be trusted
    #[arg(long, group = "trust", value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// The installation's public key, in hex
    #[arg(long, group = "trust", value_name = "HEX")]
    key: Option<String>,
}

impl Command {
    pub async fn run(self, target: &Target) -> Result<ExitCode> {
        let client = || Client::connect(target);
        match self {
            Self::Execute { id, json } => {
                let client = client().await?;
                let response = client.send(queue(&client, Method::POST, &format!("/{id}/execute"))).await?;
                return print_run(response, json).await;
            }
            Self::List { all, listing } => list(&client().await?, all, listing).await,
            Self::Show { id } => show(&fetch(&client().await?, id).await?),
            Self::Approve(ruling) => ruling.send(&client().await?, "approve").await,
            Self::Reject(ruling) => ruling.send(&client().await?, "reject").await,
            Self::Receipt { id } => match fetch(&client().await?, id).await?.at("receipt") {
                receipt if receipt.raw() == "null" => bail!("nobody has decided this request"),
                receipt => say!("{}", receipt.raw()),
            },
            Self::Verify(verify) => verify.run(),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

fn queue(client: &Client, method: Method, path: &str) -> RequestBuilder {
    client.in_organization(client.request(method, &format!("/v1/approvals{path}")))
}

async fn fetch(client: &Client, id: uuid::Uuid) -> Result<Json> {
    client.json(queue(client, Method::GET, &format!("/{id}"))).await
}

async fn list(client: &Client, all: bool, listing: Listing) -> Result<()> {
    let environment = if client.environment.is_some() { client.environment_id().await? } else { String::new() };
    let filter = [("status", if all { "" } else { "pending" }), ("environment_id", &environment)];
    let requests = client.every_page(|| queue(client, Method::GET, "").query(&filter)).await?;
    let mut columns = vec![("ID", "id"), ("STATUS", "status"), ("CALLER", "requested_by"), ("TOOL", "tool")];
    columns.extend(all.then_some(("DECIDED BY", "decided_by")).into_iter().chain([("ARGUMENTS", "arguments")]));
    listing.print(&requests, &columns, "No call is waiting for approval.")
}

fn show(request: &Json) -> Result<()> {
    let fields = [
        ("status", "status"),
        ("caller", "requested_by"),
        ("actor", "actor"),
        ("tool", "tool"),
        ("why", "why"),
        ("expires", "expires_at"),
        ("has read", "untrusted_sources"),
        ("screening", "findings"),
        ("decided by", "decided_by"),
        ("comment", "reason"),
        ("run", "run_id"),
        ("page", "url"),
        ("arguments", "arguments"),
    ];
    let given =
        fields.into_iter().map(|(label, path)| (label, request.text(path))).filter(|(_, value)| !value.is_empty());
    given
        .into_iter()
        .try_for_each(|(label, value)| say!("{label:<11} {}", gatehouse_services::json::spell_out_invisible(&value)))
}

impl Ruling {
    async fn send(self, client: &Client, verb: &str) -> Result<()> {
        let decided = client
            .json(queue(client, Method::POST, &format!("/{}/{verb}", self.id)).json(&json!({"comment": self.comment})))
            .await?;
        say!("{} {} for {}", decided.at("receipt.statement.decision"), decided.at("tool"), decided.at("requested_by"))
    }
}

impl Verify {
    fn run(self) -> Result<()> {
        let key = match &self.checkpoint {
            Some(path) => read_checkpoints(path)?.swap_remove(0).public_key,
            None => hex::decode(self.key.unwrap_or_default()).context("--key is not hex")?,
        };
        let receipt: Receipt = serde_json::from_str(read_text(&self.file)?.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{} is not what `gatehouse approvals receipt` prints", self.file.display()))?;
        if !receipt.is_signed_by(&key) {
            bail!("the receipt is NOT valid: it was changed, or another key signed it");
        }
        let Statement { decided_by, decision, tool, subject, decided_at, arguments_sha256, .. } = receipt.statement;
        say!(
            "The receipt is valid: {decided_by} {decision} {tool} for {subject} at {decided_at}.\nSHA-256 of the arguments: {arguments_sha256}"
        )
    }
}
