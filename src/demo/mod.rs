//! `serve --demo`: two organizations with made-up data, behind the real gate.

mod server;
mod systems;

use std::sync::Arc;

use anyhow::{Result, bail};
use gatehouse_services::Gatehouse;
use gatehouse_services::access::{ApiKey, Caller, KeyInput, OrganizationInput, Role};
use gatehouse_services::configuration::ApplyOptions;
use gatehouse_services::costs::{CostFilter, SampleDay};
use gatehouse_services::files::{self, Document};
use gatehouse_services::ids::OrganizationId;
use gatehouse_services::installation::Settings;
use gatehouse_services::paging::Paging;
use gatehouse_services::plans::PlanSource;
use gatehouse_services::resource::Filter;
use secrecy::ExposeSecret;
pub use server::Options;

const TENANTS: [&str; 2] = ["acme", "globex"];
const MARKER: &str = "demo";
const DAYS_OF_HISTORY: i64 = 90;

/// A folder is the demo's or real, never both.
pub fn check_folder(settings: &Settings, is_demo: bool) -> Result<()> {
    let (folder, marker) = (&settings.data.0, settings.data.0.join(MARKER));
    match (is_demo, marker.is_file()) {
        (true, _) if settings.database_url.is_some() => bail!("the demo keeps to its own folder; unset DATABASE_URL"),
        (true, false) if settings.data.is_used() => {
            bail!("{} holds real data; give the demo another --data", folder.display())
        }
        (true, false) => {
            Ok(settings.data.write(MARKER, "This folder holds the made-up data of `gatehouse serve --demo`.")?)
        }
        (false, true) => {
            bail!("{} holds the demo's data; start it with --demo, or choose another --data", folder.display())
        }
        _ => Ok(()),
    }
}

/// Gives what to tell the person who started it. Keys are new at each start, since only their digests are kept.
pub async fn furnish(house: &Arc<Gatehouse>, superuser: &Caller) -> Result<String> {
    let first = house.default_organization(superuser).await?;
    house
        .update_organization(
            superuser,
            first,
            OrganizationInput { name: Some(TENANTS[0].into()), ..OrganizationInput::default() },
        )
        .await?;
    let (mut exports, mut hooks) = (String::new(), String::new());
    for tenant in TENANTS {
        let organization = configure(house, superuser, tenant).await?;
        let source = PlanSource { source: include_str!("ticket-triage.agents.md").into(), environment: None };
        let plan = house.publish_plan(superuser, organization, source).await?.plan;
        for hook in house
            .renew_hook_secrets(superuser, organization, plan.id)
            .await?
            .into_iter()
            .filter(|_| organization == first)
        {
            hooks += &format!("  export HOOK_URL={} HOOK_SECRET={}\n", hook.url, hook.secret.unwrap_or_default());
        }
        for role in [Role::Viewer, Role::Analyst, Role::Operator, Role::Admin] {
            let name = format!("{tenant}_{role}");
            exports += &format!(
                "  export {}={}\n",
                name.to_uppercase(),
                new_key(house, superuser, organization, name.clone(), role).await?
            );
        }
        if !house
            .cost_summary(superuser, organization, CostFilter { days: Some(366), environment: None })
            .await?
            .totals
            .includes_sample
        {
            house.add_sample_usage(superuser, organization, history(tenant.len() as i64)).await?;
        }
    }
    let (url, data) = (&house.settings.public_url, house.settings.data.0.display().to_string().replace('\'', r"'\''"));
    Ok(format!(
        r#"
This is the demo: two organizations, acme and globex, with made-up data. In another terminal:

  export GATEHOUSE_DATA='{data}'
{exports}{hooks}
  curl {url}/v1/agent/run -H "X-API-Key: $ACME_ANALYST" -H 'Content-Type: application/json' \
    -d '{{"request": "Find customer Asha, show her orders, and retrieve the refund policy."}}'
  gatehouse plan run ticket-triage --no-wait '{{"customer_id": "C-1001", "subject": "Late order", "description": "Where is my monitor arm?"}}'
  gatehouse approvals list
  gatehouse costs --by model --days 90"#
    ))
}

async fn configure(house: &Gatehouse, superuser: &Caller, tenant: &str) -> Result<OrganizationId> {
    let (program, tickets) = (
        std::env::current_exe()?,
        std::path::absolute(house.settings.data.0.join(format!("{tenant}-tickets.ndjson")))?,
    );
    let variable = |name: &str| match name {
        "PROGRAM" => program.to_str().map(Into::into),
        "TICKETS" => tickets.to_str().map(Into::into),
        _ => Some(tenant.into()),
    };
    let document = Document {
        organization: Some(tenant.into()),
        ..files::read_configuration(include_str!("gatehouse.yaml"), &variable)?
    };
    Ok(house.apply(superuser, document, ApplyOptions::default()).await?.organization.id.into())
}

async fn new_key(
    house: &Gatehouse,
    superuser: &Caller,
    organization: OrganizationId,
    name: String,
    role: Role,
) -> Result<String> {
    let named = Filter { name: Some(name.clone()), ..Filter::default() };
    for old in house.list::<ApiKey>(superuser, Some(organization), &named, Paging::default()).await?.results {
        house.delete::<ApiKey>(superuser, organization, old.id.0).await?;
    }
    Ok(house
        .create_service_key(superuser, organization, KeyInput { name, role: Some(role) })
        .await?
        .key
        .expose_secret()
        .into())
}

/// Use that grows over the quarter, and dips two days in seven.
fn history(seed: i64) -> Vec<SampleDay> {
    let uses = [
        ("triage", "", "claude-sonnet-5-6", 40, 1800, 260),
        ("triage", "crm/get_customer_orders", "", 35, 0, 0),
        ("support", "", "claude-haiku-5-5", 220, 900, 120),
        ("support", "knowledge/search_knowledge", "", 160, 0, 0),
        ("reporting", "", "gpt-6.2-sol", 8, 14_000, 1500),
    ];
    let day = |days_ago: i64| {
        let percent = (160 - days_ago + (days_ago * 37 + seed * 11) % 23) / if days_ago % 7 < 2 { 3 } else { 1 };
        uses.map(|(agent, tool, model, calls, input, output)| {
            let runs = calls * percent / 100 + 1;
            let (input_tokens, output_tokens) = (runs.unsigned_abs() * input, runs.unsigned_abs() * output);
            SampleDay { days_ago, agent, tool, model, runs, failures: runs / 30, input_tokens, output_tokens }
        })
    };
    (0..DAYS_OF_HISTORY).flat_map(day).collect()
}
