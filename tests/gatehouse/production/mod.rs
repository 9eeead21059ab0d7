//! Backups, retention, overload and telemetry. `end2end/production` has the tests with replicas and real faults.

mod backups;
mod formats;
mod long_history;
mod overload;
mod record;
mod telemetry;

use serde_json::{Value, json};

use crate::support::*;

const MASTER_KEY: &str = "SECRETSTORE_FERNET_KEY";
const BOT_ASKS_TO_HOLD: &str = "agents: {bot: {}}\npolicies: {rules: {agents: [bot], allow: [echo], approve: [hold]}}";

/// On SQLite, whichever database the suite runs on.
fn on_sqlite() -> Builder {
    TestHouse::builder().env("DATABASE_URL", "").env(MASTER_KEY, "")
}

fn key_of(house: &TestHouse) -> String {
    let in_folder = std::fs::read_to_string(house.data().join("master.key"));
    in_folder.map_or_else(|_| house.master_key(), |key| key.trim().into())
}

/// The plan `job`, which makes one call.
fn plan_calling(tool: &str, approval: &str) -> Value {
    let step = json!({
        "id": "work", "provider": "simulated", "model": "scripted", "instructions": "Work.",
        "tools": [{"server": "crm", "tool": tool, "approval": approval}],
        "simulation": {"responses": [{"toolCalls": [{"server": "crm", "tool": tool, "args": {}}]}, {"text": "Done."}]},
    });
    let heading = json!({
        "apiVersion": "openagentix.io/v1alpha1", "kind": "AgentPipeline", "name": "job", "version": "1.0.0",
        "owner": "tests", "agents": [step],
    });
    json!({"source": format!("---\n{heading:#}\n---\n")})
}

async fn start_run(by: &Rest) -> String {
    by.post("/plan-runs", json!({"plan": "job"})).await.expect(201)["id"].as_str().unwrap().into()
}

/// Gives the id of the request.
async fn ask_and_approve(house: &TestHouse, bot: &Mcp) -> String {
    let refusal = bot.call("crm__hold", "{}").await;
    let id = refusal.result()["_meta"]["gatehouse/refusal"]["approval_id"].as_str().unwrap();
    house.cli(&["approvals", "approve", id]).await.ok();
    id.into()
}
