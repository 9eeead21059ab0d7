//! Rotating the master key loses no secret, token or history.

use super::*;

const VARIABLE: &str = "SECRETSTORE_FERNET_KEY";

/// Stores a secret and signs the chain, and gives a token of `bot`.
async fn furnish(house: &TestHouse, crm: &Fixture) -> String {
    let crm = crm.spec_with(json!({"headers": {"X-Key": "the-crm-secret"}}));
    let document = json!({"connections": {"crm": crm}, "agents": {"bot": {}}, "policies": {"p": {"allow": ["*"]}}});
    house.admin().post("/apply", document).await.expect(200);
    house.admin().post("/audit/checkpoints", "").await.expect(201);
    house.token("bot").await
}

async fn assert_nothing_is_lost(house: &TestHouse, crm: &Fixture, token: &str) {
    house.rest(token).post("/runs/execute", json!({"tool": "echo"})).await.expect(201);
    assert_eq!(crm.calls().pop().unwrap().headers["x-key"], "the-crm-secret");
    assert_eq!(house.admin().post("/audit/verify", "").await.expect(200)["valid"], true);
}

#[tokio::test]
async fn a_key_in_the_data_folder_is_replaced() {
    // Only SQLite keeps its key in a file, and an empty variable counts as unset.
    let mut house = TestHouse::builder().env("DATABASE_URL", "").env(VARIABLE, "").start().await;
    let crm = Fixture::http().await;
    let (token, file) = (furnish(&house, &crm).await, house.data().join("master.key"));
    let old_key = std::fs::read_to_string(&file).unwrap();

    house.cli(&["rotate-key"]).await.ok();
    assert_lacks(&std::fs::read_to_string(&file).unwrap(), old_key.trim());
    assert_nothing_is_lost(&house, &crm, &token).await;
    house.restart().await;
    assert_nothing_is_lost(&house, &crm, &token).await;

    house.stop().await;
    std::fs::write(file, old_key).unwrap();
    assert_contains(&house.serve().await.error(), "the master key is wrong");
}

#[tokio::test]
async fn a_supplied_key_is_replaced_by_way_of_both() {
    let (mut house, crm) = (TestHouse::builder().env(VARIABLE, OLD_KEY).start().await, Fixture::http().await);
    let token = furnish(&house, &crm).await;
    assert_contains(&house.cli(&["rotate-key"]).await.error(), "NEW,OLD");

    house.env.insert(VARIABLE.into(), format!("{NEW_KEY},{OLD_KEY}"));
    house.restart().await;
    assert_nothing_is_lost(&house, &crm, &token).await;
    house.cli(&["rotate-key"]).await.ok();

    house.env.insert(VARIABLE.into(), NEW_KEY.into());
    house.restart().await;
    assert_nothing_is_lost(&house, &crm, &token).await;

    house.stop().await;
    assert_contains(&house.serve().env(VARIABLE, OLD_KEY).await.error(), "the master key is wrong");
}
