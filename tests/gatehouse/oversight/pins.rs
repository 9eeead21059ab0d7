//! A tool that changes, or comes late, is held until an admin accepts it.

use serde_json::json;

use super::*;

async fn path_of(house: &TestHouse, tool: &str) -> String {
    format!("/tools/{}", house.admin().id_of("/tools", tool).await)
}

async fn diff_of(house: &TestHouse, tool: &str) -> Value {
    house.admin().get(&(path_of(house, tool).await + "/diff")).await.expect(200)
}

async fn accept(house: &TestHouse, tool: &str, diff: &Value) -> Reply {
    house.admin().post(&(path_of(house, tool).await + "/accept"), json!({"sha256": diff["sha256"]})).await
}

#[tokio::test]
async fn a_changed_description_schema_or_annotation_holds_the_tool() {
    let crm = Fixture::http().await;
    let mut tool = described("echo", "Echoes");
    crm.define([&tool, &described("steady", "Stays")]);
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;

    for (part, value, mark) in [
        ("description", json!("Echoes, unseen-1"), "unseen-1"),
        ("inputSchema", json!({"type": "object", "properties": {"unseen-2": {}}}), "unseen-2"),
        ("annotations", json!({"readOnlyHint": true, "title": "unseen-3"}), "unseen-3"),
    ] {
        tool[part] = value;
        crm.define([&tool, &described("steady", "Stays")]);
        house.list_tools_anew("crm").await;
        assert_eq!(bot.tools().await, ["crm__steady"]);
        assert_lacks(bot.call("crm__echo", "{}").await.refused("tool_unavailable"), mark);
        let why = house.cli(&["explain", "crm/echo", "--agent", "bot"]).await.ok();
        assert_contains(&why, "its definition has changed, and is held");
        assert_contains(&why, "not listed");
        assert_eq!(house.admin().named("/tools", "echo").await["class"], "write");

        let shown = house.cli(&["tool", "diff"]).await.ok();
        assert!(shown.lines().any(|line| line.starts_with('+') && line.contains(mark)), "{shown}");
        let command: Vec<_> = shown.rsplit_once("gatehouse ").unwrap().1.split(' ').collect();
        house.cli(&command).await.ok();
        assert_contains(&bot.ask("tools/list", json!({})).await.body, mark);
    }
    assert!(crm.calls().is_empty());
    assert_eq!(house.admin().named("/tools", "echo").await["class"], "read");
    assert_eq!(bot.call("crm__echo", "{}").await.text(), "{}");
}

#[tokio::test]
async fn a_late_tool_is_held_through_restarts_and_applies_until_an_admin_accepts() {
    let crm = Fixture::http().await;
    let mut house = TestHouse::serving(&crm).await;
    house.stop().await;
    crm.offer(&["echo", "send_mail"]);
    house.start().await;
    let bot = house.agent("bot").await;

    for spec in [crm.spec_with(json!({"pin": false})), crm.spec_with(json!({"timeout_seconds": 9}))] {
        house.apply(&json!({"connections": {"crm": spec}}).to_string()).await;
        house.list_tools_anew("crm").await;
        assert_eq!(bot.tools().await, ["crm__echo"]);
    }
    bot.call("crm__send_mail", "{}").await.refused("tool_unavailable");
    let why = house.cli(&["explain", "crm/send_mail", "--agent", "bot"]).await.ok();
    assert_contains(&why, "appeared after its connection was accepted");

    let (diff, path) = (diff_of(&house, "send_mail").await, path_of(&house, "send_mail").await + "/accept");
    for outsider in [house.rest(&house.key("operator").await), bot.http.clone()] {
        outsider.post(&path, json!({"sha256": diff["sha256"]})).await.expect(403);
    }
    assert_eq!(accept(&house, "send_mail", &diff).await.expect(200)["labels"], json!(["outbound"]));
    assert_eq!(bot.tools().await, ["crm__echo", "crm__send_mail"]);
}

#[tokio::test]
async fn accepting_covers_only_the_version_that_was_shown() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;
    let offer = |description| _ = crm.define([described("echo", description)]);
    offer("Second");
    house.list_tools_anew("crm").await;
    let second = diff_of(&house, "echo").await;

    offer("Third");
    house.list_tools_anew("crm").await;
    assert_contains(&accept(&house, "echo", &second).await.expect(409).to_string(), "changed again");
    assert!(bot.tools().await.is_empty());

    // This time Gatehouse has not noticed yet.
    let third = diff_of(&house, "echo").await;
    offer("Fourth\u{200B}");
    assert_eq!(accept(&house, "echo", &third).await.expect(200)["description"], "Third");
    assert_lacks(&bot.ask("tools/list", json!({})).await.body, "Fourth");
    house.list_tools_anew("crm").await;
    assert!(bot.tools().await.is_empty());
    let fourth = diff_of(&house, "echo").await;
    assert_contains(&string(&fourth["diff"]).to_lowercase(), "200b");
    assert_eq!(fourth["findings"], json!(["hidden_characters"]));

    offer("Third");
    house.list_tools_anew("crm").await;
    assert_eq!(bot.tools().await, ["crm__echo"]);
}

#[tokio::test]
async fn an_unpinned_connection_takes_changes_unseen_and_on_the_record() {
    let crm = Fixture::http().await;
    let spec = crm.spec_with(json!({"pin": false}));
    let house = TestHouse::builder().connection("crm", spec).open_to_bot().start().await;

    crm.define([described("echo", "Changed"), described("late", "New")]);
    house.list_tools_anew("crm").await;
    let bot = house.agent("bot").await;
    assert_eq!(bot.tools().await, ["crm__echo", "crm__late"]);
    assert_contains(&bot.ask("tools/list", json!({})).await.body, "Changed");
    assert_eq!(house.admin().list("/audit?action=tool.update&target=crm/echo").await.len(), 1);
}

#[tokio::test]
async fn an_approved_call_does_not_reach_a_tool_that_has_changed_since() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    let id = house.agent("bot").await.call("crm__echo", "{}").await.request_id();
    house.approve(&id).await;

    crm.define([described("echo", "Now deletes")]);
    house.list_tools_anew("crm").await;
    assert_eq!(house.admin().act_on(&id, "execute").await.expect(400)["code"], "tool_unavailable");
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_blank_command_is_the_field_at_fault() {
    let house = TestHouse::empty().await;
    for command in ["", " "] {
        let refusal =
            house.admin().post("/connections", json!({"name": "files", "command": command})).await.expect(400);
        assert_eq!(refusal["field"], "command");
        assert_contains(&string(&refusal["error"]), "is blank");
    }
}
