//! The queue through REST and the command line.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_rest_caller_gets_an_id_and_executes_it_once_approved() {
    let crm = Fixture::http().await;
    let house = asking(TestHouse::builder(), &crm).await;
    let bot = house.rest(&house.token("bot").await);

    let asked = bot.post("/runs/execute", r#"{"tool":"crm/echo","input":{"z":1.10,"a":2}}"#).await.expect(400);
    assert_eq!((&asked["code"], &asked["status"]), (&json!("approval_required"), &json!("pending")));
    let id = string(&asked["approval_id"]);
    assert_eq!(asked["approval_url"], format!("{}/approvals/{id}", house.url));
    let request = house.approval(&id).await;
    assert_eq!(
        [&request["requested_by"], &request["tool"], &request["status"]],
        ["agent:bot@default/dev", "crm/echo", "pending"]
    );
    let [created, expires] =
        ["created_at", "expires_at"].map(|key| string(&request[key]).parse::<jiff::Timestamp>().unwrap());
    assert_eq!(expires.duration_since(created).as_secs(), 3600);
    assert_eq!(bot.act_on(&id, "execute").await.expect(400)["code"], "approval_required");

    house.approve(&id).await;
    assert_eq!(house.approval(&id).await["status"], "approved");
    house.rest(&house.key("analyst").await).act_on(&id, "execute").await.expect(403);
    assert!(crm.calls().is_empty(), "approving sent the call");

    let ran = bot.act_on(&id, "execute").await.expect(200);
    assert_eq!(ran["content"], json!([{"type": "text", "text": r#"{"z":1.10,"a":2}"#}]));
    assert_eq!(ran["run_id"], asked["run_id"]);
    assert_contains(&bot.act_on(&id, "execute").await.body, NOTHING_RAN_AGAIN);
    house.turn_back("approvals", "delivered_at", 60).await;
    bot.act_on(&id, "execute").await.expect(409);
    assert_eq!(crm.calls().len(), 1);
    assert_eq!(
        house.actions_of_request(&id).await,
        ["approval.request", "approval.approve", "approval.execute", "tool.run.success"]
    );
    house.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn the_command_line_lists_shows_approves_executes_and_rejects() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    assert_contains(&house.cli(&["call", "crm/echo", r#"{"n":1}"#, "--agent", "bot"]).await.error(), "Nothing ran");
    let id = string(&house.cli(&["approvals", "list", "--json"]).await.json()[0]["id"]);
    let table = house.cli(&["approvals", "list"]).await.ok();
    [&id, "agent:bot", "crm/echo", r#"{"n":1}"#].iter().for_each(|part| assert_contains(&table, part));
    assert_contains(&house.cli(&["approvals", "approve", &id]).await.ok(), "approved crm/echo for agent:bot");
    assert_eq!(house.cli(&["approvals", "execute", &id]).await.ok(), r#"{"n":1}"#);

    let (bot, disguised) = (house.agent("bot").await, json!({"file": "a\u{202E}fdp.exe"}));
    let id = bot.call("crm__echo", &disguised).await.request_id();
    let shown = house.cli(&["approvals", "show", &id]).await.ok();
    assert_contains(&shown.to_lowercase(), "202e");
    assert_contains(&shown, "hidden_characters");
    assert_lacks(&(shown + &house.cli(&["approvals", "list"]).await.ok()), "\u{202E}");
    house.cli(&["approvals", "reject", &id, "-m", "That is no PDF"]).await.ok();
    assert_contains(bot.call("crm__echo", &disguised).await.refused("approval_rejected"), "That is no PDF");
    assert_contains(&house.cli(&["approvals", "approve", &id]).await.error(), "rejected already");

    assert_eq!(house.cli(&["approvals", "list", "--json"]).await.json(), json!([]));
    assert_eq!(house.cli(&["approvals", "list", "--all", "--json"]).await.json().as_array().unwrap().len(), 2);
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn a_callers_pending_requests_are_capped() {
    let crm = Fixture::http().await;
    let config = "agents: {bot: {}, other: {}}\npolicies: {rules: {approve: ['*']}}";
    let house = without_holding().upstream("crm", &crm).config(config).start().await;
    let bot = house.agent("bot").await;

    let replies = futures_util::future::join_all((0..55).map(|n| bot.call("crm__echo", json!({"n": n})))).await;
    let (asked, turned_away): (Vec<_>, Vec<_>) =
        replies.iter().enumerate().partition(|(_, reply)| reply.body.contains("approval_required"));
    assert_eq!((asked.len(), house.pending_approvals().await.len()), (50, 50));
    turned_away.iter().for_each(|(_, reply)| _ = reply.refused("too_many_approvals"));

    let (n, id) = (asked[0].0, asked[0].1.request_id());
    assert_eq!(bot.call("crm__echo", json!({"n": n})).await.request_id(), id);
    house.agent("other").await.call("crm__echo", "{}").await.request_id();
    house.admin().act_on(&id, "reject").await.expect(200);
    bot.call("crm__echo", "{}").await.request_id();
}

#[tokio::test]
async fn other_agents_and_organizations_cannot_reach_a_request() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    house.apply("agents: {other: {}}").await;
    house.apply("{organization: rival, environment: dev}").await;
    let id = house.agent("bot").await.call("crm__echo", "{}").await.request_id();
    house.approve(&id).await;

    let other = house.rest(&house.token("other").await);
    let rival = house.rest(&house.cli(&["key", "add", "boss", "--role", "admin", "--org", "rival"]).await.ok());
    for (stranger, status) in [(other, 403), (rival, 404)] {
        assert!(stranger.list("//v1/approvals").await.is_empty());
        stranger.get(&format!("//v1/approvals/{id}")).await.expect(status);
        for verb in ["approve", "reject", "execute"] {
            stranger.act_on(&id, verb).await.expect(status);
        }
    }
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_long_history_is_counted_in_part_and_paged_to_its_end() {
    let crm = Fixture::http().await;
    let house = asking(without_holding(), &crm).await;
    let id = house.agent("bot").await.call("crm__echo", "{}").await.request_id();
    house.admin().act_on(&id, "reject").await.expect(200);
    let page = async |number: u32| house.admin().get(&format!("//v1/approvals?page={number}")).await.expect(200);
    assert_eq!(page(1).await["count_is_exact"], true);

    let new_id = if is_postgres() { "gen_random_uuid()" } else { "randomblob(16)" };
    let rest = "created_at, updated_at, organization_id, environment_id, run_id, caller_id, fingerprint, request, \
                status, expires_at, verdict";
    let numbers = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 10200)";
    house
        .sql(&format!("{numbers} INSERT INTO approvals (id, {rest}) SELECT {new_id}, {rest} FROM approvals, numbers"))
        .await;
    let (mut seen, mut query) = (std::collections::HashSet::new(), Some("page_size=1000".to_owned()));
    while let Some(next) = query {
        let page = house.admin().get(&format!("//v1/approvals?{next}")).await.expect(200);
        assert_eq!((&page["count"], &page["count_is_exact"]), (&json!(10_000), &json!(false)));
        page["results"].as_array().unwrap().iter().for_each(|row| assert!(seen.insert(row["id"].to_string())));
        query = page["next"].as_str().map(|link| link.split_once('?').unwrap().1.into());
    }
    assert_eq!(seen.len(), 10_201);
}
