//! Policies made through the API. Each verdict comes from a real call, and both dry runs must agree with it.

use super::*;

const TOOLS: [&str; 8] = [
    "custom_special_tool",
    "dangerous_drop",
    "user_delete",
    "tool_delete",
    "user_delete_all",
    "tool-123",
    "tool-test",
    "unlisted",
];

struct Scene {
    house: TestHouse,
    admin: Rest,
}

impl Scene {
    /// The agents `bot` and `other` in `dev`, and `live` in `prod`, with the same tools in both.
    async fn new() -> Self {
        let (house, crm) = (TestHouse::empty().await, Fixture::http().await);
        crm.offer(&TOOLS);
        let admin = house.admin();
        for (environment, agents) in
            [("dev", json!({"bot": {"tags": ["trusted"]}, "other": {}})), ("prod", json!({"live": {}}))]
        {
            let connections = json!({"crm": crm.spec(), "system": {"url": "agentxsuite://system"}});
            let document = json!({"environment": environment, "connections": connections, "agents": agents});
            admin.post("/apply", document).await.expect(200);
        }
        Self { house, admin }
    }

    async fn policy(&self, policy: Value) -> String {
        self.admin.create("/policies", policy).await
    }

    async fn allows(&self, agent: &str, tool: &str, input: Value) -> bool {
        let agent = self.admin.id_of("/agents", agent).await;
        let call = json!({"agent": agent, "tool": tool, "input": input});
        let question = json!({"action": "tool.invoke", "target": format!("tool:{tool}"), "agent_id": agent, "context": {"args": input}});
        let real = self.admin.post("/runs/execute", &call).await;
        assert!(real.status == 201 || real.json["code"] == "policy_denied", "{}", real.body);
        let decision = if real.status == 201 { "allow" } else { "deny" };
        assert_eq!(self.admin.post("/policies/evaluate/", question).await.expect(200)["decision"], decision, "{call}");
        assert_eq!(self.admin.post("/runs/explain", &call).await.expect(200)["decision"], decision, "{call}");
        real.status == 201
    }

    async fn tools_allowed_to(&self, agent: &str) -> String {
        let mut allowed = Vec::new();
        for tool in ["agentxsuite_list_runs"].into_iter().chain(TOOLS) {
            allowed.extend(self.allows(agent, tool, json!({})).await.then_some(tool));
        }
        allowed.join(" ")
    }
}

#[tokio::test]
async fn agentxsuites_examples_mean_what_its_readme_says() {
    let scene = Scene::new().await;
    assert_eq!(scene.tools_allowed_to("bot").await, "");
    let policy = format!("/policies/{}", scene.policy(json!({"name": "example"})).await);

    for (rules, allowed) in [
        (
            json!({"allow": ["agentxsuite_*", "custom_special_tool"], "deny": ["dangerous_*", "*_delete_all"]}),
            "agentxsuite_list_runs custom_special_tool",
        ),
        (json!({"allow": ["*_delete"]}), "user_delete tool_delete"),
        (json!({"allow": ["tool-*"]}), "tool-123 tool-test"),
        (
            json!({"allow": ["*"], "deny": ["dangerous_*", "*_delete_all"]}),
            "agentxsuite_list_runs custom_special_tool user_delete tool_delete tool-123 tool-test unlisted",
        ),
    ] {
        assert_eq!(scene.admin.patch(&policy, json!({"rules_json": rules})).await.expect(200)["rules_json"], rules);
        assert_eq!(scene.tools_allowed_to("bot").await, allowed);
    }
    scene.admin.patch(&policy, json!({"is_active": false})).await.expect(200);
    assert!(!scene.allows("bot", "unlisted", json!({})).await);
}

#[tokio::test]
async fn an_environment_overrides_its_organization_where_it_says_so_plainly() {
    let scene = Scene::new().await;
    let dev = scene.admin.id_of("/environments", "dev").await;
    scene.policy(json!({"name": "org", "rules_json": {"allow": ["tool-*"], "deny": ["*_delete"]}})).await;
    let rules = json!({"allow": ["user_delete", "tool_*"], "deny": ["tool-test"]});
    scene.policy(json!({"name": "dev", "environment_id": dev, "rules_json": rules})).await;

    assert_eq!(scene.tools_allowed_to("live").await, "tool-123 tool-test");
    assert_eq!(scene.tools_allowed_to("bot").await, "user_delete tool-123");
    let question =
        json!({"action": "tool.invoke", "target": "tool:user_delete", "subject": "agent:bot", "explain": true});
    let answer = scene.admin.post("/policies/evaluate", question).await.expect(200);
    assert_eq!(each(answer["matched_rules"].as_array().unwrap(), "policy_name"), ["dev", "org"]);
    assert_eq!(answer["rule_id"], answer["matched_rules"][0]["id"]);
}

#[tokio::test]
async fn a_bound_policy_covers_only_what_its_binding_names() {
    let scene = Scene::new().await;
    let (house, admin) = (&scene.house, &scene.admin);
    let people = [
        ("user:viewer@example.test", house.member("viewer").await),
        ("key:analyst", house.rest(&house.key("analyst").await)),
    ];
    let dev = admin.id_of("/environments", "dev").await;
    let covered = async || {
        let mut covered = Vec::new();
        for agent in ["bot", "other", "live"] {
            covered.extend(scene.allows(agent, "unlisted", json!({})).await.then_some(agent));
        }
        for (subject, client) in &people {
            let is_allowed = client.post("//.well-known/mcp/run", json!({"name": "unlisted"})).await.status == 200;
            let question = json!({"action": "tool.invoke", "target": "tool:unlisted", "subject": subject});
            assert_eq!(admin.post("/policies/evaluate", question).await.expect(200)["decision"] == "allow", is_allowed);
            covered.extend(is_allowed.then_some(*subject));
        }
        covered.join(" ")
    };
    let policy = scene.policy(json!({"name": "p", "rules_json": {"allow": ["*"]}})).await;
    assert_eq!(covered().await, "bot other live");

    let tools = format!("/tools?environment_id={dev}");
    let binding = json!({"policy_id": policy, "scope_type": "role", "scope_id": "admin"});
    let binding = format!("/policy-bindings/{}", admin.create("/policy-bindings/", binding).await);
    for (scope_type, scope_id, expected) in [
        ("org", house.organization_id("default").await, "bot other live"),
        ("env", admin.id_of("/environments", "prod").await, "live"),
        ("agent", admin.id_of("/agents", "other").await, "other"),
        ("tool", admin.id_of(&tools, "unlisted").await, "bot other"),
        ("tool", admin.id_of(&tools, "tool-123").await, ""),
        ("role", "analyst".into(), "key:analyst"),
        ("user", text(&people[0].1.get("/auth/me").await.expect(200)["id"]), "user:viewer@example.test"),
    ] {
        admin.patch(&binding, json!({"scope_type": scope_type, "scope_id": scope_id})).await.expect(200);
        assert_eq!(covered().await, expected, "bound to a {scope_type}");
    }
    assert_eq!(admin.patch(&binding, json!({"scope_id": NO_SUCH_ID})).await.field_at_fault(), "scope_id");
    assert_eq!(admin.patch(&binding, json!({"scope_type": "resource_ns"})).await.field_at_fault(), "scope_type");

    admin.delete(&binding).await.expect(204);
    assert_eq!(covered().await, "");
}

#[tokio::test]
async fn a_condition_is_enforced_or_else_refused() {
    let scene = Scene::new().await;
    let rules = format!("/policies/{}/rules/", scene.policy(json!({"name": "p"})).await);
    let rule =
        |conditions| json!({"action": "tool.invoke", "target": "tool:*", "effect": "allow", "conditions": conditions});

    for key in ["risk_level<=", "content_type", "allowed_resource_ns", "depth<=", "budget_left_cents>=", "ttl_valid"] {
        let refused = scene.admin.post(&rules, rule(json!({key: 1}))).await;
        assert_contains(&refused.body, key);
        assert_eq!(refused.field_at_fault(), "conditions");
    }
    let refused = scene.admin.post(&rules, rule(json!({"time_window": {"start": "noon"}}))).await;
    assert_eq!(refused.field_at_fault(), "conditions.time_window.start");
    assert_eq!(scene.admin.list("/policy-rules").await.len(), 0);

    let path = format!("/policy-rules/{}", scene.admin.create(&rules, rule(json!({}))).await);
    let (small, large) = (json!({}), json!({"text": "x".repeat(2000)}));
    for (conditions, (agent, tool, input)) in [
        (json!({"env==": "dev"}), ("live", "unlisted", &small)),
        (json!({"tags": ["trusted"]}), ("other", "unlisted", &small)),
        (json!({"allowed_tools": ["unl*"]}), ("bot", "tool-123", &small)),
        (json!({"max_size_mb<=": 0.001}), ("bot", "unlisted", &large)),
    ] {
        scene.admin.patch(&path, json!({"conditions": conditions})).await.expect(200);
        assert!(scene.allows("bot", "unlisted", small.clone()).await, "{conditions}");
        assert!(!scene.allows(agent, tool, input.clone()).await, "{conditions}");
    }
}

#[tokio::test]
async fn evaluate_does_not_guess_whom_or_where_it_is_asked_about() {
    let scene = Scene::new().await;
    let prod = scene.admin.id_of("/environments", "prod").await;

    for (subject, field) in [("user:ghost@example.test", "subject"), ("agent:bot@default/dev", "environment_id")] {
        let question = json!({"action": "tool.invoke", "target": "tool:x", "subject": subject, "environment_id": prod});
        assert_eq!(scene.admin.post("/policies/evaluate", question).await.field_at_fault(), field);
    }
}
