//! AgentxSuite's core endpoints, and what all objects have in common.

use super::routes::World;
use super::*;

#[tokio::test]
async fn an_agentxsuite_client_sets_up_a_tenant_with_or_without_final_slashes() {
    let (house, crm) = (TestHouse::empty().await, Fixture::http().await);
    let key = house.admin().post("/auth/me/keys", json!({"name": "client"})).await.expect(201);
    let client = house.anonymous().with_header("authorization", &format!("Token {}", text(&key["key"])));

    for (name, slash) in [("with", "/"), ("without", "")] {
        let get = async |path: &str| client.get(&format!("{path}{slash}")).await.expect(200);
        let post = async |path: &str, body, status| client.post(&format!("{path}{slash}"), body).await.expect(status);
        let create = async |path: &str, body, fields: &str| {
            let created = post(path, body, 201).await;
            assert_has_fields(&created, &format!("id created_at updated_at name {fields}"));
            let page = get(path).await;
            assert!(
                each(page.get("results").unwrap_or(&page).as_array().unwrap(), "id").contains(&text(&created["id"]))
            );
            text(&created["id"])
        };

        let o = format!("/orgs/{}", create("/orgs", json!({"name": name}), "").await);
        let environment = create(&format!("{o}/environments"), json!({"name": "live", "type": "prod"}), "type").await;
        assert!(get(&format!("{o}/environments")).await.is_array());

        let secret = json!({"environment_id": environment, "key": "crm", "value": "the-crm-token"});
        let secret = post(&format!("{o}/connections/store-secret"), secret, 201).await;
        assert_has_fields(&secret, "secret_ref created_at expires_at");
        let connection = json!({
            "environment_id": environment, "name": "crm", "transport": "streamable_http", "endpoint": crm.url(),
            "egress_allowlist": ["127.0.0.1"], "auth_method": "bearer", "secret_ref": secret["secret_ref"],
        });
        let fields = "organization environment transport endpoint egress_allowlist command args auth_method status";
        let connection = create(&format!("{o}/connections"), connection, fields).await;
        let tested = post(&format!("/connections/{connection}/test"), json!({}), 200).await;
        assert!(tested["status"] == "ok" && tested["last_seen_at"].is_string(), "{tested}");
        let synced = post(&format!("/connections/{connection}/sync"), json!({}), 200).await;
        assert_has_fields(&synced, "tools_created tools_updated tool_ids message");

        let agent = json!({
            "environment_id": environment, "name": "Core", "slug": "core", "version": "1.0.0", "enabled": true,
            "mode": "runner", "connection_id": connection, "inbound_auth_method": "bearer", "inbound_secret_ref": "",
            "capabilities": ["x"], "tags": ["y"], "service_account": null,
            "default_budget_cents": 0, "default_max_depth": 1, "default_ttl_seconds": 600,
        });
        let fields = "organization environment slug version enabled mode inbound_auth_method capabilities tags \
                      default_budget_cents default_max_depth default_ttl_seconds";
        let agent = create(&format!("{o}/agents"), agent, fields).await;
        let tool = json!({
            "environment_id": environment, "connection_id": connection, "name": "echo", "version": "1.0.0",
            "schema_json": {"type": "object"}, "enabled": true, "is_agent_visible": true,
        });
        let fields =
            "organization environment connection version schema_json enabled is_agent_visible sync_status synced_at";
        let tool = create(&format!("{o}/tools"), tool, fields).await;
        assert!(synced["tool_ids"].as_array().unwrap().contains(&json!(tool)));
        let policy =
            json!({"name": "p", "environment_id": environment, "is_active": true, "rules_json": {"allow": ["echo"]}});
        create(&format!("{o}/policies"), policy, "is_active rules_json version enabled description rules").await;

        let call =
            json!({"tool": tool, "agent": agent, "input": {"n": 1}, "environment": environment, "timeout_seconds": 30});
        let ran = post(&format!("{o}/runs/execute"), call, 201).await;
        assert_eq!((&ran["status"], &ran["isError"]), (&json!("succeeded"), &json!(false)));
        assert_eq!(ran["content"], json!([{"type": "text", "text": r#"{"n":1}"#}]));
        assert_eq!(ran["agent"], json!({"id": agent, "name": "Core"}));
        assert_eq!(ran["tool"], json!({"id": tool, "name": "echo", "kind": "raw"}));
        assert_has_fields(&ran["execution"], "started_at ended_at duration_ms");
        assert_eq!(crm.calls().pop().unwrap().headers["authorization"], "Bearer the-crm-token");
        post(&format!("/tools/{tool}/run"), json!({"agent": agent, "input": {}}), 201).await;
        post("/runs/execute", json!({"tool": "echo", "agent": agent}), 201).await;

        let runs = get(&format!("{o}/runs")).await;
        assert_eq!((&runs["count"], &runs["results"][2]["id"]), (&json!(3), &ran["run_id"]));
        assert_has_fields(
            &runs["results"][0],
            "organization_id organization_name environment_id environment_name agent_id agent_name tool_id tool_name \
             tool_kind status started_at ended_at input_tokens output_tokens total_tokens model_name cost_total \
             cost_currency",
        );
        let run = get(&format!("/runs/{}", text(&ran["run_id"]))).await;
        assert_has_fields(&run, "organization environment agent tool curated_tool error_text cost_input cost_output");
        assert_eq!((&run["input_json"], &run["output_json"]["content"]), (&json!({"n": 1}), &ran["content"]));
        let steps = get(&format!("{o}/runs/{}/steps", text(&ran["run_id"]))).await;
        assert_eq!(each(steps.as_array().unwrap(), "step_type"), ["check", "success"]);
        assert_has_fields(&steps[0], "message details timestamp");
    }
}

#[tokio::test]
async fn every_object_can_be_fetched_changed_and_put_back() {
    let world = World::new().await;
    let admin = world.house.admin();
    let at = |collection: &str| format!("/orgs/{}/{collection}/{}/", world.home, world.ids[collection]);
    let bounds =
        json!({"conditions": {"env==": "dev"}, "args": {"n": {"maximum": 5}}, "when": "true", "class": ["read"]});
    admin.patch(&at("policy-rules"), bounds).await.expect(200);
    admin.patch(&at("connections"), json!({"headers": {"Authorization": "Bearer kept-secret"}})).await.expect(200);
    admin.post(&format!("{}test", at("connections")), "").await.expect(200);

    for (path, field, value) in [
        (format!("/orgs/{}/", world.home), "name", json!("renamed")),
        (at("environments"), "type", json!("stage")),
        (at("members"), "role", json!("operator")),
        (at("connections"), "name", json!("sales")),
        (at("tools"), "class", json!("read")),
        (at("agents"), "tags", json!(["night"])),
        (at("policies"), "rules_json", json!({"deny": ["drop_*"]})),
        (at("policy-rules"), "target", json!("tool:other_*")),
        (at("policy-bindings"), "priority", json!(5)),
    ] {
        let mut sent = admin.get(&path).await.expect(200);
        sent[field] = value;
        admin.put(&path, &sent).await.expect(200);
        let stored = admin.get(&path).await.expect(200);
        if let Some(rules) = sent.get_mut("rules").and_then(Value::as_array_mut) {
            rules.push(admin.list("/policy-rules").await[0].clone());
        }
        for (name, value) in sent.as_object().unwrap() {
            assert!(name.ends_with("_at") || name == "version" || stored[name] == *value, "{path}: {name} of {stored}");
        }
        sent["misspelt"] = true.into();
        assert_eq!(admin.put(&path, sent).await.field_at_fault(), "misspelt");
    }
}

#[tokio::test]
async fn a_deliberate_change_is_made_or_refused_but_never_ignored() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let policy = format!("/policies/{}", house.admin().id_of("/policies", "open").await);

    assert_eq!(house.admin().patch(&policy, json!({"enabled": false})).await.expect(200)["is_active"], false);
    assert_eq!(house.admin().patch(&policy, json!({"rules": []})).await.field_at_fault(), "rules");
}

#[tokio::test]
async fn a_list_comes_in_pages_newest_first() {
    let house = TestHouse::empty().await;
    let admin = house.admin();
    let agents: serde_json::Map<_, _> = (0..=102).map(|n| (format!("a{n}"), json!({"enabled": n != 50}))).collect();
    admin.post("/apply", json!({"agents": agents})).await.expect(200);
    let follow = async |link: &Value| admin.get(&text(link).replacen(&house.url, "/", 1)).await.expect(200);

    let first = admin.get("/agents?is_active=True").await.expect(200);
    assert_eq!((&first["count"], &first["previous"]), (&json!(102), &Value::Null));
    assert_eq!((&first["results"][0]["name"], &first["results"][99]["name"]), (&json!("a102"), &json!("a2")));
    let second = follow(&first["next"]).await;
    assert_eq!(each(second["results"].as_array().unwrap(), "name"), ["a1", "a0"]);
    assert_eq!(second["next"], Value::Null);
    assert_eq!(follow(&second["previous"]).await, first);

    admin.create("/environments", json!({"name": "prod"})).await;
    let bare = admin.get("/environments?page_size=1").await;
    assert_eq!(bare.header("x-total-count"), Some("2"));
    let next = bare.header("link").unwrap().split(['<', '>']).nth(1).unwrap();
    assert_eq!(each(follow(&next.into()).await.as_array().unwrap(), "name"), ["dev"]);
}

#[tokio::test]
async fn deleting_a_place_takes_what_it_holds_but_not_the_record() {
    let house = TestHouse::builder().open_to_bot().start().await;
    house.apply("{organization: globex, agents: {spy: {}}}").await;
    let (admin, tokens) = (house.admin(), [house.token("bot").await, house.token("spy").await]);
    let [default, globex] = [house.organization_id("default").await, house.organization_id("globex").await];

    admin.delete(&format!("/orgs/{default}")).await.expect(409);
    admin.delete(&format!("/orgs/{globex}")).await.expect(204);
    admin.delete(&format!("/environments/{}", admin.id_of("/environments", "dev").await)).await.expect(204);

    assert_eq!([admin.list("/agents").await, admin.list("/policies").await].concat().len(), 0);
    for token in tokens {
        house.rest(&token).get("//.well-known/mcp/tools").await.expect(401);
    }
    assert_eq!(admin.list(&format!("/orgs/{globex}/audit")).await[0]["action"], "organization.delete");
    assert_eq!(admin.post(&format!("/orgs/{globex}/audit/verify"), "").await.expect(200)["valid"], true);
}
