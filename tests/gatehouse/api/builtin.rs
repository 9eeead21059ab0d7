//! The system tools, and connections that point at this gateway.

use super::*;

#[tokio::test]
async fn the_system_tools_show_the_callers_environment_and_no_other() {
    let house = TestHouse::builder()
        .connection("system", json!({"url": "agentxsuite://system"}))
        .config("agents: {bot: {}, idle: {enabled: false}, plain: {}}")
        .config("policies: {p: {agents: [bot], allow: ['agentxsuite_*']}}")
        .start()
        .await;
    house.apply("{environment: prod, agents: {live: {}}, connections: {far: {url: 'agentxsuite://system'}}}").await;
    let live = house.admin().id_of("/agents", "live").await;
    house.execute(&live, "agentxsuite_list_runs", json!({})).await.expect(400);
    let bot = house.agent("bot").await;
    let ask = async |tool: &str, arguments: Value| {
        bot.call(&format!("agentxsuite_{tool}"), arguments).await.result()["structuredContent"].clone()
    };
    let list = async |kind: &str, arguments, field| {
        let answer = ask(&format!("list_{kind}"), arguments).await;
        assert_eq!(answer["status"], "success");
        each(answer[kind].as_array().unwrap(), field)
    };

    house.agent("plain").await.call("agentxsuite_list_agents", "{}").await.refused("policy_denied");
    assert_eq!(list("runs", json!({"status": "failed"}), "agent_name").await, ["plain"]);
    assert_eq!(list("runs", json!({"limit": 2}), "status").await, ["running", "succeeded"]);
    bot.call("agentxsuite_list_runs", json!({"limit": 101})).await.refused("invalid_arguments");

    assert_eq!(list("agents", json!({}), "name").await, ["bot", "plain"]);
    assert_eq!(list("agents", json!({"enabled_only": false}), "name").await, ["bot", "idle", "plain"]);
    assert_eq!(list("agents", json!({"mode": "runner"}), "name").await, [""; 0]);
    assert_eq!(list("connections", json!({"status": "ok"}), "name").await, ["system"]);
    assert_eq!(list("tools", json!({}), "name").await.len(), 6);

    assert_has_fields(&ask("get_agent", json!({"agent_name": "idle"})).await["agent"], "id name slug mode enabled");
    let elsewhere = ask("get_agent", json!({"agent_id": live})).await;
    assert_eq!((&elsewhere["status"], &elsewhere["error"]), (&json!("error"), &json!("not_found")));
}

#[tokio::test]
async fn an_agent_that_creates_an_agent_cannot_give_it_rights() {
    let house = TestHouse::builder()
        .upstream("crm", &Fixture::http().await)
        .connection("system", json!({"url": "agentxsuite://system"}))
        .config("agents: {bot: {tags: [trusted]}}")
        .config("policies: {p: {rules: [{effect: allow, tool: '*', conditions: {tags: [trusted]}}]}}")
        .start()
        .await;
    let (admin, bot) = (house.admin(), house.agent("bot").await);
    let crm = admin.id_of("/connections", "crm").await;

    let wanted =
        json!({"name": "child", "mode": "runner", "connection_id": crm, "tags": ["trusted"], "capabilities": ["*"]});
    let created = bot.call("agentxsuite_create_agent", wanted).await.result()["structuredContent"].clone();
    let child = admin.named("/agents", "child").await;
    assert_eq!(created["agent_id"], child["id"]);
    assert_eq!((&child["tags"], &child["requested_tags"]), (&json!([]), &json!(["trusted"])));
    assert_eq!(admin.list(&format!("/agents/{}/tokens", text(&child["id"]))).await.len(), 0);
    assert_eq!(house.execute("child", "echo", json!({})).await.error_code(400), "policy_denied");
    assert_eq!(admin.list("/audit?action=agent.create").await[0]["actor"], "agent:bot@default/dev");

    bot.call("agentxsuite_create_agent", json!({"name": "x", "allow": ["*"]})).await.refused("invalid_arguments");
    assert_eq!(bot.call("agentxsuite_create_agent", json!({"name": "bot"})).await.result()["isError"], true);
}

async fn connect_to_itself(house: &TestHouse, name: &str, path: &str, headers: Value) -> Value {
    let connection = json!({"name": name, "endpoint": format!("{}{path}", house.url), "headers": headers});
    let id = house.admin().create("/connections", connection).await;
    house.admin().post(&format!("/connections/{id}/test"), "").await.expect(200)
}

#[tokio::test]
async fn without_a_token_a_call_through_this_gateway_is_judged_again_as_its_caller() {
    let crm = Fixture::http().await;
    let house = TestHouse::builder()
        .upstream("crm", &crm)
        .config("agents: {bot: {}}\npolicies: {p: {allow: ['self/*', crm/echo]}}")
        .start()
        .await;
    connect_to_itself(&house, "self", "/mcp", json!({})).await;

    house.execute("bot", "self/crm__echo", json!({"n": 1})).await.expect(201);
    house.execute("bot", "self/crm__hold", json!({})).await.expect(400);

    assert_eq!(crm.calls().iter().map(|call| call.arguments.as_str()).collect::<Vec<_>>(), [r#"{"n":1}"#]);
    let runs = house.admin().list("/runs").await;
    assert_eq!(each(&runs, "target"), ["crm/hold", "self/crm__hold", "crm/echo", "self/crm__echo"]);
    assert_eq!(each(&runs, "outcome"), ["denied", "failed", "succeeded", "succeeded"]);
}

#[tokio::test]
async fn another_environment_of_this_gateway_takes_the_token_of_an_agent_there() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let prod = json!({
        "environment": "prod", "connections": {"crm": Fixture::http().await.spec()},
        "agents": {"live": {}}, "policies": {"p": {"allow": ["echo"]}},
    });
    let prod = house.admin().post("/apply", prod).await.expect(200);
    let path = format!("/mcp/{}/{}", text(&prod["organization"]["id"]), text(&prod["environment"]["id"]));
    let token = house.token("live").await;

    let bare = connect_to_itself(&house, "bare", &path, json!({})).await;
    assert_contains(&text(&bare["problem"]), "needs the token");
    for (name, headers) in
        [("a", json!({"Authorization": format!("Bearer {token}")})), ("b", json!({"X-API-Key": token}))]
    {
        assert_eq!(connect_to_itself(&house, name, &path, headers).await["tool_count"], 1);
        house.execute("bot", &format!("{name}/crm__echo"), json!({})).await.expect(201);
        assert_eq!(house.admin().list("/runs").await[0]["subject"], "agent:live@default/prod");
    }

    let live = format!("/agents/{}", house.admin().id_of("/agents", "live").await);
    house.admin().delete(&live).await.expect(204);
    assert_eq!(house.execute("bot", "a/crm__echo", json!({})).await.error_code(400), "upstream_unavailable");
}

#[tokio::test]
async fn a_loop_is_refused() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let token = house.token("bot").await;

    for (name, headers) in
        [("a", json!({})), ("b", json!({"Authorization": format!("Bearer {token}")})), ("c", json!({}))]
    {
        assert_eq!(connect_to_itself(&house, name, "/mcp", headers).await["tool_count"], 2);
    }

    // As if `crm` were a proxy that led back here.
    let via = crm.received()[0].headers["via"].to_str().unwrap().to_owned();
    let returning = house.rest(&token).with_header("via", &format!("{via}, 1.1 proxy"));
    returning.post("//mcp", json!({"jsonrpc": "2.0", "id": 1, "method": "initialize"})).await.expect(508);
}
