//! `plan`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gatehouse_services::plan::{Plan, Problem};
use gatehouse_services::plans::{Checked, PlanRunInput, PlanSource, PlanStatus};
use reqwest::Method;
use serde_json::json;

use super::configuration::read_text;
use super::costs::marking_unpriced;
use super::output::{Json, Listing};
use super::{Client, Target, say};

const FOLLOW_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Report a plan's errors, and advise on it. With a server running, also check its tools and providers
    Check { file: PathBuf },
    /// Publish a version, which then never changes
    Publish { file: PathBuf },
    /// List the published versions
    List(Listing),
    /// Start a run, and show its steps as they happen
    Run {
        /// NAME for the latest version, or NAME@VERSION
        plan: String,
        /// The event's data, or - to read it from standard input
        #[arg(value_name = "JSON")]
        input: Option<String>,
        /// Print the run's id, and do not follow it
        #[arg(long)]
        no_wait: bool,
    },
    /// List the latest runs
    Runs(Listing),
    /// Show a run's steps, and follow it to its end
    Show { run: uuid::Uuid },
    /// Stop a run
    Cancel { run: uuid::Uuid },
}

impl Command {
    pub async fn run(self, target: &Target) -> Result<ExitCode> {
        let client = || Client::connect(target);
        match self {
            Self::Check { file } => return check(&file, target).await,
            Self::Show { run } => return follow(&client().await?, &run.to_string()).await,
            Self::Run { plan, input, no_wait } => {
                let input = if input.as_deref() == Some("-") {
                    Some(std::io::read_to_string(std::io::stdin())?)
                } else {
                    input
                };
                let input = gatehouse_services::json::read_data(input.as_deref().unwrap_or("{}"))
                    .context("the event's data is not JSON")?;
                let client = client().await?;
                let id = client
                    .post("/plan-runs", &PlanRunInput { plan, environment: target.env.clone(), input })
                    .await?
                    .text("id");
                if !no_wait {
                    return follow(&client, &id).await;
                }
                say!("{id}")
            }
            Self::Publish { file } => publish(&client().await?, &file).await,
            Self::List(listing) => {
                let columns = [
                    ("NAME", "name"),
                    ("VERSION", "version"),
                    ("LATEST", "is_latest"),
                    ("STEPS", "steps"),
                    ("PUBLISHED BY", "published_by"),
                ];
                listing.print(
                    &client().await?.all_here("/plans").await?,
                    &columns,
                    "No plans. Publish one with `gatehouse plan publish FILE`.",
                )
            }
            Self::Runs(listing) => {
                let client = client().await?;
                let runs = client
                    .json(
                        client
                            .api(Method::GET, "/plan-runs")
                            .query(&[("environment_id", client.environment_id().await?)]),
                    )
                    .await?;
                let columns = [
                    ("ID", "id"),
                    ("PLAN", "plan"),
                    ("VERSION", "version"),
                    ("STATUS", "status"),
                    ("STEP", "step"),
                    ("COST", "cost_total"),
                    ("STARTED BY", "started_by"),
                ];
                let runs = runs.list("results");
                let runs = if listing.json { runs } else { marking_unpriced(&runs, "cost_total") };
                listing.print(&runs, &columns, "No runs. Start one with `gatehouse plan run NAME`.")
            }
            Self::Cancel { run } => {
                say!("{}", client().await?.post(&format!("/plan-runs/{run}/cancel"), &json!({})).await?.at("status"))
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

async fn check(file: &Path, target: &Target) -> Result<ExitCode> {
    let source = read_text(file)?;
    let has_server = target.url.is_some() || target.data_folder()?.address().is_some();
    let checked = match Plan::read(&source) {
        Err(errors) => Checked { errors, advice: Vec::new() },
        Ok(plan) if !has_server => Checked { errors: plan.check_conditions(), advice: plan.advice(&[]) },
        Ok(_) => {
            let answer = Client::connect(target)
                .await?
                .post("/plans/check", &PlanSource { source, environment: target.env.clone() })
                .await?;
            answer.read().context("the server's answer cannot be read")?
        }
    };
    print_problems(file, "error", &checked.errors)?;
    print_problems(file, "advice", &checked.advice)?;
    if !checked.errors.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    say!(
        "{} has no errors.{}",
        file.display(),
        if has_server { "" } else { " No server is running, so its tools and providers were not checked." }
    )?;
    Ok(ExitCode::SUCCESS)
}

async fn publish(client: &Client, file: &Path) -> Result<()> {
    let source = PlanSource { source: read_text(file)?, environment: client.environment.clone() };
    let published = client.post("/plans", &source).await.with_context(|| file.display().to_string())?;
    let verb = if published.at("is_new").read() == Some(true) { "Published" } else { "Already published:" };
    say!("{verb} {}@{}", published.at("name"), published.at("version"))?;
    print_problems(file, "advice", &published.at("advice").read::<Vec<Problem>>().unwrap_or_default())?;
    for hook in published.list("hooks") {
        say!("The webhook source {} delivers to {}", hook.at("source"), hook.at("url"))?;
        hook.at("secret")
            .read::<String>()
            .iter()
            .try_for_each(|secret| say!("Its signing secret, shown only now: {secret}"))?;
    }
    Ok(())
}

fn print_problems(file: &Path, kind: &str, problems: &[Problem]) -> Result<()> {
    problems.iter().try_for_each(|problem| say!("{kind}: {}: {problem}", file.display()))
}

/// Leaving this does not stop the run.
async fn follow(client: &Client, id: &str) -> Result<ExitCode> {
    let mut shown = 0;
    loop {
        let run = client.json(client.api(Method::GET, &format!("/plan-runs/{id}"))).await?;
        for step in run.list("steps").iter().skip(shown) {
            print_step(step)?;
            shown += 1;
        }
        let Some(status) = run.at("status").read::<PlanStatus>() else { bail!("the server's answer cannot be read") };
        if status.is_over() {
            let cost = run
                .at("cost_total")
                .read::<String>()
                .map_or("an unknown cost, since its model has no price".into(), |cost| format!("${cost}"));
            let is_partial =
                run.at("cost_total").read::<String>().is_some() && run.at("unpriced_tokens").read() > Some(0_u64);
            let beyond = if is_partial {
                format!(" and {} tokens that have no price", run.at("unpriced_tokens"))
            } else {
                String::new()
            };
            say!(
                "Run {id} {}: {} tokens, {cost}{beyond}.\n{}",
                run.at("status"),
                run.at("total_tokens"),
                run.at("outputs").raw()
            )?;
            return Ok(if status == PlanStatus::Succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        tokio::time::sleep(FOLLOW_EVERY).await;
    }
}

fn print_step(step: &Json) -> Result<()> {
    let (action, message) = (step.text("action"), step.text("message"));
    let line = format!(
        "{:.19}Z  {action:<18}  {}  {}",
        step.at("timestamp"),
        step.at("target"),
        if message == action { "" } else { &message }
    );
    say!("{}", line.trim_end())?;
    match step.at("details.approval_id").read::<String>().filter(|_| action == "approval.request") {
        Some(request) => say!("{:22}gatehouse approvals approve {request}", ""),
        None => Ok(()),
    }
}
