mod anthropic;
mod chat;
mod failures;
mod mock;
mod responses;
mod schemas;

use std::sync::LazyLock;

use mock::{Mock, ok, status};
use serde_json::json;

use super::*;

const KEY: &str = "sk-test-0123456789";
/// Digits and spacing that a trip through `Value` would change.
const ARGUMENTS: &str = r#"{"id": 12345678901234567890123, "amount": 1.10}"#;

fn prompt() -> Prompt<'static> {
    static TOOLS: LazyLock<[ToolOffer; 1]> = LazyLock::new(|| {
        let input_schema = json!({"type": "object", "properties": {"id": {"type": "integer", "x-mcp-header": "Id"}}});
        [ToolOffer { name: "crm__find".into(), description: "Finds.".into(), input_schema }]
    });
    static OUTPUT: LazyLock<Value> = LazyLock::new(output_schema);
    Prompt {
        model: "m",
        system: "Be brief.",
        tools: &*TOOLS,
        output_schema: Some(&*OUTPUT),
        max_tokens: 100,
        temperature: Some(0.5),
    }
}

fn tool_schema() -> Value {
    json!({"type": "object", "properties": {"id": {"type": "integer"}}})
}

fn output_schema() -> Value {
    json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": false})
}

fn question() -> Transcript {
    let mut transcript = Transcript::default();
    transcript.push_user("Who?");
    transcript
}

async fn reply_to(api: Api, body: Value) -> Reply {
    Mock::start(api, [ok(body)]).await.ask().await.unwrap()
}

/// Asks, fails every call, stores and loads the transcript, and asks again.
async fn two_turns(mock: &Mock) -> (Reply, Reply) {
    let first = mock.ask().await.unwrap();
    let mut transcript = question();
    transcript.push_reply(&first);
    for call in &first.calls {
        transcript.push_results(&[ToolResult { call_id: call.id.clone(), text: "denied".into(), is_error: true }]);
    }
    let transcript = serde_json::from_value(serde_json::to_value(transcript).unwrap()).unwrap();
    (first, complete(&mock.endpoint, &prompt(), &transcript).await.unwrap())
}

#[tokio::test]
async fn a_turn_from_elsewhere_is_written_in_each_format() {
    let call = ToolCall { id: "c1".into(), name: "crm__find".into(), arguments: r#"{"id":1}"#.into() };
    let reply = Reply::scripted(String::new(), vec![call], TokenUsage::default());
    assert_eq!(reply.stop, Stop::WantsTools);
    let mut transcript = question();
    transcript.push_reply(&reply);
    let function = json!({"name": "crm__find", "arguments": r#"{"id":1}"#});
    for (api, place, expected) in [
        (Api::Anthropic, "/messages/1/content/0/input", json!({"id": 1})),
        (Api::OpenaiResponses, "/input/1/call_id", json!("c1")),
        (Api::OpenaiChat, "/messages/2/tool_calls/0/function", function),
    ] {
        let mock = Mock::start(api, [status(404, "", "")]).await;
        let (endpoint, transcript) = (mock.endpoint.clone(), transcript.clone());
        tokio::spawn(async move { complete(&endpoint, &prompt(), &transcript).await }).await.unwrap().unwrap_err();
        assert_eq!(mock.requests()[0].json().pointer(place), Some(&expected));
    }
}
