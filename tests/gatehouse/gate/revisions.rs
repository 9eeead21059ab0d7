//! Clients and upstreams of every revision meet at one endpoint.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_client_of_any_revision_reaches_an_upstream_of_either_era() {
    let upstreams = Fixture::of_every_kind().await;
    let house = TestHouse::builder().upstreams(&upstreams).open_to_bot().start().await;
    let token = house.token("bot").await;

    for revision in REVISIONS {
        let client = house.mcp(&token, revision).await;
        assert_eq!(client.tools().await.len(), 2 * upstreams.len());
        for (name, _) in &upstreams {
            let reply = client.call(&format!("{name}__echo"), r#"{"n":1}"#).await;
            assert_eq!(reply.text(), r#"{"n":1}"#);
            let result_type = reply.result().get("resultType").and_then(Value::as_str);
            assert_eq!(result_type, (revision == MODERN).then_some("complete"), "{revision} to {name}");
        }
    }
    for (name, upstream) in &upstreams {
        assert_eq!(upstream.calls().len(), REVISIONS.len());
        let protocol = if upstream.era == Era::Modern { MODERN } else { LEGACY };
        assert_eq!(house.admin().named("/connections", name).await["protocol"], json!(protocol));
    }
}

#[tokio::test]
async fn the_handshake_settles_on_an_older_revision_and_discovery_names_them_all() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let token = house.token("bot").await;

    for asked in ["2031-01-01", MODERN] {
        let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": asked}});
        assert_eq!(house.rest(&token).post("//mcp", hello).await.result()["protocolVersion"], LEGACY);
    }
    let modern = house.mcp(&token, MODERN).await;
    let discovered = modern.ask("server/discover", json!({})).await;
    for revision in REVISIONS {
        assert!(discovered.result()["supportedVersions"].as_array().unwrap().contains(&json!(revision)));
    }
    let listed = modern.ask("tools/list", json!({})).await;
    assert_eq!(listed.result()["cacheScope"], "private");
    assert!(listed.result()["ttlMs"].is_u64());
}

#[tokio::test]
async fn each_era_has_its_own_methods() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let token = house.token("bot").await;
    let (legacy, modern) = (house.mcp(&token, LEGACY).await, house.mcp(&token, MODERN).await);

    assert_eq!(legacy.ask("ping", json!({})).await.result(), &json!({}));
    modern.ask("ping", json!({})).await.rpc_error(404, -32601);
    // To an older client, a 404 would mean that its session has ended.
    legacy.ask("server/discover", json!({})).await.rpc_error(200, -32601);
}

#[tokio::test]
async fn only_march_2025_has_batches() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let token = house.token("bot").await;
    let batch = json!([
        {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": {"name": "crm__echo", "arguments": {"n": 1}}},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "nothing"}},
    ]);

    for revision in &REVISIONS[1..] {
        house.mcp(&token, revision).await.http.post("//mcp", &batch).await.rpc_error(400, -32600);
    }
    assert!(crm.calls().is_empty());

    let march = house.mcp(&token, "2025-03-26").await.http;
    let replies = march.post("//mcp", &batch).await.expect(200);
    assert_eq!(replies.as_array().unwrap().len(), 2);
    assert_eq!((&replies[0]["id"], &replies[0]["result"]["content"][0]["text"]), (&json!("a"), &json!(r#"{"n":1}"#)));
    assert_eq!((&replies[1]["id"], &replies[1]["error"]["code"]), (&json!(2), &json!(-32602)));
    march.post("//mcp", json!([batch[1]])).await.expect(202);
    march.post("//mcp", "[]").await.rpc_error(400, -32600);
}

#[tokio::test]
async fn a_modern_request_must_agree_with_its_headers() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let token = house.token("bot").await;
    let call = house.mcp(&token, MODERN).await.message(1, "tools/call", json!({"name": "crm__echo"}));
    let right = [("mcp-protocol-version", MODERN), ("mcp-method", "tools/call"), ("mcp-name", "crm__echo")];
    let client_without = |omitted: &str| {
        let kept = right.iter().filter(|(name, _)| *name != omitted);
        kept.fold(house.rest(&token), |client, (name, value)| client.with_header(name, value))
    };

    for (name, wrong) in [("mcp-protocol-version", LEGACY), ("mcp-method", "tools/list"), ("mcp-name", "crm__hold")] {
        assert_contains(client_without(name).post("//mcp", &call).await.rpc_error(400, -32020), name);
        client_without(name).with_header(name, wrong).post("//mcp", &call).await.rpc_error(400, -32020);
    }
    for key in ["io.modelcontextprotocol/protocolVersion", "io.modelcontextprotocol/clientCapabilities"] {
        let mut lacking = call.clone();
        lacking["params"]["_meta"].as_object_mut().unwrap().remove(key);
        client_without("").post("//mcp", lacking).await.rpc_error(400, -32602);
    }
    let from_the_future = client_without("").with_header("mcp-protocol-version", "2031-01-01");
    let refused = from_the_future.post("//mcp", call.to_string().replace(MODERN, "2031-01-01")).await;
    refused.rpc_error(400, -32022);
    assert_eq!(refused.json["error"]["data"]["supported"][0], MODERN);
    assert!(crm.calls().is_empty());

    let encoded = client_without("").with_header("mcp-name", "=?base64?Y3JtX19lY2hv?=");
    assert_eq!(encoded.post("//mcp", &call).await.text(), "{}");
}

#[tokio::test]
async fn a_modern_upstream_gets_the_arguments_that_it_wants_in_headers() {
    let crm = Fixture::http().await;
    let zone = json!({"type": "string", "x-mcp-header": "Zone"});
    crm.define([json!({"name": "find", "inputSchema": {"type": "object", "properties": {"zone": zone}}})]);
    let house = TestHouse::serving(&crm).await;
    let client = house.mcp(&house.token("bot").await, LEGACY).await;

    client.call("crm__find", json!({"zone": "eu"})).await.text();
    client.call("crm__find", json!({"zone": "é"})).await.text();

    let zones: Vec<_> = crm.calls().iter().map(|call| call.headers["mcp-param-zone"].clone()).collect();
    assert_eq!(zones, ["eu", "=?base64?w6k=?="]);
}

#[tokio::test]
async fn a_session_survives_a_restart_and_serves_only_its_caller() {
    let mut house = TestHouse::builder().config("agents: {bot: {}, other: {}}").start().await;
    let (token, other) = (house.token("bot").await, house.token("other").await);
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": LEGACY}});
    let session = house.rest(&token).post("//mcp", hello).await.header("mcp-session-id").unwrap().to_owned();

    house.restart().await;

    let ping = async |token: &str, session: &str| {
        let client = house.rest(token).with_header("mcp-session-id", session);
        client.post("//mcp", json!({"jsonrpc": "2.0", "id": 2, "method": "ping"})).await.status
    };
    assert_eq!(ping(&token, &session).await, 200);
    assert_eq!(ping(&other, &session).await, 404);
    assert_eq!(ping(&token, &session.replace(LEGACY, "2025-03-26")).await, 404);
}

#[tokio::test]
async fn a_malformed_message_gets_a_json_rpc_error() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let client = house.rest(&house.token("bot").await);

    for (body, status, code) in [
        ("", 400, -32700),
        (r#"{"jsonrpc":"2.0","id":1,"method":"ping""#, 400, -32700),
        ("7", 400, -32600),
        (r#"{"id":1,"method":"ping"}"#, 400, -32600),
        (r#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#, 400, -32600),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, 400, -32600),
        (r#"{"jsonrpc":"2.0","id":1}"#, 400, -32600),
        (r#"{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/list"}"#, 400, -32600),
        (r#"{"jsonrpc":"2.0","id":1,"method":"tools/call"}"#, 200, -32602),
        (r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":7}}"#, 200, -32602),
    ] {
        let reply = client.post("//mcp", body).await;
        assert_eq!((reply.status, reply.json["error"]["code"].as_i64()), (status, Some(code)), "{body}");
    }
}
