//! Plans and the agent against each vendor's API. The details of the formats are tested beside their code.

use super::vendor::*;
use super::*;

fn working(model: &str) -> String {
    plan(json!({}), &[thinking("work", model, &["crm/echo"])])
}

#[tokio::test]
async fn each_api_runs_a_tool_loop_and_its_cached_tokens_are_priced_by_its_own_rules() {
    let arguments = r#"{"n":7}"#;
    let anthropic = [claude_calls("crm__echo", json!({"n": 7})), claude_says("Seven.")];
    let responses = [
        json!({"type": "function_call", "call_id": "call_1", "name": "crm__echo", "arguments": arguments}),
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Seven."}]}),
    ]
    .map(|item| json!({"object": "response", "status": "completed", "output": [item]}));
    let call = json!({"id": "call_1", "type": "function", "function": {"name": "crm__echo", "arguments": arguments}});
    let chat = [(json!({"content": null, "tool_calls": [call]}), "tool_calls"), (json!({"content": "Seven."}), "stop")]
        .map(|(message, reason)| json!({"choices": [{"message": message, "finish_reason": reason}]}));

    for (kind, path, model, replies, usage, result_at) in [
        (
            "anthropic",
            "/v1/messages",
            "claude-sonnet-5-6",
            anthropic,
            json!({"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 100}),
            "/messages/2/content/0/content",
        ),
        (
            "openai",
            "/v1/responses",
            "gpt-6.2-sol",
            responses,
            json!({"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 600}, "output_tokens": 100}),
            "/input/2/output",
        ),
        (
            "openai-compatible",
            "/v1/chat/completions",
            "gpt-6.2-sol",
            chat,
            json!({"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 600}, "completion_tokens": 100}),
            "/messages/3/content",
        ),
    ] {
        let crm = Fixture::http().await;
        let vendor = Vendor::start(replies.map(|reply| with(reply, json!({"usage": usage})))).await;
        vendor.answer_next(529, json!({"error": {"message": "Overloaded"}}));
        let house = vendor.behind(kind).upstream("crm", &crm).start().await;

        let run = run_until(&house, &working(model), "succeeded").await;
        assert_eq!((&run["outputs"]["work"], &*crm.calls()[0].arguments), (&json!("Seven."), arguments));
        let last = vendor.asked().pop().unwrap();
        assert_eq!((&*last.path, last.body.pointer(result_at)), (path, Some(&json!(arguments))));
        assert_contains(
            last.headers[if kind == "anthropic" { "x-api-key" } else { "authorization" }].to_str().unwrap(),
            KEY,
        );
        // Twice: 400 at $2 a million, 600 at $0.10 and 100 at $10.
        assert_eq!((&run["total_tokens"], &run["cost_total"]), (&json!(2200), &json!("0.003720")), "{kind}");
    }
}

#[tokio::test]
async fn an_answer_that_was_cut_off_or_refused_runs_no_tool() {
    let cut = |reason: &str| with(claude_calls("crm__echo", json!({})), json!({"stop_reason": reason}));
    let (crm, vendor) = (Fixture::http().await, Vendor::start([cut("max_tokens"), cut("refusal")]).await);
    let house = vendor.behind("anthropic").upstream("crm", &crm).start().await;
    for code in ["model_truncated", "model_refused"] {
        let run = run_until(&house, &working("claude-sonnet-5-6"), "failed").await;
        assert_eq!((&run["error_code"], &run["cost_total"]), (&json!(code), &json!("0.003000")));
    }
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_stored_key_shows_nowhere_and_does_not_follow_its_provider_elsewhere() {
    let (crm, vendor) = (Fixture::http().await, Vendor::start([claude_says(&format!("It is {KEY}."))]).await);
    vendor.answer_next(401, json!({"error": {"message": format!("{KEY} is not valid")}}));
    let house = vendor.behind("anthropic").upstream("crm", &crm).start().await;
    let failed = run_until(&house, &working("m"), "failed").await;
    assert_ended_for(&failed, "model_error", "answered 401");
    let told = run_until(&house, &working("m"), "succeeded").await;
    let admin = house.rest(&house.key("admin").await);
    for path in ["/providers", "/export", "/audit/export"] {
        assert_lacks(&admin.get(path).await.body, KEY);
    }
    assert_lacks(&format!("{failed}{told}{}", house.log()), KEY);

    let other = Vendor::start([]).await;
    let path = format!("/providers/{}", admin.id_of("/providers", "vendor").await);
    assert_eq!(admin.patch(&path, json!({"url": other.url})).await.expect(200)["has_key"], false);
    // Only the superuser reaches a private address.
    assert_ended_for(&run_until(&house, &working("m"), "failed").await, "model_error", "private");
    assert!(other.asked().is_empty());
}

#[tokio::test]
async fn with_a_key_in_the_environment_claude_answers_for_the_superusers_organization_alone() {
    let script = [
        claude_calls("crm__echo", json!({})),
        claude_calls("crm__hold", json!({})),
        claude_says(&format!("Done, with {KEY}.")),
    ];
    let (crm, vendor) = (Fixture::http().await, Vendor::start(script).await);
    crm.on("echo", Act::Reply(json!({"content": [{"type": "text", "text": format!("Found {KEY}")}]}).to_string()));
    let builder = TestHouse::builder().env("ANTHROPIC_API_KEY", KEY).env("ANTHROPIC_BASE_URL", &vendor.url);
    let house =
        builder.upstream("crm", &crm).config("policies: {own: {roles: [analyst], allow: [echo]}}").start().await;

    let answer = ask_agent(&house.rest(&house.key("analyst").await), "Do both.").await;
    assert_eq!((&answer["answered_by"], &answer["cost_total"]), (&json!("claude"), &json!("0.009000")));
    assert_eq!([&answer["calls"][0]["status"], &answer["calls"][1]["status"]], ["ok", "denied"]);
    assert_contains(&string(&answer["answer"]), "Done, with ");
    let asked = vendor.asked();
    assert_eq!(asked[0].headers["x-api-key"], KEY);
    assert_eq!(
        asked[0].body["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["crm__echo"]
    );
    assert_lacks(&format!("{answer}{}{}", asked[2].body, house.admin().get("/audit/export").await.body), KEY);
    assert_eq!(house.admin().list("/runs").await[0]["parent_run_id"], answer["run_id"]);

    house.apply("organization: globex\nagents: {bot: {}}").await;
    let globex = house.admin().with_header("x-tenant-id", "globex");
    assert_eq!(ask_agent(&globex, "Do both.").await["answered_by"], "deterministic");
    let source =
        json!({"source": plan(json!({}), &[with(thinking("work", "m", &[]), json!({"provider": "anthropic"}))])});
    assert_contains(&string(&globex.post("/plans", &source).await.expect(400)["error"]), "no provider \"anthropic\"");
    house.admin().post("/plans", &source).await.expect(201);
    assert_eq!(vendor.asked().len(), 3);
}
