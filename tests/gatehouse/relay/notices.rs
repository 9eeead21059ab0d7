//! Notices of changed lists, and subscriptions.

use reqwest::Method;

use super::*;

/// A stream of all list notices, with a subscription to each of these that is allowed.
async fn listening(client: &Mcp, uris: &[&str]) -> Events {
    if client.revision == LEGACY {
        for uri in uris {
            client.ask("resources/subscribe", json!({"uri": uri})).await;
        }
        return Events::open(client.http.request(Method::GET, "//mcp")).await;
    }
    let filter = json!({"toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true, "resourceSubscriptions": uris});
    let mut events = Events::open(client.request("subscriptions/listen", json!({"notifications": filter}))).await;
    assert_eq!(events.next().await.unwrap()["method"], "notifications/subscriptions/acknowledged");
    events
}

impl Events {
    /// The next notice's method without `notifications/`, and its URI if it has one.
    async fn notice(&mut self) -> String {
        let notice = self.next().await.unwrap();
        let method = notice["method"].as_str().unwrap().trim_start_matches("notifications/");
        format!("{method} {}", notice["params"]["uri"].as_str().unwrap_or_default()).trim().into()
    }
}

#[tokio::test]
async fn an_upstream_of_any_kind_reaches_subscribers_of_either_era() {
    let upstreams = every_upstream().await;
    let house = TestHouse::builder().upstreams(&upstreams).config(ALL_MAY_HAVE_ALL).start().await;
    let token = house.token("bot").await;

    for (name, upstream) in &upstreams {
        let uri = format!("gatehouse://{name}/{OPEN}");
        let (legacy, modern) = (house.mcp(&token, LEGACY).await, house.mcp(&token, MODERN).await);
        let mut streams = [listening(&legacy, &[&uri]).await, listening(&modern, &[&uri]).await];
        assert_eq!(upstream.subscribed(), [OPEN], "{name}");

        upstream.announce("resources/updated", json!({"uri": SECRET}));
        upstream.announce("resources/updated", json!({"uri": OPEN}));
        for stream in &mut streams {
            assert_eq!(stream.notice().await, format!("resources/updated {uri}"));
        }
        upstream.offer_resources(&[OPEN]).announce("resources/list_changed", json!({}));
        for stream in &mut streams {
            assert_eq!(stream.notice().await, "resources/list_changed");
        }

        legacy.ask("resources/unsubscribe", json!({"uri": uri})).await.result();
        drop(streams);
        until("the upstream has no subscription", async || upstream.subscribed().is_empty()).await;
    }
}

#[tokio::test]
async fn a_caller_hears_only_of_what_it_may_have() {
    for revision in ERAS {
        let crm = upstream(Transport::Events, Era::Modern).await;
        let rules = "agents: {bot: {}}\npolicies: {rules: {allow_resources: ['file:///open/*']}}";
        let house = TestHouse::builder().upstream("crm", &crm).config(rules).start().await;
        let bot = house.mcp(&house.token("bot").await, revision).await;
        let mut stream = listening(&bot, &[OPEN, "file:///open/z", SECRET]).await;
        assert_eq!(crm.subscribed(), [OPEN, "file:///open/z"]);
        assert_eq!(house.outcomes().await, ["succeeded", "succeeded", "denied"]);

        // Each step ends with a notice, so anything that should not have come would have come first.
        crm.offer_resources(&[OPEN, SECRET, "file:///secret/c"]);
        house
            .admin()
            .post(&format!("/connections/{}/sync", house.admin().id_of("/connections", "crm").await), "{}")
            .await;
        house.apply("policies: {more: {allow: [echo]}}").await;
        assert_eq!(stream.notice().await, "tools/list_changed");

        house.apply(&format!("policies: {{fewer: {{deny_resources: ['{OPEN}']}}}}")).await;
        assert_eq!(stream.notice().await, "resources/list_changed");
        crm.announce("resources/updated", json!({"uri": OPEN}));
        crm.announce("resources/updated", json!({"uri": "file:///open/z"}));
        assert_eq!(stream.notice().await, "resources/updated file:///open/z");

        house.apply("agents: {bot: {enabled: false}}").await;
        while let Some(last) = stream.next().await {
            assert_eq!(last["result"]["resultType"], "complete");
        }
    }
}

#[tokio::test]
async fn a_subscription_outlasts_its_server_s_process() {
    let crm = upstream(Transport::Stdio, Era::Legacy).await;
    crm.on("echo", Act::Crash);
    let house = open_house(&crm).await;
    let bot = house.agent("bot").await;
    let mut stream = listening(&bot, &[OPEN]).await;

    bot.call("crm__echo", "{}").await.refused("outcome_unknown");

    until("the new process has the subscription", async || crm.asked("resources/subscribe").len() == 2).await;
    crm.announce("resources/updated", json!({"uri": OPEN}));
    assert_eq!(stream.notice().await, format!("resources/updated {OPEN}"));
}

#[tokio::test]
async fn only_a_session_s_own_caller_gets_its_stream() {
    let house = TestHouse::builder().config(ALL_MAY_HAVE_ALL).start().await;
    let (token, other) = (house.token("bot").await, house.token("other").await);
    let session = house.mcp(&token, LEGACY).await.http;

    house.anonymous().get("//mcp").await.expect(401);
    house.rest(&token).get("//mcp").await.expect(405);
    session.with_header("authorization", &format!("Bearer {other}")).get("//mcp").await.expect(404);

    let mut first = Events::open(session.request(Method::GET, "//mcp")).await;
    let _second = Events::open(session.request(Method::GET, "//mcp")).await;
    assert_eq!(first.next().await, None);
}
