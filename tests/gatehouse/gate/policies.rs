//! Policies, as an agent meets them.

use serde_json::json;

use crate::support::*;

async fn house_with(crm: &Fixture, policies: &str) -> TestHouse {
    TestHouse::builder().upstream("crm", crm).config("agents: {bot: {}, other: {}}").config(policies).start().await
}

#[tokio::test]
async fn what_no_rule_allows_is_hidden_and_denied() {
    let crm = Fixture::http().await;
    let house = house_with(&crm, "policies: {theirs: {agents: [other], allow: ['*']}}").await;
    let bot = house.agent("bot").await;

    assert!(bot.tools().await.is_empty());
    let denied = bot.call("crm__echo", "{}").await;
    assert_contains(denied.refused("policy_denied"), "No rule allows the agent bot to call crm/echo");
    assert_contains(bot.call("crm__nothing", "{}").await.rpc_error(200, -32602), "Unknown tool");
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_denial_names_its_rule_under_every_name_of_the_tool() {
    let crm = Fixture::http().await;
    let house = house_with(&crm, "policies: {open: {allow: ['*']}, guard: {deny: ['ec*']}}").await;
    let (bot, id) = (house.agent("bot").await, house.admin().id_of("/tools", "echo").await);

    assert_eq!(bot.tools().await, ["crm__hold"]);
    for name in ["crm__echo", "crm/echo", "echo", &id] {
        let denied = bot.call(name, "{}").await;
        assert_eq!(denied.refused("policy_denied"), r#"crm/echo is denied by the rule "guard: deny ec*"."#);
    }
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_tool_that_is_allowed_under_a_folder_is_listed_and_held_to_it() {
    let crm = Fixture::http().await;
    let rules = "policies: {out: {rules: [{effect: allow, tool: crm/echo, args: {path: {under: /srv/out}}}]}}";
    let house = house_with(&crm, rules).await;
    let bot = house.agent("bot").await;

    assert_eq!(bot.tools().await, ["crm__echo"]);
    for path in [
        json!("/srv/out/../secret"),
        json!("/srv/outside"),
        json!("srv/out/a"),
        json!(["/srv/out/a", "/srv/b"]),
        json!(7),
        json!(null),
    ] {
        let denied = bot.call("crm__echo", json!({"path": path})).await;
        assert_contains(denied.refused("policy_denied"), r#"the rule "out: allow crm/echo", argument "path" must"#);
    }
    bot.call("crm__echo", r#"{"path":"/srv/b","path":"/srv/out/a"}"#).await.refused("invalid_arguments");
    bot.call("crm__echo", r#"{"p\u0061th":"/srv/b","path":"/srv/out/a"}"#).await.refused("invalid_arguments");
    bot.call("crm__echo", r#"{"path":"/srv/out/a","Path":"/srv/b"}"#).await.refused("policy_denied");
    assert!(crm.calls().is_empty());

    bot.call("crm__echo", json!({"path": "/srv/out/a/../b"})).await.text();
}

#[tokio::test]
async fn the_upstream_reads_the_arguments_that_were_judged() {
    let crm = Fixture::http().await;
    let house = house_with(&crm, "policies: {p: {rules: [{effect: allow, tool: echo, args: {n: {const: 1}}}]}}").await;
    let twice = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":
        {"name":"crm__hold","arguments":{"n":666},"name":"crm__echo","arguments":{"n":1},"Arguments":{"n":666}}}"#;

    house.rest(&house.token("bot").await).post("//mcp", twice).await.text();

    assert_lacks(&crm.calls()[0].text, "666");
    assert_lacks(&crm.calls()[0].text, "hold");
}

#[tokio::test]
async fn a_condition_decides_and_its_failure_denies() {
    let crm = Fixture::http().await;
    let rules = "policies: {cap: {allow: ['*'], rules: [{effect: deny, tool: echo, when: 'args.amount > 500'}]}}";
    let house = house_with(&crm, rules).await;
    let bot = house.agent("bot").await;

    bot.call("crm__echo", json!({"amount": 500})).await.text();
    for arguments in [json!({"amount": 500.5}), json!({"amount": "600"}), json!({})] {
        assert_contains(bot.call("crm__echo", arguments).await.refused("policy_denied"), "`args.amount > 500`");
    }
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn rules_tell_neighbouring_large_integers_apart() {
    let crm = Fixture::http().await;
    let rules = "
        policies:
          ids:
            rules:
              - {effect: allow, tool: echo, args: {id: {const: 9007199254740993}}}
              - {effect: allow, tool: hold, when: 'args.id == 9007199254740993'}";
    let house = house_with(crm.on("hold", Act::Echo), rules).await;
    let bot = house.agent("bot").await;

    for tool in ["crm__echo", "crm__hold"] {
        assert_eq!(bot.call(tool, r#"{"id":9007199254740993}"#).await.text(), r#"{"id":9007199254740993}"#);
        bot.call(tool, r#"{"id":9007199254740992}"#).await.refused("policy_denied");
    }
}

#[tokio::test]
async fn the_environment_overrides_the_organization_only_when_it_says_so_plainly() {
    let crm = Fixture::http().await;
    let house = house_with(&crm, "organization_policies: {guard: {deny: ['ec*']}}").await;
    let bot = house.agent("bot").await;

    for (policy, overrides) in [
        ("{allow: ['*']}", false),
        ("{allow: [crm/echo]}", true),
        ("{allow: [crm/echo], agents: [bot]}", false),
        ("{allow: ['ec*']}", true),
    ] {
        let applied = house.apply(&format!("policies: {{local: {policy}}}")).await;
        let reply = bot.call("crm__echo", "{}").await;
        assert_eq!(applied.contains(r#"overrides the organization's "guard: deny ec*""#), overrides, "{policy}");
        if overrides {
            reply.text();
        } else {
            assert_contains(reply.refused("policy_denied"), "guard: deny ec*");
        }
    }
}

#[tokio::test]
async fn annotations_propose_a_class_and_an_admin_has_the_last_word() {
    let tool = |name, annotations| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": annotations});
    let crm = Fixture::http().await;
    crm.define([
        tool("look", json!({"readOnlyHint": true})),
        tool("plain", json!({})),
        tool("wipe", json!({"destructiveHint": true})),
    ]);
    let house = house_with(&crm, "policies: {reads: {rules: [{effect: allow, tool: '*', class: read}]}}").await;
    let (admin, bot) = (house.admin(), house.agent("bot").await);
    for (name, class) in [("look", "read"), ("plain", "write"), ("wipe", "destructive")] {
        assert_eq!(admin.named("/tools", name).await["class"], class);
    }
    assert_eq!(bot.tools().await, ["crm__look"]);

    for (name, class) in [("look", "write"), ("plain", "read")] {
        admin
            .patch(&format!("/tools/{}", admin.id_of("/tools", name).await), json!({"class": class}))
            .await
            .expect(200);
    }
    house.cli(&["connection", "test", "crm"]).await.ok();

    assert_eq!(bot.tools().await, ["crm__plain"]);
    bot.call("crm__look", "{}").await.refused("policy_denied");
    bot.call("crm__plain", "{}").await.text();
}

#[tokio::test]
async fn a_key_acting_as_itself_needs_a_policy_bound_to_its_role() {
    let crm = Fixture::http().await;
    let house = house_with(&crm, "policies: {open: {allow: ['*']}, people: {roles: [operator], allow: [echo]}}").await;

    house.mcp(&house.key("admin").await, MODERN).await.call("crm__echo", "{}").await.refused("policy_denied");
    assert_eq!(house.mcp(&house.key("operator").await, MODERN).await.call("crm__echo", "{}").await.text(), "{}");
}
