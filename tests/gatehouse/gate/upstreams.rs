//! Upstreams that are slow, forgetful or gone.

use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};

use crate::support::*;

#[tokio::test]
async fn a_forgotten_session_is_opened_again_and_the_call_runs_once() {
    let crm = Fixture::start(Transport::Events, Era::Legacy).await;
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;

    crm.forget_sessions();
    let calls: Vec<_> = (0..8).map(|n| bot.start_call("crm__echo", json!({"n": n}))).collect();

    for (n, call) in calls.into_iter().enumerate() {
        assert_eq!(call.await.unwrap().text(), json!({"n": n}).to_string());
    }
    assert_eq!(crm.calls().len(), 8);
    assert_eq!(crm.received().iter().filter(|message| message.method == "initialize").count(), 2);
}

#[tokio::test]
async fn a_call_that_may_have_run_is_never_sent_again() {
    let upstreams = Fixture::of_every_kind().await;
    let house = TestHouse::builder().upstreams(&upstreams).open_to_bot().start().await;
    let bot = house.agent("bot").await;

    for (name, upstream) in &upstreams {
        upstream.on("hold", Act::Crash);
        assert_contains(bot.call(&format!("{name}__hold"), "{}").await.refused("outcome_unknown"), "may have run");
        bot.call(&format!("{name}__echo"), "{}").await.text();
    }

    for (name, upstream) in &upstreams {
        assert_eq!(upstream.calls().iter().map(|call| &call.tool).collect::<Vec<_>>(), ["hold", "echo"], "{name}");
    }
    assert_eq!(house.outcomes().await, ["unknown", "succeeded"].repeat(upstreams.len()));
}

#[tokio::test]
async fn an_upstream_that_refuses_or_hangs_harms_only_its_own_calls() {
    let (good, moved) = (Fixture::http().await, Fixture::http().await);
    let house = TestHouse::builder().upstream("good", &good).upstream("refusing", &moved).upstream("hanging", &moved);
    let house = house.open_to_bot().start().await;
    let bot = house.agent("bot").await;
    let (refusing, hanging) = (TcpSocket::new_v4().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    refusing.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    // Far beyond the test's patience, so whatever waits for either of them fails.
    let at = |address| json!({"url": format!("http://{address}/mcp"), "timeout_seconds": 600});
    let broken = json!({"refusing": at(refusing.local_addr().unwrap()), "hanging": at(hanging.local_addr().unwrap())});
    house.admin().post("/apply?no_wait=true", json!({"connections": broken})).await.expect(200);

    let stuck = bot.start_call("hanging__echo", "{}");
    until("the stuck call runs", async || house.outcomes().await == ["running"]).await;

    assert_eq!(bot.tools().await.len(), 6);
    assert_eq!(bot.call("good__echo", "{}").await.text(), "{}");
    assert_contains(bot.call("refusing__echo", "{}").await.refused("upstream_unavailable"), "did not run");
    assert_eq!(house.admin().named("/connections", "refusing").await["status"], "fail");
    assert!(!stuck.is_finished());
}

#[tokio::test]
async fn progress_is_passed_on_before_the_result_and_to_its_own_caller() {
    let mut upstreams = Fixture::of_every_kind().await;
    upstreams.retain(|(_, upstream)| upstream.transport != Transport::Json);
    let house = TestHouse::builder().upstreams(&upstreams).open_to_bot().start().await;
    let token = house.token("bot").await;

    for (name, upstream) in &upstreams {
        let mut streams = Vec::new();
        for revision in [LEGACY, MODERN] {
            let (client, arguments) = (house.mcp(&token, revision).await, json!({"from": revision}).to_string());
            let request = client.call_request(7, &format!("{name}__hold"), &arguments, json!({"progressToken": "p"}));
            let mut events = Events::open(request).await;
            let frame = events.next().await.unwrap();
            assert_eq!(frame["params"], json!({"progressToken": "p", "progress": 1, "message": arguments}));
            streams.push((events, arguments));
        }
        upstream.release();
        for (mut events, arguments) in streams {
            assert_eq!(events.next().await.unwrap()["result"]["content"][0]["text"], arguments);
            assert_eq!(events.next().await, None);
        }
    }
}

#[tokio::test]
async fn an_older_client_cancels_only_its_own_call_by_notification() {
    let upstreams = Fixture::of_every_kind().await;
    let house = TestHouse::builder().upstreams(&upstreams).open_to_bot().start().await;
    let token = house.token("bot").await;
    let (hasty, patient) = (house.mcp(&token, LEGACY).await, house.mcp(&token, LEGACY).await);

    for (name, upstream) in &upstreams {
        let tool = format!("{name}__hold");
        let kept = tokio::spawn(Reply::to(patient.call_request(name.as_str(), &tool, r#"{"keep":1}"#, json!({}))));
        let dropped = tokio::spawn(Reply::to(hasty.call_request(name.as_str(), &tool, r#"{"drop":1}"#, json!({}))));
        upstream.until_called(2).await;

        hasty.notify("notifications/cancelled", json!({"requestId": name})).await;

        until(&format!("{name} cancels"), async || upstream.cancelled() == [r#"{"drop":1}"#]).await;
        dropped.await.unwrap().expect(202);
        upstream.release();
        assert_eq!(kept.await.unwrap().text(), r#"{"keep":1}"#);
    }
    assert_eq!(house.entries("tool.run.cancelled").await.len(), upstreams.len());
}

#[tokio::test]
async fn hanging_up_cancels_a_modern_call_but_not_an_older_one() {
    let upstreams = Fixture::of_every_kind().await;
    let house = TestHouse::builder().upstreams(&upstreams).open_to_bot().start().await;
    let token = house.token("bot").await;
    let (legacy, modern) = (house.mcp(&token, LEGACY).await, house.mcp(&token, MODERN).await);

    for (name, upstream) in &upstreams {
        let tool = format!("{name}__hold");
        let calls = [legacy.start_call(&tool, r#"{"keep":1}"#), modern.start_call(&tool, r#"{"drop":1}"#)];
        upstream.until_called(2).await;

        calls.iter().for_each(|call| call.abort());

        until(&format!("{name} cancels"), async || upstream.cancelled() == [r#"{"drop":1}"#]).await;
        upstream.release();
    }
    until("the older calls succeed", async || house.entries("tool.run.success").await.len() == upstreams.len()).await;
}

#[tokio::test]
async fn a_call_that_times_out_is_cancelled_and_reads_unknown() {
    let upstreams = Fixture::of_every_kind().await;
    let house = TestHouse::builder().upstreams(&upstreams).open_to_bot().start().await;
    let bot = house.rest(&house.token("bot").await);

    futures_util::future::join_all(upstreams.iter().map(async |(name, upstream)| {
        let reply = bot.post("/runs/execute", json!({"tool": format!("{name}/hold"), "timeout_seconds": 1})).await;
        assert_eq!(reply.expect(400)["code"], "timeout");
        until(&format!("{name} cancels"), async || upstream.cancelled().len() == 1).await;
        assert_eq!(upstream.calls().len(), 1);
    }))
    .await;

    assert_eq!(house.outcomes().await, ["unknown"].repeat(upstreams.len()));
}

#[tokio::test]
async fn a_caller_cannot_lengthen_the_connections_timeout() {
    let crm = Fixture::stdio().await;
    let spec = crm.spec_with(json!({"timeout_seconds": 2}));
    let house = TestHouse::builder().connection("crm", spec).open_to_bot().start().await;
    let bot = house.rest(&house.token("bot").await);

    let reply = bot.post("/runs/execute", json!({"tool": "crm/hold", "timeout_seconds": 600})).await;

    assert_contains(&reply.body, "The crm server did not answer within 2 s");
    bot.post("/runs/execute", json!({"tool": "crm/echo"})).await.expect(201);
    assert_eq!(crm.children().len(), 1);
}

#[tokio::test]
async fn a_result_that_is_no_object_is_not_passed_off_as_success() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;

    for result in ["null", "[]", r#""done""#] {
        crm.on("echo", Act::Reply(result.into()));
        bot.call("crm__echo", "{}").await.refused("outcome_unknown");
    }
}
