//! Calling tools through `runs/execute` and the MCP Fabric routes.

use super::*;

const CONFIG: &str = "
    agents: {bot: {}, other: {}}
    policies: {p: {agents: [bot], allow: [echo, broken]}}";

async fn house_and_server() -> (TestHouse, Fixture) {
    let crm = Fixture::http().await;
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    crm.define(
        ["echo", "broken", "wipe"].map(|name| json!({"name": name, "description": "A tool", "inputSchema": schema})),
    );
    crm.on(
        "broken",
        Act::Reply(json!({"content": [{"type": "text", "text": "out of ink"}], "isError": true}).to_string()),
    );
    (TestHouse::builder().upstream("crm", &crm).config(CONFIG).start().await, crm)
}

#[tokio::test]
async fn the_token_names_the_agent_and_without_one_the_request_must() {
    let (house, crm) = house_and_server().await;
    let (bot, operator) = (house.rest(&house.token("bot").await), house.rest(&house.key("operator").await));

    assert_eq!(operator.post("/runs/execute", json!({"tool": "echo"})).await.field_at_fault(), "agent");
    bot.post("/runs/execute", json!({"tool": "echo", "agent": "other"})).await.expect(403);
    assert_eq!(crm.calls().len(), 0);

    assert_eq!(bot.post("/runs/execute", json!({"tool": "echo"})).await.expect(201)["agent"]["name"], "bot");
    operator.post("/runs/execute", json!({"tool": "crm__echo", "agent": "bot"})).await.expect(201);
    let runs = operator.list("/runs").await;
    assert_eq!(each(&runs, "subject"), ["agent:bot@default/dev"; 2]);
    assert_eq!(each(&runs, "actor"), ["key:operator", "agent:bot@default/dev"]);
}

#[tokio::test]
async fn a_failed_call_has_a_code_and_a_run() {
    let (house, crm) = house_and_server().await;
    let bot = house.rest(&house.token("bot").await);

    for (tool, input, (status, code), (fabric_status, fabric_code)) in [
        ("wipe", json!({}), (400, "policy_denied"), (403, "forbidden")),
        ("echo", json!({"n": "1"}), (400, "invalid_arguments"), (400, "invalid_schema")),
        ("broken", json!({}), (400, "tool_error"), (400, "execution_failed")),
        ("nothing", json!({}), (404, "unknown_tool"), (404, "tool_not_found")),
    ] {
        let call = json!({"tool": tool, "input": input});
        let failed = bot.post("/runs/execute", &call).await;
        let run = house.admin().get(&format!("/runs/{}", text(&failed.json["run_id"]))).await.expect(200);
        assert_eq!((&run["status"], &run["error_text"]), (&json!("failed"), &failed.json["error"]));
        assert_eq!(failed.error_code(status), code);

        let detail = &bot.post("//.well-known/mcp/run", call).await.expect(fabric_status)["detail"];
        assert_eq!((&detail["error"], &detail["error_description"]), (&json!(fabric_code), &run["error_text"]));
    }
    assert!(crm.calls().iter().all(|call| call.tool == "broken"));
}

#[tokio::test]
async fn a_viewer_sees_a_run_but_not_its_arguments() {
    let (house, _crm) = house_and_server().await;
    let ran = house.execute("bot", "echo", json!({"note": "confidential"})).await.expect(201);
    let (viewer, analyst) = (house.rest(&house.key("viewer").await), house.rest(&house.key("analyst").await));

    for path in ["", "/steps"].map(|rest| format!("/runs/{}{rest}", text(&ran["run_id"]))) {
        assert_contains(&analyst.get(&path).await.expect(200).to_string(), "confidential");
        assert_lacks(&viewer.get(&path).await.expect(200).to_string(), "confidential");
    }
}

#[tokio::test]
async fn fabric_serves_the_tokens_own_place_at_both_prefixes() {
    let (house, crm) = house_and_server().await;
    let (admin, bot) = (house.admin(), house.rest(&house.token("bot").await));
    let (organization, dev) = (house.organization_id("default").await, admin.id_of("/environments", "dev").await);

    for prefix in ["//.well-known/mcp".into(), format!("//mcp/{organization}/{dev}/.well-known/mcp")] {
        let tools = bot.list(&format!("{prefix}/tools/")).await;
        assert_eq!(each(&tools, "name"), ["crm__broken", "crm__echo"]);
        assert_has_fields(&tools[0], "description inputSchema");
        assert_eq!(bot.get(&format!("{prefix}/manifest.json")).await.expect(200)["tools"], json!(tools));

        for call in [r#"{"name":"crm__echo","arguments":{"x":1.10}}"#, r#"{"tool":"echo","input":{"x":1.10}}"#] {
            assert_eq!(
                bot.post(&format!("{prefix}/run"), call).await.expect(200)["content"][0]["text"],
                r#"{"x":1.10}"#
            );
        }
        assert_eq!(bot.post(&format!("{prefix}/run"), "{}").await.expect(400)["detail"]["error"], "missing_tool_name");
        assert_eq!(
            house.anonymous().get(&format!("{prefix}/tools")).await.expect(401)["detail"]["error"],
            "missing_token"
        );
    }

    let prod = admin.create("/environments", json!({"name": "prod"})).await;
    let globex = admin.create("/orgs", json!({"name": "globex"})).await;
    for (place, code) in [([organization, prod], "environment_not_found"), ([globex, dev], "organization_not_found")] {
        let refused =
            bot.post(&format!("//mcp/{}/.well-known/mcp/run", place.join("/")), json!({"name": "echo"})).await;
        assert_eq!(refused.expect(404)["detail"]["error"], code);
    }
    assert_eq!(crm.calls().len(), 4);
}
