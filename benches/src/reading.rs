//! Times what people do: pages, lists, searches and the commands that read a whole chain.

use std::time::Duration;

use anyhow::{Context, Result};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::calls::{calling_during, time};
use crate::gateway::Gateway;
use crate::history::id_at;
use crate::installation::{DAYS, Installation};
use crate::report::{Report, percentile};

const REQUESTS: usize = 20;

/// Each word in capitals is drawn anew for each request. BEFORE lies at any depth.
const GROUPS: [(&str, &str); 6] = [
    (
        "Pages of the configuration",
        "/connections /tools /agents /policies /plans /members /keys /prices /budgets /safeguards /organizations /designer",
    ),
    (
        "Pages of history",
        "/ /approvals /approvals?status=rejected&before=OLDER /runs /runs?status=failed /runs?before=OLDER /calls
        /calls?before=BEFORE /calls?agent=AGENT&before=BEFORE /calls?tool=TOOL /calls?outcome=OUTCOME&tool=TOOL /audit
        /audit?period=1y&before=BEFORE&open=BEFORE /audit?period=1y&decision=DECISION /audit?period=1y&tool=TOOL
        /audit?period=1y&caller=AGENT&action=ACTION",
    ),
    (
        "List routes",
        "/api/v1/tools /api/v1/agents /api/v1/policy-rules /api/v1/plan-runs?before=OLDER /v1/approvals?before=OLDER
        /api/v1/plan-runs?plan=routine&status=succeeded /v1/approvals?status=expired
        /api/v1/runs?before=BEFORE /api/v1/runs?status=STATUS /api/v1/runs?outcome=OUTCOME&before=BEFORE
        /api/v1/runs?agent_id=AGENT&tool=TOOL /api/v1/audit?after=0&before=BEFORE /api/v1/audit?after=0&action=ACTION
        /api/v1/audit?after=0&tool=TOOL&before=BEFORE /api/v1/audit?after=0&caller_id=AGENT&decision=DECISION
        /api/v1/audit?after=0&action=tool.run.success&decision=allow",
    ),
    (
        "Costs over 90 days",
        "/costs?days=90 /costs?days=90&by=tool /costs?days=90&by=model /api/v1/costs?days=90 /api/v1/costs/trend?days=90
        /api/v1/costs/by_agent?days=90 /api/v1/costs/by_tool?days=90 /api/v1/costs/by_model?days=90
        /api/v1/costs/by_plan?days=90 /api/v1/costs/by_environment?days=90",
    ),
    (
        "Substring filters and search over a day",
        "/audit?search=NUMBER /audit?search=osaka /audit?actor=agent1 /api/v1/audit?search=NUMBER /api/v1/audit?target=NUMBER",
    ),
    ("Substring filters and search over a week", "/api/v1/audit?search=NUMBER&after=WEEK"),
];
const CHOICES: [(&str, &[&str]); 4] = [
    ("ACTION", &["tool.run", "tool.run.failed", "tool.run.unknown", "approval.approve", "approval.*", "agent.delete"]),
    ("DECISION", &["allow", "approve", "deny"]),
    ("STATUS", &["pending", "running", "succeeded", "failed"]),
    ("OUTCOME", &["succeeded", "failed", "denied", "unknown", "expired"]),
];

/// Reports, for each group, the 95th percentile of its slowest address.
pub async fn time_pages(gateway: &Gateway, installation: &Installation, report: &mut Report) -> Result<()> {
    let (busy, entries, mut random) = (installation.busy(), chain_length(gateway).await?, SmallRng::seed_from_u64(2));
    let now = std::time::UNIX_EPOCH.elapsed()?.as_micros() as i64;
    let mut fill = |template: &str| {
        let older = id_at(now - random.random_range(0..DAYS * 86_400_000_000), &mut random);
        let mut drawn = vec![
            ("AGENT", busy.agents.choose(&mut random)?.id.to_string()),
            ("TOOL", busy.tools.choose(&mut random)?.clone()),
            ("BEFORE", random.random_range(1..entries).to_string()),
            ("WEEK", (entries - entries * 7 / DAYS as u64).to_string()),
            ("OLDER", older.to_string()),
            ("NUMBER", random.random::<u32>().to_string()),
        ];
        drawn.extend(
            CHOICES.iter().filter_map(|(word, choices)| Some((*word, choices.choose(&mut random)?.to_string()))),
        );
        Some(drawn.iter().fold(template.to_owned(), |path, (word, value)| path.replace(word, value)))
    };
    for (group, templates) in GROUPS {
        let mut slowest = Duration::ZERO;
        for template in templates.split_whitespace() {
            let is_api = template.contains("/v1/");
            let mut client = if is_api { gateway.client(&installation.key).await? } else { gateway.browser().await? };
            let mut times = Vec::new();
            while times.len() < REQUESTS {
                times.push(time(client.get(&fill(template).context("nothing to draw from")?)).await?);
            }
            let slow = percentile(times, 95);
            eprintln!("{:>11.1} ms    {template}", slow.as_secs_f64() * 1000.0);
            slowest = slowest.max(slow);
        }
        report.milliseconds(group, slowest);
    }
    Ok(())
}

/// Gives the most megabytes that the server took.
pub async fn time_commands(gateway: &Gateway, installation: &Installation, report: &mut Report) -> Result<u64> {
    let [export, draft] = ["export.ndjson", "draft.yaml"].map(|name| gateway.data.join(name).display().to_string());
    std::fs::write(
        &draft,
        format!("policies: {{draft: {{deny: [{}]}}}}", installation.busy().tools.last().context("no tool")?),
    )?;
    let commands: [(&str, &[&str]); 4] = [
        ("`audit verify`", &["audit", "verify"]),
        ("`audit export`", &["audit", "export", "-o", &export]),
        ("`audit verify FILE`", &["audit", "verify", &export]),
        ("`policy replay`", &["policy", "replay", &draft]),
    ];
    let (entries, mut calls, mut peak) = (chain_length(gateway).await?, Vec::new(), 0);
    for (what, arguments) in commands {
        let (before, mut own_peak) = (gateway.megabytes("VmRSS")?, 0);
        gateway.forget_peak()?;
        let command = async { gateway.watched_command(arguments).await.map(|(_, peak)| own_peak = peak) };
        let (took, meanwhile) = calling_during(gateway, installation, command).await?;
        report.rate(&format!("{what}, in entries"), entries, took);
        let more = gateway.megabytes("VmHWM")?.saturating_sub(before);
        report.add(&format!("{what}: its memory, and the server's growth"), format!("{own_peak}, {more} MB"));
        peak = peak.max(before + more);
        calls.extend(meanwhile);
    }
    report.milliseconds("A call during those four, at the 99th percentile", percentile(calls, 99));
    std::fs::remove_file(export)?;
    Ok(peak)
}

async fn chain_length(gateway: &Gateway) -> Result<u64> {
    let checkpoint: Value = serde_json::from_str(&gateway.command(&["audit", "checkpoint"]).await?)?;
    checkpoint["sequence"].as_u64().context("the checkpoint has no sequence")
}
