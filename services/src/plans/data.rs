//! Reads the JSON that passes between a plan's steps. Conditions and schemas need it as a `Value`, which cannot hold
//! every number.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json;
use crate::policy::survives_parsing;

/// A number that would be rounded, such as a 20-digit id, becomes a string of its digits.
pub fn read_data(text: &str) -> serde_json::Result<Value> {
    let is_too_long = |token: &str| {
        token.starts_with(|first: char| first == '-' || first.is_ascii_digit()) && !survives_parsing(token)
    };
    let tokens = json::tokens(serde_json::from_str::<&RawValue>(text)?.get());
    let kept = tokens.map(|token| if is_too_long(token) { Cow::Owned(format!("\"{token}\"")) } else { token.into() });
    serde_json::from_str(&kept.collect::<String>())
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    read_data(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(serde::de::Error::custom)
}
