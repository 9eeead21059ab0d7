//! Agents' tokens.

use base64::prelude::*;
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};

use crate::support::*;

fn claims_of(token: &str) -> Value {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}

fn unsigned(algorithm: &str, claims: &Value) -> String {
    let parts = [&json!({"typ": "JWT", "alg": algorithm}), claims];
    parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
}

fn signed(key: &SigningKey, claims: &Value) -> String {
    let text = unsigned("EdDSA", claims);
    format!("{text}.{}", BASE64_URL_SAFE_NO_PAD.encode(key.sign(text.as_bytes()).to_bytes()))
}

/// The shortest life of a token is a minute, so one that expires sooner has to be signed here.
async fn signing_key_of(house: &TestHouse) -> SigningKey {
    let rows = house.rows("SELECT ciphertext FROM signing_keys WHERE purpose = 'tokens'").await;
    let ciphertext: String = rows[0].try_get_by_index(0).unwrap();
    let plain = fernet::Fernet::new(&house.master_key()).unwrap().decrypt(&ciphertext).unwrap();
    SigningKey::from_bytes(&hex::FromHex::from_hex(&plain[plain.len() - 64..]).unwrap())
}

async fn call_with(house: &TestHouse, token: &str) -> Reply {
    house.mcp(token, MODERN).await.call("crm__echo", "{}").await
}

#[tokio::test]
async fn a_token_names_its_agent_and_lasts_a_year_unless_told_otherwise() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let agent = house.admin().named("/agents", "bot").await;
    let lifetime = |claims: &Value| claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap();

    let claims = claims_of(&house.cli(&["agent", "token", "bot"]).await.ok());
    let brief = claims_of(&house.cli(&["agent", "token", "bot", "--ttl-minutes", "5"]).await.ok());

    assert_eq!(claims["agent_id"], agent["id"]);
    assert_eq!(claims["org_id"], agent["organization"]["id"]);
    assert_eq!(claims["env_id"], agent["environment"]["id"]);
    assert_eq!((lifetime(&claims), lifetime(&brief)), (365 * 24 * 3600, 300));
}

#[tokio::test]
async fn a_token_in_use_stops_working_when_it_expires() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let (key, mut claims) = (signing_key_of(&house).await, claims_of(&house.token("bot").await));
    call_with(&house, &signed(&key, &claims)).await.text();

    claims["exp"] = (claims["iat"].as_i64().unwrap() + 2).into();
    let brief = house.rest(&signed(&key, &claims));
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
    until("the token expires", async || brief.post("//mcp", &ping).await.status == 401).await;

    assert_eq!(call_with(&house, &signed(&key, &claims)).await.rpc_error(401, -32600), "the token has expired");
}

#[tokio::test]
async fn a_revocation_holds_for_the_next_call_and_after_a_restart() {
    let crm = Fixture::http().await;
    let mut house = TestHouse::serving(&crm).await;
    let (revoked, kept) = (house.token("bot").await, house.token("bot").await);
    let session = house.mcp(&revoked, LEGACY).await;
    session.call("crm__echo", "{}").await.text();

    house.cli(&["agent", "revoke", "bot", claims_of(&revoked)["jti"].as_str().unwrap()]).await.ok();

    assert_eq!(session.call("crm__echo", "{}").await.rpc_error(401, -32600), "the token was revoked");
    house.restart().await;
    call_with(&house, &revoked).await.expect(401);
    assert_eq!(crm.calls().len(), 1);
    call_with(&house, &kept).await.text();
}

#[tokio::test]
async fn a_revocation_on_another_replica_holds_for_the_next_call() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let token = house.token("bot").await;
    call_with(&house, &token).await.text();

    if is_postgres() {
        let replica = TestHouse::builder().env("DATABASE_URL", &house.env["DATABASE_URL"]).start().await;
        call_with(&replica, &token).await.text();
        replica.cli(&["agent", "revoke", "bot"]).await.ok();
    } else {
        // SQLite has no replicas, so this writes what one would.
        let revoke = "UPDATE agent_tokens SET revoked_at = 1;
            UPDATE audit_heads SET configuration_version = configuration_version + 1";
        house.sql(revoke).await;
    }
    let calls_before = crm.calls().len();

    assert_eq!(call_with(&house, &token).await.rpc_error(401, -32600), "the token was revoked");
    assert_eq!(crm.calls().len(), calls_before);
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn a_token_ends_with_its_agent_and_does_not_pass_to_a_namesake() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let token = house.token("bot").await;

    house.apply("agents: {bot: {enabled: false}}").await;
    assert_contains(call_with(&house, &token).await.rpc_error(401, -32600), "disabled");
    house.apply("agents: {bot: {}}").await;
    call_with(&house, &token).await.text();

    house.cli(&["agent", "remove", "bot"]).await.ok();
    house.cli(&["agent", "add", "bot", "--allow", "*"]).await.ok();
    call_with(&house, &token).await.expect(401);
}

#[tokio::test]
async fn a_forged_or_missing_token_opens_nothing() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let token = house.token("bot").await;
    call_with(&house, &token).await.text();
    let (claims, signature) = (claims_of(&token), token.rsplit_once('.').unwrap().1);
    let mut prolonged = claims.clone();
    prolonged["exp"] = 9_999_999_999_i64.into();

    for forged in [
        format!("{}.{signature}", unsigned("EdDSA", &prolonged)),
        format!("{}.", unsigned("none", &claims)),
        format!("{}.{signature}", unsigned("HS256", &claims)),
        signed(&SigningKey::from_bytes(&[7; 32]), &claims),
        token[..token.len() - 2].into(),
        "not-a-token".into(),
    ] {
        let reply = call_with(&house, &forged).await;
        assert_eq!(reply.status, 401, "{forged}");
        assert_contains(reply.header("www-authenticate").unwrap(), "invalid_token");
    }
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
    house.anonymous().post(&format!("//mcp?access_token={token}"), ping).await.expect(401);
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn a_token_does_only_what_its_scopes_say() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let tokens = format!("/agents/{}/tokens", house.admin().id_of("/agents", "bot").await);
    let issued = house.admin().post(&tokens, json!({"scopes": ["mcp:tools"]})).await.expect(201);
    let lister = house.mcp(issued["token"].as_str().unwrap(), MODERN).await;

    assert_eq!(lister.tools().await, ["crm__echo", "crm__hold"]);
    let refused = lister.call("crm__echo", "{}").await;
    assert_eq!(refused.status, 403);
    assert_contains(refused.header("www-authenticate").unwrap(), r#"error="insufficient_scope", scope="mcp:run""#);
    lister.http.post("/runs/execute", json!({"tool": "crm/echo"})).await.expect(403);
    assert!(crm.calls().is_empty());
}
