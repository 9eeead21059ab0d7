//! The life of a grant: refreshing, expiring, being revoked, and standing behind approvals.

use super::provider::now;
use super::*;

#[tokio::test]
async fn a_refresh_token_works_once_and_a_second_use_ends_the_grant() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let (admin, client) = (Person::signed_in(&house, &house.admin()).await, Client::register(&house).await);
    let first = client.tokens(&house, &admin).await;

    let second = client.refresh(&first).await.expect(200);
    assert_ne!(second["refresh_token"], first["refresh_token"]);
    call_with(&house, &second["access_token"]).await.text();
    assert_eq!(Client::register(&house).await.refresh(&second).await.oauth_error(), "invalid_grant");

    assert_eq!(client.refresh(&first).await.oauth_error(), "invalid_grant");
    call_with(&house, &second["access_token"]).await.expect(401);
    assert_eq!(client.refresh(&second).await.oauth_error(), "invalid_grant");
    assert_contains(&house.entries("grant.revoke").await[0].to_string(), "used twice");
}

#[tokio::test]
async fn a_refresh_that_arrives_before_its_twin_is_answered_gets_the_same_successor() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let (admin, client) = (Person::signed_in(&house, &house.admin()).await, Client::register(&house).await);
    let first = client.tokens(&house, &admin).await;
    let second = client.refresh(&first).await.expect(200);

    house.sql("UPDATE oauth_grants SET overlap_ends_at = overlap_ends_at + 600000000").await;
    assert_eq!(client.refresh(&first).await.expect(200)["refresh_token"], second["refresh_token"]);
    client.refresh(&second).await.expect(200);
}

#[tokio::test]
async fn an_access_token_expires_with_its_grant_at_the_latest() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let (admin, client) = (Person::signed_in(&house, &house.admin()).await, Client::register(&house).await);
    let first = client.tokens(&house, &admin).await;
    house.sql(&format!("UPDATE agent_tokens SET expires_at = {}", (now() + 5) * 1_000_000)).await;
    let last = client.refresh(&first).await.expect(200);

    let (bot, ping) = (house.rest(&text(&last["access_token"])), "//.well-known/mcp/tools");
    until("the token expires", async || bot.get(ping).await.status == 401).await;
    let refused = call_with(&house, &last["access_token"]).await;
    assert_eq!(refused.rpc_error(401, -32600), "the token has expired");
    assert_contains(refused.header("www-authenticate").unwrap(), r#"error="invalid_token", resource_metadata="#);
    assert_eq!(client.refresh(&last).await.oauth_error(), "invalid_grant");
}

#[tokio::test]
async fn whoever_ends_a_grant_ends_it_for_the_next_call_and_for_good() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let ann = Person::signed_in(&house, &enrol(&house, "ann@example.test", "admin").await).await;
    let (admin, client) = (house.admin(), Client::register(&house).await);
    let (superuser, bot) = (Person::signed_in(&house, &admin).await, admin.id_of("/agents", "bot").await);
    let membership = format!("/members/{}", text(&member(&house, "ann@example.test").await.unwrap()["id"]));
    let bystander = client.tokens(&house, &superuser).await;

    for who in ["the person", "the client", "an admin", "a demotion", "a removal"] {
        let tokens = client.tokens(&house, &ann).await;
        admin.patch(&membership, json!({"role": "operator"})).await.expect(200);
        call_with(&house, &tokens["access_token"]).await.text();
        let listed = admin.list(&format!("/agents/{bot}/tokens")).await.remove(0);
        assert_eq!(
            [&listed["name"], &listed["purpose"], &listed["issued_to_email"]],
            ["Desk", "oauth", "ann@example.test"]
        );
        let (id, revoke) = (text(&listed["id"]), format!("/linked/clients/{}/revoke", text(&listed["id"])));
        assert_contains(&ann.open("/linked").await.body, &revoke);
        assert_lacks(&superuser.open("/linked").await.body, &id);
        superuser.submit(&revoke, &[]).await.expect(404);

        match who {
            "the person" => ann.submit(&revoke, &[]).await.expect(303),
            "the client" => {
                client.post("//oauth/revoke", encoded(&[("token", &text(&tokens["refresh_token"]))])).await.expect(200)
            }
            "an admin" => admin.post(&format!("/agents/{bot}/tokens/{id}/revoke"), "{}").await.expect(200),
            "a demotion" => {
                admin.patch(&membership, json!({"role": "analyst"})).await.expect(200);
                admin.patch(&membership, json!({"role": "operator"})).await.expect(200)
            }
            _ => admin.delete(&membership).await.expect(204),
        };
        assert_eq!(call_with(&house, &tokens["access_token"]).await.status, 401, "{who}");
        assert_eq!(client.refresh(&tokens).await.oauth_error(), "invalid_grant", "{who}");
        assert_lacks(&ann.open("/linked").await.body, &id);
    }
    call_with(&house, &bystander["access_token"]).await.text();
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn the_person_behind_a_token_cannot_give_its_independent_approval() {
    let crm = Fixture::http().await;
    let rules = "agents: {bot: {}}\npolicies: {rules: {rules: [{effect: approve, tool: echo, independent: true}]}}";
    let house =
        TestHouse::builder().env("GATEHOUSE_HOLD_SECONDS", "0").upstream("crm", &crm).config(rules).start().await;
    let (client, mut people) = (Client::register(&house).await, Vec::new());
    for email in ["ann@example.test", "bob@example.test"] {
        let key = enrol(&house, email, "admin").await;
        let token = client.tokens(&house, &Person::signed_in(&house, &key).await).await["access_token"].clone();
        let asked = call_with(&house, &token).await;
        let request = format!("//v1/approvals/{}", text(&asked.result()["_meta"]["gatehouse/refusal"]["approval_id"]));
        people.push((key, token, request));
    }
    let [(ann, anns_token, anns_request), (bob, bobs_token, bobs_request)] = &people[..] else { unreachable!() };

    // If the identical calls were one request, the second person could approve their own.
    assert_ne!(anns_request, bobs_request);
    ann.post(&format!("{anns_request}/approve"), "{}").await.expect(403);
    bob.post(&format!("{anns_request}/approve"), "{}").await.expect(200);
    call_with(&house, bobs_token).await.refused("approval_required");
    call_with(&house, anns_token).await.text();
    assert_eq!(house.entries("approval.execute").await[0]["actor"], "user:ann@example.test");
}

#[tokio::test]
async fn tokens_and_grants_are_deleted_ninety_days_after_they_expire() {
    let mut house = TestHouse::builder().open_to_bot().start().await;
    let (admin, client) = (Person::signed_in(&house, &house.admin()).await, Client::register(&house).await);
    client.tokens(&house, &admin).await;
    let tokens = format!("/agents/{}/tokens", house.admin().id_of("/agents", "bot").await);
    for name in ["old", "recent", "live"] {
        house.admin().post(&tokens, json!({"name": name})).await.expect(201);
    }
    for (names, days) in [("'old', 'Desk'", 91), ("'recent'", 89)] {
        let expiry = (now() - days * 24 * 3600) * 1_000_000;
        house.sql(&format!("UPDATE agent_tokens SET expires_at = {expiry} WHERE name IN ({names})")).await;
    }

    house.restart().await;

    until("the grant is gone", async || house.rows("SELECT 1 FROM oauth_grants").await.is_empty()).await;
    let left: Vec<_> = house.admin().list(&tokens).await.iter().map(|token| text(&token["name"])).collect();
    assert_eq!(left, ["live", "recent"]);
    assert_eq!(house.entries("grant.create").await.len(), 1);
}
