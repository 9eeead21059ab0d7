//! What OpenAI's two APIs have in common.

use serde_json::{Value, json};

use super::{TokenUsage, ToolOffer, ToolResult, schema};
use crate::json::Object;

pub fn function(offer: &ToolOffer) -> Value {
    json!({"name": offer.name, "description": offer.description, "parameters": schema::for_tool(&offer.input_schema)})
}

/// Strict mode takes no optional property.
pub fn output_format(output_schema: &Value) -> Option<Value> {
    let output = schema::for_output(output_schema)?;
    Some(json!({"name": "output", "schema": output.schema, "strict": output.requires_everything}))
}

/// Neither API has a flag for a failed call.
pub fn result_text(result: &ToolResult) -> String {
    if result.is_error { format!("Error: {}", result.text) } else { result.text.clone() }
}

/// A call's arguments, which compatible servers may give as an object or leave out.
pub fn arguments(function: &Object) -> String {
    match function.get("arguments").map(|arguments| arguments.get()) {
        None | Some("null" | "\"\"") => "{}".into(),
        Some(json) => serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()),
    }
}

/// Takes the names of the two counts. The input count includes what was read from the cache or written to it.
pub fn usage(body: &Object, input: &str, output: &str) -> Option<TokenUsage> {
    let usage: Object = body.read("usage")?;
    let total: u64 = usage.read(input)?;
    let details: Object = usage.read(&format!("{input}_details")).unwrap_or_default();
    let cache_read = details.read::<u64>("cached_tokens").unwrap_or_default().min(total);
    let cache_write = details.read::<u64>("cache_write_tokens").unwrap_or_default().min(total - cache_read);
    let input = total - cache_read - cache_write;
    Some(TokenUsage { input, cache_read, cache_write, cache_write_hour: 0, output: usage.read(output)? })
}
