//! Each agent's rate and concurrency.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

async fn house_with(crm: &Fixture, limits: &str) -> TestHouse {
    let config = format!("agents: {{bot: {limits}, other: {limits}}}\npolicies: {{open: {{allow: ['*']}}}}");
    TestHouse::builder().upstream("crm", crm).config(&config).start().await
}

#[tokio::test]
async fn the_rate_limit_belongs_to_the_agent_and_holds_for_calls_at_once() {
    let crm = Fixture::http().await;
    let house = house_with(&crm, "{calls_per_minute: 5}").await;
    let bot = house.agent("bot").await;

    join_all((0..20).map(|_| bot.call("crm__echo", "{}"))).await;
    assert_eq!(crm.calls().len(), 5);

    let with_new_token = house.agent("bot").await.call("crm__echo", "{}").await;
    assert_contains(with_new_token.refused("rate_limited"), "5 calls a minute");
    let wait = with_new_token.result()["_meta"]["gatehouse/refusal"]["retry_after_seconds"].as_u64().unwrap();
    assert!((1..=61).contains(&wait));
    house.agent("other").await.call("crm__echo", "{}").await.text();
}

#[tokio::test]
async fn refusals_for_a_limit_fold_into_counted_entries() {
    let crm = Fixture::http().await;
    let house = house_with(&crm, "{calls_per_minute: 1}").await;
    let bot = house.agent("bot").await;
    bot.call("crm__echo", "{}").await.text();

    let began = std::time::Instant::now();
    for _ in 0..50 {
        bot.call("crm__echo", "{}").await.refused("rate_limited");
    }
    let seconds = began.elapsed().as_secs() as usize;

    let counts = async || -> Vec<u64> {
        let entries = house.entries("tool.run.denied").await;
        entries.iter().map(|entry| entry["details"]["count"].as_u64().unwrap()).collect()
    };
    until("every refusal is counted", async || counts().await.iter().sum::<u64>() == 50).await;
    assert!(counts().await.len() <= seconds + 2);
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn a_stop_records_the_refusals_that_wait_to_be_folded() {
    let crm = Fixture::http().await;
    let mut house = house_with(&crm, "{calls_per_minute: 1}").await;
    let bot = house.agent("bot").await;
    join_all((0..11).map(|_| bot.call("crm__echo", "{}"))).await;

    house.restart().await;

    let entries = house.entries("tool.run.denied").await;
    assert_eq!(entries.iter().map(|entry| entry["details"]["count"].as_u64().unwrap()).sum::<u64>(), 10);
}

#[tokio::test]
async fn denied_calls_use_up_none_of_the_rate() {
    let crm = Fixture::http().await;
    let house = house_with(&crm, "{calls_per_minute: 1}").await;
    let bot = house.agent("bot").await;

    for _ in 0..3 {
        bot.call("crm__echo", "[]").await.refused("invalid_arguments");
    }

    assert_eq!(bot.call("crm__echo", "{}").await.text(), "{}");
}

#[tokio::test]
async fn the_default_is_64_calls_at_once() {
    let crm = Fixture::stdio().await;
    let house = house_with(&crm, "{}").await;
    let bot = house.agent("bot").await;
    let held: Vec<_> = (0..64).map(|n| bot.start_call("crm__hold", json!({"n": n}))).collect();
    crm.until_called(64).await;

    assert_contains(bot.call("crm__echo", "{}").await.refused("too_many_calls"), "64 calls at once");
    house.agent("other").await.call("crm__echo", "{}").await.text();

    crm.release();
    for (n, call) in held.into_iter().enumerate() {
        assert_eq!(call.await.unwrap().text(), json!({"n": n}).to_string());
    }
}

#[tokio::test]
async fn a_slot_is_free_by_the_time_its_call_has_ended_in_any_way() {
    let crm = Fixture::http().await;
    crm.offer(&["echo", "hold", "crash"]).on("crash", Act::Crash);
    let house = house_with(&crm, "{concurrent_calls: 1}").await;
    let bot = house.agent("bot").await;

    let abandoned = bot.start_call("crm__hold", "{}");
    crm.until_called(1).await;
    abandoned.abort();
    until("the call is cancelled", async || house.outcomes().await == ["cancelled"]).await;

    for _ in 0..10 {
        bot.call("crm__crash", "{}").await.refused("outcome_unknown");
        bot.call("crm__echo", "{}").await.text();
    }
}
