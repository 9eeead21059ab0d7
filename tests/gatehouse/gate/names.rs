//! Every tool gets a name that clients accept, and each name leads to one tool.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn awkward_names_become_valid_short_and_stable() {
    let (long, longer) = ("t".repeat(60), "t".repeat(61));
    let mut awkward = [long.as_str(), &longer, "issues:list", "issues.list", "issues list", "issues_list", "größe"];
    let crm = Fixture::stdio().await;
    crm.offer(&awkward);
    let mut house = TestHouse::serving(&crm).await;
    let route = async |house: &TestHouse| {
        let (bot, mut routes) = (house.agent("bot").await, Vec::new());
        for name in bot.tools().await {
            bot.call(&name, "{}").await.text();
            routes.push((name, crm.calls().pop().unwrap().tool));
        }
        routes
    };

    let routes = route(&house).await;

    for (name, _) in &routes {
        assert!(name.len() <= 48 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)), "{name}");
    }
    let mut reached: Vec<_> = routes.iter().map(|(_, tool)| tool.as_str()).collect();
    reached.sort();
    awkward.sort();
    assert_eq!(reached, awkward);

    crm.offer(&awkward);
    house.restart().await;
    assert_eq!(route(&house).await, routes);
}

#[tokio::test]
async fn two_upstreams_may_offer_the_same_tool() {
    for prefix in [true, false] {
        let (web, wiki) = (Fixture::http().await, Fixture::http().await);
        let house = TestHouse::builder()
            .connection("web", web.offer(&["search"]).spec_with(json!({"prefix": prefix})))
            .connection("wiki", wiki.offer(&["search"]).spec_with(json!({"prefix": prefix})));
        let house = house.open_to_bot().start().await;
        let bot = house.agent("bot").await;

        let tools = bot.tools().await;
        assert_eq!(tools[0], if prefix { "web__search" } else { "search" });
        for tool in tools {
            bot.call(&tool, "{}").await.text();
        }
        assert_eq!((web.calls().len(), wiki.calls().len()), (1, 1));
    }
}

#[tokio::test]
async fn a_name_is_looked_up_and_never_split() {
    let (get, shop) = (Fixture::http().await, Fixture::http().await);
    let house = TestHouse::builder()
        .upstream("get", get.offer(&["item"]))
        .connection("shop", shop.offer(&["get__item"]).spec_with(json!({"prefix": false})));
    let house = house.open_to_bot().start().await;
    let bot = house.agent("bot").await;

    for tool in bot.tools().await {
        bot.call(&tool, "{}").await.text();
    }

    let tools_run = |upstream: &Fixture| upstream.calls().into_iter().map(|call| call.tool).collect::<Vec<_>>();
    assert_eq!(tools_run(&get), ["item"]);
    assert_eq!(tools_run(&shop), ["get__item"]);
}

#[tokio::test]
async fn every_page_of_tools_is_listed() {
    let names: Vec<_> = (0..120).map(|n| format!("tool_{n:03}")).collect();
    let crm = Fixture::http().await;
    let house = TestHouse::serving(crm.offer(&names)).await;

    let expected: Vec<_> = names.iter().map(|name| format!("crm__{name}")).collect();
    assert_eq!(house.agent("bot").await.tools().await, expected);
    assert!(crm.received().iter().any(|message| message.text.contains("cursor")));
}

#[tokio::test]
async fn a_bad_definition_or_a_reserved_name_costs_only_that_tool() {
    let crm = Fixture::http().await;
    crm.define([
        json!({"name": "no_schema"}),
        json!({"name": "agentxsuite_list_agents", "inputSchema": {"type": "object"}}),
        json!({"name": "good", "inputSchema": {"type": "object"}}),
    ]);
    let house = TestHouse::serving(&crm).await;

    assert_eq!(house.agent("bot").await.tools().await, ["crm__good"]);
    let report = house.cli(&["connection", "test", "crm"]).await.ok();
    assert_contains(&report, "skipped no_schema");
    assert_contains(&report, "skipped agentxsuite_list_agents");
}

#[tokio::test]
async fn the_list_follows_an_upstream_whose_tools_change() {
    let crm = Fixture::http().await;
    let house =
        TestHouse::builder().connection("crm", crm.spec_with(json!({"pin": false}))).open_to_bot().start().await;
    let bot = house.agent("bot").await;

    crm.offer(&["hold", "new"]);
    house.cli(&["connection", "test", "crm"]).await.ok();

    assert_eq!(bot.tools().await, ["crm__hold", "crm__new"]);
    assert_contains(bot.call("crm__echo", "{}").await.refused("tool_unavailable"), "does not offer it");
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_change_that_an_upstream_announces_is_picked_up() {
    for transport in [Transport::Events, Transport::Stdio] {
        let crm = Fixture::start(transport, Era::Legacy).await;
        let spec = crm.on("echo", Act::Announce).spec_with(json!({"pin": false}));
        let house = TestHouse::builder().connection("crm", spec).open_to_bot().start().await;
        let bot = house.agent("bot").await;

        crm.offer(&["echo", "new"]);
        bot.call("crm__echo", "{}").await.text();

        until("the new tool is listed", async || bot.tools().await == ["crm__echo", "crm__new"]).await;
    }
}
