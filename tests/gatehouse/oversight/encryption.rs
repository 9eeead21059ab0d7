//! What a request keeps beyond the audit log's excerpt is encrypted, and so is the webhook.

use serde_json::json;

use super::*;

const NEW_MASTER_KEY: &str = "YS1zZWNvbmQta2V5LW9mLXRoZS10ZXN0LXN1aXRlISE=";

/// SQLite's files, or every row of PostgreSQL's tables.
async fn all_that_is_stored(house: &TestHouse) -> String {
    if is_postgres() {
        let rows = house.rows("SELECT schema_to_xml('public', true, false, '')::text").await;
        return rows[0].try_get_by_index(0).unwrap();
    }
    let read = |name| String::from_utf8_lossy(&std::fs::read(house.data().join(name)).unwrap()).into_owned();
    read("gatehouse.db") + &read("gatehouse.db-wal")
}

/// A key in the data folder gets its successor from the rotation.
async fn supply_new_key(house: &mut TestHouse) {
    if let Some(keys) = house.env.get_mut("SECRETSTORE_FERNET_KEY") {
        *keys = format!("{NEW_MASTER_KEY},{keys}");
        house.restart().await;
    }
}

async fn restart_without_old_key(house: &mut TestHouse) {
    house.env.entry("SECRETSTORE_FERNET_KEY".into()).and_modify(|keys| *keys = NEW_MASTER_KEY.into());
    house.restart().await;
    assert_lacks(&house.master_key(), ",");
}

#[tokio::test]
async fn a_rotation_that_stops_within_the_history_loses_nothing_and_two_at_once_finish_it() {
    let crm = Fixture::http().await;
    let mut house = asking(without_holding(), &crm).await;
    let id = house.agent("bot").await.call("crm__echo", json!({"n": 1})).await.request_id();
    let old_key = house.master_key();
    supply_new_key(&mut house).await;

    house.break_writes("UPDATE ON approval_contents").await;
    house.cli(&["rotate-key"]).await.error();
    house.mend_writes().await;
    // The chains were let go before the history was begun.
    assert_eq!(house.entries("master_key.rotate").await.len(), 1);
    assert_contains(&house.master_key(), &old_key);
    house.kill().await;
    for alone in house.master_key().split(',') {
        assert_contains(&house.serve().env("SECRETSTORE_FERNET_KEY", alone).await.error(), "master key is wrong");
    }
    house.start().await;
    assert_eq!(house.approval(&id).await["arguments"], json!({"n": 1}));

    let admin = house.admin();
    let (first, second) = tokio::join!(admin.post("/master-key/rotate", "{}"), admin.post("/master-key/rotate", "{}"));
    assert_eq!([first.status, second.status], [200; 2]);
    restart_without_old_key(&mut house).await;
    assert_eq!(house.approval(&id).await["arguments"], json!({"n": 1}));
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn arguments_results_and_the_webhook_are_sealed_and_survive_a_new_master_key() {
    let (crm, inbox) = (Fixture::http().await, Inbox::start(0).await);
    let mut house = asking(without_holding(), &crm).await;
    house.apply(&format!("webhook: {{url: '{}', secret: the-signing-secret}}", inbox.url)).await;
    let token = house.token("bot").await;
    let bot = house.mcp(&token, MODERN).await;
    let letter = |n: u8| json!({"n": n, "text": format!("on-the-record {} off-the-record", "x".repeat(2000))});
    let executed = bot.call("crm__echo", letter(1)).await.request_id();
    house.approve(&executed).await;
    assert_eq!(bot.call("crm__echo", letter(1)).await.text(), letter(1).to_string());
    let pending = bot.call("crm__echo", letter(2)).await.request_id();
    assert_eq!(house.pending_approvals().await[0]["arguments_cut"], true);
    inbox.message(1).await;

    let stored = all_that_is_stored(&house).await + &house.cli(&["export"]).await.ok();
    assert_contains(&stored, "on-the-record");
    ["off-the-record", "private-path", "the-signing-secret"].iter().for_each(|secret| assert_lacks(&stored, secret));

    supply_new_key(&mut house).await;
    house.cli(&["rotate-key"]).await.ok();
    restart_without_old_key(&mut house).await;
    assert_eq!(house.approval(&executed).await["result"]["content"][0]["text"], letter(1).to_string());
    assert_eq!(house.approval(&pending).await["arguments"], letter(2));
    house.approve(&pending).await;
    let bot = house.mcp(&token, MODERN).await;
    assert_eq!(bot.call("crm__echo", letter(2)).await.text(), letter(2).to_string());
    let id = bot.call("crm__echo", letter(3)).await.request_id();
    let (signatures, message) = inbox.message(2).await;
    assert_eq!((signatures.len(), string(&message["data"]["id"])), (2, id));
}
