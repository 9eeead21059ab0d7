//! An edge is a rule or a binding, and its review tells what the gate will do.

use super::*;

#[tokio::test]
async fn an_edge_turns_a_denied_call_into_an_allowed_one_and_an_undo_turns_it_back() {
    let (house, mut designer) = house_with("").await;
    let (bot, untouched) = (house.agent("bot").await, exported(&house).await);

    let review = designer.join(BOT, ECHO).await;
    review.says("bot calls crm/echo Denied → Allowed").says("+ bot-rules:").says("+ - crm/echo");
    bot.call("crm__echo", "{}").await.refused("policy_denied");
    assert_eq!(house.entries("policy.create").await.len(), 0);

    let done = designer.apply(review).await;
    bot.call("crm__echo", "{}").await.text();
    house.agent("other").await.call("crm__echo", "{}").await.refused("policy_denied");
    assert_eq!(designer.edges().await, [format!("allow {BOT} > {ECHO}")]);
    assert_eq!(house.entries("policy.create").await[0]["actor"], "user:admin@localhost");
    designer.join(ECHO, BOT).await.refuses("nothing would change");

    let undone = designer.undo(done).await;
    bot.call("crm__echo", "{}").await.refused("policy_denied");
    assert_eq!(exported(&house).await, untouched);
    designer.undo(undone).await;
    bot.call("crm__echo", "{}").await.text();

    let review = designer.part(&format!("allow {BOT} > {ECHO}")).await;
    review.says("Allowed → Denied");
    designer.apply(review).await;
    assert_eq!(exported(&house).await, untouched);
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn an_edge_to_a_connection_can_ask_for_approval_and_later_allow() {
    let (house, mut designer) = house_with("").await;

    let review = designer.post(&[("do", "join"), ("from", BOT), ("to", CRM), ("effect", "approve")]).await;
    review.says("crm/echo Denied → Needs approval").says("crm/hold Denied → Needs approval").says("adds later");
    designer.apply(review).await;
    assert_eq!(house.cli(&["explain", "crm/hold", "--agent", "bot", "--json"]).await.json()["decision"], "approve");

    let review = designer.join(BOT, CRM).await;
    designer.apply(review).await;
    assert_eq!(designer.edges().await, [format!("allow {BOT} > {CRM}")]);
    house.agent("bot").await.call("crm__echo", "{}").await.text();
}

#[tokio::test]
async fn an_edge_that_a_stricter_rule_beats_says_so() {
    let (house, mut designer) = house_with("policies: {guard: {deny: ['ec*'], approve: [hold]}}").await;

    designer.join(BOT, "tool:dev/crm/hold").await.says("overrules this edge").says("Still Needs approval");
    let review = designer.join(BOT, ECHO).await;
    review.says("overrules this edge").says(r#"Still Denied crm/echo is denied by the rule "guard: deny ec*""#);
    designer.apply(review).await;

    house.agent("bot").await.call("crm__echo", "{}").await.refused("policy_denied");
    let graph = designer.graph().await;
    let edge = graph["edges"].as_array().unwrap().iter().find(|edge| edge["from"] == BOT).unwrap();
    assert_contains(edge["overruled"].as_str().unwrap(), "guard: deny ec*");
}

#[tokio::test]
async fn a_review_tells_of_conditions_and_of_a_kill_switch() {
    let (house, mut designer) =
        house_with("policies: {cap: {rules: [{effect: deny, tool: echo, when: 'args.amount > 5'}]}}").await;
    let bot = house.admin().id_of("/agents", "bot").await;
    house.admin().post(&format!("/agents/{bot}/halt"), "{}").await.expect(200);

    let review = designer.join(BOT, ECHO).await;
    review.says("Denied → Allowed").says(r#"Some calls are decided by "cap: deny echo""#).says("has halted this agent");
    assert_lacks(&review.text(), "overrule");
}

#[tokio::test]
async fn binding_an_unbound_policy_shows_who_loses_it() {
    let (house, mut designer) = house_with("policies: {open: {allow: [echo], deny: [hold]}}").await;
    let (other, untouched) = (house.agent("other").await, exported(&house).await);
    designer.part("covers environment:dev > policy:dev/open").await.refuses("bound to nobody");

    let review = designer.join(BOT, "policy:dev/open").await;
    review
        .says("covers every agent now")
        .says("other calls crm/echo Allowed → Denied")
        .says("people, keys and plans' steps");
    let done = designer.apply(review).await;
    other.call("crm__echo", "{}").await.refused("policy_denied");

    designer.undo(done).await;
    other.call("crm__echo", "{}").await.text();
    assert_eq!(exported(&house).await, untouched);
}

#[tokio::test]
async fn removing_the_last_binding_turns_the_policy_off_and_turning_it_on_shows_who_gains_it() {
    let (house, mut designer) = house_with("organization_policies: {mine: {agents: [bot], allow: [echo]}}").await;
    let untouched = exported(&house).await;

    let review = designer.part(&format!("bound {BOT} > policy:mine")).await;
    review.says("also turned off").says("+ enabled: false").says("bot calls crm/echo Allowed → Denied");
    let done = designer.apply(review).await;
    house.agent("other").await.call("crm__echo", "{}").await.refused("policy_denied");

    let review = designer.post(&[("do", "switch"), ("node", "policy:mine")]).await;
    review.says("covers every agent").says("other calls crm/echo Denied → Allowed");
    designer.undo(done).await;
    assert_eq!(exported(&house).await, untouched);
}

#[tokio::test]
async fn a_shared_policy_is_not_taken_for_the_agents_own() {
    let (house, mut designer) = house_with("policies: {bot-rules: {agents: [bot, other], allow: [hold]}}").await;

    let review = designer.join(BOT, ECHO).await;
    review.says("+ bot-rules-2:");
    designer.apply(review).await;
    assert_eq!(house.agent("other").await.tools().await, ["crm__hold"]);
}

#[tokio::test]
async fn an_edge_to_a_tool_named_like_a_pattern_grants_that_tool_alone() {
    let crm = Fixture::http().await;
    crm.offer(&["*", "refund"]);
    let house = TestHouse::builder().upstream("crm", &crm).config("agents: {bot: {}}").start().await;
    let mut designer = Designer::open(&house).await;

    let review = designer.join(BOT, "tool:dev/crm/*").await;
    designer.apply(review).await;
    assert_eq!(house.agent("bot").await.tools().await.len(), 1);
    assert_eq!(designer.edges().await, [format!("allow {BOT} > tool:dev/crm/*")]);
}

#[tokio::test]
async fn a_stale_review_changes_nothing_and_is_shown_anew() {
    let (house, mut designer) = house_with("policies: {guard: {deny: [echo]}}").await;
    let review = designer.join(BOT, ECHO).await;
    review.says("Still Denied");

    house.apply("policies: {guard: {deny: [hold]}}").await;
    let again = designer.post(&review.last_form()).await;
    again.says("Something changed while you were looking").says("Denied → Allowed");
    house.agent("bot").await.call("crm__echo", "{}").await.refused("policy_denied");

    // A change that has no bearing on it leaves a review good.
    house.apply("agents: {third: {}}").await;
    let done = designer.apply(again).await;
    house.apply("policies: {bot-rules: {agents: [bot], allow: [crm/echo, crm/hold]}}").await;
    designer.post(&done.last_form()).await.refuses("has changed since");
}

#[tokio::test]
async fn a_refused_edge_says_why() {
    let (house, mut designer) = house_with("policies: {open: {agents: [bot]}}").await;
    house.apply("{environment: prod, agents: {far: {}}}").await;

    for (from, to, why) in [
        (BOT, BOT, "joined to itself"),
        (BOT, "agent:dev/other", "write a plan"),
        (BOT, "system:audit", "edges are fixed"),
        (BOT, "environment:prod", "stay in the environment"),
        (BOT, "policy:dev/open", "bound to bot already"),
        (ECHO, CRM, "call nothing"),
        ("agent:prod/far", ECHO, "is in dev, and nothing in prod"),
        (BOT, "tool:dev/crm/gone", "no node"),
    ] {
        designer.join(from, to).await.refuses(why);
    }
    designer.post(&[("do", "join"), ("from", BOT)]).await.refuses("missing field");
}

#[tokio::test]
async fn the_review_of_a_binding_names_the_resources_and_prompts_that_come_with_it() {
    let (house, mut designer) = house_with("").await;
    house.apply("policies: {docs: {agents: [other], allow_resources: ['crm/*'], deny_prompts: [crm/help]}}").await;

    designer.join(BOT, "policy:dev/docs").await.says("allow resource:crm/*; deny prompt:crm/help");
}
