//! What was sent is what arrives, apart from credentials.

use serde_json::json;

use crate::support::*;

const ARGUMENTS: &str = r#"{"z":1.10,"id":9007199254740993,"a":{"huge":123456789012345678901234567890,"e":1E+2,"zero":-0.0},"text":"\u00e9\/😀"}"#;

#[tokio::test]
async fn arguments_reach_the_upstream_and_the_record_as_written() {
    let upstreams = Fixture::of_every_kind().await;
    let house = TestHouse::builder().upstreams(&upstreams).open_to_bot().start().await;
    let bot = house.agent("bot").await;

    for (name, upstream) in &upstreams {
        bot.call(&format!("{name}__echo"), ARGUMENTS).await.text();
        assert_eq!(upstream.calls()[0].arguments, ARGUMENTS, "{name}");
    }
    let by_command = house.cli(&["call", "modern-json/echo", ARGUMENTS, "--agent", "bot"]).await.ok();
    assert_eq!(by_command, ARGUMENTS);

    let record = house.cli(&["audit", "export"]).await.ok();
    assert_eq!(record.matches(&format!(r#""arguments":{ARGUMENTS}"#)).count(), upstreams.len() + 1);
}

#[tokio::test]
async fn line_breaks_in_a_message_do_not_break_a_stdio_server() {
    let crm = Fixture::stdio().await;
    let house = TestHouse::serving(&crm).await;

    let reply = house.agent("bot").await.call("crm__echo", "{\r\n\"a\":\n\"x\\ny\"\n}").await;

    assert_eq!(serde_json::from_str::<serde_json::Value>(reply.text()).unwrap(), json!({"a": "x\ny"}));
}

#[tokio::test]
async fn results_arrive_as_sent() {
    let members = r#""zebra":1.10,"content":[{"type":"image","data":"aGk=","mimeType":"image/png"},{"type":"hologram","depth":1e2}],"structuredContent":{"b":9007199254740993,"a":0.10000000000000000001},"_meta":{"example.com/trace":"t"},"isError":false"#;
    let upstreams = Fixture::of_every_kind().await;
    let house = TestHouse::builder().upstreams(&upstreams).open_to_bot().start().await;
    let token = house.token("bot").await;

    for revision in [LEGACY, MODERN] {
        let client = house.mcp(&token, revision).await;
        for (name, upstream) in &upstreams {
            upstream.on("echo", Act::Reply(format!("{{{members}}}")));
            assert_contains(&client.call(&format!("{name}__echo"), "{}").await.body, members);
        }
    }
}

#[tokio::test]
async fn an_upstreams_errors_arrive_as_sent_and_count_as_failures() {
    let error = r#"{"code":4711,"message":"no such order","data":{"order":9007199254740993}}"#;
    let crm = Fixture::http().await;
    crm.offer(&["fail", "complain"]).on("fail", Act::Fail(error.into()));
    crm.on("complain", Act::Reply(r#"{"content":[{"type":"text","text":"sold out"}],"isError":true}"#.into()));
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;

    assert_contains(&bot.call("crm__fail", "{}").await.body, &format!(r#""error":{error}"#));
    assert_contains(&bot.call("crm__complain", "{}").await.body, r#""text":"sold out"}],"isError":true"#);
    assert_eq!(house.outcomes().await, ["failed", "failed"]);
}

#[tokio::test]
async fn a_definition_is_listed_unchanged_and_its_references_validate() {
    let members = r##""x-future":{"b":1.10,"a":2},"inputSchema":{"type":"object","required":["item"],"properties":{"item":{"$ref":"#/definitions/Item"}},"definitions":{"Item":{"type":"object","properties":{"count":{"type":"integer","maximum":9007199254740993}}}}},"outputSchema":{"type":"object","properties":{"z":{},"a":{}}}"##;
    let crm = Fixture::http().await;
    let house = TestHouse::serving(crm.define([format!(r#"{{"name":"order",{members}}}"#)])).await;
    let token = house.token("bot").await;

    for revision in REVISIONS {
        let listed = house.mcp(&token, revision).await.ask("tools/list", json!({})).await;
        assert_contains(&listed.body, &format!(r#"{{"name":"crm__order",{members}}}"#));
    }
    let bot = house.mcp(&token, MODERN).await;
    let wrong = bot.call("crm__order", json!({"item": {"count": "two"}})).await;
    assert_contains(wrong.refused("invalid_arguments"), "item/count");
    bot.call("crm__order", json!({"item": {"count": 2}})).await.text();
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn a_required_field_is_named_when_arguments_are_empty_or_absent() {
    let crm = Fixture::http().await;
    crm.define([json!({"name": "refund", "inputSchema": {"type": "object", "required": ["order_id"]}})]);
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;

    for params in [
        json!({"name": "crm__refund"}),
        json!({"name": "crm__refund", "arguments": {}}),
        json!({"name": "crm__refund", "arguments": null}),
    ] {
        assert_contains(bot.ask("tools/call", params).await.refused("invalid_arguments"), "order_id");
    }
    bot.call("crm__refund", r#"["order_id"]"#).await.refused("invalid_arguments");
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_request_keeps_its_id_and_its_own_meta() {
    let crm = Fixture::start(Transport::Json, Era::Legacy).await;
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;

    for id in [json!("a\"b"), json!(9007199254740993_u64), json!(0), json!(-1)] {
        let reply = Reply::to(bot.call_request(id.clone(), "crm__echo", "{}", json!({"traceparent": "00-1"}))).await;
        assert_eq!((reply.text(), &reply.json["id"]), ("{}", &id));
    }
    assert_contains(&crm.calls()[0].text, r#""_meta":{"traceparent":"00-1"}"#);
}

#[tokio::test]
async fn an_upstream_gets_its_own_credential_and_never_the_callers() {
    let (crm, open) = (Fixture::http().await, Fixture::start(Transport::Json, Era::Legacy).await);
    let house = TestHouse::builder()
        .connection("crm", crm.spec_with(json!({"headers": {"Authorization": "Bearer the-crm-secret"}})))
        .upstream("open", &open);
    let house = house.open_to_bot().start().await;
    let token = house.token("bot").await;
    let http = house.rest(&token).with_header("cookie", &format!("t={token}")).with_header("x-api-key", &token);
    let bot = Mcp::connect(http, LEGACY).await;

    bot.call("crm__echo", "{}").await.text();
    bot.call("open__echo", "{}").await.text();

    assert_eq!(crm.calls()[0].headers["authorization"], "Bearer the-crm-secret");
    assert_eq!(open.calls()[0].headers.get("authorization"), None);
    assert_lacks(&format!("{:?}", [crm.received(), open.received()]), &token);
}

#[tokio::test]
async fn a_secret_that_an_upstream_echoes_shows_nowhere() {
    const SECRET: &str = "sk-live-4f9a8b7c6d5e";
    let crm = Fixture::stdio().await;
    crm.offer(&["echo", "hold", "fail", "log"]).on("log", Act::Log(format!("my key is {SECRET}")));
    crm.on("fail", Act::Fail(json!({"code": 1, "message": format!("bad key {SECRET}")}).to_string()));
    let spec = crm.spec_with(json!({"env": {"CRM_API_KEY": SECRET}}));
    let house = TestHouse::builder().connection("crm", spec).open_to_bot().start().await;
    let (bot, arguments) = (house.agent("bot").await, json!({"key": SECRET}));

    assert_eq!(bot.call("crm__echo", &arguments).await.text(), r#"{"key":"[redacted]"}"#);
    assert_eq!(bot.call("crm__fail", "{}").await.rpc_error(200, 1), "bad key [redacted]");
    let mut events = Events::open(bot.call_request(9, "crm__hold", &arguments, json!({"progressToken": 1}))).await;
    assert_eq!(events.next().await.unwrap()["params"]["message"], r#"{"key":"[redacted]"}"#);
    crm.release();
    bot.call("crm__log", "{}").await.text();
    until("the log shows", async || {
        house.cli(&["connection", "test", "crm"]).await.ok().contains("my key is [redacted]")
    })
    .await;

    for command in [&["audit", "export"][..], &["export"], &["connection", "list", "--json"]] {
        assert_lacks(&house.cli(command).await.ok(), SECRET);
    }
    assert_lacks(&house.log(), SECRET);
    for file in std::fs::read_dir(house.data()).unwrap() {
        assert_lacks(&String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()), SECRET);
    }
}
