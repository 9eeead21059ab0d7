//! Starting, the data folder and the master key.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

const MASTER_KEY: &str = "SECRETSTORE_FERNET_KEY";

#[tokio::test]
async fn a_first_start_needs_no_settings_and_prints_a_sign_in_link() {
    let house = TestHouse::empty().await;

    assert_contains(&house.banner(), &format!("Sign in, once: {}/", house.url));
    assert_eq!(house.anonymous().get("//health").await.expect(200)["status"], "ok");
    assert_contains(&house.apply("agents: {}").await, "default/dev");
}

#[tokio::test]
async fn only_its_owner_can_read_the_data_folder() {
    let house = TestHouse::empty().await;
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;

    assert_eq!(mode(&house.data()), 0o700);
    for file in fs::read_dir(house.data()).unwrap().map(|file| file.unwrap().path()) {
        assert_eq!(mode(&file), 0o600, "{}", file.display());
    }
}

#[tokio::test]
async fn a_second_process_on_one_folder_is_turned_away() {
    let house = TestHouse::empty().await;

    assert_contains(&house.serve().await.error(), "another Gatehouse is running");

    house.cli(&["agent", "list"]).await.ok();
}

#[tokio::test]
async fn a_wrong_or_missing_master_key_stops_the_start_and_loses_nothing() {
    let crm = Fixture::http().await;
    let mut house = TestHouse::builder().open_to_bot().start().await;
    let spec = crm.spec_with(json!({"headers": {"X-Key": "the-crm-secret"}}));
    house.apply(&json!({"connections": {"crm": spec}}).to_string()).await;
    let (token, key) = (house.token("bot").await, house.master_key());
    house.stop().await;

    let wrong = fernet::Fernet::generate_key();
    assert_contains(&house.serve().env(MASTER_KEY, &wrong).await.error(), "the master key is wrong");
    assert_contains(&house.serve().env(MASTER_KEY, "hunter2").await.error(), "not a Fernet key");
    house.env.remove(MASTER_KEY);
    _ = fs::remove_file(house.data().join("master.key"));
    assert_contains(&house.serve().await.error(), MASTER_KEY);
    assert!(!house.data().join("master.key").exists());

    house.env.insert(MASTER_KEY.into(), key);
    house.start().await;
    house.mcp(&token, MODERN).await.call("crm__echo", "{}").await.text();
    assert_eq!(crm.calls()[0].headers["x-key"], "the-crm-secret");
}

#[tokio::test]
async fn a_command_says_when_no_gateway_is_running() {
    let mut house = TestHouse::empty().await;
    house.kill().await;

    assert_contains(&house.cli(&["agent", "list"]).await.error(), "no Gatehouse is running");
}
