//! `backup` and `restore`, and the move from SQLite to PostgreSQL.

use std::fs;
use std::path::PathBuf;

use super::*;

async fn furnished(builder: Builder, crm: &Fixture) -> TestHouse {
    let spec = crm.spec_with(json!({"headers": {"X-Key": "the-crm-secret"}}));
    let house = builder.env("GATEHOUSE_HOLD_SECONDS", "0").start().await;
    house.apply(&format!("{BOT_ASKS_TO_HOLD}\nconnections: {}", json!({"crm": spec}))).await;
    house
}

async fn back_up(house: &TestHouse) -> PathBuf {
    assert_contains(&house.cli(&["backup", "backup.db"]).await.ok(), "The master key is not in it");
    house.home().join("backup.db")
}

async fn successor_of(old: &TestHouse, builder: Builder) -> TestHouse {
    builder.env(MASTER_KEY, &key_of(old)).env("GATEHOUSE_HOLD_SECONDS", "0").prepare().await
}

#[tokio::test]
async fn a_backup_made_under_load_restores_into_either_database() {
    let crm = Fixture::http().await;
    let old = furnished(TestHouse::builder(), &crm).await;
    old.apply("agents: {bot: {calls_per_minute: 100000}}").await;
    let token = old.token("bot").await;
    for _ in 0..8 {
        let bot = old.mcp(&token, MODERN).await;
        tokio::spawn(async move { while bot.call_request(1, "crm__echo", "{}", json!({})).send().await.is_ok() {} });
    }
    // More entries than one read of a table takes.
    crm.until_called(550).await;
    old.write("checkpoint", &old.cli(&["audit", "checkpoint"]).await.ok());

    let backup = back_up(&old).await;

    let stored = String::from_utf8_lossy(&fs::read(&backup).unwrap()).into_owned();
    assert!(!stored.contains("the-crm-secret") && !stored.contains(&key_of(&old)));
    let (configuration, checkpoint) = (old.cli(&["export"]).await.ok(), old.home().join("checkpoint"));
    old.apply("agents: {bot: {calls_per_minute: 1}}").await;
    for builder in [on_sqlite(), TestHouse::builder()] {
        let mut new = successor_of(&old, builder).await;
        assert_contains(&new.restore(&backup).await.ok(), "Restored the backup of");
        new.start().await;
        assert_eq!(new.cli(&["export"]).await.ok(), configuration);
        new.cli(&["audit", "verify", "--checkpoint", checkpoint.to_str().unwrap()]).await.ok();
        new.mcp(&token, MODERN).await.call("crm__echo", "{}").await.text();
        assert_eq!(crm.calls().last().unwrap().headers["x-key"], "the-crm-secret");
    }
}

#[tokio::test]
async fn what_was_open_in_a_backup_does_not_run_again_after_a_restore() {
    let crm = Fixture::http().await;
    let old = furnished(TestHouse::builder(), crm.on("hold", Act::Echo)).await;
    let token = old.token("bot").await;
    let bot = old.mcp(&token, MODERN).await;
    ask_and_approve(&old, &bot).await;
    old.admin().post("/plans", plan_calling("echo", "required")).await.expect(201);
    let run = start_run(&old.admin()).await;
    old.until_run_is(&run, "awaiting_approval").await;
    let backup = back_up(&old).await;
    bot.call("crm__hold", "{}").await.text();

    let mut new = successor_of(&old, TestHouse::builder()).await;
    new.restore(&backup).await.ok();
    new.start().await;

    new.until_run_is(&run, "cancelled").await;
    let bot = new.mcp(&token, MODERN).await;
    assert_eq!(bot.call("crm__hold", "{}").await.result()["isError"], true);
    assert_eq!(crm.calls().len(), 1);
    // Only the first start does so.
    ask_and_approve(&new, &bot).await;
    new.restart().await;
    new.mcp(&token, MODERN).await.call("crm__hold", "{}").await.text();
    assert_eq!(new.entries("backup.restore").await.len(), 1);
}

#[tokio::test]
async fn a_stopped_installation_moves_with_its_chain_and_its_open_approvals() {
    let crm = Fixture::http().await;
    let mut old = furnished(on_sqlite(), crm.on("hold", Act::Echo)).await;
    let token = old.token("bot").await;
    ask_and_approve(&old, &old.mcp(&token, MODERN).await).await;
    let (chain, file) = (old.cli(&["audit", "export"]).await.ok(), old.data().join("gatehouse.db"));
    let mut new = successor_of(&old, TestHouse::builder()).await;
    assert_contains(&new.restore(&file).await.error(), "stop it first");

    // So that the newest entries are still in SQLite's log.
    old.kill().await;
    assert_contains(&new.restore(&file).await.ok(), "Copied the installation");
    new.start().await;

    assert_contains(&old.serve().await.error(), "this folder's database has been moved");
    assert!(new.cli(&["audit", "export"]).await.ok().starts_with(&chain));
    new.mcp(&token, MODERN).await.call("crm__hold", "{}").await.text();
    new.assert_chain_verifies().await;
}

#[tokio::test]
async fn a_restore_that_cannot_work_says_why_and_changes_nothing() {
    let mut old = TestHouse::builder().open_to_bot().start().await;
    let backup = back_up(&old).await;
    let whole = fs::read(&backup).unwrap();
    let mut new = successor_of(&old, TestHouse::builder()).await;

    for damaged in [&whole[..whole.len() / 2], b"connections: {}", b""] {
        fs::write(new.home().join("damaged"), damaged).unwrap();
        assert_contains(&new.restore("damaged".as_ref()).await.error(), "cannot read damaged as a backup");
    }
    assert_contains(&new.restore("absent".as_ref()).await.error(), "cannot read absent");
    let wrong = fernet::Fernet::generate_key();
    assert_contains(&new.restore(&backup).env(MASTER_KEY, &wrong).await.error(), "the master key is wrong");
    assert_contains(&new.restore(&backup).env(MASTER_KEY, "").await.error(), MASTER_KEY);
    assert_contains(&old.cli(&["backup", "data/cli.key"]).await.error(), "is in the data folder");
    old.stop().await;
    assert_contains(&old.restore(&backup).await.error(), if is_postgres() { "already" } else { "exists" });

    assert_eq!(fs::read(&backup).unwrap(), whole);
    new.restore(&backup).await.ok();
    new.start().await;
    new.token("bot").await;
}
