//! 16 MiB a message and 128 levels of nesting, from clients and from upstreams.

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::support::*;

const LIMIT: usize = 16 << 20;

/// An object of this many levels.
fn nested(levels: usize) -> String {
    format!(r#"{{"a":{}{}}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1))
}

/// The message, made this long with white space, which costs an unoptimized build least.
fn padded(message: &str, length: usize) -> String {
    format!("{message}{}", " ".repeat(length - message.len()))
}

async fn one_of_each_transport() -> Vec<(String, Fixture)> {
    Fixture::of_every_kind().await.into_iter().filter(|(_, upstream)| upstream.era == Era::Modern).collect()
}

#[tokio::test]
async fn a_client_may_send_16_mib_and_no_more() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(crm.on("echo", Act::Reply(r#"{"content":[]}"#.into()))).await;
    let token = house.token("bot").await;
    let arguments = format!(r#"{{"text":"{}"}}"#, "x".repeat(LIMIT - 200));
    let call = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"crm__echo","arguments":{arguments}}}}}"#
    );

    house.rest(&token).post("//mcp", padded(&call, LIMIT)).await.result();
    assert!(crm.calls()[0].arguments == arguments);
    assert_eq!(house.entries("tool.run").await[0]["details"]["whole"]["length"], arguments.len());

    // On a bare socket, since an HTTP client that is still writing may miss the refusal.
    for (framing, body) in [
        (format!("content-length: {}", LIMIT + 1), String::new()),
        ("transfer-encoding: chunked".into(), format!("{:x}\r\n{}", LIMIT + 1, padded(&call, LIMIT + 1))),
    ] {
        let mut socket = TcpStream::connect(house.url.trim_start_matches("http://")).await.unwrap();
        let head =
            format!("POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n{framing}\r\n\r\n");
        socket.write_all((head + &body).as_bytes()).await.unwrap();
        assert_contains(&BufReader::new(socket).lines().next_line().await.unwrap().unwrap(), "413");
    }
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn an_upstream_may_send_16_mib_and_no_more() {
    let upstreams = one_of_each_transport().await;
    let house = TestHouse::builder().upstreams(&upstreams).open_to_bot().start().await;
    let bot = house.agent("bot").await;
    let envelope = r#"{"jsonrpc":"2.0","id":3,"result":}"#.len();

    for (name, upstream) in &upstreams {
        let tool = format!("{name}__echo");
        upstream.on("echo", Act::Reply(padded(r#"{"content":[]}"#, LIMIT - envelope)));
        assert_eq!(bot.call(&tool, "{}").await.result()["content"], json!([]), "{name}");

        upstream.on("echo", Act::Reply(padded(r#"{"content":[]}"#, LIMIT - envelope + 1)));
        assert_contains(bot.call(&tool, "{}").await.refused("outcome_unknown"), "16 MiB");

        upstream.on("echo", Act::Echo);
        bot.call(&tool, "{}").await.text();
    }
}

#[tokio::test]
async fn a_client_may_nest_128_levels_and_no_more() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;
    let by_rest = async |levels| {
        bot.http.post("/runs/execute", format!(r#"{{"tool":"crm/echo","input":{}}}"#, nested(levels))).await
    };

    // The message and its `params` are two of the levels.
    assert_eq!(bot.call("crm__echo", nested(126)).await.text(), nested(126));
    by_rest(127).await.expect(201);
    for levels in [127, 100_000] {
        assert_contains(bot.call("crm__echo", nested(levels)).await.rpc_error(400, -32700), "128 levels");
        assert_contains(&by_rest(levels + 1).await.body, "128 levels");
    }

    assert_eq!(crm.calls().len(), 2);
    house.write("chain", &house.cli(&["audit", "export"]).await.ok());
    house.cli(&["audit", "verify", "chain"]).await.ok();
    house.cli(&["audit", "tail"]).await.ok();
}

#[tokio::test]
async fn an_upstream_may_nest_128_levels_and_no_more() {
    let upstreams = one_of_each_transport().await;
    let house = TestHouse::builder().upstreams(&upstreams).open_to_bot().start().await;
    let bot = house.mcp(&house.token("bot").await, LEGACY).await;

    for (name, upstream) in &upstreams {
        let tool = format!("{name}__echo");
        for levels in [128, 100_000] {
            upstream.on("echo", Act::Reply(nested(levels)));
            assert_contains(bot.call(&tool, "{}").await.refused("outcome_unknown"), "128 levels");
        }
        upstream.on("echo", Act::Reply(nested(127)));
        assert_contains(&bot.call(&tool, "{}").await.body, &nested(127));
    }
    house.assert_chain_verifies().await;
}
