//! No record, no action.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn an_entry_tells_who_called_what_and_which_rule_decided() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    house.apply("policies: {guard: {deny: [hold]}}").await;
    let operator = house.key("operator").await;

    house.cli(&["call", "crm/echo", r#"{"n":1}"#, "--agent", "bot", "--token", &operator]).await.ok();
    let denied = house.agent("bot").await.call("crm__hold", r#"{"n":2}"#).await;

    let (allowed, denial) =
        (house.entries("tool.run").await.remove(0), house.entries("tool.run.denied").await.remove(0));
    let told =
        |entry: &Value| json!([entry["target"], entry["decision"], entry["rule_id"], entry["details"]["arguments"]]);
    assert_eq!(told(&allowed), json!(["crm/echo", "allow", "open: allow *", {"n": 1}]));
    assert_eq!(told(&denial), json!(["crm/hold", "deny", "guard: deny hold", {"n": 2}]));
    assert_contains(allowed["subject"].as_str().unwrap(), "agent:bot");
    assert_contains(allowed["actor"].as_str().unwrap(), "operator");
    assert_eq!(house.entries("tool.run.success").await[0]["run_id"], allowed["run_id"]);
    assert_eq!(denial["run_id"], denied.result()["_meta"]["gatehouse/run_id"]);
    for (action, target) in [("connection.create", "crm"), ("policy.create", "guard"), ("token.create", "bot")] {
        assert_eq!(house.entries(action).await.last().unwrap()["target"], target);
    }
}

#[tokio::test]
async fn with_the_audit_write_failing_nothing_happens() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    house.apply("agents: {bot: {concurrent_calls: 1}}").await;
    let bot = house.agent("bot").await;

    house.break_audit_log().await;

    assert_contains(bot.call("crm__echo", "{}").await.refused("audit_unavailable"), "was not sent");
    bot.http.post("/runs/execute", json!({"tool": "crm/echo"})).await.expect(503);
    house.admin().post("/agents", json!({"name": "unrecorded"})).await.expect(503);
    assert_contains(&house.log(), "disk full");

    house.mend_audit_log().await;

    bot.call("crm__echo", r#"{"after":1}"#).await.text();
    assert_eq!(crm.calls().iter().map(|call| &call.arguments).collect::<Vec<_>>(), [r#"{"after":1}"#]);
    assert_eq!(house.outcomes().await, ["succeeded"]);
    assert_eq!(house.admin().list("/agents").await.len(), 1);
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn an_outcome_that_could_not_be_written_is_written_later() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let call = house.agent("bot").await.start_call("crm__hold", "{}");
    crm.until_called(1).await;

    house.break_audit_log().await;
    crm.release();
    call.await.unwrap().text();
    until("the write fails", async || house.log().contains("disk full")).await;
    house.mend_audit_log().await;

    assert_eq!(house.outcomes().await, ["succeeded"]);
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn text_that_a_database_dislikes_is_recorded_all_the_same() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let bot = house.mcp(&house.token("bot").await, LEGACY).await;

    bot.call("crm__echo", r#"{"\u0000":"\u0000'; --"}"#).await.text();
    bot.call("crm__echo", r#"{"half":"\ud800"}"#).await.refused("invalid_arguments");
    bot.call(&"\0\n\u{1b}[2J".repeat(500), "{}").await.rpc_error(200, -32602);

    assert_eq!(house.admin().get("/runs").await.expect(200)["count"], 3);
    assert_eq!(house.entries("tool.run.denied").await.len(), 2);
    assert_lacks(&house.cli(&["audit", "tail"]).await.ok(), "\u{1b}");
    house.assert_chain_verifies().await;
}
