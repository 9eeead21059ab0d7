//! `apply`, `export`, `import`, `secret set` and `serve --config`.

use serde_json::{Value, json};

use crate::support::*;

const SECRET: &str = "the-crm-secret";

fn full_file(crm: &Fixture) -> String {
    let url = crm.url();
    format!(
        r#"connections:
  crm:
    url: {url}
    headers: {{Authorization: "Bearer ${{CRM_TOKEN}}"}}
    timeout_seconds: 20
    tools: {{echo: {{class: read}}}}
agents:
  writer: {{calls_per_minute: 60, tags: [nightly]}}
policies:
  writer-rules:
    agents: [writer]
    allow: ["crm/*"]
    rules:
      - {{effect: deny, tool: crm/echo, when: "has(args.amount) && args.amount > 500"}}
      - {{effect: allow, tool: write_file, args: {{path: {{under: /srv/out}}, id: {{const: 9007199254740993}}}}}}
organization_policies:
  guard: {{deny: ["*_delete_all"]}}
"#
    )
}

async fn apply(house: &TestHouse, text: &str, flags: &[&str]) -> Output {
    house.write("gatehouse.yaml", text);
    house.cli(&[&["apply", "gatehouse.yaml"], flags].concat()).env("CRM_TOKEN", SECRET).await
}

/// Differs after any change.
async fn state(house: &TestHouse) -> (usize, String) {
    let mut entries = house.admin().list("/audit").await;
    // Each start makes one.
    entries.retain(|entry| entry["action"] != "sign_in_link.create");
    (entries.len(), house.cli(&["export"]).await.ok())
}

async fn names(house: &TestHouse, path: &str) -> Vec<Value> {
    house.admin().list(path).await.iter().map(|object| object["name"].clone()).collect()
}

#[tokio::test]
async fn applying_a_file_again_or_its_export_changes_nothing() {
    let (crm, house) = (Fixture::http().await, TestHouse::empty().await);
    assert_contains(&apply(&house, &full_file(&crm), &[]).await.ok(), "created connection crm");
    let before = state(&house).await;
    assert_lacks(&before.1, SECRET);
    assert_contains(&before.1, "9007199254740993");

    // Of its patterns that match nothing, only one names a tool.
    let said = "Nothing to change in default/dev.\n\
        note: \"writer-rules: allow write_file\" matches no tool; `gatehouse tool list` has their names";
    assert_eq!(apply(&house, &full_file(&crm), &[]).await.ok(), said);
    assert_eq!(apply(&house, &before.1, &["--prune"]).await.ok(), said);

    assert_eq!(state(&house).await, before);
    house.agent("writer").await.call("crm__echo", "{}").await.text();
    assert_eq!(crm.calls()[0].headers["authorization"], format!("Bearer {SECRET}"));
}

#[tokio::test]
async fn a_wildcard_that_lacks_the_slash_after_its_connection_gets_a_note() {
    let crm = Fixture::http().await;
    crm.offer(&["get_order", "crm_status"]);
    let house = TestHouse::serving(&crm).await;

    let said = house.apply("policies: {guard: {deny: ['crm.get_*', 'crm_*', 'crm/get_*', '*_delete_all']}}").await;

    let notes: Vec<_> = said.lines().filter(|line| line.starts_with("note:")).collect();
    assert_eq!(notes, ["note: \"guard: deny crm.get_*\" matches no tool; did you mean crm/get_*?"]);
}

#[tokio::test]
async fn an_export_sets_up_another_gateway_but_for_its_secrets() {
    let (crm, first, second) = (Fixture::http().await, TestHouse::empty().await, TestHouse::empty().await);
    apply(&first, &full_file(&crm), &[]).await.ok();
    let exported = first.cli(&["export"]).await.ok();

    let applied = apply(&second, &exported, &[]).await.ok();

    assert_contains(&applied, "header.Authorization");
    assert_eq!(second.cli(&["export"]).await.ok(), exported);
    let set = second.cli(&["secret", "set", "crm", "header.Authorization"]).input("Bearer another-secret\r\n").await;
    assert_eq!(set.ok(), "crm is up, with 2 tools");
    second.agent("writer").await.call("crm__echo", "{}").await.text();
    assert_eq!(crm.calls()[0].headers["authorization"], "Bearer another-secret");
}

#[tokio::test]
async fn a_dry_run_tells_what_would_change_and_contacts_nobody() {
    let (crm, house) = (Fixture::http().await, TestHouse::builder().open_to_bot().start().await);
    let before = state(&house).await;

    let told = apply(&house, &full_file(&crm), &["--dry-run", "--prune"]).await.ok();

    assert_contains(&told, "would create connection crm");
    assert_contains(&told, "would delete agent bot");
    assert_eq!(state(&house).await, before);
    assert!(crm.received().is_empty());
}

#[tokio::test]
async fn only_prune_deletes_and_only_in_its_own_environment() {
    let (crm, house) = (Fixture::http().await, TestHouse::empty().await);
    apply(&house, &full_file(&crm), &[]).await.ok();
    house.apply("environment: prod\nagents: {elsewhere: {}}").await;

    apply(&house, "agents: {reader: {}}", &[]).await.ok();
    assert_eq!(names(&house, "/agents").await, ["reader", "elsewhere", "writer"]);

    apply(&house, "agents: {reader: {}}", &["--prune"]).await.ok();
    assert_eq!(names(&house, "/agents").await, ["reader", "elsewhere"]);
    assert_eq!(names(&house, "/policies").await, ["guard"]);
    assert!(names(&house, "/connections").await.is_empty());
}

#[tokio::test]
async fn a_bad_file_changes_nothing_and_names_the_line_and_key() {
    let (crm, house) = (Fixture::http().await, TestHouse::empty().await);
    let before = state(&house).await;

    for (good, bad, line, key) in [
        ("timeout_seconds: 20", "timeout_secs: 20", 5, "timeout_secs"),
        ("${CRM_TOKEN}", "${NOT_SET}", 4, "NOT_SET"),
        ("url: http", "url: gopher", 3, "url"),
        ("class: read", "class: harmless", 6, "class"),
        ("calls_per_minute: 60", "calls_per_minute: many", 8, "calls_per_minute"),
        ("agents: [writer]", "agents: [nobody]", 11, "agents"),
        ("args.amount > 500", "args.amount >", 14, "when"),
        ("under: /srv/out", "under: srv/out", 15, "under"),
    ] {
        let error = apply(&house, &full_file(&crm).replace(good, bad), &[]).await.error();
        assert_contains(&error, &format!("gatehouse.yaml: line {line}"));
        assert_contains(&error, key);
    }
    apply(&house, "", &["--prune"]).await.error();

    assert_eq!(state(&house).await, before);
    assert!(crm.received().is_empty());
}

#[tokio::test]
async fn a_file_from_a_windows_editor_means_the_same() {
    let (crm, house) = (Fixture::http().await, TestHouse::empty().await);
    let from_windows = format!("\u{feff}{}", full_file(&crm).replace('\n', "\r\n"));

    apply(&house, &from_windows, &[]).await.ok();

    assert_contains(&apply(&house, &full_file(&crm), &[]).await.ok(), "Nothing to change");
    assert_contains(&apply(&house, &from_windows.replace("[writer]", "[nobody]"), &[]).await.error(), "line 11");
}

#[tokio::test]
async fn serve_applies_its_file_once_and_will_not_start_with_a_bad_one() {
    let crm = Fixture::http().await;
    let mut house = TestHouse::builder().config(&full_file(&crm)).env("CRM_TOKEN", SECRET).start().await;
    house.agent("writer").await.call("crm__echo", "{}").await.text();
    let before = state(&house).await;

    house.restart().await;
    assert_eq!(state(&house).await, before);

    house.stop().await;
    house.write("start.yaml", &full_file(&crm).replace("[writer]", "[nobody]"));
    assert_contains(&house.serve().await.error(), "start.yaml: line 11");
}

#[tokio::test]
async fn import_starts_the_servers_of_a_claude_desktop_file_and_grants_nothing() {
    let (files, house) = (Fixture::stdio().await, TestHouse::builder().config("agents: {bot: {}}").start().await);
    let file = json!({"mcpServers": {"My Files": files.spec_with(json!({"env": {"API_KEY": SECRET}}))}});
    house.write("claude_desktop_config.json", &format!("\u{feff}{file:#}").replace('\n', "\r\n"));

    let imported = house.cli(&["import", "claude_desktop_config.json"]).await.ok();

    assert_contains(&imported, "My-Files is up, with 2 tools");
    assert_contains(&imported, "My-Files__echo");
    assert_eq!(files.children()[0].environment["API_KEY"], SECRET);
    assert!(house.agent("bot").await.tools().await.is_empty());
    assert_contains(&house.cli(&["import", "claude_desktop_config.json"]).await.ok(), "Nothing to change");
    assert_eq!(files.children().len(), 1);
}

#[tokio::test]
async fn an_input_of_a_vs_code_file_becomes_a_secret_to_fill_in() {
    let (crm, house) = (Fixture::http().await, TestHouse::builder().open_to_bot().start().await);
    let file = r#"{
        // Asked for at the first start.
        "inputs": [{"id": "key", "type": "promptString", "password": true},],
        "servers": {
            /* ours */ "crm": {"type": "http", "url": "URL", "headers": {"Authorization": "Bearer ${input:key}"},},
        },
    }"#;
    house.write("mcp.json", &file.replace("URL", &crm.url()));

    assert_contains(&house.cli(&["import", "mcp.json"]).await.ok(), "crm needs the secret key");
    assert!(crm.received().is_empty());

    house.cli(&["secret", "set", "crm", "key"]).input(SECRET).await.ok();
    house.agent("bot").await.call("crm__echo", "{}").await.text();
    assert_eq!(crm.calls()[0].headers["authorization"], format!("Bearer {SECRET}"));
}
