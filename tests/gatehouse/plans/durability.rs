//! Crashes, waits and cancelling.

use super::vendor::*;
use super::*;

async fn crash(house: &mut TestHouse) {
    house.kill().await;
    // PostgreSQL may have other replicas, so there a dead process keeps its runs until its lease ends.
    house.sql("UPDATE instances SET lease_ends_at = 0").await;
    house.start().await;
}

async fn cancel(house: &TestHouse, id: &str) -> Reply {
    house.admin().post(&format!("/plan-runs/{id}/cancel"), "{}").await
}

fn tools_called(crm: &Fixture) -> Vec<String> {
    crm.calls().into_iter().map(|call| call.tool).collect()
}

#[tokio::test]
async fn a_call_that_a_crash_cut_off_is_never_sent_again_even_if_the_model_repeats_it() {
    let crm = Fixture::http().await;
    let mut house = TestHouse::serving(&crm).await;
    let (echo, hold) = (calls("crm/echo", json!({})), calls("crm/hold", json!({"a": 1, "b": 2})));
    let script = [echo.clone(), hold, calls("crm/hold", json!({"b": 2, "a": 1})), says("{{lastToolResult}}")];
    let steps =
        [step("first", &["crm/echo", "crm/hold"], &script), step("second", &["crm/echo"], &[echo, says("Done.")])];
    set_price(&house, json!({"tool": "crm/hold", "cost_per_call": 0.25})).await;
    let id = start(&house, &plan(json!({}), &steps), json!({})).await;
    crm.until_called(2).await;

    crash(&mut house).await;
    let run = house.until_run_is(&id, "succeeded").await;
    let costs = house.admin().get("/costs").await.expect(200);
    assert_eq!([&run["cost_total"], &costs["spent_this_month"]], ["0.250000"; 2]);
    assert_eq!(costs["total_cost"], 0.25);
    assert_eq!(tools_called(&crm), ["echo", "hold", "echo"]);
    assert_contains(&string(&run["outputs"]["first"]), "outcome is unknown");
    assert_eq!(entries_in(&run, "tool.run.unknown").len(), 1);
    assert_eq!(entries_in(&run, "model.call.success").len(), 6);
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn a_crash_while_the_model_thinks_resumes_with_the_last_calls_result() {
    let (crm, vendor) = (Fixture::http().await, Vendor::start([claude_calls("crm__echo", json!({"n": 7}))]).await);
    let mut house = vendor.behind("anthropic").upstream("crm", &crm).start().await;
    let id = start(&house, &plan(json!({}), &[thinking("work", "m", &["crm/echo"])]), json!({})).await;
    vendor.until_asked(2).await;

    vendor.answer_next(200, claude_says("Seven."));
    crash(&mut house).await;
    assert_eq!(house.until_run_is(&id, "succeeded").await["outputs"]["work"], "Seven.");
    let asked = vendor.asked();
    assert_eq!((asked.len(), &asked[2].body), (3, &asked[1].body));
    assert_eq!(asked[2].body["messages"][2]["content"][0]["content"], r#"{"n":7}"#);
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn an_approved_call_runs_once_through_crashes_before_and_during_it() {
    let crm = Fixture::http().await;
    let mut house = TestHouse::serving(&crm).await;
    let waiting = run_until(&house, &plan(json!({}), &[asking_step("crm/hold")]), "awaiting_approval").await;
    assert!(house.rows("SELECT id FROM plan_runs WHERE instance_id IS NOT NULL").await.is_empty());

    crash(&mut house).await;
    assert!(crm.calls().is_empty());
    decide(&house.admin(), &waiting, "approve").await.expect(200);
    crm.until_called(1).await;
    decide(&house.admin(), &waiting, "execute").await.expect(409);

    crash(&mut house).await;
    let run = house.until_run_is(&string(&waiting["id"]), "succeeded").await;
    assert_contains(&string(&run["outputs"]["ask"]), "outcome is unknown");
    assert_eq!((crm.calls().len(), entries_in(&run, "approval.request").len()), (1, 1));
}

#[tokio::test]
async fn a_waiting_run_survives_a_new_master_key() {
    let crm = Fixture::http().await;
    let with_key_in_folder = TestHouse::builder().env("DATABASE_URL", "").env("SECRETSTORE_FERNET_KEY", "");
    let mut house = with_key_in_folder.upstream("crm", &crm).start().await;
    let waiting = run_until(&house, &plan(json!({}), &[asking_step("crm/echo")]), "awaiting_approval").await;
    house.cli(&["rotate-key"]).await.ok();
    house.restart().await;
    decide(&house.admin(), &waiting, "approve").await.expect(200);
    house.until_run_is(&string(&waiting["id"]), "succeeded").await;
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn a_request_that_expires_fails_its_run() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let waiting = run_until(&house, &plan(json!({}), &[asking_step("crm/echo")]), "awaiting_approval").await;
    house.sql("UPDATE approvals SET expires_at = 0").await;
    assert_ended_for(&house.until_run_is(&string(&waiting["id"]), "failed").await, "approval_timeout", "expired");
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn cancelling_stops_the_call_in_flight_and_all_that_would_follow() {
    let crm = Fixture::http().await;
    let mut house = TestHouse::serving(&crm).await;
    let script = [calls("crm/hold", json!({})), calls("crm/echo", json!({})), says("Done.")];
    let id = start(&house, &plan(json!({}), &[step("work", &["crm/hold", "crm/echo"], &script)]), json!({})).await;
    crm.until_called(1).await;

    assert_eq!(cancel(&house, &id).await.expect(200)["status"], "cancelled");
    until("the upstream hears of it", async || crm.cancelled().len() == 1).await;
    cancel(&house, &id).await.expect(409);
    house.restart().await;
    // Runs are taken up in order, so the cancelled one has had its chance when this one is over.
    run_until(&house, &plan(json!({"name": "later"}), &[step("tell", &[], &[says("Hi.")])]), "succeeded").await;
    house.until_run_is(&id, "cancelled").await;
    assert_eq!(tools_called(&crm), ["hold"]);
}

#[tokio::test]
async fn cancelling_withdraws_a_request_and_hangs_up_on_a_model() {
    let (crm, vendor) = (Fixture::http().await, Vendor::start([]).await);
    let house = vendor.behind("anthropic").upstream("crm", &crm).start().await;
    let waiting = run_until(&house, &plan(json!({}), &[asking_step("crm/echo")]), "awaiting_approval").await;
    cancel(&house, &string(&waiting["id"])).await.expect(200);
    decide(&house.admin(), &waiting, "approve").await.expect(409);
    assert!(crm.calls().is_empty());

    let id = start(&house, &plan(json!({"name": "slow"}), &[thinking("think", "m", &[])]), json!({})).await;
    vendor.until_asked(1).await;
    cancel(&house, &id).await.expect(200);
    until("the model's call is closed", async || house.entries("model.call.failed").await.len() == 1).await;
    house.until_run_is(&id, "cancelled").await;
}

#[tokio::test]
async fn replicas_share_the_queue_and_each_run_calls_once() {
    if !is_postgres() {
        return;
    }
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let replica = TestHouse::builder().env("DATABASE_URL", &house.env["DATABASE_URL"]).start().await;
    let script = [calls("crm/echo", json!({"n": "{{input}}"})), says("Done.")];
    let source = plan(json!({}), &[step("work", &["crm/echo"], &script)]);
    publish(&house, &source).await;

    let starts = (0..20).map(|n| start([&house, &replica][n % 2], &source, json!(n)));
    for id in futures_util::future::join_all(starts).await {
        house.until_run_is(&id, "succeeded").await;
    }
    let distinct: std::collections::HashSet<_> = crm.calls().into_iter().map(|call| call.arguments).collect();
    assert_eq!((crm.calls().len(), distinct.len()), (20, 20));
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn text_that_a_database_cannot_hold_stops_no_run() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let script = [calls("crm/a\0b", json!({"\0": "\0"})), says("\0")];
    let odd = with(step("odd", &[], &script), json!({"model": "a\0b"}));
    assert_eq!(run_until(&house, &plan(json!({}), &[odd]), "succeeded").await["outputs"]["odd"], "\0");
}
