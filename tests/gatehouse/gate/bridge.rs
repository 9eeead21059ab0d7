//! `gatehouse stdio`, for clients that only start commands.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::support::*;

struct Bridge {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Bridge {
    fn start(command: Cli) -> Self {
        let mut process = command.spawn();
        Self { output: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    async fn send(&mut self, message: impl ToString) {
        self.process.stdin.as_mut().unwrap().write_all((message.to_string() + "\n").as_bytes()).await.unwrap();
    }

    async fn receive(&mut self) -> Value {
        let line = tokio::time::timeout(PATIENCE, self.output.next_line()).await.expect("the bridge says nothing");
        serde_json::from_str(&line.unwrap().expect("the bridge has ended")).unwrap()
    }

    async fn shake_hands(&mut self) {
        let hello = json!({"protocolVersion": LEGACY, "capabilities": {"sampling": {}}});
        self.send(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})).await;
        assert_eq!(self.receive().await["result"]["protocolVersion"], LEGACY);
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
    }

    async fn close(mut self) {
        drop(self.process.stdin.take());
        let exit = tokio::time::timeout(PATIENCE, self.process.wait()).await.expect("the bridge did not end");
        assert!(exit.unwrap().success());
    }
}

#[tokio::test]
async fn calls_progress_and_cancellation_cross_the_bridge_in_both_eras() {
    for revision in [LEGACY, MODERN] {
        let crm = Fixture::stdio().await;
        let house = TestHouse::serving(&crm).await;
        let token = house.token("bot").await;
        let writer = house.mcp(&token, revision).await;
        let mut bridge = Bridge::start(house.cli(&["stdio", "--url", &house.url]).env("GATEHOUSE_TOKEN", &token));
        if revision == LEGACY {
            bridge.shake_hands().await;
        }

        bridge.send(writer.message(1, "tools/call", json!({"name": "crm__hold", "_meta": {"progressToken": 5}}))).await;
        assert_eq!(bridge.receive().await["params"]["progressToken"], 5);
        bridge.send(writer.message(2, "tools/call", json!({"name": "crm__echo", "arguments": {"n": 1}}))).await;
        assert_eq!(bridge.receive().await["result"]["content"][0]["text"], r#"{"n":1}"#);

        bridge.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})).await;
        until("the upstream cancels", async || crm.cancelled().len() == 1).await;
        bridge.close().await;
    }
}

#[tokio::test]
async fn an_older_client_is_asked_and_hears_notices_over_the_bridge() {
    let crm = Fixture::http().await;
    crm.offer_everything().on("echo", Act::Ask(json!({"method": "sampling/createMessage", "params": {}})));
    let rules = "agents: {bot: {}}\npolicies: {open: {allow: ['*', 'resource:*']}}";
    let house = TestHouse::builder().upstream("crm", &crm).config(rules).start().await;
    let mut bridge = Bridge::start(house.cli(&["stdio", "--agent", "bot"]));
    let request = |method, params| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    bridge.shake_hands().await;

    bridge.send(request("tools/call", json!({"name": "crm__echo"}))).await;
    let question = bridge.receive().await;
    bridge.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"model": "m"}})).await;
    assert_eq!(bridge.receive().await["result"]["content"][0]["text"], r#"{"model":"m"}"#);

    let resource = json!({"uri": "file:///open/a"});
    bridge.send(request("resources/subscribe", resource.clone())).await;
    assert_eq!(bridge.receive().await["result"], json!({}));
    crm.announce("resources/updated", resource.clone());
    assert_eq!(bridge.receive().await["params"], resource);
    bridge.close().await;
}

#[tokio::test]
async fn the_bridge_writes_a_modern_client_s_headers_and_does_not_wait_for_its_notices() {
    let crm = Fixture::http().await;
    let zone = json!({"type": "string", "x-mcp-header": "Zone"});
    crm.define([json!({"name": "find", "inputSchema": {"type": "object", "properties": {"zone": zone}}})]);
    let house = TestHouse::serving(&crm).await;
    let (writer, mut bridge) = (house.agent("bot").await, Bridge::start(house.cli(&["stdio", "--agent", "bot"])));

    bridge.send(writer.message(1, "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}))).await;
    assert_eq!(bridge.receive().await["params"]["notifications"], json!({"toolsListChanged": true}));
    bridge.send(writer.message(2, "tools/call", json!({"name": "crm__find", "arguments": {"zone": "eu"}}))).await;

    assert_eq!(bridge.receive().await["result"]["content"][0]["text"], r#"{"zone":"eu"}"#);
    bridge.close().await;
}

#[tokio::test]
async fn a_token_that_the_bridge_issues_ends_with_it() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let tokens = async || house.cli(&["agent", "tokens", "bot", "--json"]).await.json();

    let mut bridge = Bridge::start(house.cli(&["stdio", "--agent", "bot"]));
    bridge.shake_hands().await;
    assert_eq!(tokens().await[0]["status"], "active");
    bridge.close().await;
    assert_eq!(tokens().await, json!([]));

    let mut bridge = Bridge::start(house.cli(&["stdio", "--agent", "bot"]));
    bridge.shake_hands().await;
    let _input = bridge.process.stdin.take();
    terminate(&mut bridge.process).await;
    assert_eq!(tokens().await, json!([]));

    assert_contains(&house.cli(&["stdio"]).await.error(), "--agent");
}

#[tokio::test]
async fn every_request_is_answered_even_after_a_bad_line_or_with_the_gateway_gone() {
    let mut house = TestHouse::builder().open_to_bot().start().await;
    let mut bridge = Bridge::start(house.cli(&["stdio"]).env("GATEHOUSE_TOKEN", &house.token("bot").await));
    let ping = |id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
    bridge.shake_hands().await;

    bridge.send("{oops").await;
    assert_eq!(bridge.receive().await["error"]["code"], -32700);
    for bad_line in [vec![0xff], vec![b'x'; (16 << 20) + 1]] {
        let lines = [bad_line, format!("\n{}\r\n", ping(1)).into()].concat();
        bridge.process.stdin.as_mut().unwrap().write_all(&lines).await.unwrap();
        assert_contains(bridge.receive().await["error"]["message"].as_str().unwrap(), "UTF-8, of at most 16 MiB");
        assert_eq!(bridge.receive().await, json!({"jsonrpc": "2.0", "id": 1, "result": {}}));
    }

    house.cli(&["agent", "revoke", "bot"]).await.ok();
    bridge.send(ping(2)).await;
    let refused = bridge.receive().await;
    assert_eq!(json!([refused["id"], refused["error"]["message"]]), json!([2, "the token was revoked"]));

    house.kill().await;
    bridge.send(ping(3)).await;
    let failed = bridge.receive().await;
    assert_eq!(failed["id"], 3);
    assert_contains(failed["error"]["message"].as_str().unwrap(), "cannot reach Gatehouse");
}
