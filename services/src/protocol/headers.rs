//! The HTTP headers of Streamable HTTP.

use std::borrow::Cow;

use base64::prelude::*;
use http::{HeaderName, HeaderValue};
use serde_json::Value;

pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
pub const LAST_EVENT: HeaderName = HeaderName::from_static("last-event-id");
pub const PARAM_PREFIX: &str = "mcp-param-";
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
    /// Clients must leave out a tool whose marks break the protocol's rules, and the error says which does.
    pub fn of(schema: &Value) -> Result<Self, String> {
        let mut mirrors = Self::default();
        mirrors.collect(schema, &[]).map(|()| mirrors)
    }

    fn collect(&mut self, schema: &Value, path: &[String]) -> Result<(), String> {
        for (name, property) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
            let path = [path, std::slice::from_ref(name)].concat();
            self.collect(property, &path)?;
            let Some(mark) = property.get("x-mcp-header") else { continue };
            let fault = |problem| format!("the x-mcp-header of {name:?} {problem}");
            let header: HeaderName = mark
                .as_str()
                .filter(|mark| !mark.is_empty())
                .and_then(|mark| format!("{PARAM_PREFIX}{mark}").parse().ok())
                .ok_or_else(|| fault("is not the name of a header"))?;
            if matches!(property.get("type").and_then(Value::as_str), Some("object" | "array" | "null" | "number")) {
                return Err(fault("is on neither a string, an integer nor a boolean"));
            }
            if self.0.iter().any(|(other, _)| *other == header) {
                return Err(fault("is used twice"));
            }
            self.0.push((header, path));
        }
        Ok(())
    }

    pub fn headers(&self, arguments: &Value) -> Vec<(HeaderName, HeaderValue)> {
        let mirror = |(name, path): &(HeaderName, Vec<String>)| {
            let value = match path.iter().try_fold(arguments, |value, key| value.get(key))? {
                Value::String(text) => encode(text),
                // An integer may be written 42.0 in the body, and never in the header.
                Value::Number(number) => encode(number.to_string().trim_end_matches(".0")),
                Value::Bool(flag) => encode(&flag.to_string()),
                _ => return None,
            };
            Some((name.clone(), value))
        };
        self.0.iter().filter_map(mirror).collect()
    }

    /// The first header that a client sent otherwise than its arguments call for.
    pub fn mismatch(
        &self,
        expected: &[(HeaderName, HeaderValue)],
        sent: &[(HeaderName, HeaderValue)],
    ) -> Option<&HeaderName> {
        fn values<'h>(all: &'h [(HeaderName, HeaderValue)], name: &HeaderName) -> Vec<Option<Cow<'h, str>>> {
            all.iter().filter(|(other, _)| other == name).map(|(_, value)| decode(value)).collect()
        }
        self.0.iter().map(|(name, _)| name).find(|name| values(expected, name) != values(sent, name))
    }
}
