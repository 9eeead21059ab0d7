//! The HTTP headers of Streamable HTTP.

use std::borrow::Cow;

use base64::prelude::*;
use http::{HeaderName, HeaderValue};
use serde_json::Value;

pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
pub const JSON: HeaderValue = HeaderValue::from_static("application/json");
pub const JSON_OR_EVENTS: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");
pub const EVENTS: &str = "text/event-stream";

/// The member of `params` that `Mcp-Name` repeats.
pub fn named_by(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

fn wrapped(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// Wraps text that a header cannot carry as it is.
pub fn encode(text: &str) -> HeaderValue {
    let is_plain =
        text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text && wrapped(text).is_none();
    let text =
        if is_plain { Cow::Borrowed(text) } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).into() };
    HeaderValue::from_str(&text).expect("printable ASCII is a valid header value")
}

pub fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    match wrapped(text) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(text.into()),
    }
}

/// The arguments that a tool's schema wants repeated in `Mcp-Param-*` headers.
#[derive(Debug, Default)]
pub struct Mirrors(Vec<(HeaderName, Vec<String>)>);

impl Mirrors {
    pub fn of(schema: &Value) -> Self {
        let mut mirrors = Self::default();
        mirrors.collect(schema, &[]);
        mirrors
    }

    fn collect(&mut self, schema: &Value, path: &[String]) {
        for (name, property) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
            let path = [path, std::slice::from_ref(name)].concat();
            self.collect(property, &path);
            let header = property.get("x-mcp-header").and_then(Value::as_str);
            self.0
                .extend(header.and_then(|header| format!("mcp-param-{header}").parse().ok()).map(|name| (name, path)));
        }
    }

    pub fn headers(&self, arguments: &Value) -> Vec<(HeaderName, HeaderValue)> {
        let mirror = |(name, path): &(HeaderName, Vec<String>)| {
            let value = match path.iter().try_fold(arguments, |value, key| value.get(key))? {
                Value::String(text) => encode(text),
                scalar @ (Value::Bool(_) | Value::Number(_)) => encode(&scalar.to_string()),
                _ => return None,
            };
            Some((name.clone(), value))
        };
        self.0.iter().filter_map(mirror).collect()
    }
}
