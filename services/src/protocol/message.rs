//! JSON-RPC messages.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::json::Object;

pub mod code {
    pub const PARSE_ERROR: i32 = -32700;
    pub const INVALID_REQUEST: i32 = -32600;
    pub const METHOD_NOT_FOUND: i32 = -32601;
    pub const INVALID_PARAMS: i32 = -32602;
    pub const INTERNAL_ERROR: i32 = -32603;
    pub const RESOURCE_NOT_FOUND: i32 = -32002;
    pub const URL_ELICITATION_REQUIRED: i32 = -32042;
    pub const HEADER_MISMATCH: i32 = -32020;
    pub const MISSING_CAPABILITY: i32 = -32021;
    pub const UNSUPPORTED_VERSION: i32 = -32022;
    /// Ours, outside the reserved range: the gate refused a request whose result has no `isError`.
    pub const REFUSED: i32 = -31000;
}

/// A request, notification or reply, borrowed from the text that carried it.
#[derive(Debug, Deserialize)]
#[serde(expecting = "a JSON-RPC message")]
pub struct Message<'a> {
    #[serde(borrow, default)]
    pub jsonrpc: Cow<'a, str>,
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    /// Empty in a reply.
    #[serde(borrow, default)]
    pub method: Cow<'a, str>,
    #[serde(borrow)]
    pub params: Option<Object<'a>>,
    #[serde(borrow)]
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

/// `id` is JSON text.
pub fn request(id: impl std::fmt::Display, method: &str, params: &Object) -> String {
    params.to_json_between(&format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":"#), "}")
}

pub fn notification(method: &str, params: &impl Serialize) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{}}}"#, crate::json::text(params))
}

/// `result` is JSON text.
pub fn reply(id: &RawValue, result: &str) -> String {
    [r#"{"jsonrpc":"2.0","id":"#, id.get(), r#","result":"#, result, "}"].concat()
}

pub fn error_reply(id: Option<&RawValue>, error: &impl Serialize) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"error":{}}}"#, id.unwrap_or(RawValue::NULL), crate::json::text(error))
}
