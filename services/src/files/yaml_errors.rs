//! Turns the YAML parser's errors into advice. Its own messages quote values, which may be secrets.

use serde_path_to_error::{Path, Segment};
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

use super::{FileError, credentials, locate};

const QUOTE_THE_STAR: &str = "a value that starts with * is a YAML alias; quote it, as in \"*_delete\"";

pub fn explain(error: &Error, path: &Path, text: &str) -> FileError {
    let cause = error.original_error();
    // The parser reads ahead, so the path of a syntax error may be that of an earlier key.
    let key = if is_syntax(cause) { String::new() } else { printable_key(path) };
    let line = cause.location().and_then(|location| usize::try_from(location.line()).ok());
    let line = line.or_else(|| locate(text, &key));
    let source = line.and_then(|line| text.lines().nth(line.checked_sub(1)?)).unwrap_or_default();
    FileError { line, key, message: advice(cause, source) }
}

fn is_syntax(error: &Error) -> bool {
    matches!(error, Error::ExternalMessage { .. } | Error::UnknownAnchor { .. } | Error::UnsupportedTag { .. })
}

fn advice(error: &Error, source: &str) -> String {
    if source.trim_start_matches(' ').starts_with('\u{A0}') {
        return "the line is indented with no-break spaces, as text from a web page may be; use plain ones".into();
    }
    match error {
        _ if source.starts_with("```") => super::error::REMOVE_THE_FENCE.into(),
        Error::SerdeUnknownField { expected, .. } => format!("unknown key; expected one of {}", expected.join(", ")),
        Error::SerdeUnknownVariant { expected, .. } => format!("expected one of {}", expected.join(", ")),
        Error::SerdeInvalidType { expected, .. } | Error::SerdeInvalidValue { expected, .. } => {
            format!("expected {expected}")
        }
        Error::DuplicateMappingKey { key: Some(key), .. } if is_printable(key) => format!("`{key}` appears twice"),
        Error::DuplicateMappingKey { .. } => "a key appears twice".into(),
        Error::Unexpected { expected: "mapping start", .. } => "expected entries of the form `key: value`".into(),
        Error::Unexpected { expected: "sequence start", .. } => "expected a list, such as [a, b]".into(),
        Error::Unexpected { expected: "string scalar", .. } => {
            "expected text; quote a value that holds a colon, brackets or braces".into()
        }
        Error::NullIntoString { .. } => "the value is missing; quote it if it is empty, null or ~".into(),
        Error::InvalidBooleanStrict { .. } => "expected true or false".into(),
        Error::InvalidScalar { ty: "u32", .. } => format!("expected a whole number from 0 to {}", u32::MAX),
        Error::InvalidScalar { ty: "floating point", .. }
        | Error::NonFiniteFloat { .. }
        | Error::FloatUnderflow { .. } => "expected a number, such as 12.5".into(),
        Error::MultipleDocuments { .. } => {
            "the file holds several YAML documents; remove the --- between them, or give each its own file".into()
        }
        Error::UnknownAnchor { .. } => QUOTE_THE_STAR.into(),
        Error::UnsupportedTag { .. }
        | Error::RoboticsTagDisabled { .. }
        | Error::TaggedStructFieldName { .. }
        | Error::TaggedEnumMismatch { .. } => "a value that starts with ! is a YAML tag; quote it".into(),
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => {
            "the file is too large or too deeply nested once its aliases are expanded".into()
        }
        Error::ExternalMessage { msg, .. } => syntax_advice(msg, source),
        other => UserMessageFormatter.format_message(other).into_owned(),
    }
}

fn syntax_advice(message: &str, source: &str) -> String {
    if source.trim_start_matches(' ').starts_with('\t') {
        "YAML is indented with spaces, not tabs".into()
    } else if message.contains("alias") && source.contains('*') {
        QUOTE_THE_STAR.into()
    } else if source.contains('\\') && (message.contains("escape") || message.contains("hexadecimal")) {
        "a backslash in double quotes starts an escape; put a Windows path in single quotes".into()
    } else if message.starts_with("unexpected character") {
        "a value starts with a character that YAML reserves, such as @; quote it".into()
    } else if source.contains("${") {
        format!("{message}; within [] or {{}}, quote a value that holds ${{...}}")
    } else {
        message.into()
    }
}

/// A slip in a connection can make a key of a secret: `{url:https://me:password@host}` is one.
fn printable_key(path: &Path) -> String {
    let in_connection = matches!(path.iter().next(), Some(Segment::Map { key }) if key == "connections");
    let mut printed = String::new();
    for (depth, segment) in path.iter().enumerate() {
        let is_chosen_name = depth == 1 || (depth > 1 && !in_connection);
        match segment {
            Segment::Seq { .. } => {}
            Segment::Map { key } if is_chosen_name || is_printable(key) => printed.push('.'),
            _ => break,
        }
        printed.push_str(&segment.to_string());
    }
    printed.trim_start_matches('.').into()
}

fn is_printable(key: &str) -> bool {
    key.chars().all(|character| character.is_alphanumeric() || "_-. $".contains(character))
        && credentials::find(key, &[]).is_empty()
}
