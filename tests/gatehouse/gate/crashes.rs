//! A gateway that is stopped or killed while calls run.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn after_a_kill_under_load_every_call_that_ran_has_its_entry() {
    let crm = Fixture::http().await;
    let mut house = TestHouse::serving(&crm).await;
    house.apply("agents: {bot: {calls_per_minute: 100000}}").await;
    let bot = house.agent("bot").await;
    tokio::spawn(bot.call_request(0, "crm__hold", json!({"held": true}), json!({})).send());
    crm.until_called(1).await;
    for client in 0..16 {
        let bot = bot.clone();
        tokio::spawn(async move {
            let mut n = 0;
            while bot.call_request(n, "crm__echo", json!({"client": client, "n": n}), json!({})).send().await.is_ok() {
                n += 1;
            }
        });
    }
    crm.until_called(200).await;

    house.kill().await;
    if is_postgres() {
        house.sql("UPDATE instances SET lease_ends_at = 0").await;
    }
    house.start().await;

    let chain = house.cli(&["audit", "export"]).await.ok();
    let lines = chain.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let started = lines.filter(|entry| entry["action"] == "tool.run");
    let mut recorded: HashSet<_> = started.map(|entry| entry["payload"]["arguments"].to_string()).collect();
    for call in crm.calls() {
        assert!(recorded.remove(&call.arguments), "{} has no entry, or ran twice", call.arguments);
    }
    assert_eq!(house.admin().list("/runs?tool=crm/hold").await[0]["outcome"], "unknown");
    let outcomes = chain.matches(r#""tool.run.success""#).count() + chain.matches(r#""tool.run.unknown""#).count();
    assert_eq!(outcomes, chain.matches(r#""tool.run""#).count());
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn an_open_run_reads_unknown_only_once_its_process_is_surely_gone() {
    let crm = Fixture::http().await;
    let mut house = TestHouse::serving(&crm).await;
    tokio::spawn(house.agent("bot").await.call_request(1, "crm__hold", "{}", json!({})).send());
    crm.until_called(1).await;
    assert_eq!(house.outcomes().await, ["running"]);

    house.kill().await;
    if is_postgres() {
        // For all that a new process can tell, the old one is a replica that still waits for the answer.
        house.sql(&format!("UPDATE instances SET lease_ends_at = {}", i64::MAX)).await;
        house.start().await;
        assert_eq!(house.outcomes().await, ["running"]);
        house.stop().await;
        house.sql("UPDATE instances SET lease_ends_at = 0").await;
    }
    house.start().await;

    assert_eq!(house.outcomes().await, ["unknown"]);
    house.restart().await;
    assert_eq!(house.entries("tool.run.unknown").await.len(), 1);
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn a_stop_lets_running_calls_finish_and_signs_the_whole_chain() {
    let crm = Fixture::stdio().await;
    let mut house = TestHouse::serving(&crm).await;
    let call = house.agent("bot").await.start_call("crm__hold", "{}");
    crm.until_called(1).await;

    let stranger = house.anonymous();
    tokio::join!(house.stop(), async {
        let is_closed = async || stranger.request(reqwest::Method::GET, "//health").send().await.is_err();
        until("the gateway takes no more requests", is_closed).await;
        crm.release();
    });

    call.await.unwrap().text();
    house.start().await;
    let report = house.cli(&["audit", "verify", "--json"]).await.json();
    let signed_through = report["head_sequence"].as_i64().unwrap() - report["unsigned_entries"].as_i64().unwrap();
    assert_eq!(house.entries("tool.run.success").await[0]["id"], signed_through);
}
