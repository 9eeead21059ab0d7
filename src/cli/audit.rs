//! `audit`.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use gatehouse_services::audit::{Checkpoint, Link, Trust, Verification, VerificationStep, Verifier};
use indicatif::ProgressBar;
use reqwest::Method;
use serde_json::json;

use super::client::lines_of;
use super::output::{Json, Listing, counted, progress_bar};
use super::{Client, Target, say};

const FOLLOW_EVERY: Duration = Duration::from_millis(500);
const LINES_PER_BATCH: usize = 1000;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the latest entries
    Tail(Tail),
    /// Write the whole chain, for `verify`, to standard output
    Export(Export),
    /// Print a signed checkpoint, to keep somewhere else
    Checkpoint,
    /// Check the stored chain, or an export offline
    Verify(Verify),
}

#[derive(clap::Args)]
pub struct Tail {
    /// How many
    #[arg(short = 'n', long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1000))]
    lines: u32,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only those about this tool
    #[arg(long, value_name = "CONNECTION/TOOL")]
    tool: Option<String>,
    /// Only this run's
    #[arg(long, value_name = "ID")]
    run: Option<uuid::Uuid>,
    /// Go on printing entries as they come
    #[arg(short, long, conflicts_with = "json")]
    follow: bool,
    #[command(flatten)]
    listing: Listing,
}

#[derive(clap::Args)]
pub struct Export {
    /// Write to this file instead
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write CSV, which cannot be verified
    #[arg(long)]
    csv: bool,
    /// Only entries from this moment (RFC 3339), which cannot be verified
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
}

#[derive(clap::Args)]
pub struct Verify {
    /// An export. No server is needed then
    file: Option<PathBuf>,
    /// One or many checkpoints that were kept apart from the chain
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// The installation's public key, in hex, as any checkpoint shows it
    #[arg(long, requires = "file", value_name = "HEX")]
    key: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Command {
    pub async fn run(self, target: &Target) -> Result<ExitCode> {
        match self {
            Self::Verify(verify) => return verify.run(target).await,
            Self::Tail(tail) => tail.run(&Client::connect(target).await?).await,
            Self::Export(export) => export.run(&Client::connect(target).await?).await,
            Self::Checkpoint => {
                say!("{}", Client::connect(target).await?.post("/audit/checkpoints", &json!({})).await?.raw())
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

impl Tail {
    async fn run(self, client: &Client) -> Result<()> {
        let environment = if client.environment.is_some() { client.environment_id().await? } else { String::new() };
        let agent = match &self.agent {
            Some(name) => client.path_of("agent", name).await?.rsplit('/').next().map(String::from),
            None => None,
        };
        let tool = self.tool.map(|tool| if tool.contains('/') { tool } else { tool.replacen("__", "/", 1) });
        ensure!(
            tool.as_ref().is_none_or(|tool| tool.contains('/')),
            "--tool needs its connection too, as in files/read_file"
        );
        let filter = [("caller_id", agent), ("tool", tool), ("run_id", self.run.map(Into::into))];
        let search = |path, after: &str| {
            client.api(Method::GET, path).query(&[("after", after), ("environment_id", &environment)]).query(&filter)
        };
        let mut entries = client.json(search("/audit", "0").query(&[("page_size", self.lines)])).await?.list("results");
        entries.reverse();
        if self.listing.json {
            return self.listing.print(&entries, &[], "");
        }
        let mut last = "0".to_owned();
        loop {
            for entry in &entries {
                let [id, time, decision, action, subject, target] =
                    ["id", "ts", "decision", "action", "subject", "target"].map(|field| entry.at(field));
                let rule = entry.at("rule_id").read::<String>().map(|rule| format!("  [{rule}]")).unwrap_or_default();
                let actor = entry.at("actor");
                let by = if actor.raw() == subject.raw() { String::new() } else { format!("  by {actor}") };
                say!("{id:>6}  {time:.19}Z  {decision:<7}  {action:<19}  {subject}  {target}{by}{rule}")?;
                last = id.to_string();
            }
            if !self.follow {
                return Ok(());
            }
            tokio::time::sleep(FOLLOW_EVERY).await;
            let lines = client.checked(search("/audit/export", &last)).await?.text().await?;
            entries = lines.lines().map(serde_json::from_str::<Json>).collect::<Result<_, _>>()?;
        }
    }
}

impl Export {
    async fn run(self, client: &Client) -> Result<()> {
        let request = client
            .api(Method::GET, "/audit/export")
            .query(&[("format", self.csv.then_some("csv")), ("ts_from", self.since.as_deref())]);
        let mut response = client.checked(request).await?;
        let mut output: Box<dyn Write> = match &self.output {
            Some(path) => Box::new(File::create(path).with_context(|| format!("cannot write {}", path.display()))?),
            None => Box::new(std::io::stdout().lock()),
        };
        let entries = response.headers().get("x-total-count").and_then(|count| count.to_str().ok()?.parse().ok());
        let is_watched = self.output.is_some() || !std::io::IsTerminal::is_terminal(&std::io::stdout());
        let progress = entries.filter(|_| is_watched).map_or_else(ProgressBar::hidden, progress_bar);
        while let Some(chunk) = response.chunk().await.context("the export broke off, and is not whole")? {
            output.write_all(&chunk)?;
            progress.inc(memchr::memchr_iter(b'\n', &chunk).count() as u64);
        }
        progress.finish_and_clear();
        Ok(output.flush()?)
    }
}

impl Verify {
    async fn run(self, target: &Target) -> Result<ExitCode> {
        let checkpoints = self.checkpoint.as_deref().map(read_checkpoints).transpose()?.unwrap_or_default();
        let is_anchored = self.file.is_none() || !checkpoints.is_empty() || self.key.is_some();
        let public_key = self.key.map(hex::decode).transpose().context("--key is not hex")?;
        let verification = match &self.file {
            Some(file) => verify_file(file, Trust { public_key, checkpoints })?,
            None => verify_stored(&Client::connect(target).await?, checkpoints).await?,
        };
        let Verification { valid, entries, checkpoints, unsigned_entries, expired_payloads, flaws, .. } = &verification;
        if self.json {
            say!("{}", json!(verification))?;
        } else if !valid {
            flaws.iter().try_for_each(|flaw| say!("{}", flaw.message))?;
            say!("The chain is BROKEN.")?;
        } else if is_anchored {
            let (entries, unsigned) =
                (counted(entries, "entry", "entries"), counted(unsigned_entries, "entry is", "entries are"));
            let checkpoints = counted(checkpoints, "trusted checkpoint", "trusted checkpoints");
            say!("The chain is intact: {entries} and {checkpoints}. At its end, {unsigned} unsigned.")?;
            if *unsigned_entries > 0 && self.file.is_none() {
                say!("Gatehouse signs each minute, and `gatehouse audit checkpoint` signs now.")?;
            }
        } else {
            say!(
                "The {entries} entries agree with each other, but all are unsigned: a rebuilt or shortened chain would too."
            )?;
            say!("Give a --checkpoint or --key that was kept apart from the export.")?;
        }
        if *valid && *expired_payloads > 0 && !self.json {
            say!("The payloads of {expired_payloads} entries have expired.")?;
        }
        Ok(if *valid { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

pub fn read_checkpoints(path: &Path) -> Result<Vec<Checkpoint>> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let checkpoints = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    let checkpoints = checkpoints.collect::<Result<Vec<_>, _>>();
    let checkpoints =
        checkpoints.with_context(|| format!("{} is not what `gatehouse audit checkpoint` prints", path.display()))?;
    ensure!(!checkpoints.is_empty(), "{} holds no checkpoint", path.display());
    Ok(checkpoints)
}

/// The server takes one checkpoint. A file of them may be larger than a request, so it is checked here.
async fn verify_stored(client: &Client, checkpoints: Vec<Checkpoint>) -> Result<Verification> {
    let only = checkpoints.first().filter(|_| checkpoints.len() == 1);
    let request = client.api(Method::POST, "/audit/verify").json(&json!({"checkpoint": only, "progress": true}));
    let (mut steps, progress) = (lines_of(client.checked(request).await?), progress_bar(0));
    let verification = loop {
        let step = steps.next_line().await.ok().flatten().context("the verification broke off")?;
        match serde_json::from_str(&step).context("the server's answer cannot be read")? {
            VerificationStep::Progress { done, total } => {
                progress.set_length(total.unsigned_abs());
                progress.set_position(done);
            }
            VerificationStep::Result(verification) => break verification,
        }
    };
    progress.finish_and_clear();
    if checkpoints.len() < 2 || !verification.valid {
        return Ok(verification);
    }
    let mut lines = lines_of(client.checked(client.api(Method::GET, "/audit/export")).await?);
    let mut verifier = Verifier::new(Trust { public_key: None, checkpoints });
    while let Some(line) = lines.next_line().await.context("the export broke off")? {
        Link::read(&line).into_iter().for_each(|link| verifier.take(link));
    }
    Ok(verifier.finish())
}

fn verify_file(path: &Path, trust: Trust) -> Result<Verification> {
    let cannot_read = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    let progress = progress_bar(file.metadata()?.len());
    let mut lines = BufReader::with_capacity(1 << 20, progress.wrap_read(file));
    // Reading takes about as long as checking, so each has a thread.
    let (ahead, batches) = std::sync::mpsc::sync_channel::<Vec<Link>>(1);
    let checking = std::thread::spawn(|| {
        let mut verifier = Verifier::new(trust);
        batches.into_iter().flatten().for_each(|link| verifier.take(link));
        verifier
    });
    let (mut batch, mut line) = (Vec::new(), String::new());
    while lines.read_line(&mut line).with_context(cannot_read)? > 0 {
        if line.starts_with(r#"{"id":"#) || line.starts_with("sequence,") {
            bail!(
                "{} is a filtered or CSV export; only a plain `gatehouse audit export` can be verified",
                path.display()
            );
        }
        batch.extend(Link::read(&line));
        line.clear();
        if batch.len() == LINES_PER_BATCH {
            _ = ahead.send(std::mem::replace(&mut batch, Vec::with_capacity(LINES_PER_BATCH)));
        }
    }
    _ = ahead.send(batch);
    drop(ahead);
    let verifier = checking.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    progress.finish_and_clear();
    Ok(verifier.finish())
}
