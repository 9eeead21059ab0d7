//! Each of the four budgets stops the next call.

use futures_util::future::join_all;

use super::vendor::*;
use super::*;

const TWO_AGENTS: &str = "agents: {bot: {monthly_budget_usd: 1}, other: {}}\npolicies: {open: {allow: ['*']}}";

/// How many of these calls in parallel ran. The budget must have refused the rest.
async fn burst(agents: &[&Mcp], each: usize, whose: &str) -> usize {
    let replies = join_all(agents.iter().flat_map(|agent| (0..each).map(|_| agent.call("crm__echo", "{}")))).await;
    let (refused, ran): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.result()["isError"] == true);
    refused.iter().for_each(|reply| assert_contains(reply.refused("budget_exceeded"), whose));
    ran.len()
}

async fn limit_organization(house: &TestHouse, dollars: Value) {
    let path = format!("/orgs/{}", house.admin().id_of("/orgs", "default").await);
    house.admin().patch(&path, json!({"monthly_budget_usd": dollars})).await.expect(200);
}

#[tokio::test]
async fn a_runs_budget_spans_its_steps_and_a_steps_is_its_own() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    set_price(&house, json!({"tool": "crm/echo", "cost_per_call": 0.3})).await;
    let usage = json!({"usage": {"inputTokens": 90, "outputTokens": 10}});
    let mut script: Vec<_> = (0..3).map(|n| with(calls("crm/echo", json!({"n": n})), usage.clone())).collect();
    script.push(says("Done."));
    let [first, second] = ["first", "second"].map(|id| step(id, &["crm/echo"], &script));

    for (number, (is_of_run, limit, amount, sent)) in [
        (true, "maxCostUsd", json!(1.3), 4),
        (true, "maxTokens", json!(450), 4),
        (true, "maxToolCalls", json!(5), 5),
        (true, "maxSteps", json!(9), 4),
        (false, "maxCostUsd", json!(0.7), 5),
        (false, "maxTokens", json!(150), 4),
        (false, "maxToolCalls", json!(1), 4),
    ]
    .into_iter()
    .enumerate()
    {
        let budget = json!({"budget": {limit: amount}});
        let (top, own, whose) = if is_of_run { (budget, json!({}), "run") } else { (json!({}), budget, "step second") };
        let source =
            plan(with(top, json!({"name": format!("job-{number}")})), &[first.clone(), with(second.clone(), own)]);
        let before = crm.calls().len();
        let run = run_until(&house, &source, "failed").await;
        assert_ended_for(&run, "budget_exceeded", &format!("The {whose} has reached its budget's {limit}."));
        assert_eq!(crm.calls().len() - before, sent, "{whose} {limit}");
    }
}

#[tokio::test]
async fn a_timeout_ends_a_call_to_a_tool_or_to_a_model() {
    let (crm, vendor) = (Fixture::http().await, Vendor::start([]).await);
    let house = vendor.behind("anthropic").upstream("crm", &crm).start().await;
    let holding = step("wait", &["crm/hold"], &[calls("crm/hold", json!({})), says("Done.")]);
    for (name, step) in [("tool", holding), ("model", thinking("wait", "m", &[]))] {
        let source = plan(json!({"name": name, "budget": {"timeoutSeconds": 1}}), &[step]);
        assert_ended_for(&run_until(&house, &source, "failed").await, "budget_exceeded", "timeoutSeconds");
    }
}

#[tokio::test]
async fn an_agents_month_stops_parallel_calls_at_the_last_that_fits() {
    let crm = Fixture::http().await;
    let mut house = TestHouse::builder().upstream("crm", &crm).config(TWO_AGENTS).start().await;
    set_price(&house, json!({"tool": "crm/echo", "cost_per_call": 0.15})).await;
    assert_eq!(burst(&[&house.agent("bot").await], 30, "agent's budget of $1.000000").await, 6);
    assert_eq!(crm.calls().len(), 6);

    house.restart().await;
    let bot = house.agent("bot").await;
    assert_eq!(burst(&[&bot], 1, "$0.900000 is spent").await, 0);
    assert_eq!(burst(&[&house.agent("other").await], 10, "").await, 10);
    house.sql("UPDATE budget_months SET month = month - 1").await;
    assert_eq!(burst(&[&bot], 1, "").await, 1);
}

#[tokio::test]
async fn reported_usage_stops_even_a_first_burst_where_calls_in_turn_would_stop() {
    let crm = Fixture::http().await;
    // $0.30 at the list price, so the fourth call passes the dollar.
    crm.on("echo", reporting(json!({"input_tokens": 150_000, "output_tokens": 0, "model": "claude-sonnet-5-6"})));
    let house = TestHouse::builder().upstream("crm", &crm).config(TWO_AGENTS).start().await;
    assert_eq!(burst(&[&house.agent("bot").await], 30, "agent's budget").await, 4);
    assert_eq!(house.admin().get("/costs").await.expect(200)["spent_this_month"], "1.200000");
}

#[tokio::test]
async fn an_organizations_month_stops_all_its_callers_and_their_models() {
    let (crm, vendor) = (Fixture::http().await, Vendor::start([]).await);
    let house = vendor.behind("anthropic").upstream("crm", &crm).config(TWO_AGENTS).start().await;
    set_price(&house, json!({"tool": "crm/echo", "cost_per_call": 0.1})).await;
    let (bot, other) = (house.agent("bot").await, house.agent("other").await);
    assert_eq!(burst(&[&other], 2, "").await, 2);

    limit_organization(&house, json!(0.7)).await;
    assert_eq!(burst(&[&bot, &other], 15, "organization's budget of $0.700000").await, 5);
    let run = run_until(&house, &plan(json!({}), &[thinking("think", "claude-sonnet-5-6", &[])]), "failed").await;
    assert_ended_for(&run, "budget_exceeded", "organization's budget");
    assert!(vendor.asked().is_empty());

    limit_organization(&house, Value::Null).await;
    assert_eq!(burst(&[&other], 1, "").await, 1);
}

#[tokio::test]
async fn runs_in_parallel_reserve_what_their_models_may_cost() {
    let vendor = Vendor::start([]).await;
    let house = vendor.behind("anthropic").start().await;
    // An answer of 4,096 tokens would cost four cents.
    limit_organization(&house, json!(0.1)).await;
    let source = plan(json!({}), &[thinking("think", "claude-sonnet-5-6", &[])]);
    publish(&house, &source).await;
    let admin = house.admin();
    join_all((0..8).map(|_| admin.post("/plan-runs", json!({"plan": "job"})))).await;
    until("the rest have failed", async || admin.list("/plan-runs?status=failed").await.len() == 5).await;
    vendor.until_asked(3).await;
    assert_eq!(vendor.asked().len(), 3);
}

#[tokio::test]
async fn a_request_in_words_is_refused_with_the_code_that_a_call_would_get() {
    let never_asked = Fixture::http().await;
    let provider = json!({"type": "anthropic", "url": never_asked.url()});
    let house = TestHouse::builder().config(&format!("providers: {{anthropic: {provider}}}")).start().await;
    let refusal = async || house.admin().post("//v1/agent/run", json!({"request": "Hello"})).await.expect(403);

    limit_organization(&house, json!(0)).await;
    assert_eq!(refusal().await["code"], "budget_exceeded");
    let switch = format!("/orgs/{}/halt", house.admin().id_of("/orgs", "default").await);
    house.admin().post(&switch, "{}").await.expect(200);
    assert_eq!(refusal().await["code"], "halted");
}

#[tokio::test]
async fn a_call_counts_once_when_its_replica_returns_after_another_gave_up_on_it() {
    if !is_postgres() {
        return;
    }
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    set_price(&house, json!({"tool": "crm/hold", "cost_per_call": 0.25})).await;
    let call = house.agent("bot").await.start_call("crm__hold", "{}");
    crm.until_called(1).await;
    let signal = |name: &str| {
        let kill = format!("kill -{name} {}", house.pid());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    };
    let counted = async |by: &TestHouse| {
        let costs = by.admin().get("/costs").await.expect(200);
        ["total_runs", "successful_runs", "total_cost", "spent_this_month"].map(|key| costs[key].to_string()).join(" ")
    };

    signal("STOP");
    // Long enough for the frozen process to doubt its lease. The other is spared the rest of the wait.
    tokio::time::sleep(std::time::Duration::from_millis(10_500)).await;
    house.sql("UPDATE instances SET lease_ends_at = 0").await;
    let replica = TestHouse::builder().env("DATABASE_URL", &house.env["DATABASE_URL"]).start().await;
    until("the replica gives up on the call", async || replica.outcomes().await == ["unknown"]).await;
    assert_eq!(counted(&replica).await, r#"1 0 0.25 "0.250000""#);
    signal("CONT");
    crm.release();
    call.await.unwrap().text();

    assert_eq!(counted(&house).await, r#"1 1 0.25 "0.250000""#);
    assert_eq!(house.outcomes().await, ["succeeded"]);
    house.assert_chain_verifies().await;
}
