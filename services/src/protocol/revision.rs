//! The protocol's revisions, and the few fields that differ between its two eras.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde_json::json;
use serde_json::value::RawValue;

use super::code;
use crate::json::{self, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    November2024,
    March2025,
    June2025,
    November2025,
    July2026,
}

impl Revision {
    pub const MODERN: Self = Self::July2026;
    pub const NEWEST_LEGACY: Self = Self::November2025;
    pub const ALL: [Self; 5] =
        [Self::July2026, Self::November2025, Self::June2025, Self::March2025, Self::November2024];

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::November2024 => "2024-11-05",
            Self::March2025 => "2025-03-26",
            Self::June2025 => "2025-06-18",
            Self::November2025 => "2025-11-25",
            Self::July2026 => "2026-07-28",
        }
    }

    /// A modern revision has no handshake and no session: each request describes itself.
    pub fn is_modern(self) -> bool {
        self >= Self::MODERN
    }
}

/// The same as `result_for`, for a result that is still text. Most are in their client's shape already.
pub fn result_text_for(revision: Revision, result: String) -> String {
    let (mut kinds, mut is_complete, mut suits_older_clients) = (0, false, true);
    for (key, value) in json::members(&result) {
        match &*key {
            "resultType" => (kinds, is_complete) = (kinds + 1, value == "\"complete\""),
            "structuredContent" => suits_older_clients = value.starts_with('{'),
            _ => {}
        }
    }
    let is_in_shape = if revision.is_modern() { kinds == 1 && is_complete } else { kinds == 0 && suits_older_clients };
    if is_in_shape { result } else { result_for(revision, Object::parse(&result).unwrap_or_default()) }
}

/// A result as a client of `revision` expects it.
pub fn result_for(revision: Revision, mut result: Object) -> String {
    static COMPLETE: LazyLock<Box<RawValue>> = LazyLock::new(|| json::raw(&"complete"));
    if revision.is_modern() {
        result.set("resultType", Cow::Borrowed(&COMPLETE));
        return result.to_json();
    }
    result.remove("resultType");
    // Older clients take only an object here, so any other value goes where they will read it.
    if let Some(structured) = result.get("structuredContent").filter(|value| !value.get().starts_with('{')) {
        if result.read::<Vec<&RawValue>>("content").is_none_or(|content| content.is_empty()) {
            result.write("content", &json!([{"type": "text", "text": structured.get()}]));
        }
        result.remove("structuredContent");
    }
    result.to_json()
}

/// A resource's contents as a client of `revision` expects them. Only this caller was allowed them.
pub fn contents_for(revision: Revision, mut result: Object) -> String {
    if revision.is_modern() {
        result.write("ttlMs", &result.read::<u64>("ttlMs").unwrap_or(0));
        result.write("cacheScope", &"private");
    } else {
        result.retain(|key| !matches!(key, "ttlMs" | "cacheScope"));
    }
    result_for(revision, result)
}

/// An upstream's error as a client of `revision` expects it.
pub fn error_for(revision: Revision, error: &str) -> Object<'_> {
    let mut error = Object::parse(error).unwrap_or_default();
    let code = match error.read("code") {
        Some(code::RESOURCE_NOT_FOUND) if revision.is_modern() => code::INVALID_PARAMS,
        // The modern era has no such error, so the links go where a model or a person will read them.
        Some(code::URL_ELICITATION_REQUIRED) if revision.is_modern() => {
            let data = error.read::<Object>("data").unwrap_or_default();
            let asked = data.read::<Vec<Object>>("elicitations").unwrap_or_default();
            let links: Vec<String> = asked.iter().filter_map(|question| question.read("url")).collect();
            let said = error.read::<String>("message").unwrap_or_default();
            error.write("message", &format!("{said} (Visit {}, then call again.)", links.join(" and ")));
            code::INTERNAL_ERROR
        }
        // About our hop to the upstream. A client would try to mend its own, and call again.
        Some(code::HEADER_MISMATCH | code::UNSUPPORTED_VERSION) | None => code::INTERNAL_ERROR,
        Some(code) => code,
    };
    error.write("code", &code);
    if error.read::<String>("message").is_none() {
        error.write("message", &"the upstream sent an error with no message");
    }
    error
}

/// A tool's definition as a client of `revision` expects it.
pub fn tool_for(revision: Revision, mut tool: Object) -> String {
    let output_type = tool.read::<Object>("outputSchema").and_then(|schema| schema.read::<String>("type"));
    if !revision.is_modern() && output_type.as_deref() != Some("object") {
        tool.remove("outputSchema");
    }
    tool.to_json()
}
