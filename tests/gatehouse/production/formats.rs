//! What a release has stored opens in every later one, and is safe from every earlier one.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;

/// A public URL keeps the links in the answers the same from start to start.
const PUBLIC_URL: [&str; 2] = ["GATEHOUSE_PUBLIC_URL", "https://gate.example"];
const FILES: [&str; 3] = ["gatehouse.db", "master.key", "cli.key"];
const PASSWORD: &str = "correct horse battery staple";
const LISTS: &str = "/orgs /environments /members /keys /agents /policies /policy-rules /policy-bindings /tools \
    /providers /pricing /plans /plan-runs /runs //v1/approvals";

fn formats() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")
}

#[tokio::test]
async fn every_stored_data_folder_opens_whole() {
    let folders: Vec<_> = fs::read_dir(formats()).unwrap().map(|folder| folder.unwrap().path()).collect();
    assert!(!folders.is_empty());
    for folder in folders {
        let stored: Value = serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
        let crm = Fixture::http().await;
        let house = open(&folder, stored["upstream"].as_str().unwrap(), &crm).await;

        for (path, expected) in stored["answers"].as_object().unwrap() {
            assert_holds(&house.admin().get(path).await.expect(200), expected, path);
        }
        let checkpoint = stored["checkpoint"].clone();
        assert_eq!(
            house.admin().post("/audit/verify", json!({"checkpoint": checkpoint})).await.expect(200)["valid"],
            true
        );
        house.mcp(stored["token"].as_str().unwrap(), MODERN).await.call("crm__echo", "{}").await.text();
        assert_eq!(crm.calls()[0].headers["x-key"], "the-crm-secret");
        house
            .anonymous()
            .post("/auth/login", json!({"email": "ann@example.test", "password": PASSWORD}))
            .await
            .expect(200);
        house.rest(stored["key"].as_str().unwrap()).get("/agents").await.expect(200);
    }
}

/// Served as it is, or moved to PostgreSQL first. Its connection is turned to this test's own server.
async fn open(folder: &Path, old_upstream: &str, crm: &Fixture) -> TestHouse {
    let key = fs::read_to_string(folder.join("master.key")).unwrap();
    let builder = TestHouse::builder().env(PUBLIC_URL[0], PUBLIC_URL[1]);
    let mut house = if is_postgres() { builder.env(MASTER_KEY, key.trim()) } else { builder }.prepare().await;
    fs::create_dir(house.data()).unwrap();
    FILES.iter().for_each(|file| _ = fs::copy(folder.join(file), house.data().join(file)).unwrap());
    if is_postgres() {
        house.restore(&house.data().join("gatehouse.db")).await.ok();
    }
    house.sql(&format!("UPDATE connections SET spec = replace(spec, '{old_upstream}', '{}')", crm.url())).await;
    house.start().await;
    house
}

/// A later release may add members to an object. Each start syncs the tools anew.
fn assert_holds(found: &Value, expected: &Value, at: &str) {
    match (found, expected) {
        (Value::Object(_), Value::Object(members)) => {
            let stored = members.iter().filter(|(key, _)| *key != "synced_at");
            stored.for_each(|(key, member)| assert_holds(&found[key], member, &format!("{at}.{key}")));
        }
        (Value::Array(found), Value::Array(items)) if found.len() == items.len() => {
            found.iter().zip(items).for_each(|(found, item)| assert_holds(found, item, at));
        }
        _ => assert_eq!(found, expected, "{at}"),
    }
}

#[tokio::test]
async fn a_database_of_a_newer_release_is_refused_untouched() {
    let mut house = TestHouse::builder().open_to_bot().start().await;
    house.stop().await;
    // With a migration of ours to apply, which must not be applied either.
    house.sql("UPDATE seaql_migrations SET version = 'm9999_future' WHERE version = 'm0010_shortcuts'").await;
    house.sql("DROP TABLE audit_postings; DROP TABLE usage_summaries").await;
    let before = fs::read(house.data().join("gatehouse.db")).ok();

    assert_contains(&house.serve().await.error(), "a newer release of Gatehouse has written this database");

    assert!(fs::read(house.data().join("gatehouse.db")).ok() == before);
    assert!(house.rows("SELECT 1 FROM seaql_migrations WHERE version = 'm0010_shortcuts'").await.is_empty());
}

#[tokio::test]
#[ignore = "adds a folder to tests/formats; run it once for a release that has a new migration"]
async fn store_a_data_folder() {
    let crm = Fixture::http().await;
    let mut house = on_sqlite().env(PUBLIC_URL[0], PUBLIC_URL[1]).env("GATEHOUSE_HOLD_SECONDS", "0").start().await;
    let spec = crm.on("hold", Act::Echo).spec_with(json!({"headers": {"X-Key": "the-crm-secret"}}));
    house.apply(&format!("{BOT_ASKS_TO_HOLD}\nconnections: {}", json!({"crm": spec}))).await;
    let (admin, key) = (house.admin(), house.key("viewer").await);
    let link = house.cli(&["invite", "ann@example.test", "--role", "operator"]).await.ok();
    let ann = json!({"email": "ann@example.test", "password": PASSWORD, "password_confirm": PASSWORD, "invitation": link.rsplit('/').next()});
    house.anonymous().post("/auth/register", ann).await.expect(201);
    admin.post("/pricing", json!({"tool": "crm/echo", "cost_per_call": 0.25})).await.expect(201);
    admin.post("/providers", json!({"name": "claude", "type": "anthropic", "key": "no-real-key"})).await.expect(201);
    let tokens = format!("/agents/{}/tokens", admin.id_of("/agents", "bot").await);
    let token = admin.post(&tokens, json!({"ttl_minutes": 3650 * 24 * 60})).await.expect(201)["token"].clone();
    let bot = house.mcp(token.as_str().unwrap(), MODERN).await;
    bot.call("crm__echo", r#"{"id":9007199254740993,"text":"Grüße"}"#).await.text();
    let request = ask_and_approve(&house, &bot).await;
    bot.call("crm__hold", "{}").await.text();
    admin.post("/plans", plan_calling("echo", "none")).await.expect(201);
    let run = start_run(&admin).await;
    house.until_run_is(&run, "succeeded").await;

    let mut answers = serde_json::Map::new();
    let details = [format!("/plan-runs/{run}"), format!("//v1/approvals/{request}"), "/audit?action=tool.run".into()];
    for path in LISTS.split_whitespace().map(String::from).chain(details) {
        answers.insert(path.clone(), admin.get(&path).await.expect(200));
    }
    let checkpoint = house.cli(&["audit", "checkpoint"]).await.json();
    house.stop().await;
    let folder = formats().join((fs::read_dir(formats()).map_or(0, Iterator::count) + 1).to_string());
    fs::create_dir_all(&folder).unwrap();
    FILES.iter().for_each(|file| _ = fs::copy(house.data().join(file), folder.join(file)).unwrap());
    let stored =
        json!({"upstream": crm.url(), "token": token, "key": key, "checkpoint": checkpoint, "answers": answers});
    fs::write(folder.join("expected.json"), format!("{stored:#}\n")).unwrap();
}
