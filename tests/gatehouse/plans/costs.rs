//! Prices, usage and the reports.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use serde_json::value::RawValue;

use super::vendor::*;
use super::*;

/// Each row's cost by its name, in billionths of a dollar, read from the digits as they were sent.
async fn costs_by(house: &TestHouse, route: &str, name: &str) -> BTreeMap<String, u64> {
    let body = house.admin().get(&format!("/costs/{route}")).await.body;
    let rows: Vec<BTreeMap<String, Box<RawValue>>> = serde_json::from_str(&body).unwrap();
    let billionths = |dollars: &str| {
        let (whole, fraction) = dollars.split_once('.').unwrap();
        format!("{whole}{fraction:0<9}").parse().unwrap()
    };
    rows.iter().map(|row| (row[name].get().trim_matches('"').into(), billionths(row["total_cost"].get()))).collect()
}

#[tokio::test]
async fn costs_match_an_independent_sum_to_the_last_digit() {
    let ai = Fixture::http().await;
    ai.offer(&["summarize", "translate", "search"])
        .on("summarize", reporting(json!({"prompt_tokens": 1237, "completion_tokens": 89, "model": "small"})))
        .on("translate", Act::Reply(json!({"content": [], "token_usage": {"input_tokens": 70_001, "output_tokens": 3, "model_name": "large"}}).to_string()));
    let config = "agents: {ann: {}, bo: {}}\npolicies: {open: {allow: ['*']}}";
    let house = TestHouse::builder().upstream("ai", &ai).config(config).start().await;
    set_price(&house, json!({"model_name": "small", "input_cost_per_1m": 0.137, "output_cost_per_1m": "0.551"})).await;
    set_price(&house, json!({"model_name": "large", "input_cost_per_1k": 0.003_001, "output_cost_per_1k": 0.015}))
        .await;
    set_price(&house, json!({"tool": "ai/search", "cost_per_call": 0.1})).await;
    set_price(&house, json!({"tool": "ai/translate", "cost_per_call": "0.000000007"})).await;
    let (summarize, translate, search) = (1237 * 137 + 89 * 551, 70_001 * 3001 + 3 * 15_000, 100_000_000);
    let (translate_fee, thought) = (7, 911 * 137 + 13 * 551);

    let (ann, bo) = (house.agent("ann").await, house.agent("bo").await);
    let work =
        [(&ann, "ai__summarize", 23), (&ann, "ai__search", 3), (&bo, "ai__translate", 11), (&bo, "ai__summarize", 7)];
    let all = work.iter().flat_map(|(agent, tool, times)| (0..*times).map(|_| agent.call(tool, "{}")));
    assert!(join_all(all).await.iter().all(|reply| reply.result()["isError"] != true));
    let usage = json!({"usage": {"inputTokens": 911, "outputTokens": 13}});
    let script = [calls("ai/search", json!({})), says("Done.")].map(|response| with(response, usage.clone()));
    let source = plan(json!({}), &[with(step("work", &["ai/search"], &script), json!({"model": "small"}))]);
    assert_eq!(run_until(&house, &source, "succeeded").await["cost_total"], "0.10026394");

    let (by_ann, by_bo, by_plan) =
        (23 * summarize + 3 * search, 11 * (translate + translate_fee) + 7 * summarize, search + 2 * thought);
    let total: u64 = by_ann + by_bo + by_plan;
    for (dimension, expected) in [
        ("agent", vec![("ann", by_ann), ("bo", by_bo), ("job/work", by_plan)]),
        (
            "tool",
            vec![
                ("ai/search", 4 * search),
                ("ai/summarize", 30 * summarize),
                ("ai/translate", 11 * (translate + translate_fee)),
            ],
        ),
        ("model", vec![("large", 11 * (translate + translate_fee)), ("small", 30 * summarize + 2 * thought)]),
        ("plan", vec![("job", by_plan)]),
        ("environment", vec![("dev", total)]),
    ] {
        let found = costs_by(&house, &format!("by_{dimension}"), &format!("{dimension}_name")).await;
        assert_eq!(found.iter().map(|(name, cost)| (name.as_str(), *cost)).collect::<Vec<_>>(), expected);
    }
    assert_eq!(costs_by(&house, "trend", "date").await.values().sum::<u64>(), total);
    let summary = house.admin().get("/costs").await;
    assert_eq!(summary.json["self_reported_tokens"], 30 * 1326 + 11 * 70_004);
    assert_eq!(total, 2_718_117_268);
    assert_contains(&summary.body, r#""total_cost":2.718117268,"#);
    assert_eq!(
        (&summary.json["total_runs"], &summary.json["total_tokens"]),
        (&json!(47), &json!(30 * 1326 + 11 * 70_004 + 2 * 924))
    );
    assert_contains(&house.cli(&["costs"]).await.ok(), "$2.718117268");
}

#[tokio::test]
async fn a_call_keeps_the_price_of_its_moment_and_a_period_holds_only_its_days() {
    let ai = Fixture::http().await;
    ai.on("echo", reporting(json!({"input_tokens": 1000, "output_tokens": 0, "model": "claude-sonnet-5-6"})));
    let house = TestHouse::serving(&ai).await;
    let (admin, bot) = (house.admin(), house.agent("bot").await);
    // The list price, then the organization's own. One that is dated ahead does not count yet.
    for (dollars, from) in [(9, "2999-01-01T00:00:00Z"), (1, "2020-01-01T00:00:00Z"), (3, "2021-01-01T00:00:00Z")] {
        let price = json!({"model_name": "claude-sonnet-5-6", "input_cost_per_1k": dollars, "output_cost_per_1k": 0, "effective_from": from});
        set_price(&house, price).await;
        // Twenty days pass, by way of days that no row has.
        house.sql("UPDATE usage_days SET day = day - 1000").await;
        house.sql("UPDATE usage_days SET day = day + 980").await;
        bot.call("crm__echo", "{}").await.result();
    }
    let costs: Vec<_> = admin.list("/runs").await.iter().rev().map(|run| string(&run["cost_total"])).collect();
    assert_eq!(costs, ["0.002000", "1.000000", "3.000000"]);
    for (days, cost) in [(7, 3.0), (30, 4.0), (90, 4.002)] {
        assert_eq!(admin.get(&format!("/costs?days={days}")).await.expect(200)["total_cost"], cost);
        assert_eq!(admin.list(&format!("/costs/trend?days={days}")).await.len(), days);
    }
    house.apply("environment: prod\nagents: {bot: {}}").await;
    assert_eq!(admin.get("/costs?environment=prod").await.expect(200)["total_runs"], 0);
}

#[tokio::test]
async fn an_unpriced_model_never_shows_as_zero() {
    let silent = with(claude_says("Hello there."), json!({"usage": null}));
    let (ai, vendor) = (Fixture::http().await, Vendor::start([claude_says("Hello."), silent]).await);
    ai.on("echo", reporting(json!({"input_tokens": 5, "output_tokens": 2, "model": "homemade"})));
    let house = vendor.behind("anthropic").upstream("ai", &ai).open_to_bot().start().await;
    let admin = house.admin();
    house.agent("bot").await.call("ai__echo", "{}").await.result();
    let source = plan(json!({}), &[thinking("work", "homemade", &[])]);
    assert_contains(&publish(&house, &source).await["advice"].to_string(), "homemade has no price");
    let run = run_until(&house, &source, "succeeded").await;

    let (summary, call) = (admin.get("/costs").await.expect(200), admin.list("/runs").await.remove(0));
    for (shown, cost, tokens) in [
        (&run, "cost_total", 1100),
        (&call, "cost_total", 7),
        (&summary, "total_cost", 1107),
        (&admin.list("/costs/by_model").await[0], "total_cost", 1107),
    ] {
        assert_eq!((shown.get(cost), &shown["unpriced_tokens"]), (Some(&Value::Null), &json!(tokens)), "{shown}");
    }
    for command in [&["costs", "--by", "model"][..], &["plan", "runs"]] {
        let table = house.cli(command).await.ok();
        assert_contains(table.lines().nth(1).unwrap(), "unpriced");
        assert_lacks(&table, "0.00");
    }
    // Nor does an answer that tells no usage.
    let untold = run_until(&house, &source, "succeeded").await;
    assert!(untold["cost_total"].is_null() && untold["unpriced_tokens"].as_u64() > Some(0), "{untold}");
}

#[tokio::test]
async fn a_price_may_begin_on_a_date() {
    let house = TestHouse::empty().await;
    let from = |start: &str| json!({"tool": "crm/echo", "cost_per_call": 1, "effective_from": start});
    let price = house.admin().post("/pricing", from("2027-02-01")).await.expect(201);
    assert_eq!(price["effective_from"], "2027-02-01T00:00:00Z");
    for start in ["2027-02-30", "2027-02-01T09:00", "soon"] {
        assert_contains(
            &string(&house.admin().post("/pricing", from(start)).await.expect(400)["error"]),
            "a date such as",
        );
    }
}

#[tokio::test]
async fn prices_are_set_listed_and_removed_from_the_command_line() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let price = |words: &str| house.cli(&[vec!["price"], words.split(' ').collect()].concat());

    price("set crm/echo --per-call 0.5").await.ok();
    price("set crm/echo --per-call 0.25").await.ok();
    price("set acme/small --input 0.137 --output 2 --cache-read 0.01 --from 2027-02-01").await.ok();
    assert_contains(&price("set small --input 1").await.error(), "--output");
    assert_contains(&price("set small --input 0.0000001 --output 1").await.error(), "six decimals");
    assert_contains(&price("set nothing --per-call 1").await.error(), "connection/tool");
    assert_contains(&price("set crm/echo").await.error(), "--per-call");
    assert_contains(&price("set crm/echo --input 1 --output 1").await.error(), "priced by the call");
    assert_contains(&price("set crm__echo --per-call 9 --from 2020-01-01").await.ok(), "but only until");
    assert_contains(&price("set crm/ecko --per-call 1").await.ok(), "no tool has this name");
    price("remove crm/ecko").await.ok();

    house.agent("bot").await.call("crm__echo", "{}").await.text();
    assert_eq!(house.admin().get("/costs").await.expect(200)["total_cost"], 0.25);
    assert_contains(&price("list").await.ok(), "0.137000");

    price("remove crm/echo").await.ok();
    assert_contains(&price("remove crm/echo").await.error(), "there is no price");
    let left = price("list --json").await.json();
    assert_eq!(left.as_array().unwrap().len(), 1);
    let terms = ["model_name", "cache_read_cost_per_1k", "effective_from"].map(|field| &left[0][field]);
    assert_eq!(terms, ["acme/small", "0.000010", "2027-02-01T00:00:00Z"]);
    price(&format!("remove {}", string(&left[0]["id"]))).await.ok();
    assert_contains(&price("list").await.ok(), "No prices");
}
