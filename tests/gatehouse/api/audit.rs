//! Searching and exporting the audit log.

use super::*;

/// Leaves one allowed call by `bot`, then one denied call by `other`.
async fn house_with_history() -> TestHouse {
    let house = TestHouse::builder()
        .upstream("crm", &Fixture::http().await)
        .config("agents: {bot: {}, other: {}}\npolicies: {p: {agents: [bot], allow: [echo]}}")
        .start()
        .await;
    house.execute("bot", "crm/echo", json!({"text": "a,\"b\"\nc"})).await.expect(201);
    house.execute("other", "crm/hold", json!({})).await.expect(400);
    house
}

#[tokio::test]
async fn filters_find_entries() {
    let house = house_with_history().await;
    let admin = house.admin();
    let entries = admin.list("/audit/?subject=agent:").await;
    let (denied, started) = (&entries[0], &entries[2]);
    assert_eq!(each(&entries, "event_type"), ["run_denied_policy", "run_succeeded", "run_started"]);
    assert_has_fields(
        started,
        "id ts organization event_data subject actor action action_field target decision rule_id context object_type details",
    );

    for (filter, expected) in [
        ("subject=AGENT:BOT@".into(), "tool.run.success tool.run"),
        ("subject=agent:&target=hold".into(), "tool.run.denied"),
        ("actor=system&target=crm/echo".into(), "tool.create"),
        ("action=tool.run".into(), "tool.run"),
        ("decision=DENY".into(), "tool.run.denied"),
        ("subject=%25".into(), ""),
        (format!("run_id={}", text(&started["run_id"])), "tool.run.success tool.run"),
        (format!("after={}&before={}", started["id"], denied["id"]), "tool.run.success"),
        (format!("decision=allow&ts_from={}", text(&started["ts"])), "tool.run"),
        (format!("decision=allow&ts_from={}", text(&denied["ts"])), ""),
        (format!("decision=deny&ts_to={}", text(&started["ts"])), ""),
        ("ts_to=2100-01-01T00:00:00Z".into(), ""),
    ] {
        let filter: String = filter;
        assert_eq!(each(&admin.list(&format!("/audit?{filter}")).await, "action").join(" "), expected, "{filter}");
    }
    for (filter, agents) in [("", "other bot"), ("status=failed", "other"), ("tool=crm/echo", "bot")] {
        assert_eq!(each(&admin.list(&format!("/runs?{filter}")).await, "agent_name").join(" "), agents);
    }
}

#[tokio::test]
async fn new_entries_do_not_shift_the_next_page() {
    let house = house_with_history().await;
    let first = house.admin().get("/audit?page_size=2").await.expect(200);

    house.admin().create("/agents", json!({"name": "latecomer"})).await;

    let second = house.admin().list(&text(&first["next"]).replacen(&house.url, "/", 1)).await;
    assert_eq!(second[0]["id"], first["results"][1]["id"].as_i64().unwrap() - 1);
}

#[tokio::test]
async fn an_export_is_the_verifiable_chain_or_the_entries_that_match() {
    let house = house_with_history().await;
    let admin = house.admin();

    house.write("chain.ndjson", &admin.get("/audit/export").await.body);
    house.write("checkpoint.json", &admin.post("/audit/checkpoints", "").await.body);
    house.cli(&["audit", "verify", "chain.ndjson", "--checkpoint", "checkpoint.json"]).await.ok();

    let lines = admin.get("/audit/export?subject=agent:").await;
    assert_eq!(lines.header("content-type"), Some("application/x-ndjson"));
    let exported: Vec<Value> = lines.body.lines().rev().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(exported, admin.list("/audit?subject=agent:").await);

    let csv = admin.get("/audit/export?format=csv&decision=allow").await;
    let [heading, row] = csv.body.lines().collect::<Vec<_>>()[..] else { panic!("{}", csv.body) };
    assert_eq!(heading, "sequence,time,environment_id,subject,actor,action,target,decision,rule,run_id,hash,details");
    assert_contains(row, ",agent:bot@default/dev,user:admin@localhost,tool.run,crm/echo,allow,");
    assert_contains(row, r#"""a,\""b\""\nc"""#);
}

#[tokio::test]
async fn a_cell_that_looks_like_a_formula_stays_text() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let names = ["=1+1", "+1", "-1", "@SUM(A1)", " =2"];
    for name in names {
        house.execute("bot", name, json!({})).await.expect(404);
    }

    let csv = house.admin().get("/audit/export?format=csv&decision=deny").await.body;
    let targets: Vec<_> = csv.lines().skip(1).map(|row| row.split(',').nth(6).unwrap()).collect();
    assert_eq!(targets, names.map(|name| format!("'{name}")));
}
