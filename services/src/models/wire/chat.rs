//! OpenAI's chat completions, and the looser forms of it that Ollama, vLLM and llama.cpp speak.

use serde_json::json;
use serde_json::value::RawValue;
use url::Url;

use super::reply::Original;
use super::transcript::{AssistantTurn, Turn};
use super::{Api, Prompt, Reply, Stop, ToolCall, ToolResult, Transcript, openai};
use crate::json::{Object, raw};

pub fn request(prompt: &Prompt, transcript: &Transcript, base_url: &Url) -> Object<'static> {
    let mut request = Object::default();
    request.write("model", &prompt.model);
    // OpenAI's reasoning models reject the old name. A server that ignored the new one would have no limit.
    let is_openai = base_url.host_str().is_some_and(|host| host.ends_with(".openai.com"));
    request.write(if is_openai { "max_completion_tokens" } else { "max_tokens" }, &prompt.max_tokens);
    if let Some(temperature) = prompt.temperature {
        request.write("temperature", &temperature);
    }
    if !prompt.tools.is_empty() {
        let tool = |offer| json!({"type": "function", "function": openai::function(offer)});
        request.write("tools", &prompt.tools.iter().map(tool).collect::<Vec<_>>());
    }
    // A local server holds the whole turn to the format, which leaves no way to call a tool.
    if (is_openai || prompt.tools.is_empty())
        && let Some(format) = prompt.output_schema.and_then(openai::output_format)
    {
        request.write("response_format", &json!({"type": "json_schema", "json_schema": format}));
    }
    let system = (!prompt.system.trim().is_empty()).then(|| raw(&json!({"role": "system", "content": prompt.system})));
    let turns = transcript.turns.iter().flat_map(messages);
    request.write("messages", &system.into_iter().chain(turns).collect::<Vec<_>>());
    request
}

fn messages(turn: &Turn) -> Vec<Box<RawValue>> {
    match turn {
        Turn::User(text) => vec![raw(&json!({"role": "user", "content": text}))],
        Turn::Assistant(turn) => vec![turn.original(Api::OpenaiChat).unwrap_or_else(|| assistant_message(turn))],
        Turn::Results(results) => results.iter().map(result).collect(),
    }
}

fn assistant_message(turn: &AssistantTurn) -> Box<RawValue> {
    let calls: Vec<_> = turn.calls.iter().map(|call| call_to_send_back(Object::default(), call)).collect();
    raw(&message_to_send_back(Object::default(), &turn.text, &calls))
}

fn result(result: &ToolResult) -> Box<RawValue> {
    raw(&json!({"role": "tool", "tool_call_id": result.call_id, "content": openai::result_text(result)}))
}

pub fn reply(body: &Object) -> Result<Reply, String> {
    let choices: Vec<Object> = body.read("choices").unwrap_or_default();
    let choice = choices.first().ok_or("answered without a message")?;
    let message: Object = choice.read("message").ok_or("answered without a message")?;
    let (mut calls, mut calls_to_send_back) = (Vec::new(), Vec::new());
    for given in message.read::<Vec<Object>>("tool_calls").unwrap_or_default() {
        let call = call(&given, &calls).ok_or("answered with a tool call that has no name")?;
        calls_to_send_back.push(call_to_send_back(given, &call));
        calls.push(call);
    }
    let refusal = message.read::<String>("refusal").filter(|refusal| !refusal.is_empty());
    let stop = match choice.read("finish_reason") {
        _ if refusal.is_some() => Stop::Refused,
        None | Some("" | "stop" | "eos" | "eos_token") => Stop::Done,
        Some("tool_calls" | "function_call") => Stop::WantsTools,
        Some("content_filter") => Stop::Refused,
        Some(_) => Stop::Truncated,
    };
    let text = refusal.unwrap_or_else(|| content(&message));
    let json = message_to_send_back(message.clone(), &text, &calls_to_send_back).to_json();
    let usage = openai::usage(body, "prompt_tokens", "completion_tokens");
    Ok(Reply { text, calls, stop, usage, original: Some(Original { api: Api::OpenaiChat, json }) }.settled())
}

fn content(message: &Object) -> String {
    message.read("content").unwrap_or_else(|| {
        let parts: Vec<Object> = message.read("content").unwrap_or_default();
        parts.iter().filter_map(|part| part.read::<String>("text")).collect()
    })
}

/// A call without an id of its own gets one of nine letters and digits, the only kind that Mistral's templates take.
fn call(given: &Object, earlier: &[ToolCall]) -> Option<ToolCall> {
    let function: Object = given.read("function")?;
    let id = given.read::<String>("id").filter(|id| !id.is_empty() && earlier.iter().all(|call| call.id != *id));
    let id = id.unwrap_or_else(|| format!("c{:08x}", rand::random::<u32>()));
    Some(ToolCall { id, name: function.read("name")?, arguments: openai::arguments(&function) })
}

/// Keeps what the server added, such as its reasoning, and drops what only a response may hold.
fn message_to_send_back<'a>(mut message: Object<'a>, text: &str, calls: &[Box<RawValue>]) -> Object<'a> {
    message.retain(|name| !matches!(name, "annotations" | "audio" | "function_call" | "refusal" | "tool_calls"));
    message.write("role", &"assistant");
    if message.get("content").is_none_or(|content| content.get() == "null") {
        message.write("content", &text);
    }
    if !calls.is_empty() {
        message.write("tool_calls", &calls);
    }
    message
}

fn call_to_send_back(mut given: Object, call: &ToolCall) -> Box<RawValue> {
    // Local servers parse past arguments for their templates, and fail the request on broken ones.
    let arguments = if Object::parse(&call.arguments).is_some() { call.arguments.as_str() } else { "{}" };
    given.write("id", &call.id);
    given.write("type", &"function");
    given.write("function", &json!({"name": call.name, "arguments": arguments}));
    raw(&given)
}
