//! Anthropic's Messages API.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::reply::Original;
use super::transcript::{AssistantTurn, Turn};
use super::{Api, Prompt, Reply, Stop, TokenUsage, ToolCall, ToolOffer, ToolResult, Transcript, schema};
use crate::json::{Object, empty_object, raw};

/// This version has no `temperature`.
pub const VERSION: &str = "2026-10-21";

pub fn request(prompt: &Prompt, transcript: &Transcript) -> Object<'static> {
    let cached = json!({"type": "ephemeral"});
    let mut request = Object::default();
    request.write("model", &prompt.model);
    request.write("max_tokens", &prompt.max_tokens);
    // This mark follows the conversation's end. The one on the system prompt serves the next conversation.
    request.write("cache_control", &cached);
    if !prompt.system.trim().is_empty() {
        request.write("system", &json!([{"type": "text", "text": prompt.system, "cache_control": cached}]));
    }
    if !prompt.tools.is_empty() {
        request.write("tools", &prompt.tools.iter().map(tool).collect::<Vec<_>>());
    }
    if let Some(output) = prompt.output_schema.and_then(schema::for_output) {
        request.write("output_config", &json!({"format": {"type": "json_schema", "schema": output.schema}}));
    }
    request.write("messages", &transcript.turns.iter().map(message).collect::<Vec<_>>());
    request
}

fn tool(offer: &ToolOffer) -> Value {
    json!({"name": offer.name, "description": offer.description, "input_schema": schema::for_tool(&offer.input_schema)})
}

fn message(turn: &Turn) -> Object<'static> {
    let (role, content) = match turn {
        Turn::User(text) => ("user", raw(text)),
        Turn::Assistant(turn) => ("assistant", turn.original(Api::Anthropic).unwrap_or_else(|| blocks(turn))),
        Turn::Results(results) => ("user", raw(&results.iter().map(result).collect::<Vec<_>>())),
    };
    let mut message = Object::default();
    message.write("role", &role);
    message.write("content", &content);
    message
}

fn blocks(turn: &AssistantTurn) -> Box<RawValue> {
    let text = (!turn.text.trim().is_empty()).then(|| raw(&json!({"type": "text", "text": turn.text})));
    let calls = turn.calls.iter().map(|call| {
        let mut block = Object::default();
        block.write("type", &"tool_use");
        block.write("id", &call.id);
        block.write("name", &call.name);
        block.write("input", &Object::parse(&call.arguments).unwrap_or_default());
        raw(&block)
    });
    raw(&text.into_iter().chain(calls).collect::<Vec<_>>())
}

fn result(result: &ToolResult) -> Value {
    // An error without content is rejected.
    let text = if result.is_error && result.text.trim().is_empty() { "Error" } else { result.text.as_str() };
    json!({"type": "tool_result", "tool_use_id": result.call_id, "content": text, "is_error": result.is_error})
}

pub fn reply(body: &Object) -> Result<Reply, String> {
    let (mut text, mut calls) = (String::new(), Vec::new());
    for block in body.read::<Vec<Object>>("content").ok_or("answered without a message")? {
        match block.read("type") {
            Some("text") => text.extend(block.read::<String>("text")),
            Some("tool_use") => calls.push(call(&block).ok_or("answered with a tool call that has no id or name")?),
            _ => {}
        }
    }
    let stop = match body.read("stop_reason") {
        Some("end_turn" | "stop_sequence") => Stop::Done,
        Some("tool_use") => Stop::WantsTools,
        Some("pause_turn") => Stop::Paused,
        Some("refusal") => Stop::Refused,
        Some("schema_enforcement_failed") => Stop::SchemaFailed,
        _ => Stop::Truncated,
    };
    let original = body.get("content").map(|content| Original { api: Api::Anthropic, json: content.get().into() });
    Ok(Reply { text, calls, stop, usage: body.read("usage").map(Usage::disjoint), original }.settled())
}

fn call(block: &Object) -> Option<ToolCall> {
    let arguments = block.get("input").unwrap_or(empty_object()).get().into();
    Some(ToolCall { id: block.read("id")?, name: block.read("name")?, arguments })
}

#[derive(Deserialize)]
struct Usage {
    /// Without the cached ones.
    input_tokens: u64,
    output_tokens: u64,
    cache_read_input_tokens: Option<u64>,
    /// Of both lifetimes.
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<CacheCreation>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CacheCreation {
    ephemeral_5m_input_tokens: u64,
    ephemeral_1h_input_tokens: u64,
}

impl Usage {
    fn disjoint(self) -> TokenUsage {
        let CacheCreation { ephemeral_5m_input_tokens: brief, ephemeral_1h_input_tokens: hour } =
            self.cache_creation.unwrap_or_default();
        TokenUsage {
            input: self.input_tokens,
            cache_read: self.cache_read_input_tokens.unwrap_or_default(),
            cache_write: self.cache_creation_input_tokens.map_or(brief, |written| written.saturating_sub(hour)),
            cache_write_hour: hour,
            output: self.output_tokens,
        }
    }
}
