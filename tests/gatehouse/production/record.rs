//! Retention, and checkpoints outside the database.

use std::fs;

use super::*;

async fn verify(house: &TestHouse, args: &[&str]) -> Value {
    serde_json::from_str(&house.cli(&[&["audit", "verify", "--json"], args].concat()).await.stdout).unwrap()
}

#[tokio::test]
async fn expired_payloads_are_gone_and_the_chain_still_verifies() {
    let crm = Fixture::http().await;
    let mut house =
        TestHouse::builder().upstream("crm", &crm).open_to_bot().env("GATEHOUSE_RETENTION", "2s").start().await;
    let token = house.token("bot").await;
    house.mcp(&token, MODERN).await.call("crm__echo", json!({"card": "4111-old"})).await.text();

    until("the arguments are gone", async || !house.cli(&["audit", "export"]).await.ok().contains("4111-old")).await;

    house.env.insert("GATEHOUSE_RETENTION".into(), String::new());
    house.restart().await;
    house.mcp(&token, MODERN).await.call("crm__echo", json!({"card": "4111-new"})).await.text();
    assert_eq!(house.outcomes().await, ["succeeded"; 2]);
    house.write("chain", &house.cli(&["audit", "export"]).await.ok());
    for report in [verify(&house, &[]).await, verify(&house, &["chain"]).await] {
        assert!(report["valid"] == true && report["expired_payloads"].as_u64() > Some(2), "{report}");
    }
    // Retention is no cover for removing a later one.
    house.sql("UPDATE audit_entries SET payload = NULL WHERE payload LIKE '%4111-new%'").await;
    assert_eq!(verify(&house, &[]).await["flaws"][0]["kind"], "payload_mismatch");
}

#[tokio::test]
async fn retention_deletes_ended_requests_and_runs_and_keeps_open_ones() {
    let crm = Fixture::http().await;
    let mut house = TestHouse::serving(&crm).await;
    house.admin().post("/plans", plan_calling("echo", "required")).await.expect(201);
    let (ended, open) = (start_run(&house.admin()).await, start_run(&house.admin()).await);
    for run in [&ended, &open] {
        house.until_run_is(run, "awaiting_approval").await;
    }
    house.admin().post(&format!("/plan-runs/{ended}/cancel"), "{}").await.expect(200);
    house.sql("UPDATE approvals SET updated_at = 0; UPDATE plan_runs SET updated_at = 0").await;

    house.env.insert("GATEHOUSE_RETENTION".into(), "30d".into());
    house.restart().await;

    until("the copy is gone", async || house.rows("SELECT 1 FROM approval_contents").await.len() == 1).await;
    house.admin().get(&format!("/plan-runs/{ended}")).await.expect(404);
    house.until_run_is(&open, "awaiting_approval").await;
    assert_eq!(verify(&house, &[]).await["expired_payloads"], 0);
}

#[tokio::test]
async fn retention_deletes_a_long_history_in_batches() {
    let of_runs = "environment_id, name, plan_version_id, cause, status, report, sealed_progress";
    let of_requests = "environment_id, run_id, caller_id, fingerprint, request, status, expires_at, verdict";
    let early_id = if is_postgres() { "lpad(to_hex(n), 32, '0')::uuid" } else { "unhex(printf('%032x', n))" };
    for (table, same) in [("plan_runs", of_runs), ("approvals", of_requests)] {
        let crm = Fixture::http().await;
        let mut house = TestHouse::serving(&crm).await;
        house.admin().post("/plans", plan_calling("echo", "required")).await.expect(201);
        let run = start_run(&house.admin()).await;
        house.until_run_is(&run, "awaiting_approval").await;
        house.admin().post(&format!("/plan-runs/{run}/cancel"), "{}").await.expect(200);
        house.stop().await;
        // The last row cannot be deleted, so one statement for all would delete none.
        house
            .sql(&format!(
                "CREATE TABLE obstacle (id uuid REFERENCES {table} (id));
                INSERT INTO obstacle SELECT id FROM {table};
                WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 1000)
                INSERT INTO {table} (id, created_at, updated_at, organization_id, {same})
                SELECT {early_id}, 0, 0, organization_id, {same} FROM copies, {table};
                UPDATE {table} SET updated_at = 0"
            ))
            .await;

        house.env.insert("GATEHOUSE_RETENTION".into(), "30d".into());
        house.start().await;

        let all = format!("SELECT 1 FROM {table}");
        until("the earlier batches are gone", async || house.rows(&all).await.len() < 500).await;
    }
}

#[tokio::test]
async fn a_retention_that_could_be_misread_stops_the_start() {
    let house = TestHouse::builder().prepare().await;
    for retention in ["6m", "90", "0d", "-1d", "1y"] {
        assert_contains(&house.serve().env("GATEHOUSE_RETENTION", retention).await.error(), "such as 90d");
    }
}

#[tokio::test]
async fn checkpoints_kept_outside_show_a_rollback_even_after_the_chain_has_grown_past_them() {
    let inbox = Inbox::start(0).await;
    let outside = on_sqlite().env("GATEHOUSE_CHECKPOINT_FILE", "outside").env("GATEHOUSE_CHECKPOINT_URL", &inbox.url);
    let mut house = outside.open_to_bot().start().await;
    house.apply("organization: globex\nenvironment: dev").await;
    house.stop().await;
    let (database, kept) =
        (house.data().join("gatehouse.db"), fs::read_to_string(house.home().join("outside")).unwrap());
    let kept: Vec<Value> = kept.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((kept.len(), &inbox.message(0).await.1["data"]), (2, &json!(kept)));
    let earlier = fs::read(&database).unwrap();
    house.start().await;
    house.token("bot").await;
    house.restart().await;
    assert_eq!(verify(&house, &["--checkpoint", "outside"]).await["valid"], true);
    house.stop().await;

    fs::write(&database, earlier).unwrap();
    house.start().await;
    for _ in 0..5 {
        house.token("bot").await;
    }
    house.restart().await;

    assert_eq!(verify(&house, &[]).await["valid"], true);
    assert_eq!(verify(&house, &["--checkpoint", "outside"]).await["flaws"][0]["kind"], "checkpoint_mismatch");
    house.stop().await;
    assert_contains(&house.serve().env("GATEHOUSE_CHECKPOINT_FILE", "no/such").await.error(), "cannot write no/such");
}
