//! Headers, scopes and the Fabric routes.

use super::*;

#[tokio::test]
async fn a_modern_client_s_param_headers_must_agree_with_its_arguments() {
    let crm = Fixture::http().await;
    let tool = |name: &str, kind: &str| {
        let zone = json!({"type": kind, "x-mcp-header": "Zone"});
        json!({"name": name, "inputSchema": {"type": "object", "properties": {"zone": zone}}})
    };
    crm.define([tool("find", "string"), tool("broken", "object")]);
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;
    let call = |arguments: Value, headers: &[&str]| {
        let request = bot.call_request(1, "crm__find", arguments, json!({}));
        Reply::to(headers.iter().fold(request, |request, value| request.header("mcp-param-zone", *value)))
    };

    assert_eq!(bot.tools().await, ["crm__find"]);
    for headers in [&[][..], &["us"], &["eu", "us"], &["=?base64?ZXU?="]] {
        assert_contains(call(json!({"zone": "eu"}), headers).await.rpc_error(400, -32020), "mcp-param-zone");
    }
    call(json!({}), &["eu"]).await.rpc_error(400, -32020);
    assert!(crm.calls().is_empty());

    call(json!({"zone": "eu"}), &["eu"]).await.text();
    call(json!({"zone": "é"}), &["=?base64?w6k=?="]).await.text();
    call(json!({}), &[]).await.text();
}

#[tokio::test]
async fn a_token_for_tools_alone_is_offered_and_given_nothing_else() {
    let house = open_house(&upstream(Transport::Json, Era::Modern).await).await;
    let tokens = format!("/agents/{}/tokens", house.admin().id_of("/agents", "bot").await);
    let issued = house.admin().post(&tokens, json!({"scopes": ["mcp:tools", "mcp:run"]})).await.expect(201);
    let bot = house.mcp(issued["token"].as_str().unwrap(), MODERN).await;

    let discovered = bot.ask("server/discover", json!({})).await;
    assert_eq!(["prompts", "resources"].map(|it| discovered.result()["capabilities"].get(it)), [None, None]);
    for (method, params, scope) in [
        ("resources/list", json!({}), "mcp:resources"),
        ("resources/read", json!({"uri": OPEN}), "mcp:resource:read"),
        ("prompts/list", json!({}), "mcp:prompts"),
        ("prompts/get", json!({"name": "crm__help"}), "mcp:prompt:invoke"),
    ] {
        assert_contains(bot.ask(method, params).await.rpc_error(403, -32600), scope);
    }
}

#[tokio::test]
async fn the_fabric_routes_serve_resources_and_prompts_through_the_gate() {
    let crm = upstream(Transport::Json, Era::Legacy).await;
    let rules = "agents: {bot: {}}\npolicies: {rules: {allow_resources: ['file:///open/*'], allow_prompts: [crm/*]}}";
    let house = TestHouse::builder().upstream("crm", &crm).config(rules).start().await;
    let bot = house.rest(&house.token("bot").await);
    let get = async |path: &str| bot.get(&format!("//.well-known/mcp/{path}")).await;
    let invoke =
        async |name: &str, body: Value| bot.post(&format!("//.well-known/mcp/prompts/{name}/invoke"), body).await;

    let listed =
        json!({"name": "a", "uri": OPEN, "description": null, "type": "mcp", "mimeType": null, "schema_json": null});
    assert_eq!(get("resources").await.expect(200), json!([listed]));
    for name in ["a", "file%3A%2F%2F%2Fopen%2Fa"] {
        let read = get(&format!("resources/{name}")).await.expect(200);
        assert_eq!((&read["mimeType"], &read["content"]), (&json!("text/plain"), &json!("all of file:///open/a")));
    }
    assert_eq!(get("resources/b").await.expect(403)["detail"]["error"], "forbidden");
    assert_eq!(get("resources/c").await.expect(404)["detail"]["error"], "resource_not_found");

    assert_eq!(get("prompts").await.expect(200)[0]["inputSchema"]["required"], json!(["topic"]));
    let messages = invoke("crm__help", json!({"input": {"topic": "x"}})).await.expect(200);
    assert_eq!(messages, json!({"messages": [{"role": "user", "content": r#"{"topic":"x"}"#}]}));
    assert_eq!(invoke("help", json!({})).await.expect(400)["detail"]["error"], "invalid_schema");
    assert_eq!(invoke("nothing", json!({})).await.expect(404)["detail"]["error"], "prompt_not_found");
    assert_eq!(house.outcomes().await.join(" "), "succeeded succeeded denied denied succeeded denied denied");
}

#[tokio::test]
async fn the_list_of_connections_names_the_transport_that_was_found() {
    let (house, crm) = (TestHouse::empty().await, Fixture::start(Transport::Sse, Era::Legacy).await);
    house.apply(&json!({"connections": {"crm": crm.spec()}}).to_string()).await;

    assert_eq!(house.cli(&["connection", "list", "--json"]).await.json()[0]["transport"], "sse");
}
