use super::*;

fn message(phase: &str, text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]})
}

fn call() -> Value {
    json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "crm__find", "arguments": ARGUMENTS})
}

#[tokio::test]
async fn a_tool_loop_sends_the_reasoning_back() {
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e"});
    let answers =
        [json!([reasoning, call()]), json!([message("commentary", "Well."), message("final_answer", "Nobody.")])];
    let answers = answers.map(|output| ok(json!({"status": "completed", "error": null, "output": output})));
    let mock = Mock::start(Api::OpenaiResponses, answers).await;
    let (first, second) = two_turns(&mock).await;
    assert_eq!((first.stop, first.calls[0].arguments.as_str()), (Stop::WantsTools, ARGUMENTS));
    assert_eq!((second.stop, second.text.as_str()), (Stop::Done, "Nobody."));

    let requests = mock.requests();
    assert_eq!(requests[1].line, "POST /v1/responses HTTP/1.1");
    assert_eq!(requests[1].headers["authorization"], format!("Bearer {KEY}"));
    let expected = json!({
        "model": "m",
        "max_output_tokens": 100,
        "store": false,
        "instructions": "Be brief.",
        "temperature": 0.5,
        "tools": [
            {"type": "function", "strict": false, "name": "crm__find",
             "description": "Finds.", "parameters": tool_schema()},
        ],
        "text": {"format": {"type": "json_schema", "name": "output", "schema": output_schema(), "strict": true}},
        "input": [
            {"role": "user", "content": "Who?"},
            reasoning,
            call(),
            {"type": "function_call_output", "call_id": "c1", "output": "Error: denied"},
        ],
    });
    assert_eq!(requests[1].json(), expected);
}

#[tokio::test]
async fn an_incomplete_response_runs_no_tools() {
    for (reason, stop) in [
        ("max_output_tokens", Stop::Truncated),
        ("max_messages", Stop::Truncated),
        ("reasoning_deadline_exceeded", Stop::Truncated),
        ("content_filter", Stop::Refused),
    ] {
        let body = json!({"status": "incomplete", "incomplete_details": {"reason": reason}, "output": [call()]});
        let reply = reply_to(Api::OpenaiResponses, body).await;
        assert_eq!((reply.stop, reply.calls.len()), (stop, 0), "{reason}");
    }
}

#[tokio::test]
async fn a_refusal_and_a_failure_keep_their_words() {
    let output = json!([{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]);
    let reply = reply_to(Api::OpenaiResponses, json!({"status": "completed", "output": output})).await;
    assert_eq!((reply.stop, reply.text.as_str()), (Stop::Refused, "No."));

    let failed = json!({"status": "failed", "output": [], "error": {"code": "server_error", "message": "It broke."}});
    let error = Mock::start(Api::OpenaiResponses, [ok(failed)]).await.ask().await.unwrap_err();
    assert_eq!(error, "the model API at 127.0.0.1 reported a failure: It broke.");
}

#[tokio::test]
async fn cached_tokens_are_taken_out_of_the_input() {
    let details = json!({"cached_tokens": 60, "cache_write_tokens": 30});
    let usage = json!({"input_tokens": 100, "input_tokens_details": details, "output_tokens": 5});
    let reply = reply_to(Api::OpenaiResponses, json!({"status": "completed", "output": [], "usage": usage})).await;
    assert_eq!(
        reply.usage,
        Some(TokenUsage { input: 10, cache_read: 60, cache_write: 30, cache_write_hour: 0, output: 5 })
    );
}
