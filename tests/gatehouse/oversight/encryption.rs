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

/// Ends with a gateway that has only the new key.
async fn rotate_key(house: &mut TestHouse) {
    if let Some(keys) = house.env.get_mut("SECRETSTORE_FERNET_KEY") {
        *keys = format!("{NEW_MASTER_KEY},{keys}");
        house.restart().await;
        house.env.insert("SECRETSTORE_FERNET_KEY".into(), NEW_MASTER_KEY.into());
    }
    house.cli(&["rotate-key"]).await.ok();
    house.restart().await;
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

    rotate_key(&mut house).await;
    assert_eq!(house.approval(&executed).await["result"]["content"][0]["text"], letter(1).to_string());
    assert_eq!(house.approval(&pending).await["arguments"], letter(2));
    house.approve(&pending).await;
    let bot = house.mcp(&token, MODERN).await;
    assert_eq!(bot.call("crm__echo", letter(2)).await.text(), letter(2).to_string());
    let id = bot.call("crm__echo", letter(3)).await.request_id();
    let (signatures, message) = inbox.message(2).await;
    assert_eq!((signatures.len(), string(&message["data"]["id"])), (2, id));
}
