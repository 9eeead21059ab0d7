//! A call's arguments, read so that what the gate judges is what the upstream will read.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt;

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::json;

const MAX_QUOTED_KEY_CHARACTERS: usize = 64;

#[derive(Clone, Debug)]
pub struct Arguments {
    value: Value,
    text_bytes: usize,
    /// The arguments that hold a number which `value` has only rounded.
    rounded: BTreeSet<String>,
}

impl Arguments {
    /// Refuses anything but an object, and a repeated key at any depth. The error quotes no value.
    pub fn parse(raw: &RawValue) -> Result<Self, String> {
        let text = raw.get();
        if !text.trim_ascii_start().starts_with('{') {
            return Err("the arguments must be a JSON object".into());
        }
        let saw_float = Cell::new(false);
        let read =
            |text: &str| Reader { saw_float: &saw_float }.deserialize(&mut serde_json::Deserializer::from_str(text));
        let value = read(text)
            .or_else(|error| if error.is_syntax() { read(&with_finite_numbers(text)) } else { Err(error) })
            .map_err(|error| format!("the arguments cannot be read: {error}"))?;
        let rounded = if saw_float.get() { rounded_arguments(text) } else { BTreeSet::new() };
        Ok(Self { value, text_bytes: text.len(), rounded })
    }

    /// Always an object.
    pub fn value(&self) -> &Value {
        &self.value
    }

    pub(super) fn text_bytes(&self) -> usize {
        self.text_bytes
    }

    pub(super) fn is_rounded(&self, name: &str) -> bool {
        self.rounded.contains(name)
    }

    pub(super) fn any_is_rounded(&self) -> bool {
        !self.rounded.is_empty()
    }
}

impl Default for Arguments {
    fn default() -> Self {
        Self { value: Value::Object(Map::new()), text_bytes: "{}".len(), rounded: BTreeSet::new() }
    }
}

fn is_number(token: &str) -> bool {
    token.starts_with(|first: char| first == '-' || first.is_ascii_digit())
}

/// serde_json refuses `1e999`, which is valid JSON and concerns only the rules that read it.
fn with_finite_numbers(text: &str) -> String {
    json::tokens(text)
        .map(|token| match is_number(token).then(|| token.parse()) {
            Some(Ok(f64::INFINITY)) => "1e308",
            Some(Ok(f64::NEG_INFINITY)) => "-1e308",
            _ => token,
        })
        .collect()
}

fn rounded_arguments(text: &str) -> BTreeSet<String> {
    let mut rounded = BTreeSet::new();
    let (mut depth, mut previous, mut quoted_name) = (0_usize, "", None);
    for token in json::tokens(text) {
        match token {
            "{" | "[" => depth += 1,
            "}" | "]" => depth = depth.saturating_sub(1),
            ":" if depth == 1 => quoted_name = Some(previous),
            _ if quoted_name.is_some() && is_number(token) && !json::survives_parsing(token) => {
                rounded.extend(quoted_name.take().and_then(|name| serde_json::from_str::<String>(name).ok()));
            }
            _ => {}
        }
        previous = token;
    }
    rounded
}

/// `Value`'s own reader keeps the last of two equal keys, and replaces an object whose key is
/// `$serde_json::private::RawValue` with the JSON in its string.
#[derive(Clone, Copy)]
struct Reader<'a> {
    saw_float: &'a Cell<bool>,
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        self.saw_float.set(true);
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            match members.entry(key) {
                Entry::Vacant(place) => place.insert(map.next_value_seed(self)?),
                Entry::Occupied(first) => {
                    let key: String = first.key().chars().take(MAX_QUOTED_KEY_CHARACTERS).collect();
                    return Err(de::Error::custom(format_args!("the key {key:?} is repeated")));
                }
            };
        }
        Ok(Value::Object(members))
    }
}
