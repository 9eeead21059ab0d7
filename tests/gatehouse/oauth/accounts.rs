//! Each person's own account at an upstream serves them, and nobody else.

use std::collections::HashMap;

use futures_util::future::join_all;

use super::protected::{Protected, action, test_connection, whoami};
use super::*;

/// A new member at a browser, and their client, which acts as `bot`.
async fn operator(house: &TestHouse, name: &str) -> (Person, Mcp, Rest) {
    let key = enrol(house, &format!("{name}@example.test"), "operator").await;
    let person = Person::signed_in(house, &key).await;
    let tokens = Client::register(house).await.tokens(house, &person).await;
    (person, house.mcp(&text(&tokens["access_token"]), MODERN).await, key)
}

#[tokio::test]
async fn two_people_who_act_as_one_agent_share_no_token_and_no_session() {
    let crm = Protected::start(Era::Legacy).await;
    let (house, admin) = crm.connected_house("personal").await;
    let ((ann, anns_client, anns_key), (bob, bobs_client, _)) =
        (operator(&house, "ann").await, operator(&house, "bob").await);
    crm.connect(&house, &ann, "ann", false).await;

    assert_contains(
        bobs_client.call("crm__whoami", "{}").await.refused("tool_unavailable"),
        &format!("{}/linked", house.url),
    );
    // Neither the account that lists the tools, nor that of whoever issued the token.
    crm.connect(&house, &admin, "admin", false).await;
    assert_contains(house.agent("bot").await.call("crm__whoami", "{}").await.refused("tool_unavailable"), "no person");
    assert!(crm.fixture.calls().is_empty());

    crm.connect(&house, &bob, "bob", false).await;
    for _ in 0..2 {
        let answers = join_all([&anns_client, &bobs_client].repeat(10).into_iter().map(whoami)).await;
        assert_eq!(answers, ["ann", "bob"].repeat(10));
        crm.expire_tokens();
    }
    assert_eq!(crm.provider.times_asked("refresh_token"), 2);
    assert_eq!(whoami(&Mcp::connect(anns_key, MODERN).await).await, "ann");
    let mut owners = HashMap::new();
    for (holder, session) in crm.admitted.lock().iter().filter(|(_, session)| !session.is_empty()) {
        assert_eq!(owners.entry(session.clone()).or_insert(holder.clone()), holder);
    }
    assert_eq!(owners.len(), 3);

    ann.submit(&action(&house, "disconnect").await, &[]).await.expect(303);
    anns_client.call("crm__whoami", "{}").await.refused("tool_unavailable");
    assert!(crm.provider.records().refresh_tokens.values().all(|holder| holder["sub"] != "ann"));
    assert_eq!(whoami(&bobs_client).await, "bob");
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn an_approved_call_runs_with_its_askers_account_and_its_outcome_is_theirs() {
    let crm = Protected::start(Era::Modern).await;
    let (house, _) = crm.connected_house("personal").await;
    house.apply("policies: {careful: {approve: [crm/whoami]}}").await;
    let ((ann, anns_client, anns_key), (bob, bobs_client, bobs_key)) =
        (operator(&house, "ann").await, operator(&house, "bob").await);
    crm.connect(&house, &ann, "ann", false).await;
    crm.connect(&house, &bob, "bob", false).await;
    let as_bot = async |key: &Rest| key.post("/runs/execute", json!({"agent": "bot", "tool": "crm/whoami"})).await;

    let id = text(&as_bot(&anns_key).await.expect(400)["approval_id"]);
    house.admin().post(&format!("//v1/approvals/{id}/approve"), "{}").await.expect(200);
    assert_ne!(as_bot(&bobs_key).await.expect(400)["approval_id"], id);
    bobs_client.call("crm__whoami", "{}").await.refused("approval_required");
    for other in [&bobs_client.http, &house.agent("bot").await.http] {
        other.post(&format!("//v1/approvals/{id}/execute"), "{}").await.expect(403);
    }
    assert!(crm.fixture.calls().is_empty());
    assert_eq!(whoami(&anns_client).await, "ann");
}

#[tokio::test]
async fn a_personal_key_goes_in_its_header_and_leaves_with_its_member() {
    let crm = Protected::start(Era::Modern).await;
    let house = crm.house("personal_key").await;
    let spec = json!({"url": crm.url, "headers": {"X-Key": "the-key-of-lister"}, "auth": {"mode": "personal_key", "header": "X-Key"}});
    house.apply(&json!({"connections": {"crm": spec}}).to_string()).await;
    let key = enrol(&house, "ann@example.test", "viewer").await;
    let (ann, client) = (Person::signed_in(&house, &key).await, Mcp::connect(key, MODERN).await);
    let connect = action(&house, "connect").await;

    client.call("crm__whoami", "{}").await.refused("tool_unavailable");
    assert_contains(&ann.submit(&connect, &[("key", "short")]).await.body, "printable ASCII");
    ann.submit(&connect, &[("key", "the-key-of-ann"), ("shared", "true")]).await.expect(403);
    ann.submit(&connect, &[("key", "a-key-that-is-wrong")]).await.expect(303);
    assert_contains(client.call("crm__whoami", "{}").await.refused("upstream_unavailable"), "give a new key at");
    ann.submit(&connect, &[("key", "the-key-of-ann")]).await.expect(303);
    assert_eq!(whoami(&client).await, "ann");
    assert_eq!(client.call("crm__leak", "{}").await.text(), "[redacted]");
    assert_lacks(&ann.open("/linked").await.body, "the-key-of-ann");

    let membership = format!("/members/{}", text(&member(&house, "ann@example.test").await.unwrap()["id"]));
    house.admin().delete(&membership).await.expect(204);
    assert!(house.rows("SELECT id FROM upstream_accounts").await.is_empty());
}

#[tokio::test]
async fn a_row_that_is_given_to_another_person_does_not_open() {
    let crm = Protected::start(Era::Modern).await;
    let (house, _) = crm.connected_house("personal").await;
    let ((ann, ..), (_, bobs_client, _)) = (operator(&house, "ann").await, operator(&house, "bob").await);
    crm.connect(&house, &ann, "ann", false).await;

    let bob = "(SELECT id FROM users WHERE email = 'bob@example.test')";
    house.sql(&format!("UPDATE upstream_accounts SET user_id = {bob} WHERE user_id IS NOT NULL")).await;
    house.apply("agents: {other: {}}").await;
    assert_contains(bobs_client.call("crm__whoami", "{}").await.refused("upstream_unavailable"), "sign in again");
}

#[tokio::test]
async fn accounts_and_sign_ins_do_not_follow_a_connection_to_another_server() {
    let (crm, other) = (Protected::start(Era::Modern).await, Fixture::http().await);
    let (house, admin) = crm.connected_house("shared").await;
    house
        .apply(
            &json!({"connections": {"crm": {"url": crm.url, "timeout_seconds": 9, "auth": {"mode": "shared"}}}})
                .to_string(),
        )
        .await;
    assert_eq!(whoami(&house.agent("bot").await).await, "team");
    let request = admin.submit(&action(&house, "connect").await, &[("shared", "true")]).await.onward();

    house
        .apply(&json!({"connections": {"crm": other.spec_with(json!({"auth": {"mode": "shared"}}))}}).to_string())
        .await;
    let late = admin.open(crm.provider.authorize(&request, json!({"sub": "team"})).as_str()).await;
    assert_contains(&late.body, "changed meanwhile");
    assert_eq!(test_connection(&house).await["status"], "ok");
    assert!(other.received().iter().all(|message| !message.headers.contains_key("authorization")));
    assert!(house.rows("SELECT id FROM upstream_accounts").await.is_empty());
}
