//! The index and the summaries give what reading every row gives.

use super::*;

const COPIES: i64 = 14_000;

/// Three indexed blocks and a tail. Entry `n` of the copies has the target `t/(n % 7)`, except that every thousandth
/// has `t/rare`, and every third is denied. Gives the sequence before the first.
async fn long_chain() -> (TestHouse, i64) {
    let house = TestHouse::serving(&Fixture::http().await).await;
    house.agent("bot").await.call("crm__echo", "{}").await.text();
    let start = house.entries("tool.run.success").await[0]["id"].as_i64().unwrap();
    let same = "organization_id, version, environment_id, time, caller_id, subject, actor, payload_digest, hash";
    house
        .sql(&format!(
            "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {COPIES})
            INSERT INTO audit_entries (sequence, target, action, decision, {same})
            SELECT n + {start}, CASE WHEN n % 1000 = 0 THEN 't/rare' ELSE 't/' || (n % 7) END,
                CASE WHEN n % 3 = 0 THEN 'copy.denied' ELSE 'copy_run' END, CASE WHEN n % 3 = 0 THEN 'deny' END, {same}
            FROM copies, audit_entries WHERE sequence = {start};
            UPDATE audit_heads SET sequence = sequence + {COPIES}"
        ))
        .await;
    let is_indexed = async || !house.rows("SELECT 1 FROM audit_postings WHERE block = 2").await.is_empty();
    until("the full blocks are indexed", is_indexed).await;
    (house, start)
}

#[tokio::test]
async fn filters_find_the_same_in_indexed_blocks_and_in_the_tail() {
    let (house, start) = long_chain().await;
    let bot = house.admin().id_of("/agents", "bot").await;
    type Passes = fn(i64) -> bool;
    let cases: [(String, Passes); 7] = [
        ("tool=t/rare".into(), |n| n % 1000 == 0),
        ("tool=t/rare&decision=deny".into(), |n| n % 3000 == 0),
        (format!("tool=t/3&action=copy_run&caller_id={bot}"), |n| n % 7 == 3 && n % 1000 != 0 && n % 3 != 0),
        ("action=copy.*".into(), |n| n % 3 == 0),
        ("action=copy*".into(), |_| true),
        ("action=copy_run&decision=deny".into(), |_| false),
        ("target=RAR&decision=deny".into(), |n| n % 3000 == 0),
    ];
    for (filter, passes) in cases {
        let expected: Vec<_> = (1..=COPIES).rev().filter(|n| passes(*n)).map(|n| n + start).collect();
        let page = async |place: String| {
            let page = house.admin().get(&format!("/audit?{filter}&page_size=300&{place}")).await.expect(200);
            assert_eq!(page["count"], expected.len().min(10_000), "{filter}");
            let ids = page["results"].as_array().unwrap().iter().map(|entry| entry["id"].as_i64().unwrap());
            (ids.collect::<Vec<_>>(), page["next"].is_string())
        };
        let first_of = |rest: Vec<i64>| (rest.iter().copied().take(300).collect(), rest.len() > 300);
        for before in [20_000, 12_289, 12_288, 8191, 4096, 4095, 301] {
            let older = expected.iter().copied().filter(|sequence| *sequence < before).collect();
            assert_eq!(page(format!("before={before}")).await, first_of(older), "{filter} before {before}");
        }
        for number in [2, 34, 35, 47, 48] {
            let later = expected.iter().copied().skip((number - 1) * 300).collect();
            assert_eq!(page(format!("page={number}")).await, first_of(later), "{filter}, page {number}");
        }
    }
}

#[tokio::test]
async fn verify_tells_of_an_index_that_hides_entries() {
    let crm = Fixture::http().await;
    let config = "agents: {bot: {calls_per_minute: 10000}}\npolicies: {open: {allow: ['*']}}";
    let house = TestHouse::builder().upstream("crm", &crm).config(config).start().await;
    let bot = house.agent("bot").await;
    for _ in 0..41 {
        futures_util::future::join_all((0..50).map(|_| bot.call("crm__echo", "{}"))).await;
    }
    let is_indexed = async || !house.rows("SELECT 1 FROM audit_postings").await.is_empty();
    until("the full block is indexed", is_indexed).await;
    house.assert_chain_verifies().await;

    let forgeries = ["UPDATE audit_postings SET places = substr(places, 1, 2)", "UPDATE audit_postings SET block = 7"];
    for forgery in forgeries {
        house.sql(forgery).await;
        let verification = house.admin().post("/audit/verify", "{}").await.expect(200);
        assert_eq!(
            (&verification["valid"], &verification["flaws"][0]["kind"]),
            (&json!(false), &json!("index_mismatch"))
        );
    }

    house.sql("DELETE FROM audit_postings").await;
    until("the block is indexed anew", is_indexed).await;
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn cost_reports_are_the_same_once_past_days_are_summed() {
    let mut house = TestHouse::serving(&Fixture::http().await).await;
    house.agent("bot").await.call("crm__echo", "{}").await.text();
    house.stop().await;
    house
        .sql(
            "WITH RECURSIVE ago(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM ago WHERE n < 200)
            INSERT INTO usage_days
            SELECT organization_id, day - (n + 1) / 2, environment_id, caller_id, CASE WHEN n % 2 = 0 THEN 't/' || (n % 3) ELSE '' END,
                'model' || (n % 5), CASE WHEN n % 4 = 0 THEN 'step:job/a@default/dev' ELSE subject END, n, n - 1, n, 2 * n, 0, n, 0, 7
            FROM ago, usage_days",
        )
        .await;
    house.start().await;
    let is_summed = "SELECT 1 FROM usage_summaries WHERE days = 1 AND day + 1 = (SELECT MAX(day) FROM usage_days)";
    until("yesterday is summed", async || !house.rows(is_summed).await.is_empty()).await;
    let reports = async || {
        let mut reports = Vec::new();
        for days in (1..=18).chain([90, 366]) {
            for route in ["trend", "by_agent", "by_environment", "by_model", "by_tool", "by_plan"] {
                reports.push(house.admin().list(&format!("/costs/{route}?days={days}")).await);
            }
        }
        reports
    };
    let from_summaries = reports().await;
    assert_eq!(house.admin().get("/costs?days=11").await.expect(200)["total_runs"], 1 + (1..=20).sum::<i64>());

    house.sql("DELETE FROM usage_summaries").await;

    assert!(reports().await == from_summaries);
}
