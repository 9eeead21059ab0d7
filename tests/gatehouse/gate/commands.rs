//! `agent`, `key`, `call`, `explain`, `audit`, `login-link` and `completions`.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

#[tokio::test]
async fn agent_add_prints_a_token_and_snippets_that_work() {
    let crm = Fixture::http().await;
    let house = TestHouse::builder().upstream("crm", &crm).start().await;

    let printed = house.cli(&["agent", "add", "writer", "--allow", "crm/*", "--deny", "hold"]).await.ok();

    let snippet = printed.lines().find_map(|line| serde_json::from_str::<Value>(line).ok()).unwrap();
    let server = &snippet["mcpServers"]["gatehouse"];
    assert_eq!(server["url"], format!("{}/mcp", house.url));
    let token = server["headers"]["Authorization"].as_str().unwrap().strip_prefix("Bearer ").unwrap();
    assert!(printed.lines().any(|line| line == token));
    assert_eq!(house.mcp(token, LEGACY).await.tools().await, ["crm__echo"]);
    assert_contains(&house.cli(&["agent", "add", "writer", "--allow", "*"]).await.error(), "writer");
    assert_eq!(house.cli(&["agent", "list", "--json"]).await.json()[0]["name"], "writer");
}

#[tokio::test]
async fn each_preset_of_agent_add_explains_as_it_promises() {
    let crm = Fixture::http().await;
    crm.define([
        json!({"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}}),
        json!({"name": "change", "inputSchema": {"type": "object"}}),
    ]);
    let house = TestHouse::builder().upstream("crm", &crm).start().await;

    for (added, expected) in [
        (&["usual"][..], ["allow", "approve"]),
        (&["reader", "--read-only"], ["allow", "deny"]),
        (&["blank", "--no-rules"], ["deny", "deny"]),
    ] {
        house.cli(&[&["agent", "add"], added].concat()).await.ok();
        for (tool, decision) in ["crm/look", "crm/change"].into_iter().zip(expected) {
            let explained = house.cli(&["explain", tool, "--agent", added[0], "--json"]).await.json();
            assert_eq!(explained["decision"], decision, "{added:?} {tool}");
        }
    }
}

#[tokio::test]
async fn explain_gives_the_words_of_a_real_call_and_makes_none() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    house.apply("policies: {cap: {deny: [hold], rules: [{effect: deny, tool: echo, when: 'args.n > 5'}]}}").await;
    let explain = async |tool, arguments| house.cli(&["explain", tool, arguments, "--agent", "bot"]).await.ok();

    assert_contains(&explain("crm/echo", r#"{"n":1}"#).await, r#"allow: Allowed by the rule "open: allow *""#);
    assert_contains(&explain("crm/hold", "{}").await, "is not listed");
    let denial = explain("crm/echo", r#"{"n":6}"#).await;
    assert!(house.outcomes().await.is_empty());

    let real = house.agent("bot").await.call("crm__echo", r#"{"n":6}"#).await;
    assert_contains(&denial, &format!("deny: {}", real.refused("policy_denied")));
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn call_prints_a_result_or_fails_with_the_reason() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    house.apply("policies: {guard: {deny: [hold]}}").await;

    assert_eq!(house.cli(&["call", "crm__echo", "-", "--agent", "bot"]).input("{\"n\":1}\n").await.ok(), r#"{"n":1}"#);
    assert_eq!(house.cli(&["call", "crm/echo", "--agent", "bot", "--json"]).await.json()["status"], "succeeded");
    for (args, reason) in [
        (&["crm/hold", "--agent", "bot"][..], "guard: deny hold"),
        (&["crm/nothing", "--agent", "bot"], "Unknown tool"),
        (&["crm/echo", "{n: 1}", "--agent", "bot"], "not JSON"),
        (&["crm/echo", "--agent", "nobody"], r#"no agent "nobody""#),
        (&["crm/echo"], "never chooses an agent"),
    ] {
        assert_contains(&house.cli(&[&["call"], args].concat()).await.error(), reason);
    }
    assert_eq!(crm.calls().len(), 2);
}

#[tokio::test]
async fn a_key_works_from_elsewhere_within_its_role_until_it_is_revoked() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let key = house.cli(&["key", "add", "monitor", "--role", "viewer"]).await.ok();
    let remotely =
        |args: &[&str]| house.cli(&[args, &["--url", &house.url, "--token", &key, "--data", "none"]].concat());

    assert_contains(&remotely(&["agent", "list"]).await.ok(), "bot");
    assert_contains(&remotely(&["agent", "token", "bot"]).await.error(), "admin");
    assert_lacks(&house.cli(&["key", "list", "--json"]).await.ok(), &key);
    assert_contains(&house.cli(&["agent", "list", "--url", &house.url]).await.error(), "needs --token");

    house.cli(&["key", "revoke", "monitor"]).await.ok();
    remotely(&["agent", "list"]).await.error();
}

#[tokio::test]
async fn org_and_env_choose_the_place() {
    let house = TestHouse::builder().open_to_bot().start().await;
    house.apply("organization: acme\nenvironment: test\nagents: {tester: {}}").await;
    house.apply("organization: acme\nenvironment: prod\nagents: {seller: {}}").await;
    let agents = async |place: &[&str]| house.cli(&[&["agent", "list", "--json"], place].concat()).await;

    for (place, name) in [(&[][..], "bot"), (&["--org", "acme", "--env", "prod"], "seller")] {
        let listed = agents(place).await.json();
        assert_eq!(listed.as_array().unwrap().iter().map(|agent| &agent["name"]).collect::<Vec<_>>(), [name]);
    }
    assert_contains(&agents(&["--org", "nowhere"]).await.error(), r#"no organization "nowhere""#);
    assert_contains(&agents(&["--env", "prod"]).await.error(), r#"no environment "prod""#);
    assert_lacks(&house.cli(&["audit", "export"]).await.ok(), "seller");
    assert_contains(&house.cli(&["audit", "export", "--org", "acme"]).await.ok(), "seller");
}

#[tokio::test]
async fn audit_tail_shows_the_latest_entries_and_follows() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;
    let mut following = house.cli(&["audit", "tail", "-n", "1", "--follow"]).spawn();
    let mut lines = BufReader::new(following.stdout.take().unwrap()).lines();
    let mut next_line = async || tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap();
    assert_contains(&next_line().await, "token.create");

    bot.call("crm__echo", "{}").await.text();

    assert_contains(&next_line().await, "crm/echo  [open: allow *]");
    assert_contains(&next_line().await, "tool.run.success");
    let latest = house.cli(&["audit", "tail", "-n", "2", "--json"]).await.json();
    assert_eq!([&latest[0]["action"], &latest[1]["action"]], ["tool.run", "tool.run.success"]);
}

#[tokio::test]
async fn agent_add_points_out_a_pattern_that_matches_nothing() {
    let house = TestHouse::serving(&Fixture::http().await).await;
    let said = house.cli(&["agent", "add", "new", "--allow", "crm/*", "--deny", "crm/ecko"]).await.ok();
    assert_contains(&said, "note: \"new-rules: deny crm/ecko\" matches no tool");
    assert_lacks(&said, "allow crm/*");
}

#[tokio::test]
async fn audit_tail_filters_and_tells_who_acted() {
    let house = TestHouse::serving(&Fixture::http().await).await;
    let call = json!({"tool": "crm/echo", "agent": "bot", "input": {}});
    let run = house.admin().with_header("x-request-id", "req-777").post("/runs/execute", call).await.expect(201);
    house.agent("bot").await.call("crm__nothing", "{}").await;

    for (filter, lines) in
        [(["--agent", "bot"], 3), (["--tool", "crm__echo"], 3), (["--run", run["run_id"].as_str().unwrap()], 2)]
    {
        let tail = house.cli(&[&["audit", "tail"], filter.as_slice()].concat()).await.ok();
        assert_eq!(tail.lines().count(), lines, "{tail}");
        assert_contains(&tail, "crm/echo  by user:admin@localhost");
    }
    assert_eq!(house.entries("tool.run").await[0]["details"]["request_id"], "req-777");
}

#[tokio::test]
async fn only_a_whole_export_can_be_verified() {
    let house = TestHouse::builder().open_to_bot().start().await;
    house.write("checkpoint", &house.cli(&["audit", "checkpoint"]).await.ok());
    house.token("bot").await;

    house.cli(&["audit", "export", "--output", "whole"]).await.ok();
    let report = house.cli(&["audit", "verify", "whole", "--checkpoint", "checkpoint", "--json"]).await.json();
    assert_eq!([&report["checkpoints"], &report["unsigned_entries"]], [2, 0]);

    for filter in [&["--csv"][..], &["--since", "2020-01-01T00:00:00Z"]] {
        house.cli(&[&["audit", "export", "--output", "part"], filter].concat()).await.ok();
        assert_contains(&house.cli(&["audit", "verify", "part"]).await.error(), "filtered or CSV");
    }
}

#[tokio::test]
async fn login_link_prints_a_new_link_each_time() {
    let house = TestHouse::empty().await;

    let (first, second) = (house.cli(&["login-link"]).await.ok(), house.cli(&["login-link"]).await.ok());

    assert!(first.starts_with(&house.url) && !first.contains(char::is_whitespace), "{first}");
    assert_ne!(first, second);
}

#[tokio::test]
async fn completions_need_no_server_and_no_data_folder() {
    let home = tempfile::TempDir::new().unwrap();

    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = Cli::new(home.path(), &["completions", shell]).await.ok();
        assert_contains(&script, "login-link");
        assert_contains(&script, "dry-run");
    }

    assert_contains(&Cli::new(home.path(), &["completions", "csh"]).await.error(), "powershell");
    assert_eq!(home.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn an_option_of_serve_is_refused_before_a_command() {
    let home = tempfile::TempDir::new().unwrap();

    let serve = Cli::new(home.path(), &["--config", "start.yaml", "serve", "--listen", "127.0.0.1:0"]);
    assert_contains(&serve.await.error(), "--config goes after `serve`");

    let other = Cli::new(home.path(), &["--org", "acme", "completions", "bash"]);
    other.env("GATEHOUSE_LISTEN", "127.0.0.1:0").await.ok();
}
