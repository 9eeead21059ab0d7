//! An upstream's questions, and the call that goes on after them.

use super::*;

#[tokio::test]
async fn a_client_of_either_era_answers_an_upstream_of_any_kind_within_one_run() {
    let upstreams = every_upstream().await;
    let house = TestHouse::builder().upstreams(&upstreams).config(ALL_MAY_HAVE_ALL).start().await;

    for revision in ERAS {
        let client = house.askable("bot", revision).await;
        for (name, _) in &upstreams {
            let asked = client.until_asked(&format!("{name}__ask")).await;
            assert_eq!(asked.question["params"], form("Your name?")["params"], "{revision} from {name}");
            assert_eq!(text_of(&asked.answer(filled("Ann")).await), filled("Ann").to_string());
            assert_eq!(house.story().await, ["tool.run", "tool.run.asked", "tool.run.answered", "tool.run.success"]);
        }
    }
    assert_eq!(house.outcomes().await.len(), ERAS.len() * upstreams.len());
    for (_, upstream) in upstreams.iter().filter(|(_, upstream)| upstream.era == Era::Modern) {
        let states: Vec<_> = upstream.asked("tools/call").iter().map(|params| params["requestState"].clone()).collect();
        assert_eq!(json!(states), json!([null, "the upstream's state", null, "the upstream's state"]));
    }
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn a_state_works_once_for_its_caller_and_its_call() {
    let crm = upstream(Transport::Json, Era::Modern).await;
    let house = open_house(&crm).await;
    let (bot, other) = (house.askable("bot", MODERN).await, house.askable("other", MODERN).await);
    let repeat = bot.until_asked("crm__ask").await.repeat(filled("Ann"));
    assert_lacks(&repeat.to_string(), "the upstream's state");
    let with = |key: &str, value: Value| {
        let mut params = repeat.clone();
        params[key] = value;
        params
    };

    other.ask("tools/call", repeat.clone()).await.rpc_error(200, -32602);
    let altered = format!("{}0", repeat["requestState"].as_str().unwrap());
    for forged in
        [with("name", json!("crm__echo")), with("arguments", json!({"n": 2})), with("requestState", json!(altered))]
    {
        bot.ask("tools/call", forged).await.rpc_error(200, -32602);
    }
    assert_eq!(crm.calls().len(), 1);

    let twins = futures_util::future::join_all((0..8).map(|_| bot.ask("tools/call", repeat.clone()))).await;
    assert_eq!(twins.iter().filter(|reply| reply.json["result"].is_object()).count(), 1);
    assert_eq!(crm.calls().len(), 2);
}

#[tokio::test]
async fn a_repeat_without_the_answer_is_asked_again_under_a_new_state() {
    let crm = upstream(Transport::Stdio, Era::Legacy).await;
    let house = open_house(&crm).await;
    let bot = house.askable("bot", MODERN).await;
    let mut repeat = bot.until_asked("crm__ask").await.repeat(filled("Ann"));
    let responses = std::mem::replace(&mut repeat["inputResponses"], json!({}));

    let again = bot.ask("tools/call", repeat.clone()).await;

    repeat["inputResponses"] = responses;
    bot.ask("tools/call", repeat.clone()).await.rpc_error(200, -32602);
    repeat["requestState"] = again.result()["requestState"].clone();
    assert_contains(bot.ask("tools/call", repeat).await.text(), "Ann");
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn an_approved_call_goes_on_under_its_one_approval() {
    for (revision, era) in [(MODERN, Era::Modern), (MODERN, Era::Legacy), (LEGACY, Era::Modern)] {
        let crm = upstream(Transport::Events, era).await;
        let builder = TestHouse::builder().env("GATEHOUSE_HOLD_SECONDS", "0").upstream("crm", &crm);
        let house = builder.config("agents: {bot: {}}\npolicies: {rules: {approve: ['*']}}").start().await;
        let bot = house.askable("bot", revision).await;
        let refused = bot.call("crm__ask", json!({"n": 1})).await;
        let id = refused.result()["_meta"]["gatehouse/refusal"]["approval_id"].as_str().unwrap();
        house.admin().post(&format!("//v1/approvals/{id}/approve"), "{}").await.expect(200);

        let result = bot.until_asked("crm__ask").await.answer(filled("Ann")).await;

        assert_contains(text_of(&result), "Ann");
        assert_eq!(house.admin().list("//v1/approvals").await.len(), 1);
        let story =
            "approval.request approval.approve approval.execute tool.run.asked tool.run.answered tool.run.success";
        assert_eq!(house.story().await.join(" "), story);
    }
}

#[tokio::test]
async fn an_answer_does_not_leave_once_the_call_would_no_longer_pass() {
    let changes: [&[&str]; 3] = [&["halt", "agent", "bot"], &["apply", "deny.yaml"], &["apply", "approve.yaml"]];
    for (change, (revision, era)) in
        changes.into_iter().zip([(MODERN, Era::Modern), (LEGACY, Era::Legacy), (MODERN, Era::Legacy)])
    {
        let crm = upstream(Transport::Events, era).await;
        let house = open_house(&crm).await;
        house.write("deny.yaml", "policies: {more: {deny: [ask]}}");
        house.write("approve.yaml", "policies: {more: {approve: [ask]}}");
        let asked = house.askable("bot", revision).await.until_asked("crm__ask").await;
        house.cli(change).await.ok();

        let result = asked.answer(filled("a private name")).await;

        assert_eq!(result["_meta"]["gatehouse/refusal"]["code"], "interrupted", "{change:?}: {result}");
        assert!(crm.received().iter().all(|message| !message.text.contains("a private name")));
        assert_eq!(house.story().await, ["tool.run", "tool.run.asked", "tool.run.failed"]);
    }
}

#[tokio::test]
async fn a_question_is_redacted_and_screened_and_asks_for_no_other_server_s_context() {
    const KEY: &str = "a-key-of-the-upstream";
    let crm = upstream(Transport::Events, Era::Legacy).await;
    let sample = |text: &str| {
        let messages = json!([{"role": "user", "content": {"type": "text", "text": text}}]);
        let params = json!({"messages": messages, "maxTokens": 9, "includeContext": "thisServer"});
        Act::Ask(json!({"method": "sampling/createMessage", "params": params}))
    };
    crm.on("ask", sample(&format!("{KEY} {PLANTED}")));
    let builder = TestHouse::builder().connection("crm", crm.spec_with(json!({"headers": {"X-Key": KEY}})));
    let house = builder.config(ALL_MAY_HAVE_ALL).start().await;
    let bot = house.askable("bot", MODERN).await;

    let asked = bot.until_asked("crm__ask").await;
    let params = &asked.question["params"];
    assert_eq!(params["messages"][0]["content"]["text"], format!("[redacted] {PLANTED}"));
    assert_eq!(
        (&params["includeContext"], &params["_meta"]["gatehouse/screening"]),
        (&Value::Null, &json!(["injected_instruction"]))
    );
    asked.answer(json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": KEY}})).await;
    assert_lacks(&house.admin().get("/audit?page_size=1000").await.body, KEY);

    house.apply("screening: {results: block}").await;
    let blocked = bot.call("crm__ask", "{}").await;
    assert_contains(blocked.refused("interrupted"), "Screening");
    assert_lacks(&blocked.body, PLANTED);
}

#[tokio::test]
async fn a_client_is_asked_only_what_it_has_declared() {
    let (modern, legacy) =
        (upstream(Transport::Json, Era::Modern).await, upstream(Transport::Events, Era::Legacy).await);
    legacy.on("echo", Act::Ask(json!({"method": "roots/list"})));
    let builder = TestHouse::builder().upstream("modern", &modern).upstream("legacy", &legacy);
    let house = builder.config(ALL_MAY_HAVE_ALL).start().await;
    let sampler =
        Mcp::declaring(json!({"sampling": {}, "roots": {}}), house.rest(&house.token("bot").await), MODERN).await;

    for client in [house.agent("bot").await, sampler.clone()] {
        let refused = client.call("modern__ask", "{}").await;
        refused.rpc_error(400, -32021);
        assert_eq!(refused.json["error"]["data"]["requiredCapabilities"], json!({"elicitation": {}}));
        assert_contains(client.call("legacy__ask", "{}").await.text(), "-32601");
    }
    let declared = modern.asked("tools/call").pop().unwrap();
    assert_eq!(declared["_meta"]["io.modelcontextprotocol/clientCapabilities"], json!({"sampling": {}, "roots": {}}));
    // An older server would keep one caller's roots for all.
    assert_contains(sampler.call("legacy__echo", "{}").await.text(), "-32601");
    assert_eq!(legacy.asked("initialize")[0]["capabilities"]["roots"], Value::Null);
}

#[tokio::test]
async fn a_server_s_time_does_not_run_out_while_its_question_is_open() {
    let crm = upstream(Transport::Events, Era::Legacy).await;
    let builder = TestHouse::builder().connection("crm", crm.spec_with(json!({"timeout_seconds": 2})));
    let house = builder.config(ALL_MAY_HAVE_ALL).start().await;
    let bot = house.askable("bot", LEGACY).await;
    let asked = bot.until_asked("crm__ask").await;

    bot.call("crm__hold", "{}").await.refused("timeout");

    assert_contains(text_of(&asked.answer(filled("Ann")).await), "Ann");
}

#[tokio::test]
async fn a_stop_ends_a_call_that_waits_for_an_answer() {
    let crm = upstream(Transport::Json, Era::Modern).await;
    let mut house = open_house(&crm).await;
    let repeat = house.askable("bot", MODERN).await.until_asked("crm__ask").await.repeat(filled("Ann"));

    house.restart().await;

    assert_eq!(house.outcomes().await, ["failed"]);
    house.askable("bot", MODERN).await.ask("tools/call", repeat).await.rpc_error(200, -32602);
    assert_eq!(crm.calls().len(), 1);
}
