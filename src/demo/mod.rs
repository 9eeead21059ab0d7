//! `serve --demo`: two organizations with made-up data, behind the real gate.

mod past;
mod server;
mod systems;

use std::sync::Arc;

use anyhow::{Result, bail};
use gatehouse_services::Gatehouse;
use gatehouse_services::access::{ApiKey, Caller, KeyInput, OrganizationInput, Role};
use gatehouse_services::configuration::ApplyOptions;
use gatehouse_services::costs::CostFilter;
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
        let mut keys = Vec::new();
        for role in [Role::Viewer, Role::Analyst, Role::Operator, Role::Admin] {
            let name = format!("{tenant}_{role}");
            let key = new_key(house, superuser, organization, name.clone(), role).await?;
            exports += &format!("  export {}={key}\n", name.to_uppercase());
            keys.push(key);
        }
        let year = CostFilter { days: Some(366), environment: None };
        if !house.cost_summary(superuser, organization, year).await?.totals.includes_sample {
            past::Past { house, superuser, organization, is_first: organization == first }.make(&keys).await?;
        }
    }
    let (url, data) = (&house.settings.public_url, house.settings.data.0.display().to_string().replace('\'', r"'\''"));
    Ok(format!(
        r#"
This is the demo: two organizations, acme and globex, with made-up data. In another terminal:

  export GATEHOUSE_DATA='{data}'
{exports}{hooks}
  curl -s {url}/v1/agent/run -H "X-API-Key: $ACME_ANALYST" -H 'Content-Type: application/json' \
    -d '{{"request": "Find customer Asha, show her orders, and retrieve the refund policy."}}' -w '\n'
  gatehouse costs --by model --days 90
  gatehouse approvals list
  gatehouse plan run ticket-triage '{{"customer_id": "C-1001", "subject": "Late order", "description": "Where is my monitor arm?"}}'

The last one waits until you approve its ticket, in the dashboard or with the command that it shows."#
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
