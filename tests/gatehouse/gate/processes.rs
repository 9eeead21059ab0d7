//! The processes of stdio servers.

use serde_json::{Value, json};

use crate::support::*;

fn living(fixture: &Fixture) -> usize {
    fixture.children().iter().filter(|child| child.is_alive).count()
}

/// As `npx` does it: the server is a grandchild, and this one does not end with its input.
fn behind_a_launcher(fixture: &Fixture) -> Value {
    let spec = fixture.outlive_input().spec();
    let mut args = vec![json!("-c"), json!(r#""$0" "$@"; exit"#), spec["command"].clone()];
    args.extend(spec["args"].as_array().unwrap().clone());
    json!({"command": "/bin/sh", "args": args})
}

#[tokio::test]
async fn servers_die_with_the_gateway_however_it_ends() {
    let crm = Fixture::stdio().await;
    let mut house = TestHouse::builder().connection("crm", behind_a_launcher(&crm)).start().await;
    assert_eq!(living(&crm), 1);
    house.kill().await;
    until("the server dies after a kill", async || living(&crm) == 0).await;

    house.start().await;
    assert_eq!(living(&crm), 1);
    house.stop().await;
    until("the server dies after a stop", async || living(&crm) == 0).await;
}

#[tokio::test]
async fn a_server_dies_with_its_connection() {
    let crm = Fixture::stdio().await;
    let house = TestHouse::builder().connection("crm", behind_a_launcher(&crm)).start().await;
    assert_eq!(living(&crm), 1);

    house.cli(&["connection", "remove", "crm"]).await.ok();

    until("the server dies", async || living(&crm) == 0).await;
}

#[tokio::test]
async fn clients_that_come_and_go_leave_nothing_behind() {
    let crm = Fixture::stdio().await;
    let house = TestHouse::serving(&crm).await;
    let token = house.token("bot").await;
    #[cfg(target_os = "linux")]
    let open_files = || std::fs::read_dir(format!("/proc/{}/fd", house.pid())).unwrap().count();
    #[cfg(target_os = "linux")]
    let at_first = open_files();

    for _ in 0..60 {
        house.mcp(&token, LEGACY).await.call("crm__echo", "{}").await.text();
    }

    assert_eq!(crm.children().len(), 1);
    // The database's pools may have grown, but not by one for each client.
    #[cfg(target_os = "linux")]
    until("the clients' sockets are closed", async || open_files() < at_first + 20).await;
}

#[tokio::test]
async fn a_flood_on_standard_error_blocks_nothing_and_its_last_lines_are_shown() {
    let crm = Fixture::stdio().await;
    crm.on("echo", Act::Log(format!("first words\n{}last words", format!("{}\n", "x".repeat(127)).repeat(2048))));
    let house = TestHouse::serving(&crm).await;

    assert_eq!(house.agent("bot").await.call("crm__echo", "{}").await.text(), "{}");

    let report = async || house.cli(&["connection", "test", "crm"]).await.ok();
    until("the log is read", async || report().await.ends_with("| last words")).await;
    assert_lacks(&report().await, "first words");
}

#[tokio::test]
async fn a_server_that_exits_comes_back_by_itself() {
    let crm = Fixture::stdio().await;
    let house = TestHouse::serving(crm.offer(&["echo", "hold", "exit"]).on("exit", Act::Crash)).await;
    let bot = house.agent("bot").await;
    let bystander = bot.start_call("crm__hold", "{}");
    crm.until_called(1).await;

    assert_contains(bot.call("crm__exit", "{}").await.refused("outcome_unknown"), "exit status: 3");

    bystander.await.unwrap().refused("outcome_unknown");
    until("it is started again", async || crm.children().len() == 2).await;
    assert_eq!(bot.call("crm__echo", "{}").await.text(), "{}");
    assert_eq!(crm.calls().len(), 3);
}

#[tokio::test]
async fn a_server_that_cannot_start_is_retried_with_back_off_and_says_why() {
    let script = "echo >> starts; echo no licence key >&2; exit 1";
    let house = TestHouse::builder()
        .connection("broken", json!({"command": "/bin/sh", "args": ["-c", script]}))
        .connection("absent", json!({"command": "no-such-program"}));
    let began = std::time::Instant::now();
    let house = house.start().await;

    // Each attempt starts it twice, once for each era. The first four pauses add up to a second and a half.
    let starts = || std::fs::read_to_string(house.home().join("starts")).unwrap().len();
    until("it has had five attempts", async || starts() >= 10).await;
    assert!(began.elapsed().as_millis() >= 1500);

    let report = house.cli(&["connection", "test", "broken"]).await;
    assert_contains(&report.stdout, "| no licence key");
    assert_contains(&report.error(), "broken is not working");
    assert_contains(&house.cli(&["connection", "list"]).await.ok(), "cannot be started: no-such-program");
}

#[tokio::test]
async fn a_server_inherits_only_the_plainest_variables() {
    let crm = Fixture::stdio().await;
    let _house = TestHouse::builder()
        .connection("crm", crm.spec_with(json!({"env": {"REGION": "${CHOSEN}"}})))
        .env("CHOSEN", "eu")
        .env("AWS_SECRET_ACCESS_KEY", "not-for-children")
        .start()
        .await;

    let mut environment = crm.children().remove(0).environment;
    // macOS adds its own.
    environment.retain(|name, _| !name.starts_with("__CF"));
    assert_eq!(environment.keys().collect::<Vec<_>>(), ["HOME", "PATH", "REGION"]);
    assert_eq!(environment["REGION"], "eu");
}

#[tokio::test]
async fn only_the_superuser_can_make_a_command_run() {
    let crm = Fixture::stdio().await;
    let house = TestHouse::serving(&crm).await;
    let existing = format!("/connections/{}", house.admin().id_of("/connections", "crm").await);
    let touch = json!({"command": "/bin/sh", "args": ["-c", "echo > ran"]});
    let named = json!({"name": "new", "command": touch["command"], "args": touch["args"]});
    house.write("mcp.json", &json!({"mcpServers": {"new": touch}}).to_string());

    for role in ["viewer", "operator", "admin"] {
        let key = house.key(role).await;
        let client = house.rest(&key);
        client.post("/connections", &named).await.expect(403);
        for path in ["/apply", "/apply?dry_run=true"] {
            client.post(path, json!({"connections": {"new": touch}})).await.expect(403);
        }
        for edit in [
            touch.clone(),
            json!({"args": ["--list"]}),
            json!({"env": {"LD_PRELOAD": "./library.so"}}),
            json!({"cwd": house.data()}),
        ] {
            client.patch(&existing, edit).await.expect(403);
        }
        house.cli(&["import", "mcp.json", "--token", &key]).await.error();
    }
    house.cli(&["import", "mcp.json", "--dry-run"]).await.ok();
    assert!(!house.home().join("ran").exists());
    assert_eq!(crm.children().len(), 1);

    house.cli(&["import", "mcp.json"]).await.ok();
    assert!(house.home().join("ran").exists());
}
