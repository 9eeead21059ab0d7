//! An MCP call waits for its approval.

use std::time::{Duration, Instant};

use serde_json::json;

use super::*;

/// A call whose first progress frame shows that it is waiting.
async fn held(bot: &Mcp, tool: &str, arguments: Value) -> Events {
    let mut events = Events::open(bot.call_request("held", tool, arguments, json!({"progressToken": "p"}))).await;
    assert_contains(&events.next().await.unwrap().to_string(), "Waiting for a person to approve");
    events
}

#[tokio::test]
async fn a_call_of_any_revision_goes_on_when_someone_approves() {
    let crm = Fixture::http().await;
    let house = asking(TestHouse::builder(), &crm).await;
    let token = house.token("bot").await;

    for (sent, revision) in REVISIONS.into_iter().enumerate() {
        let arguments = json!({"revision": revision});
        let call = house.mcp(&token, revision).await.start_call("crm__echo", &arguments);
        let id = house.until_asked().await;
        assert_eq!(crm.calls().len(), sent);
        house.approve(&id).await;
        let reply = call.await.unwrap();
        assert_eq!(reply.text(), arguments.to_string());
        assert_lacks(&reply.body, NOTHING_RAN_AGAIN);
    }
}

#[tokio::test]
async fn progress_names_the_page_and_keeps_rising_into_the_upstreams_own() {
    let crm = Fixture::start(Transport::Events, Era::Modern).await;
    let house = asking(TestHouse::builder(), &crm).await;
    let bot = house.agent("bot").await;

    let mut events = Events::open(bot.call_request(1, "crm__hold", "{}", json!({"progressToken": "mine"}))).await;
    let (ours, id) = (events.next().await.unwrap()["params"].take(), house.until_asked().await);
    assert_contains(&string(&ours["message"]), &format!("{}/approvals/{id}", house.url));
    house.approve(&id).await;
    let theirs = events.next().await.unwrap()["params"].take();
    assert_eq!([&ours["progressToken"], &theirs["progressToken"]], ["mine"; 2]);
    assert!(ours["progress"].as_f64().unwrap() < theirs["progress"].as_f64().unwrap(), "{ours} {theirs}");
    crm.release();
    assert_eq!(events.next().await.unwrap()["result"]["content"][0]["text"], "{}");
}

#[tokio::test]
async fn after_the_hold_the_client_is_told_to_repeat_and_the_repeat_joins() {
    let crm = Fixture::http().await;
    let house = asking(TestHouse::builder().env("GATEHOUSE_HOLD_SECONDS", "1"), &crm).await;
    assert_contains(&house.cli(&["serve", "--help"]).await.ok(), "45]");
    let (bot, began) = (house.agent("bot").await, Instant::now());

    let told = bot.call("crm__echo", "{}").await;
    assert!(began.elapsed() >= Duration::from_secs(1));
    let id = told.request_id();
    for part in ["Nothing ran", "Repeat the identical call", &format!("/approvals/{id}")] {
        assert_contains(told.refused("approval_required"), part);
    }
    house.approve(&id).await;
    assert!(crm.calls().is_empty());
    assert_eq!(bot.call("crm__echo", "{}").await.text(), "{}");
    assert_eq!((crm.calls().len(), house.admin().list("//v1/approvals").await.len()), (1, 1));
}

#[tokio::test]
async fn a_cancelled_call_never_runs_by_itself() {
    let crm = Fixture::http().await;
    let house = asking(TestHouse::builder(), &crm).await;
    let token = house.token("bot").await;

    for (sent, (revision, hangs_up)) in [(LEGACY, false), (LEGACY, true), (MODERN, true)].into_iter().enumerate() {
        let (bot, arguments) = (house.mcp(&token, revision).await, json!({"n": sent}));
        let mut events = held(&bot, "crm__echo", arguments.clone()).await;
        if !hangs_up {
            bot.notify("notifications/cancelled", json!({"requestId": "held"})).await;
            assert_eq!(events.next().await, None);
        }
        drop(events);
        let id = house.until_asked().await;
        house.cli(&["approvals", "approve", &id]).await.ok();
        assert_eq!(house.actions_of_request(&id).await, ["approval.request", "approval.approve"]);
        assert_eq!(crm.calls().len(), sent);

        // Had the cancelled call run, this one would only share its result.
        let repeat = bot.call("crm__echo", &arguments).await;
        assert_eq!(repeat.result()["content"], json!([{"type": "text", "text": arguments.to_string()}]));
    }
}

#[tokio::test]
async fn a_waiting_call_hears_of_rejection_expiry_denial_and_revocation() {
    let crm = Fixture::http().await;
    let house = asking(TestHouse::builder(), &crm).await;
    let bot = house.agent("bot").await;

    let call = bot.start_call("crm__echo", r#"{"n":1}"#);
    house.cli(&["approvals", "reject", &house.until_asked().await, "--comment", "Too much"]).await.ok();
    assert_contains(call.await.unwrap().refused("approval_rejected"), "Too much");

    let call = bot.start_call("crm__echo", r#"{"n":2}"#);
    house.until_asked().await;
    house.turn_back("approvals", "expires_at", 3600).await;
    assert_contains(call.await.unwrap().refused("approval_ended"), "expired");

    let mut events = held(&bot, "crm__echo", json!({"n": 3})).await;
    house.apply(BOT_IS_DENIED).await;
    house.approve(&house.until_asked().await).await;
    assert_eq!(events.next().await.unwrap()["result"]["_meta"]["gatehouse/refusal"]["code"], "policy_denied");

    house.apply(BOT_MUST_ASK).await;
    let call = bot.start_call("crm__echo", r#"{"n":4}"#);
    let id = house.until_asked().await;
    house.cli(&["agent", "revoke", "bot"]).await.ok();
    house.approve(&id).await;
    call.await.unwrap().expect(401);
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_waiting_call_takes_no_slot_and_does_not_delay_a_shutdown() {
    let crm = Fixture::http().await;
    let config = "agents: {bot: {concurrent_calls: 1}}\npolicies: {rules: {allow: [echo], approve: [hold]}}";
    let mut house = TestHouse::builder().upstream("crm", &crm).config(config).start().await;
    let bot = house.agent("bot").await;

    let call = bot.start_call("crm__hold", "{}");
    let id = house.until_asked().await;
    assert_eq!(bot.call("crm__echo", "{}").await.text(), "{}");
    house.stop().await;
    assert_eq!(call.await.unwrap().request_id(), id);
}
