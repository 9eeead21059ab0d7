//! Times what agents do: calls, listings and plans.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hyper::Method;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::client::Client;
use crate::echo;
use crate::gateway::Gateway;
use crate::installation::{
    Agent, Installation, Organization, PLAN, PLAN_STEPS, PRICED_CONNECTION, STDIO_CONNECTION, popular, text,
};
use crate::report::{Report, percentile};

const CONNECTIONS: u64 = 64;
const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Mcp,
    McpEverywhere,
    Stdio,
    Budgeted,
    RestWithToken,
    RestWithKey,
}

/// One connection's share of the load.
struct Caller<'a> {
    client: Client,
    way: Way,
    organization: &'a Organization,
    agent: &'a Agent,
    random: SmallRng,
}

impl<'a> Caller<'a> {
    async fn new(gateway: &Gateway, installation: &'a Installation, way: Way, seed: u64) -> Result<Self> {
        let mut random = SmallRng::seed_from_u64(seed);
        let place = if way == Way::McpEverywhere { installation.any_organization(&mut random) } else { 0 };
        let organization = &installation.organizations[place];
        let agent = popular(&organization.agents, &mut random);
        let credential = match way {
            Way::RestWithKey => &installation.key,
            Way::Budgeted => &installation.budgeted_token,
            _ => &agent.token,
        };
        let client = gateway.client(credential).await?;
        Ok(Self { client, way, organization, agent, random })
    }

    async fn call(&mut self) -> Result<()> {
        let tool = match self.way {
            Way::Stdio => format!("{STDIO_CONNECTION}__{}", echo::tool_name(0)),
            Way::Budgeted => format!("{PRICED_CONNECTION}__{}", echo::tool_name(0)),
            _ => popular(&self.organization.tools, &mut self.random).replace('/', "__"),
        };
        let (order, limit) = (self.random.random::<u32>(), self.random.random_range(1..300));
        let arguments = format!(
            r#"{{"query":"Where is order {order}?\nIt was due on Friday.","limit":{limit},"fields":["état","eta"]}}"#
        );
        let answer = if matches!(self.way, Way::RestWithToken | Way::RestWithKey) {
            let body = format!(r#"{{"tool":"{tool}","agent":"{}","input":{arguments}}}"#, self.agent.name);
            self.client.expect_success(Method::POST, "/api/v1/runs/execute", &[], body).await?
        } else {
            self.client.mcp("tools/call", &tool, &format!(r#""name":"{tool}","arguments":{arguments},"#)).await?
        };
        let answer = str::from_utf8(&answer)?;
        ensure!(answer.contains(echo::PROOF), "the call did not reach its upstream: {answer}");
        Ok(())
    }
}

/// The median of three rounds.
pub async fn time_throughput(gateway: &Gateway, installation: &Installation, report: &mut Report) -> Result<()> {
    let ways = [
        ("`tools/call`, in one organization", Way::Mcp),
        ("`tools/call`, over all organizations", Way::McpEverywhere),
        ("`tools/call` to a stdio server", Way::Stdio),
        ("`tools/call` with a price, under a budget", Way::Budgeted),
        ("REST `execute` with an agent's token", Way::RestWithToken),
        ("REST `execute` with a service key", Way::RestWithKey),
    ];
    for (what, way) in ways {
        let mut rounds = Vec::new();
        while rounds.len() < ROUNDS {
            let began = Instant::now();
            let keep_calling = async |seed| {
                let (mut caller, mut calls) = (Caller::new(gateway, installation, way, seed).await?, 0);
                while began.elapsed() < ROUND {
                    calls += caller.call().await.map(|()| 1)?;
                }
                anyhow::Ok(calls)
            };
            let calls: u32 = futures_util::future::try_join_all((0..CONNECTIONS).map(keep_calling)).await?.iter().sum();
            rounds.push(began.elapsed() / calls);
        }
        report.rate(what, 1, percentile(rounds, 50));
    }
    Ok(())
}

/// Makes 100 calls a second until `work` is done. Gives how long the work took, and each call.
pub async fn calling_during<T>(
    gateway: &Gateway,
    installation: &Installation,
    work: impl Future<Output = Result<T>>,
) -> Result<(Duration, Vec<Duration>)> {
    let (mut caller, mut times) = (Caller::new(gateway, installation, Way::Mcp, 0).await?, Vec::new());
    let mut pace = tokio::time::interval(Duration::from_millis(10));
    let calling = async {
        loop {
            pace.tick().await;
            times.push(time(caller.call()).await?);
        }
    };
    let took = tokio::select! { took = time(work) => took, failure = calling => failure };
    Ok((took?, times))
}

pub async fn time_single_requests(gateway: &Gateway, installation: &Installation, report: &mut Report) -> Result<()> {
    let (mut caller, mut api) = (Caller::new(gateway, installation, Way::Mcp, 0).await?, gateway.superuser().await?);
    let (mut lone, mut lists, mut changes, mut first_lists, mut plans) =
        <(Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>)>::default();
    let list = async |client: &mut Client| {
        let began = Instant::now();
        let (listed, took) = (client.mcp("tools/list", "", "").await?, began.elapsed());
        let visible = serde_json::from_slice::<Value>(&listed)?["result"]["tools"].as_array().map_or(0, Vec::len);
        ensure!(visible >= installation.busy().tools.len(), "only {visible} tools are listed");
        Ok(took)
    };
    for _ in 0..200 {
        lone.push(time(caller.call()).await?);
    }
    for _ in 0..20 {
        lists.push(list(&mut caller.client).await?);
    }
    for _ in 0..10 {
        let began = Instant::now();
        let policy = json!({"name": "stop", "rules_json": {"deny": ["*"]}});
        let policy = api.json(Method::POST, "/api/v1/policies", policy).await?;
        ensure!(
            caller.call().await.is_err_and(|refusal| refusal.to_string().contains("policy_denied")),
            "the deny did not hold"
        );
        changes.push(began.elapsed());
        api.json(Method::DELETE, &format!("/api/v1/policies/{}", text(&policy["id"])?), Value::Null).await?;
        first_lists.push(list(&mut caller.client).await?);
        plans.push(time(run_plan(&mut api)).await? / PLAN_STEPS);
    }
    for (what, times) in [
        ("A lone call", lone),
        ("`tools/list`", lists),
        ("`tools/list`, the first after a change", first_lists),
        ("A policy change, until a call is denied", changes),
        ("A plan's step, with two scripted answers and a call", plans),
    ] {
        report.milliseconds(what, percentile(times, 50));
    }
    Ok(())
}

async fn run_plan(api: &mut Client) -> Result<()> {
    api.json(Method::POST, "/api/v1/plan-runs", json!({"plan": PLAN})).await?;
    loop {
        tokio::time::sleep(Duration::from_millis(5)).await;
        let runs = api.json(Method::GET, "/api/v1/plan-runs?page_size=1", Value::Null).await?;
        match text(&runs["results"][0]["status"])? {
            "queued" | "running" => {}
            "succeeded" => return Ok(()),
            _ => anyhow::bail!("the plan did not succeed: {runs}"),
        }
    }
}

pub async fn time<T>(work: impl Future<Output = Result<T>>) -> Result<Duration> {
    let began = Instant::now();
    work.await.map(|_| began.elapsed())
}
