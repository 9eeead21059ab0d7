//! `kill -9` at each stage of a request.

use super::*;

/// Kills the gateway, starts it again, and gives a client for its new address.
async fn crash(house: &mut TestHouse, token: &str) -> Mcp {
    house.kill().await;
    // PostgreSQL may have other replicas, so there a dead process keeps its calls until its lease ends.
    house.turn_back("instances", "lease_ends_at", 60).await;
    house.start().await;
    house.mcp(token, MODERN).await
}

#[tokio::test]
async fn a_request_survives_while_pending_approved_and_executed_and_runs_once() {
    let crm = Fixture::http().await;
    let mut house = asking(without_holding(), &crm).await;
    let token = house.token("bot").await;
    let id = house.mcp(&token, MODERN).await.call("crm__echo", "{}").await.request_id();

    let bot = crash(&mut house, &token).await;
    assert_eq!(bot.call("crm__echo", "{}").await.request_id(), id);
    house.approve(&id).await;

    let bot = crash(&mut house, &token).await;
    assert_eq!(house.approval(&id).await["status"], "approved");
    assert!(crm.calls().is_empty());
    assert_eq!(bot.call("crm__echo", "{}").await.text(), "{}");

    let shared = crash(&mut house, &token).await.call("crm__echo", "{}").await;
    assert_eq!(shared.text(), "{}");
    assert_contains(&shared.body, NOTHING_RAN_AGAIN);
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn a_call_that_was_executing_has_an_unknown_outcome_and_is_not_sent_again() {
    let crm = Fixture::http().await;
    let mut house = asking(without_holding(), &crm).await;
    let token = house.token("bot").await;
    let bot = house.mcp(&token, MODERN).await;
    let id = bot.call("crm__hold", "{}").await.request_id();
    house.approve(&id).await;
    let _running = tokio::spawn(bot.call_request("lost", "crm__hold", "{}", json!({})).send());
    crm.until_called(1).await;
    bot.call("crm__hold", "{}").await.refused("still_running");

    let bot = crash(&mut house, &token).await;
    until("the dead process's calls are closed", async || house.approval(&id).await["status"] == "executed").await;
    assert_contains(bot.call("crm__hold", "{}").await.refused("outcome_unknown"), "may have run");
    assert_eq!(house.admin().act_on(&id, "execute").await.expect(400)["code"], "outcome_unknown");
    assert_eq!(house.actions_of_request(&id).await.last().unwrap(), "tool.run.unknown");
    assert_eq!(crm.calls().len(), 1);
}
