//! Callers share an upstream, and none hears what it says to another.

use super::*;

async fn with_a_shared_channel() -> [Fixture; 3] {
    let legacy = |transport| upstream(transport, Era::Legacy);
    [legacy(Transport::Stdio).await, legacy(Transport::Sse).await, legacy(Transport::Json).await]
}

#[tokio::test]
async fn on_its_own_stream_each_question_reaches_its_own_caller() {
    for era in [Era::Legacy, Era::Modern] {
        let crm = upstream(Transport::Events, era).await;
        crm.on("echo", Act::Ask(form("Your PIN?")));
        let house = open_house(&crm).await;
        let (bot, other) = (house.askable("bot", LEGACY).await, house.askable("other", LEGACY).await);

        let (first, second) = (bot.until_asked("crm__ask").await, other.until_asked("crm__echo").await);

        assert_eq!([&first, &second].map(|it| it.question["params"]["message"].clone()), ["Your name?", "Your PIN?"]);
        let intruding = json!({"jsonrpc": "2.0", "id": first.question["id"], "result": filled("Mallory")});
        other.http.post("//mcp", intruding).await.expect(202);
        assert_contains(text_of(&second.answer(filled("Olaf")).await), "Olaf");
        assert_contains(text_of(&first.answer(filled("Ann")).await), "Ann");
    }
}

#[tokio::test]
async fn on_a_shared_channel_nobody_is_asked_while_another_caller_s_call_may_be_running() {
    for crm in with_a_shared_channel().await {
        let house = open_house(&crm).await;
        let (bot, other) = (house.askable("bot", MODERN).await, house.askable("other", MODERN).await);
        let held = other.start_call("crm__hold", "{}");
        crm.until_called(1).await;

        assert_contains(bot.call("crm__ask", "{}").await.text(), "several callers");

        crm.release();
        assert_eq!(held.await.unwrap().text(), "{}");
        assert_contains(text_of(&bot.until_asked("crm__ask").await.answer(filled("Ann")).await), "Ann");

        // A server need not heed a cancellation.
        let held = other.start_call("crm__hold", "{}");
        crm.until_called(4).await;
        held.abort();
        until("the call is cancelled", async || crm.cancelled().len() == 1).await;
        assert_contains(bot.call("crm__ask", "{}").await.text(), "several callers");
    }
}

#[tokio::test]
async fn a_log_message_goes_to_a_caller_who_wants_its_level_redacted() {
    const KEY: &str = "a-key-of-the-upstream";
    for (revision, era) in [(LEGACY, Era::Legacy), (LEGACY, Era::Modern), (MODERN, Era::Legacy), (MODERN, Era::Modern)]
    {
        let crm = upstream(Transport::Events, era).await;
        crm.on("echo", Act::Tell(json!({"level": "info", "data": KEY})));
        let builder = TestHouse::builder().connection("crm", crm.spec_with(json!({"headers": {"X-Key": KEY}})));
        let house = builder.config(ALL_MAY_HAVE_ALL).start().await;
        let bot = house.mcp(&house.token("bot").await, revision).await;
        let call_at = async |level: &str| {
            if revision == LEGACY {
                bot.ask("logging/setLevel", json!({"level": level})).await.result();
            }
            bot.call_request(1, "crm__echo", "{}", json!({"io.modelcontextprotocol/logLevel": level}))
        };

        bot.call("crm__echo", "{}").await.text();
        Reply::to(call_at("warning").await).await.text();
        let mut events = Events::open(call_at("info").await).await;

        assert_eq!(events.next().await.unwrap()["params"], json!({"level": "info", "data": "[redacted]"}));
        assert_eq!(events.next().await.unwrap()["id"], 1);
        let told = match era {
            Era::Legacy => crm.asked("logging/setLevel").pop().unwrap()["level"].take(),
            Era::Modern => crm.asked("tools/call").pop().unwrap()["_meta"]["io.modelcontextprotocol/logLevel"].take(),
        };
        assert_eq!(told, "info");
    }
}

#[tokio::test]
async fn on_a_shared_channel_log_messages_stop_once_another_caller_has_called() {
    let crm = upstream(Transport::Stdio, Era::Legacy).await;
    crm.on("echo", Act::Tell(json!({"level": "error", "data": "about someone"})));
    let house = open_house(&crm).await;
    let (bot, other) = (house.agent("bot").await, house.agent("other").await);
    let call =
        || Reply::to(bot.call_request(1, "crm__echo", "{}", json!({"io.modelcontextprotocol/logLevel": "debug"})));
    assert_contains(&call().await.body, "about someone");

    other.call("crm__echo", "{}").await.text();

    assert_lacks(&call().await.body, "about someone");
}

#[tokio::test]
async fn the_account_that_lists_a_personal_connection_shows_and_serves_nobody() {
    let crm = upstream(Transport::Json, Era::Modern).await;
    let spec = json!({"headers": {"X-Key": "key-of-lister"}, "auth": {"mode": "personal_key", "header": "X-Key"}});
    let house = TestHouse::builder().connection("crm", crm.spec_with(spec)).config(ALL_MAY_HAVE_ALL).start().await;
    let bot = house.mcp(&house.token("bot").await, LEGACY).await;

    assert_eq!(bot.listed("resources").await, [""; 0]);
    assert_eq!(bot.listed("resources/templates").await, ["crm://people/{id}"]);
    let reference = json!({"type": "ref/prompt", "name": "crm__help"});
    for (method, params) in [
        ("resources/read", json!({"uri": OPEN})),
        ("resources/subscribe", json!({"uri": OPEN})),
        ("completion/complete", json!({"ref": reference, "argument": {"name": "topic", "value": ""}})),
    ] {
        assert_contains(bot.ask(method, params).await.rpc_error(200, REFUSED), "own account");
        assert!(crm.asked(method).is_empty());
    }
}
