//! OpenAI's Responses API, with nothing stored at the vendor.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::reply::Original;
use super::transcript::{AssistantTurn, Turn};
use super::{Api, Prompt, Reply, Stop, ToolCall, ToolResult, Transcript, openai};
use crate::json::{Object, raw};

pub fn request(prompt: &Prompt, transcript: &Transcript) -> Object<'static> {
    let mut request = Object::default();
    request.write("model", &prompt.model);
    request.write("max_output_tokens", &prompt.max_tokens);
    // Reasoning items carry their `encrypted_content` unasked, and that is how they come back.
    request.write("store", &false);
    if !prompt.system.trim().is_empty() {
        request.write("instructions", &prompt.system);
    }
    if let Some(temperature) = prompt.temperature {
        request.write("temperature", &temperature);
    }
    if !prompt.tools.is_empty() {
        // Strict mode would make the model fill in every optional argument.
        let tool = |offer| joined(json!({"type": "function", "strict": false}), openai::function(offer));
        request.write("tools", &prompt.tools.iter().map(tool).collect::<Vec<_>>());
    }
    if let Some(format) = prompt.output_schema.and_then(openai::output_format) {
        request.write("text", &json!({"format": joined(json!({"type": "json_schema"}), format)}));
    }
    request.write("input", &transcript.turns.iter().flat_map(items).collect::<Vec<_>>());
    request
}

fn joined(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

fn items(turn: &Turn) -> Vec<Box<RawValue>> {
    match turn {
        Turn::User(text) => vec![raw(&json!({"role": "user", "content": text}))],
        Turn::Assistant(turn) => turn.original(Api::OpenaiResponses).unwrap_or_else(|| assistant_items(turn)),
        Turn::Results(results) => results.iter().map(result).collect(),
    }
}

fn assistant_items(turn: &AssistantTurn) -> Vec<Box<RawValue>> {
    let text = (!turn.text.is_empty()).then(|| json!({"role": "assistant", "content": turn.text}));
    let calls = turn.calls.iter().map(
        |call| json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}),
    );
    text.into_iter().chain(calls).map(|item| raw(&item)).collect()
}

fn result(result: &ToolResult) -> Box<RawValue> {
    raw(&json!({"type": "function_call_output", "call_id": result.call_id, "output": openai::result_text(result)}))
}

pub fn reply(body: &Object) -> Result<Reply, String> {
    let details: Object = body.read("incomplete_details").unwrap_or_default();
    let mut stop = match (body.read("status"), details.read("reason")) {
        (Some("completed") | None, _) => Stop::Done,
        (Some("incomplete"), Some("content_filter")) => Stop::Refused,
        (Some("incomplete"), _) => Stop::Truncated,
        (Some(status), _) => return Err(format!("left its response as {status}")),
    };
    let (mut answer, mut commentary, mut calls) = (String::new(), String::new(), Vec::new());
    for item in body.read::<Vec<Object>>("output").ok_or("answered without any output")? {
        match item.read("type") {
            Some("message") => {
                let text = if item.read("phase") == Some("commentary") { &mut commentary } else { &mut answer };
                for part in item.read::<Vec<Object>>("content").unwrap_or_default() {
                    if part.read("type") == Some("refusal") {
                        stop = Stop::Refused;
                    }
                    text.extend(part.read::<String>("text").or_else(|| part.read("refusal")));
                }
            }
            Some("function_call") => {
                if stop == Stop::Done && matches!(item.read("status"), Some("incomplete" | "in_progress")) {
                    stop = Stop::Truncated;
                }
                calls.push(call(&item).ok_or("answered with a tool call that has no id or name")?);
            }
            _ => {}
        }
    }
    // Remarks made on the way would spoil an answer that has to be JSON.
    let text = if answer.is_empty() { commentary } else { answer };
    let usage = openai::usage(body, "input_tokens", "output_tokens");
    let original = body.get("output").map(|output| Original { api: Api::OpenaiResponses, json: output.get().into() });
    Ok(Reply { text, calls, stop, usage, original }.settled())
}

fn call(item: &Object) -> Option<ToolCall> {
    Some(ToolCall { id: item.read("call_id")?, name: item.read("name")?, arguments: openai::arguments(item) })
}
