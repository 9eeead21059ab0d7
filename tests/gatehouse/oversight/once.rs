//! An approval covers one call, as it was asked for, and only while the gate still lets it through.

use futures_util::future::join_all;
use serde_json::json;

use super::*;

#[tokio::test]
async fn fifty_approvals_and_repeats_at_once_send_one_call() {
    let crm = Fixture::http().await;
    let house = asking(TestHouse::builder(), &crm).await;
    let (bot, admin) = (house.agent("bot").await, house.admin());
    let repeat = |_| bot.start_call("crm__echo", r#"{"refund":20}"#);

    let mut calls: Vec<_> = (0..25).map(repeat).collect();
    let id = house.until_asked().await;
    calls.extend((0..25).map(repeat));
    let rulings = join_all((0..50).map(|_| admin.act_on(&id, "approve"))).await;
    let count = |status| rulings.iter().filter(|ruling| ruling.status == status).count();
    assert_eq!((count(200), count(409)), (1, 49));

    let replies: Vec<_> = join_all(calls).await.into_iter().map(Result::unwrap).collect();
    replies.iter().for_each(|reply| assert_eq!(reply.text(), r#"{"refund":20}"#));
    assert_eq!(replies.iter().filter(|reply| reply.body.contains(NOTHING_RAN_AGAIN)).count(), 49);
    assert_eq!((crm.calls().len(), admin.list("//v1/approvals").await.len()), (1, 1));
}

#[tokio::test]
async fn another_caller_tool_or_argument_is_another_request() {
    let crm = Fixture::http().await;
    crm.offer(&["echo", "other"]);
    let config = "agents: {bot: {}, twin: {}}\npolicies: {rules: {approve: ['*']}}";
    let house = without_holding().upstream("crm", &crm).config(config).start().await;
    let bot = house.agent("bot").await;
    // No double tells these two accounts apart.
    let approved = r#"{"from":100000000000000000000001,"to":100000000000000000000002,"sum":5}"#;
    let id = bot.call("crm__echo", approved).await.request_id();
    house.approve(&id).await;

    for changed in [
        r#"{"from":100000000000000000000001,"to":100000000000000000000002,"sum":6}"#,
        r#"{"from":100000000000000000000001,"to":100000000000000000000002,"sum":"5"}"#,
        r#"{"from":100000000000000000000001,"to":100000000000000000000002,"sum":5,"more":null}"#,
        r#"{"from":100000000000000000000001,"to":100000000000000000000003,"sum":5}"#,
        r#"{"from":100000000000000000000001,"to":"100000000000000000000002","sum":5}"#,
        r#"{"from":100000000000000000000002,"to":100000000000000000000001,"sum":5}"#,
    ] {
        assert_ne!(bot.call("crm__echo", changed).await.request_id(), id, "{changed}");
    }
    assert_ne!(bot.call("crm__other", approved).await.request_id(), id);
    assert_ne!(house.agent("twin").await.call("crm__echo", approved).await.request_id(), id);
    assert!(crm.calls().is_empty());

    let respelled = r#"{ "s\u0075m": 5, "to": 100000000000000000000002, "from": 100000000000000000000001 }"#;
    assert_eq!(bot.call("crm__echo", respelled).await.text(), approved);
}

#[tokio::test]
async fn an_expired_request_sends_nothing() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    let bot = house.agent("bot").await;
    let pending = bot.call("crm__echo", r#"{"n":1}"#).await.request_id();
    let approved = bot.call("crm__echo", r#"{"n":2}"#).await.request_id();
    house.approve(&approved).await;

    house.turn_back("approvals", "expires_at", 3600).await;
    assert_eq!(house.admin().list("//v1/approvals?status=expired").await.len(), 2);
    house.admin().act_on(&pending, "approve").await.expect(409);
    house.admin().act_on(&approved, "execute").await.expect(409);
    assert_ne!(bot.call("crm__echo", r#"{"n":2}"#).await.request_id(), approved);
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_revoked_token_sends_nothing() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    let bot = house.agent("bot").await;
    let first = bot.call("crm__echo", r#"{"n":1}"#).await.request_id();
    let second = bot.call("crm__echo", r#"{"n":2}"#).await.request_id();
    house.approve(&first).await;
    house.approve(&second).await;

    house.cli(&["agent", "revoke", "bot"]).await.ok();
    bot.call("crm__echo", r#"{"n":1}"#).await.expect(401);
    assert_contains(&house.admin().act_on(&first, "execute").await.expect(409).to_string(), "no longer good");
    // A new token does not inherit what was approved for the old one.
    assert_ne!(house.agent("bot").await.call("crm__echo", r#"{"n":2}"#).await.request_id(), second);
    for id in [first, second] {
        assert_eq!(house.approval(&id).await["status"], "cancelled");
    }
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_policy_that_now_denies_sends_nothing() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    let bot = house.agent("bot").await;
    let id = bot.call("crm__echo", "{}").await.request_id();
    house.approve(&id).await;

    house.apply(BOT_IS_DENIED).await;
    bot.call("crm__echo", "{}").await.refused("policy_denied");
    assert_eq!(house.admin().act_on(&id, "execute").await.expect(400)["code"], "policy_denied");
    house.apply(BOT_MUST_ASK).await;
    assert_ne!(bot.call("crm__echo", "{}").await.request_id(), id);
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_policy_that_now_allows_still_sends_one_call() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    let bot = house.agent("bot").await;
    let approved = bot.call("crm__echo", r#"{"n":1}"#).await.request_id();
    let pending = bot.call("crm__echo", r#"{"n":2}"#).await.request_id();
    house.approve(&approved).await;

    house.apply("policies: {rules: {agents: [bot], allow: ['*']}}").await;
    for arguments in [r#"{"n":1}"#, r#"{"n":2}"#] {
        assert_eq!(bot.call("crm__echo", arguments).await.text(), arguments);
    }
    assert_eq!(house.approval(&approved).await["status"], "executed");
    assert_eq!(house.approval(&pending).await["status"], "cancelled");
    house.admin().act_on(&approved, "execute").await;
    house.admin().act_on(&pending, "execute").await.expect(409);
    assert_eq!(crm.calls().len(), 2);
}

#[tokio::test]
async fn an_approval_can_be_taken_back_and_cannot_be_forged_in_the_database() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    let bot = house.agent("bot").await;
    let id = bot.call("crm__echo", r#"{"n":1}"#).await.request_id();
    house.approve(&id).await;
    house.admin().act_on(&id, "reject").await.expect(200);
    bot.call("crm__echo", r#"{"n":1}"#).await.refused("approval_rejected");

    let undecided = bot.call("crm__echo", r#"{"n":2}"#).await.request_id();
    house.sql("UPDATE approvals SET status = 'approved'").await;
    for id in [id, undecided] {
        assert_contains(&house.admin().act_on(&id, "execute").await.body, "no valid receipt");
    }
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn an_approval_is_neither_used_nor_sent_without_its_record() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    let bot = house.agent("bot").await;
    house.approve(&bot.call("crm__echo", "{}").await.request_id()).await;

    house.break_audit_log().await;
    bot.call("crm__echo", "{}").await.refused("audit_unavailable");
    assert!(crm.calls().is_empty());
    house.mend_audit_log().await;
    assert_eq!(bot.call("crm__echo", "{}").await.text(), "{}");
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn identical_calls_share_the_result_for_a_minute_from_its_first_delivery() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    let bot = house.agent("bot").await;
    let id = bot.call("crm__echo", "{}").await.request_id();
    house.approve(&id).await;

    // An admin runs it, and the agent comes back ten minutes later.
    house.admin().act_on(&id, "execute").await.expect(200);
    house.turn_back("approvals", "updated_at", 600).await;
    house.turn_back("approvals", "delivered_at", 600).await;
    for seconds in [45, 15] {
        let shared = bot.call("crm__echo", "{}").await;
        assert_eq!((shared.text(), &shared.result()["_meta"]["gatehouse/shared"]), ("{}", &json!(true)));
        assert_contains(&string(&shared.result()["content"][1]["text"]), NOTHING_RAN_AGAIN);
        house.turn_back("approvals", "delivered_at", seconds).await;
    }
    assert_ne!(bot.call("crm__echo", "{}").await.request_id(), id);
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn an_error_is_shared_like_a_result() {
    let crm = Fixture::http().await;
    crm.on("echo", Act::Fail(json!({"code": -32000, "message": "out of stock"}).to_string()));
    let house = asking(without_holding(), &crm).await;
    let bot = house.agent("bot").await;
    house.approve(&bot.call("crm__echo", "{}").await.request_id()).await;

    assert_eq!(bot.call("crm__echo", "{}").await.rpc_error(200, -32000), "out of stock");
    assert_contains(bot.call("crm__echo", "{}").await.rpc_error(200, -32000), NOTHING_RAN_AGAIN);
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn a_key_that_another_replica_has_revoked_gets_no_stored_outcome() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    let key = house.rest(&house.key("operator").await);
    let call = async || key.post("/runs/execute", json!({"tool": "crm/echo", "agent": "bot", "input": {}})).await;
    house.admin().act_on(call().await.json["approval_id"].as_str().unwrap(), "approve").await.expect(200);
    call().await.expect(201);
    assert_contains(&call().await.body, "Nothing ran again");

    let revoke = "DELETE FROM api_keys WHERE name = 'operator';
        UPDATE audit_heads SET configuration_version = configuration_version + 1";
    house.sql(revoke).await;

    call().await.expect(401);
    key.get("/agents").await.expect(401);
}
