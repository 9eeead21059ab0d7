use super::*;

fn completion(message: Value, finish_reason: &str) -> Value {
    json!({"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]})
}

fn done() -> String {
    ok(completion(json!({"role": "assistant", "content": "Nobody.", "tool_calls": []}), "stop"))
}

fn call() -> Value {
    json!({"id": "c1", "type": "function", "function": {"name": "crm__find", "arguments": ARGUMENTS}})
}

#[tokio::test]
async fn a_tool_loop_answers_each_call() {
    let message = json!({"role": "assistant", "content": "", "reasoning_content": "Hm.", "tool_calls": [call()]});
    let mock = Mock::start(Api::OpenaiChat, [ok(completion(message.clone(), "tool_calls")), done()]).await;
    let (first, second) = two_turns(&mock).await;
    assert_eq!((first.stop, first.calls[0].arguments.as_str()), (Stop::WantsTools, ARGUMENTS));
    assert_eq!((second.stop, second.text.as_str(), second.usage), (Stop::Done, "Nobody.", None));

    let requests = mock.requests();
    assert_eq!(requests[1].line, "POST /v1/chat/completions HTTP/1.1");
    assert_eq!(requests[1].headers["authorization"], format!("Bearer {KEY}"));
    let function = json!({"name": "crm__find", "description": "Finds.", "parameters": tool_schema()});
    let expected = json!({
        "model": "m",
        "max_tokens": 100,
        "temperature": 0.5,
        "tools": [{"type": "function", "function": function}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Who?"},
            message,
            {"role": "tool", "tool_call_id": "c1", "content": "Error: denied"},
        ],
    });
    assert_eq!(requests[1].json(), expected);
}

#[tokio::test]
async fn a_local_server_may_be_loose_about_its_calls() {
    let body = format!(
        r#"{{"choices":[{{"finish_reason":"stop","message":{{"content":null,"tool_calls":[
            {{"function":{{"name":"a","arguments":{ARGUMENTS}}}}},
            {{"id":"","function":{{"name":"b","arguments":"{{\"id\":"}}}}]}}}}]}}"#
    );
    let mut mock = Mock::start(Api::OpenaiChat, [ok(body), done()]).await;
    mock.endpoint.key = None;
    mock.endpoint.base_url.set_path("/v1/");
    let Reply { calls, stop, .. } = two_turns(&mock).await.0;
    assert_eq!(
        (stop, calls[0].arguments.as_str(), calls[1].arguments.as_str()),
        (Stop::WantsTools, ARGUMENTS, r#"{"id":"#)
    );
    assert_ne!(calls[0].id, calls[1].id);

    let requests = mock.requests();
    assert_eq!(requests[1].line, "POST /v1/chat/completions HTTP/1.1");
    assert!(!requests[1].headers.contains_key("authorization"));
    let expected = json!([
        {"id": calls[0].id, "type": "function", "function": {"name": "a", "arguments": ARGUMENTS}},
        {"id": calls[1].id, "type": "function", "function": {"name": "b", "arguments": "{}"}},
    ]);
    assert_eq!(requests[1].json()["messages"][2]["tool_calls"], expected);
}

#[test]
fn the_format_and_the_limit_suit_the_server() {
    let request =
        |prompt: Prompt, url: &str| crate::models::wire::chat::request(&prompt, &question(), &url.parse().unwrap());
    let format =
        json!({"type": "json_schema", "json_schema": {"name": "output", "schema": output_schema(), "strict": true}});
    let local = request(Prompt { tools: &[], ..prompt() }, "http://models.test/v1");
    assert_eq!(local.read::<Value>("response_format"), Some(format));
    assert!(local.get("tools").is_none());

    let openai = request(prompt(), "https://api.openai.com/v1");
    assert_eq!((openai.read::<u32>("max_completion_tokens"), openai.read::<u32>("max_tokens")), (Some(100), None));
    assert!(openai.get("response_format").is_some());
}

#[tokio::test]
async fn settings_that_the_model_rejects_give_way() {
    let rejected = |message: &str| status(400, "", &json!({"error": {"message": message}}).to_string());
    let answers = [
        rejected("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        rejected("Unsupported value: 'temperature'."),
        rejected("This model takes no response_format."),
        done(),
    ];
    let mock = Mock::start(Api::OpenaiChat, answers).await;
    complete(&mock.endpoint, &Prompt { tools: &[], system: "", ..prompt() }, &question()).await.unwrap();
    let expected =
        json!({"model": "m", "max_completion_tokens": 100, "messages": [{"role": "user", "content": "Who?"}]});
    assert_eq!(mock.requests()[3].json(), expected);

    let mock = Mock::start(Api::OpenaiChat, [rejected("temperature"), rejected("temperature")]).await;
    assert!(mock.ask().await.unwrap_err().ends_with("400: temperature"));
}

#[tokio::test]
async fn each_finish_reason_is_understood() {
    for (reason, stop) in [
        ("tool_calls", Stop::WantsTools),
        ("function_call", Stop::WantsTools),
        ("length", Stop::Truncated),
        ("abort", Stop::Truncated),
        ("content_filter", Stop::Refused),
    ] {
        let reply = reply_to(Api::OpenaiChat, completion(json!({"tool_calls": [call()]}), reason)).await;
        assert_eq!((reply.stop, reply.calls.is_empty()), (stop, stop != Stop::WantsTools), "{reason}");
    }
    let reply = reply_to(Api::OpenaiChat, completion(json!({"content": null, "refusal": "No."}), "stop")).await;
    assert_eq!((reply.stop, reply.text.as_str()), (Stop::Refused, "No."));
}

#[tokio::test]
async fn cached_tokens_are_taken_out_of_the_prompt() {
    for (details, input, cache_read, cache_write) in [
        (json!({"cached_tokens": 60, "cache_write_tokens": 30}), 10, 60, 30),
        (json!({"cached_tokens": 60, "cache_write_tokens": 90}), 0, 60, 40),
        (Value::Null, 100, 0, 0),
    ] {
        let mut body = completion(json!({"content": "x"}), "stop");
        body["usage"] = json!({"prompt_tokens": 100, "prompt_tokens_details": details, "completion_tokens": 5});
        let expected = TokenUsage { input, cache_read, cache_write, cache_write_hour: 0, output: 5 };
        assert_eq!(reply_to(Api::OpenaiChat, body).await.usage, Some(expected));
    }
}
