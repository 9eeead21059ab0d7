//! Every door leads through the same gate.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_token_has_the_same_rights_at_every_door() {
    let crm = Fixture::http().await;
    let house = TestHouse::builder().upstream("crm", crm.offer(&["echo", "wipe"]));
    let house = house.config("agents: {bot: {}}\npolicies: {narrow: {allow: [crm/echo]}}").start().await;
    let token = house.token("bot").await;
    let (bot, agent) = (house.rest(&token), house.admin().named("/agents", "bot").await);
    let [organization, environment] = ["organization", "environment"].map(|key| agent[key]["id"].as_str().unwrap());
    let place = format!("//mcp/{organization}/{environment}");

    for tool in ["echo", "wipe"] {
        let (name, id) = (format!("crm__{tool}"), house.admin().id_of("/tools", tool).await);
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name}});
        for (path, body) in [
            ("//mcp", call.clone()),
            ("//mcp", json!([call])),
            (&place, call),
            ("//.well-known/mcp/run", json!({"name": name})),
            (&format!("{place}/.well-known/mcp/run"), json!({"name": name})),
            ("/runs/execute", json!({"tool": name})),
            (&format!("/tools/{id}/run"), json!({})),
        ] {
            let reply = bot.post(path, body).await;
            assert_eq!(reply.body.contains("No rule allows"), tool == "wipe", "{path}: {}", reply.body);
        }
        assert_eq!(house.cli(&["call", &name, "--token", &token]).await.is_success, tool == "echo");
    }
    assert_eq!(crm.calls().iter().map(|call| call.tool.as_str()).collect::<Vec<_>>(), ["echo"; 8]);

    for path in ["//.well-known/mcp/tools", "//.well-known/mcp/manifest.json"] {
        let listed = bot.get(path).await.body;
        assert_contains(&listed, "crm__echo");
        assert_lacks(&listed, "crm__wipe");
    }
}

#[tokio::test]
async fn a_token_cannot_be_aimed_at_another_agent_or_place() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let token = house.token("bot").await;
    let home = house.admin().id_of("/orgs", "default").await;
    let open = format!("connections: {{crm: {}}}\npolicies: {{open: {{allow: ['*']}}}}", crm.spec());
    house.apply("agents: {other: {}}").await;
    house.apply(&format!("environment: prod\n{open}")).await;
    house.apply(&format!("organization: rival\n{open}")).await;
    let (bot, rival) = (house.rest(&token), house.admin().id_of("/orgs", "rival").await);
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "crm__echo"}});

    bot.post(&format!("//mcp/{home}/prod"), &call).await.expect(404);
    bot.post(&format!("//mcp/{rival}/dev"), &call).await.expect(404);
    bot.post("/runs/execute", json!({"tool": "crm/echo", "environment": "prod"})).await.expect(404);
    bot.post("/runs/execute", json!({"tool": "crm/echo", "agent": "other"})).await.expect(403);
    assert!(crm.calls().is_empty());

    bot.post(&format!("//mcp/{home}/dev"), &call).await.text();
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused_at_every_door() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let bot = house.rest(&house.token("bot").await);
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "crm__echo"}});

    for (header, value, code) in [
        ("host", "foreign.example", "foreign_host"),
        ("host", "localhost.foreign.example", "foreign_host"),
        ("origin", "https://foreign.example", "foreign_origin"),
        ("origin", "http://127.0.0.1:1", "foreign_origin"),
        ("origin", "null", "foreign_origin"),
    ] {
        let foreign = bot.with_header(header, value);
        for path in ["//", "//health", "//docs", "//openapi.json", "//.well-known/mcp/tools", "/agents"] {
            assert_eq!(foreign.get(path).await.expect(403)["code"], code, "{path}");
        }
        assert_eq!(foreign.post("//mcp", &call).await.expect(403)["code"], code);
    }
    assert!(crm.calls().is_empty());

    bot.with_header("origin", &house.url).post("//mcp", &call).await.text();
}

#[tokio::test]
async fn behind_a_proxy_the_public_name_is_accepted_and_links_use_it() {
    let house = TestHouse::builder().env("GATEHOUSE_PUBLIC_URL", "https://gate.example").open_to_bot().start().await;
    let bot = house.rest(&house.token("bot").await);
    let proxied = bot.with_header("host", "gate.example").with_header("origin", "https://gate.example");

    let manifest = proxied.get("//.well-known/mcp/manifest.json").await.expect(200);

    assert!(manifest["mcp_endpoint"].as_str().unwrap().starts_with("https://gate.example/mcp/"));
    assert!(house.cli(&["login-link"]).await.ok().starts_with("https://gate.example/"));
}
