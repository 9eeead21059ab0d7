//! Who may approve.

use serde_json::json;

use super::*;

/// The personal key of a new member.
async fn member(house: &TestHouse, email: &str, role: &str) -> Rest {
    let invitation = house.admin().post("/invitations", json!({"email": email, "role": role})).await.expect(201);
    let password = "correct horse battery staple";
    let form =
        json!({"email": email, "password": password, "password_confirm": password, "invitation": invitation["token"]});
    house.rest(&string(&house.anonymous().post("/auth/register", form).await.expect(201)["token"]))
}

async fn with_rules(crm: &Fixture, rules: &str) -> TestHouse {
    let config = format!("agents: {{bot: {{}}}}\npolicies: {{rules: {{rules: [{rules}]}}}}");
    without_holding().upstream("crm", crm).config(&config).start().await
}

async fn objection(to: &Rest, id: &str) -> String {
    string(&to.act_on(id, "approve").await.expect(403)["error"])
}

#[tokio::test]
async fn admins_approve_by_default_and_no_agent_does() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    let bot = house.agent("bot").await;
    let id = bot.call("crm__echo", "{}").await.request_id();

    for role in ["viewer", "analyst", "operator"] {
        let key = house.rest(&house.key(role).await);
        assert_contains(&objection(&key, &id).await, "only admin");
        key.act_on(&id, "reject").await.expect(403);
        key.get(&format!("//v1/approvals/{id}")).await.expect(if role == "viewer" { 403 } else { 200 });
    }
    assert_contains(&objection(&bot.http, &id).await, "agent");
    assert_eq!(bot.http.list("//v1/approvals").await[0]["can_approve"], false);
    let approved = house.rest(&house.key("admin").await).act_on(&id, "approve").await.expect(200);
    assert_eq!(approved["decided_by"], "key:admin");
}

#[tokio::test]
async fn a_rule_names_its_approvers_by_role_or_address() {
    let crm = Fixture::http().await;
    let rules = "{effect: approve, tool: echo, approvers: [Ann@example.test]}, \
                 {effect: approve, tool: hold, approvers: [operator]}";
    let house = with_rules(&crm, rules).await;
    let (bot, ann) = (house.agent("bot").await, member(&house, "ann@example.test", "viewer").await);
    let for_ann = bot.call("crm__echo", "{}").await.request_id();
    let for_operators = bot.call("crm__hold", "{}").await.request_id();

    let hers: Vec<_> = ann.list("//v1/approvals").await.iter().map(|request| string(&request["id"])).collect();
    assert_eq!(hers, [for_ann.as_str()]);
    assert_contains(&objection(&house.admin(), &for_ann).await, "only ann@example.test");
    ann.act_on(&for_ann, "approve").await.expect(200);
    assert_eq!(bot.call("crm__echo", "{}").await.text(), "{}");

    assert_contains(&objection(&ann, &for_operators).await, "only operator");
    house.rest(&house.key("operator").await).act_on(&for_operators, "approve").await.expect(200);
    // An admin can say no even where only another can say yes.
    house.admin().act_on(&bot.call("crm__echo", r#"{"n":2}"#).await.request_id(), "reject").await.expect(200);
}

#[tokio::test]
async fn nobody_approves_a_call_that_they_made_as_themselves() {
    let crm = Fixture::http().await;
    let config = "policies: {people: {roles: [admin], approve: ['*']}}";
    let house = without_holding().upstream("crm", &crm).config(config).start().await;
    let ann = member(&house, "ann@example.test", "admin").await;
    let her_other_key =
        house.rest(&string(&ann.post("/auth/me/keys", json!({"name": "cli"})).await.expect(201)["key"]));
    let service = house.rest(&house.key("admin").await);

    for (caller, approver) in [(&ann, &her_other_key), (&service, &service)] {
        let client = Mcp::connect(caller.clone(), MODERN).await;
        let id = client.call("crm__echo", "{}").await.request_id();
        assert_contains(&objection(approver, &id).await, "made as themselves");
        house.approve(&id).await;
        assert_eq!(client.call("crm__echo", "{}").await.text(), "{}");
    }
}

#[tokio::test]
async fn the_person_behind_an_agent_may_approve_unless_the_rule_is_independent() {
    let crm = Fixture::http().await;
    let rules = "{effect: approve, tool: echo, independent: true}, {effect: approve, tool: hold}";
    let house = with_rules(&crm, rules).await;
    let (bot, issuer) = (house.agent("bot").await, house.admin());
    let colleague = member(&house, "ann@example.test", "admin").await;
    house.approve(&bot.call("crm__hold", "{}").await.request_id()).await;

    let id = bot.call("crm__echo", "{}").await.request_id();
    assert_contains(&objection(&issuer, &id).await, "independent");
    assert_contains(&objection(&issuer.with_header("x-actor-id", "someone else"), &id).await, "independent");
    colleague.act_on(&id, "approve").await.expect(200);
    assert_eq!(bot.call("crm__echo", "{}").await.text(), "{}");

    let in_its_name = json!({"tool": "crm/echo", "agent": "bot", "input": {"n": 2}});
    let id = string(&colleague.post("/runs/execute", in_its_name).await.expect(400)["approval_id"]);
    assert_contains(&objection(&colleague, &id).await, "independent");
    house.approve(&id).await;
}

#[tokio::test]
async fn a_service_key_is_no_more_independent_than_its_maker() {
    let crm = Fixture::http().await;
    let house = with_rules(&crm, "{effect: approve, tool: echo, independent: true}").await;
    let (admin, ann) = (house.admin(), member(&house, "ann@example.test", "admin").await);
    let key_of = async |maker: &Rest, name: &str| {
        let made = maker.post("/keys", json!({"name": name, "role": "admin"})).await.expect(201);
        (house.rest(&string(&made["key"])), format!("/keys/{}", string(&made["id"])))
    };
    let (first, first_path) = key_of(&admin, "first").await;
    let (second, _) = key_of(&first, "second").await;
    let (anns_key, _) = key_of(&ann, "anns").await;
    let tokens = format!("/agents/{}/tokens", admin.id_of("/agents", "bot").await);
    let token_of_key = string(&first.post(&tokens, "{}").await.expect(201)["token"]);
    admin.delete(&first_path).await.expect(204);

    for (n, token) in [house.token("bot").await, token_of_key].iter().enumerate() {
        let bot = Mcp::connect(house.rest(token), MODERN).await;
        let id = bot.call("crm__echo", json!({"n": n})).await.request_id();
        for same_person in [&admin, &second] {
            assert_contains(&objection(same_person, &id).await, "independent");
            assert_eq!(same_person.list("//v1/approvals?status=pending").await[0]["can_approve"], false);
        }
        anns_key.act_on(&id, "approve").await.expect(200);
    }
}

#[tokio::test]
async fn an_approver_must_satisfy_every_rule_that_asks() {
    let crm = Fixture::http().await;
    let rules = "{effect: approve, tool: echo, approvers: [operator], expires_seconds: 7200}, \
                 {effect: approve, tool: '*', when: 'args.sum > 100', independent: true, expires_seconds: 600}";
    let house = with_rules(&crm, rules).await;
    let bot = house.agent("bot").await;
    let operator = house.rest(&house.key("operator").await);
    let admin = member(&house, "ann@example.test", "admin").await;
    let small = bot.call("crm__echo", r#"{"sum":1}"#).await.request_id();
    let large = bot.call("crm__echo", r#"{"sum":101}"#).await.request_id();

    assert_contains(&objection(&operator, &large).await, "only admin");
    assert_contains(&objection(&house.admin(), &large).await, "independent");
    admin.act_on(&large, "approve").await.expect(200);
    house.turn_back("approvals", "expires_at", 600).await;
    assert_eq!(house.approval(&large).await["status"], "expired");
    house.turn_back("approvals", "expires_at", 3600).await;
    operator.act_on(&small, "approve").await.expect(200);

    // The operator's word no longer counts once the rules ask for an admin's.
    house.apply(BOT_MUST_ASK).await;
    assert_ne!(bot.call("crm__echo", r#"{"sum":1}"#).await.request_id(), small);
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn terms_that_mean_nothing_are_refused() {
    let house = TestHouse::empty().await;
    for (effect, key, value) in [
        ("allow", "approvers", json!(["admin"])),
        ("deny", "independent", json!(true)),
        ("approve", "approvers", json!([])),
        ("approve", "approvers", json!(["boss"])),
        ("approve", "expires_seconds", json!(0)),
    ] {
        let document = json!({"policies": {"odd": {"rules": [{"effect": effect, "tool": "*", key: value}]}}});
        let refusal = house.admin().post("/apply", document).await.expect(400);
        assert_eq!(refusal["field"], format!("policies.odd.rules[0].{key}"));
    }
}
