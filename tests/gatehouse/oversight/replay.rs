//! A draft policy is tried on the recorded calls.

use serde_json::json;

use super::*;

const LIVE: &str = "agents: {bot: {}}\npolicies: {rules: {allow: [echo], approve: [hold]}}";

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn summary(calls: u64, changed: u64, uncertain_calls: u64, uncertain_changed: u64) -> Value {
    json!({"summary": {
        "calls": calls, "changed": changed, "uncertain_calls": uncertain_calls, "uncertain_changed": uncertain_changed,
    }})
}

#[tokio::test]
async fn it_lists_each_change_counts_cut_and_redacted_calls_apart_and_changes_nothing() {
    let crm = Fixture::http().await;
    crm.offer(&["echo", "hold", "drop"]);
    let spec = crm.spec_with(json!({"headers": {"X-Api-Key": "a-stored-credential"}}));
    let house = without_holding().connection("crm", spec).config(LIVE).start().await;
    let bot = house.agent("bot").await;
    for (sum, note) in [(5, ""), (500, ""), (5, "a-stored-credential"), (500, &"x".repeat(2000))] {
        bot.call("crm__echo", json!({"sum": sum, "note": note})).await.text();
    }
    let id = bot.call("crm__hold", "{}").await.request_id();
    crm.on("hold", Act::Echo);
    house.approve(&id).await;
    bot.call("crm__hold", "{}").await.text();
    bot.call("crm__drop", "{}").await.refused("policy_denied");
    bot.call("crm__nothing", "{}").await.rpc_error(200, -32602);

    let too_much = json!({"effect": "deny", "tool": "echo", "when": "args.sum > 100"});
    let draft = json!({"policies": {"rules": {"allow": ["echo", "hold"], "approve": ["drop"], "rules": [too_much]}}});
    house.write("draft.yaml", &draft.to_string());
    let before = house.cli(&["export"]).await.ok();
    let printed = lines(&house.cli(&["policy", "replay", "draft.yaml", "--json"]).await.ok());
    let (last, changes) = printed.split_last().unwrap();
    let gist = |line: &Value| json!(["tool", "was", "would_be", "uncertain"].map(|key| &line["change"][key]));
    assert_eq!(
        changes.iter().map(gist).collect::<Value>(),
        json!([
            ["crm/echo", "allow", "deny", false],
            ["crm/echo", "allow", "deny", true],
            ["crm/hold", "approve", "allow", false],
            ["crm/drop", "deny", "approve", false],
        ])
    );
    assert_eq!(*last, summary(4, 3, 2, 1));

    let words = house.cli(&["policy", "replay", "draft.yaml"]).await.ok();
    for part in ["allow -> deny  agent:bot@default/dev  crm/echo", "3 of 4 decisions would change", "Another 2 calls"] {
        assert_contains(&words, part);
    }
    let mut answered = lines(&house.rest(&house.key("analyst").await).post("/policies/replay", &draft).await.body);
    answered.retain(|line| line.get("progress").is_none());
    assert_eq!(answered, printed);
    for outsider in [house.rest(&house.key("viewer").await), bot.http.clone()] {
        outsider.post("/policies/replay", &draft).await.expect(403);
    }
    assert_eq!((house.cli(&["export"]).await.ok(), crm.calls().len()), (before, 5));
}

#[tokio::test]
async fn since_and_prune_narrow_it_and_a_bad_draft_names_its_line() {
    let crm = Fixture::http().await;
    let house = TestHouse::builder().upstream("crm", &crm).config(LIVE).start().await;
    let bot = house.agent("bot").await;
    bot.call("crm__echo", "{}").await.text();
    let between = jiff::Timestamp::now().to_string();
    bot.call("crm__echo", "{}").await.text();

    house.write("draft.yaml", "policies: {another: {allow: [hold]}}");
    let replay = async |options: &[&str]| {
        lines(&house.cli(&[&["policy", "replay", "draft.yaml", "--json"], options].concat()).await.ok()).pop().unwrap()
    };
    assert_eq!(replay(&[]).await, summary(2, 0, 0, 0));
    assert_eq!(replay(&["--prune"]).await, summary(2, 2, 0, 0));
    assert_eq!(replay(&["--prune", "--since", &between]).await, summary(1, 1, 0, 0));
    assert_eq!(replay(&["--since", "2999-01-01T00:00:00Z"]).await, summary(0, 0, 0, 0));

    house.write("bad.yaml", "policies:\n  bad:\n    rules:\n      - {effect: deny, tool: echo, when: 'args.'}");
    assert_contains(&house.cli(&["policy", "replay", "bad.yaml"]).await.error(), "line 4");
}

#[tokio::test]
async fn a_deleted_agents_calls_are_judged_under_its_name() {
    let crm = Fixture::http().await;
    let house = TestHouse::builder().upstream("crm", &crm).config(LIVE).start().await;
    house.agent("bot").await.call("crm__echo", "{}").await.text();
    house.cli(&["agent", "remove", "bot"]).await.ok();

    let by_name = json!({"effect": "allow", "tool": "echo", "when": "caller.name == 'bot'"});
    let answer = house.admin().post("/policies/replay", json!({"policies": {"rules": {"rules": [by_name]}}})).await;
    assert_eq!(lines(&answer.body).pop().unwrap(), summary(1, 0, 0, 0));
}

#[tokio::test]
async fn a_long_record_is_replayed_whole_with_progress() {
    let crm = Fixture::http().await;
    let house = TestHouse::builder().upstream("crm", &crm).config(LIVE).start().await;
    house.agent("bot").await.call("crm__echo", "{}").await.text();
    until("the outcome is on the record", async || {
        !house.admin().list("/audit?action=tool.run.success").await.is_empty()
    })
    .await;
    let columns = "organization_id, version, environment_id, time, caller_id, subject, actor, action, target, \
                   payload_digest, hash, payload";
    house
        .sql(&format!(
            "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 21000)
             INSERT INTO audit_entries (sequence, {columns})
             SELECT n + (SELECT sequence FROM audit_heads), {columns} FROM copies, audit_entries WHERE action = 'tool.run';
             UPDATE audit_heads SET sequence = sequence + 21000"
        ))
        .await;

    let answered = lines(&house.admin().post("/policies/replay", "{}").await.body);
    let [first, .., latest, last] = answered.as_slice() else { panic!("{answered:?}") };
    assert!(first["progress"]["done"].as_u64().unwrap() < first["progress"]["total"].as_u64().unwrap());
    assert_eq!(latest["progress"]["done"], first["progress"]["total"]);
    assert_eq!(*last, summary(21_001, 0, 0, 0));
}
