//! History cannot be changed unseen: in the database, or in an export.

use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::support::*;

/// A history that ends with three calls.
async fn house_with_history() -> TestHouse {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;
    for amount in [100, 200, 300] {
        bot.call("crm__echo", json!({"amount": amount})).await.text();
    }
    house
}

/// The entries of an export, and a checkpoint of the last, which is also saved as the file `checkpoint`.
async fn export(house: &TestHouse) -> (Vec<Value>, Value) {
    let checkpoint = house.cli(&["audit", "checkpoint"]).await.json();
    house.write("checkpoint", &checkpoint.to_string());
    let chain = house.cli(&["audit", "export"]).await.ok();
    let lines = chain.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    (lines.filter(|line| line.get("checkpoint").is_none()).collect(), checkpoint)
}

/// The kinds of flaw that `audit verify` reports, with an exit status to match.
async fn flaws(house: &TestHouse, args: &[&str]) -> Vec<String> {
    let output = house.cli(&[&["audit", "verify", "--json"], args].concat()).await;
    let report: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
    let mut kinds: Vec<String> =
        report["flaws"].as_array().unwrap().iter().map(|flaw| flaw["kind"].as_str().unwrap().into()).collect();
    assert_eq!(output.is_success, kinds.is_empty());
    kinds.dedup();
    kinds
}

async fn flaws_offline(house: &TestHouse, lines: &[Value], trust: &[&str]) -> Vec<String> {
    house.write("chain", &lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    flaws(house, &[&["chain"], trust].concat()).await
}

fn micros(time: &Value) -> i64 {
    serde_json::from_value::<gatehouse_services::time::Time>(time.clone()).unwrap().0
}

/// Gives every entry the digest and hash that its contents call for, as a forger who knows the format would.
fn rebuild(entries: &mut [Value]) {
    let mut previous = vec![0; 32];
    for entry in entries {
        let digest = Sha256::digest(entry["payload"].to_string()).to_vec();
        let id = |key: &str| entry[key].as_str().map(|id| id.parse::<Uuid>().unwrap().as_bytes().to_vec());
        let text = |key: &str| entry[key].as_str().map(|text| text.as_bytes().to_vec());
        let fields = [
            Some(previous),
            Some((entry["version"].as_i64().unwrap() as i32).to_be_bytes().to_vec()),
            id("organization_id"),
            Some(entry["sequence"].as_i64().unwrap().to_be_bytes().to_vec()),
            id("environment_id"),
            Some(micros(&entry["time"]).to_be_bytes().to_vec()),
            id("caller_id"),
            text("subject"),
            text("actor"),
            text("action"),
            text("target"),
            text("decision"),
            text("rule"),
            id("run_id"),
            Some(digest.clone()),
        ];
        let mut hasher = Sha256::new();
        for field in fields {
            hasher.update(field.as_ref().map_or(u32::MAX, |bytes| bytes.len() as u32).to_be_bytes());
            hasher.update(field.unwrap_or_default());
        }
        previous = hasher.finalize().to_vec();
        entry["payload_digest"] = hex::encode(digest).into();
        entry["hash"] = hex::encode(&previous).into();
    }
}

fn checkpoint_by_a_forger(mut checkpoint: Value, last: &Value) -> Value {
    let key = SigningKey::from_bytes(&[7; 32]);
    let [organization, hash] = ["organization_id", "hash"].map(|field| last[field].as_str().unwrap());
    let statement =
        format!("gatehouse checkpoint 1 {organization} {} {hash} {}", last["sequence"], micros(&checkpoint["time"]));
    checkpoint["hash"] = hash.into();
    checkpoint["public_key"] = hex::encode(key.verifying_key()).into();
    checkpoint["signature"] = hex::encode(key.sign(statement.as_bytes()).to_bytes()).into();
    json!({"checkpoint": checkpoint})
}

fn blob(hex: &Value) -> String {
    let hex = hex.as_str().unwrap();
    if is_postgres() { format!("'\\x{hex}'") } else { format!("x'{hex}'") }
}

#[tokio::test]
async fn offline_a_checkpoint_exposes_every_kind_of_change() {
    let mut house = house_with_history().await;
    let (entries, _) = export(&house).await;
    house.kill().await;
    let call = entries.iter().position(|entry| entry["action"] == "tool.run").unwrap();
    let after = async |change: &dyn Fn(&mut Vec<Value>)| {
        let mut entries = entries.clone();
        change(&mut entries);
        flaws_offline(&house, &entries, &["--checkpoint", "checkpoint"]).await
    };

    assert!(after(&|_| {}).await.is_empty());
    assert!(after(&|entries| rebuild(entries)).await.is_empty());
    for field in ["subject", "actor", "action", "target", "decision", "rule"] {
        assert_eq!(after(&|entries| entries[call][field] = "x".into()).await, ["hash_mismatch"], "{field}");
    }
    for field in ["environment_id", "caller_id", "run_id"] {
        assert_eq!(after(&|entries| entries[call][field] = Value::Null).await, ["hash_mismatch"], "{field}");
    }
    assert_eq!(after(&|entries| entries[call]["time"] = "2020-01-01T00:00:00Z".into()).await, ["hash_mismatch"]);
    assert_eq!(after(&|entries| entries[call]["payload"]["arguments"] = json!({})).await, ["payload_mismatch"]);
    assert_eq!(after(&|entries| entries[call]["payload"] = Value::Null).await, ["payload_mismatch"]);
    assert_eq!(after(&|entries| _ = entries.remove(call)).await, ["gap"]);
    assert_eq!(after(&|entries| _ = entries.remove(0)).await, ["gap"]);
    assert_eq!(after(&|entries| entries.swap(call, call + 1)).await, ["gap"]);
    assert_eq!(after(&|entries| _ = entries.pop()).await, ["cut_off"]);
    assert_eq!(after(&Vec::clear).await, ["cut_off"]);
    let forge = |entries: &mut Vec<Value>| {
        entries[call]["payload"]["arguments"]["amount"] = 1.into();
        rebuild(entries);
    };
    assert_eq!(after(&forge).await, ["checkpoint_mismatch"]);
}

#[tokio::test]
async fn offline_only_a_key_given_apart_from_the_export_is_trusted() {
    let house = house_with_history().await;
    let (entries, checkpoint) = export(&house).await;
    let key = ["--key", checkpoint["public_key"].as_str().unwrap()];
    let mut forged = entries.clone();
    forged.last_mut().unwrap()["action"] = "tool.run.failed".into();
    rebuild(&mut forged);
    let with = |entries: &[Value], line: Value| [entries, &[line]].concat();
    let genuine = json!({"checkpoint": checkpoint});

    assert!(flaws_offline(&house, &with(&entries, genuine.clone()), &key).await.is_empty());
    assert_eq!(flaws_offline(&house, &with(&forged, genuine), &key).await, ["checkpoint_mismatch"]);
    let signed_again = with(&forged, checkpoint_by_a_forger(checkpoint.clone(), forged.last().unwrap()));
    assert_eq!(flaws_offline(&house, &signed_again, &key).await, ["unknown_key"]);
    assert_contains(&house.cli(&["audit", "verify", "chain"]).await.ok(), "all are unsigned");

    // A key cannot show that checkpoints were dropped, so the report says how much goes unsigned.
    assert!(flaws_offline(&house, &forged, &key).await.is_empty());
    let report = house.cli(&["audit", "verify", "chain", key[0], key[1]]).await.ok();
    assert_contains(&report, &format!("{} entries are unsigned", forged.len()));
}

#[tokio::test]
async fn online_an_edited_removed_or_reordered_entry_is_found() {
    let house = house_with_history().await;
    assert!(flaws(&house, &[]).await.is_empty());
    house.sql("CREATE TABLE untouched AS SELECT * FROM audit_entries").await;

    for (change, found) in [
        ("UPDATE audit_entries SET target = 'crm/other' WHERE action = 'tool.run'", "hash_mismatch"),
        ("UPDATE audit_entries SET payload = replace(payload, 'amount\":200', 'amount\":2')", "payload_mismatch"),
        ("DELETE FROM audit_entries WHERE sequence = 3", "gap"),
        (
            "UPDATE audit_entries SET sequence = -sequence WHERE sequence IN (3, 4);
             UPDATE audit_entries SET sequence = 7 + sequence WHERE sequence < 0",
            "hash_mismatch",
        ),
        ("DELETE FROM audit_entries WHERE sequence = (SELECT max(sequence) FROM audit_entries)", "cut_off"),
    ] {
        house.sql(change).await;
        assert_eq!(flaws(&house, &[]).await, [found], "{change}");
        house.sql("DELETE FROM audit_entries; INSERT INTO audit_entries SELECT * FROM untouched").await;
    }
    assert!(flaws(&house, &[]).await.is_empty());
}

#[tokio::test]
async fn online_a_rebuilt_chain_is_found_without_any_checkpoint_and_for_good() {
    let mut house = house_with_history().await;
    let (mut entries, _) = export(&house).await;
    entries[2]["actor"] = "someone else".into();
    rebuild(&mut entries);

    let rewrite = |entry: &Value| {
        format!("UPDATE audit_entries SET hash = {} WHERE sequence = {};", blob(&entry["hash"]), entry["sequence"])
    };
    house.sql(&entries.iter().map(rewrite).collect::<String>()).await;
    house
        .sql("UPDATE audit_entries SET actor = 'someone else' WHERE sequence = 3; DELETE FROM audit_checkpoints")
        .await;
    assert_eq!(flaws(&house, &[]).await, ["cut_off"]);
    house.sql(&format!("UPDATE audit_heads SET hash = {}", blob(&entries.last().unwrap()["hash"]))).await;
    assert_eq!(flaws(&house, &[]).await, ["tampering"]);

    house.token("bot").await;
    house.restart().await;
    assert_eq!(flaws(&house, &[]).await, ["tampering"]);
}

#[tokio::test]
async fn online_a_database_put_back_to_an_earlier_day_is_found_by_a_kept_checkpoint() {
    let house = house_with_history().await;
    house.assert_chain_verifies().await;
    house.sql("CREATE TABLE earlier AS SELECT * FROM audit_heads").await;
    house.token("bot").await;
    export(&house).await;

    let roll_back = "DELETE FROM audit_heads; INSERT INTO audit_heads SELECT * FROM earlier;
        DELETE FROM audit_entries WHERE sequence > (SELECT sequence FROM earlier)";
    house.sql(roll_back).await;
    assert_eq!(flaws(&house, &[]).await, ["cut_off"]);
    house.sql("DELETE FROM audit_checkpoints").await;
    assert_eq!(flaws(&house, &["--checkpoint", "checkpoint"]).await, ["cut_off"]);

    house.token("bot").await;
    assert_eq!(flaws(&house, &["--checkpoint", "checkpoint"]).await, ["checkpoint_mismatch"]);
}
