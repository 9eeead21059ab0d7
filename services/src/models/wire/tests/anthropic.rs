use super::*;

#[tokio::test]
async fn a_tool_loop_sends_the_turn_back_as_it_came() {
    let content = format!(
        r#"[{{"type":"thinking","thinking":"Hm.","signature":"s"}},
            {{"type":"tool_use","id":"t1","name":"crm__find","input":{ARGUMENTS}}},
            {{"type":"tool_use","id":"t2","name":"crm__find","input":{{}}}}]"#
    );
    let last = json!({
        "content": [{"type": "text", "text": "No"}, {"type": "text", "text": "body."}],
        "stop_reason": "end_turn"
    });
    let mock =
        Mock::start(Api::Anthropic, [ok(format!(r#"{{"content":{content},"stop_reason":"tool_use"}}"#)), ok(last)])
            .await;
    let (first, second) = two_turns(&mock).await;
    assert_eq!((first.stop, first.calls[0].arguments.as_str()), (Stop::WantsTools, ARGUMENTS));
    assert_eq!((second.stop, second.text.as_str()), (Stop::Done, "Nobody."));

    let requests = mock.requests();
    assert_eq!(requests[0].line, "POST /v1/messages HTTP/1.1");
    assert_eq!(requests[0].headers["x-api-key"], KEY);
    assert_eq!(requests[0].headers["anthropic-version"], "2026-10-21");
    assert!(!requests[0].headers.contains_key("authorization"));
    let expected = json!({
        "model": "m",
        "max_tokens": 100,
        "cache_control": {"type": "ephemeral"},
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "crm__find", "description": "Finds.", "input_schema": tool_schema()}],
        "output_config": {"format": {"type": "json_schema", "schema": output_schema()}},
        "messages": [{"role": "user", "content": "Who?"}],
    });
    assert_eq!(requests[0].json(), expected);
    assert!(requests[1].body.contains(&format!(r#"{{"role":"assistant","content":{content}}}"#)));
    let result = |id: &str| json!({"type": "tool_result", "tool_use_id": id, "content": "denied", "is_error": true});
    assert_eq!(requests[1].json()["messages"][2], json!({"role": "user", "content": [result("t1"), result("t2")]}));
}

#[tokio::test]
async fn each_stop_reason_is_understood() {
    for (reason, stop) in [
        ("end_turn", Stop::Done),
        ("stop_sequence", Stop::Done),
        ("tool_use", Stop::Done),
        ("pause_turn", Stop::Paused),
        ("max_tokens", Stop::Truncated),
        ("model_context_window_exceeded", Stop::Truncated),
        ("refusal", Stop::Refused),
        ("schema_enforcement_failed", Stop::SchemaFailed),
        ("something_new", Stop::Truncated),
    ] {
        assert_eq!(
            reply_to(Api::Anthropic, json!({"content": [], "stop_reason": reason})).await.stop,
            stop,
            "{reason}"
        );
    }
}

#[tokio::test]
async fn the_calls_of_an_unfinished_turn_neither_run_nor_go_back() {
    let content = json!([{"type": "text", "text": "So"}, {"type": "tool_use", "id": "t1", "name": "n", "input": {}}]);
    let text_only = json!({"role": "assistant", "content": [{"type": "text", "text": "So"}]});
    for (reason, sent_back) in [("max_tokens", text_only), ("schema_enforcement_failed", Value::Null)] {
        let answer = ok(json!({"content": content, "stop_reason": reason}));
        let mock = Mock::start(Api::Anthropic, [answer.clone(), answer]).await;
        assert!(two_turns(&mock).await.0.calls.is_empty());
        assert_eq!(mock.requests()[1].json()["messages"][1], sent_back);
    }
}

#[tokio::test]
async fn cache_writes_are_split_by_lifetime() {
    let usage = json!({
        "input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 70,
        "cache_creation": {"ephemeral_5m_input_tokens": 30, "ephemeral_1h_input_tokens": 40},
    });
    let reply = reply_to(Api::Anthropic, json!({"content": [], "usage": usage})).await;
    assert_eq!(
        reply.usage,
        Some(TokenUsage { input: 10, cache_read: 200, cache_write: 30, cache_write_hour: 40, output: 5 })
    );

    let usage =
        json!({"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": null, "cache_creation": null});
    let reply = reply_to(Api::Anthropic, json!({"content": [], "usage": usage})).await;
    assert_eq!(reply.usage, Some(TokenUsage { input: 10, output: 5, ..TokenUsage::default() }));
}
