//! JSON as text. Whatever Gatehouse relays stays in the bytes that were sent, so that unknown fields,
//! key order and the digits of numbers survive.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
pub const MAX_DEPTH: usize = 128;
/// From here on, not every integer is an `f64`.
pub(crate) const FIRST_SPARSE_FLOAT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// Splits valid JSON into punctuation, strings with their quotes, and other scalars, without white space.
/// Other text gives meaningless pieces, but no panic.
pub fn tokens(json: &str) -> impl Iterator<Item = &str> {
    let mut rest = json;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length = match rest.as_bytes().first()? {
            b'{' | b'}' | b'[' | b']' | b',' | b':' => 1,
            b'"' => string_length(rest.as_bytes()),
            _ => {
                rest.bytes().position(|byte| matches!(byte, b',' | b']' | b'}' | ..=b' ')).unwrap_or(rest.len()).max(1)
            }
        };
        let (token, tail) = rest.split_at_checked(length)?;
        rest = tail;
        Some(token)
    })
}

/// The members of a valid JSON object, as keys and the text of their values. Unlike a parser it only looks for the end
/// of a long string, which is several times faster.
pub fn members(object: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let mut tokens = tokens(object).skip(1);
    let offset = move |token: &str| token.as_ptr().addr() - object.as_ptr().addr();
    std::iter::from_fn(move || {
        let (key, _colon, first) = (tokens.next()?, tokens.next()?, tokens.next()?);
        let (mut last, mut depth) = (first, 0_usize);
        loop {
            match last {
                "{" | "[" => depth += 1,
                "}" | "]" => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth == 0 {
                break;
            }
            last = tokens.next()?;
        }
        let _comma = tokens.next();
        Some((unescaped(key), object.get(offset(first)..offset(last) + last.len())?))
    })
}

fn string_length(text: &[u8]) -> usize {
    let is_escaped = |at: usize| text.iter().take(at).rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
    memchr::memchr_iter(b'"', text).skip(1).find(|at| !is_escaped(*at)).map_or(text.len(), |at| at + 1)
}

/// A token as its reader sees it. One with half a surrogate pair cannot be decoded, and keeps its escapes.
pub fn unescaped(token: &str) -> Cow<'_, str> {
    match token.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(escaped) if memchr::memchr(b'\\', escaped.as_bytes()).is_some() => {
            serde_json::from_str(token).map_or(escaped.into(), Cow::Owned)
        }
        plain => plain.unwrap_or(token).into(),
    }
}

/// Writes characters that show as nothing, or steer a terminal, as JSON escapes. JSON stays valid and means the same.
pub fn spell_out_invisible(text: &str) -> Cow<'_, str> {
    static INVISIBLE: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}--[\n\t]]")
            .expect("a valid pattern")
    });
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        return text.into();
    }
    INVISIBLE.replace_all(text, |found: &regex::Captures| {
        found.get_match().as_str().encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>()
    })
}

pub fn is_too_deep(json: &str) -> bool {
    is_deeper_than(json, MAX_DEPTH)
}

pub fn is_deeper_than(json: &str, most: usize) -> bool {
    if memchr::memchr2_iter(b'{', b'[', json.as_bytes()).nth(most).is_none() {
        return false;
    }
    let mut depth = 0_usize;
    tokens(json).any(|token| {
        match token {
            "{" | "[" => depth += 1,
            "}" | "]" => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > most
    })
}

/// Whether a `Value` keeps the number that this JSON text spells.
pub(crate) fn survives_parsing(text: &str) -> bool {
    if text.len() <= f64::DIGITS as usize && !text.contains(['e', 'E']) {
        return true;
    }
    if !text.contains(['.', 'e', 'E']) {
        return text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok();
    }
    let Some(float) = text.parse::<f64>().ok().filter(|float| float.is_finite()) else { return false };
    // Where a float can be compared with an integer, all of its digits count, not only its shortest spelling.
    let is_among_integers = (FIRST_SPARSE_FLOAT..=u64::MAX as f64).contains(&float.abs());
    let kept = if is_among_integers { format!("{float:.0}") } else { format!("{float:e}") };
    // Parsing rounds to the nearest float, so equal digits cannot stand for different powers of ten.
    significant_digits(text).eq(significant_digits(&kept))
}

fn significant_digits(text: &str) -> impl Iterator<Item = u8> {
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
    mantissa.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit)
}

/// Serializes a value whose maps have string keys, which cannot fail.
pub fn text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the value has only string keys")
}

/// Null for the one object that serde_json refuses: one that begins with its private marker.
pub fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}

/// For conditions and schemas, which need a `Value`. A number that it would round, such as a 20-digit id, becomes a
/// string of its digits.
pub fn read_data(text: &str) -> serde_json::Result<Value> {
    let is_too_long = |token: &str| {
        token.starts_with(|first: char| first == '-' || first.is_ascii_digit()) && !survives_parsing(token)
    };
    let whole = serde_json::from_str::<&RawValue>(text)?.get();
    let kept =
        tokens(whole).map(|token| if is_too_long(token) { Cow::Owned(format!("\"{token}\"")) } else { token.into() });
    serde_json::from_str(&kept.collect::<String>())
}

pub(crate) fn deserialize_data<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    read_data(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(serde::de::Error::custom)
}

pub fn empty_object() -> &'static RawValue {
    static EMPTY: std::sync::LazyLock<Box<RawValue>> = std::sync::LazyLock::new(|| raw(&Object::default()));
    &EMPTY
}

/// Appends `text` as a JSON string.
pub fn push_string(json: &mut String, text: &str) {
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        json.push_str(&self::text(&text));
    } else {
        json.extend(["\"", text, "\""]);
    }
}

/// Valid JSON has line breaks only as white space, and line-based framings cannot carry them.
pub fn on_one_line(json: String) -> String {
    match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
        Some(_) => json.replace(['\n', '\r'], " "),
        None => json,
    }
}

/// One level of a JSON object, in order, with each member's text untouched.
#[derive(Clone, Debug, Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, Cow<'a, RawValue>)>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    pub fn get(&self, key: &str) -> Option<&RawValue> {
        self.0.iter().rev().find(|(name, _)| name == key).map(|(_, value)| value.as_ref())
    }

    /// The member as a `T`, if it is there and is one.
    pub fn read<'s, T: Deserialize<'s>>(&'s self, key: &str) -> Option<T> {
        serde_json::from_str(self.get(key)?.get()).ok()
    }

    /// Replaces the member where it stands, or adds it at the end.
    pub fn set(&mut self, key: &'a str, value: Cow<'a, RawValue>) {
        let place = self.0.iter().position(|(name, _)| name == key).unwrap_or(self.0.len());
        self.remove(key);
        self.0.insert(place, (key.into(), value));
    }

    pub fn write(&mut self, key: &'a str, value: &impl Serialize) {
        self.set(key, Cow::Owned(raw(value)));
    }

    /// Sets each member of `other`.
    pub fn merge(&mut self, other: Self) {
        self.retain(|name| other.get(name).is_none());
        self.0.extend(other.0);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(name, value)| (name.as_ref(), value.as_ref()))
    }

    pub fn remove(&mut self, key: &str) {
        self.retain(|name| name != key);
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|(name, _)| keep(name));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The object's text, made in one allocation however large its members are.
    pub fn to_json(&self) -> String {
        self.to_json_between("", "")
    }

    pub fn to_json_between(&self, start: &str, end: &str) -> String {
        let length: usize = self.0.iter().map(|(name, value)| name.len() + value.get().len() + 4).sum();
        let mut json = String::with_capacity(start.len() + length + 2 + end.len());
        json.push_str(start);
        json.push('{');
        for (place, (name, value)) in self.0.iter().enumerate() {
            json.push_str(if place > 0 { "," } else { "" });
            push_string(&mut json, name);
            json.push(':');
            json.push_str(value.get());
        }
        json.extend(["}", end]);
        json
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Serde borrows a `Cow<str>` only as a field.
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a JSON object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(6);
                while let Some((Key(name), value)) = map.next_entry()? {
                    members.push((name, Cow::Borrowed(value)));
                }
                Ok(Object(members))
            }
        }

        deserializer.deserialize_map(Members)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_respect_escapes() {
        let found: Vec<_> = tokens(r#" {"a\"]": [1.50, true], "b\\": "é"} "#).collect();
        assert_eq!(found, ["{", r#""a\"]""#, ":", "[", "1.50", ",", "true", "]", ",", r#""b\\""#, ":", "\"é\"", "}"]);
    }

    #[test]
    fn members_are_those_that_a_parser_finds() {
        for json in ["{}", r#" { "a\u0062" : [1, {"}": "]"}] , "b":"x\",","a":{} ,"c":-1.50e3 }"#] {
            let parsed = Object::parse(json).unwrap();
            assert!(members(json).eq(parsed.iter().map(|(key, value)| (key.into(), value.get()))), "{json}");
        }
    }

    #[test]
    fn depth_counts_brackets_outside_strings() {
        let nested = |depth| format!("{}\"[[\"{}", "[".repeat(depth), "]".repeat(depth));
        assert!(!is_too_deep(&nested(MAX_DEPTH)));
        assert!(is_too_deep(&nested(MAX_DEPTH + 1)));
    }

    #[test]
    fn editing_an_object_leaves_the_rest_as_sent() {
        let mut object: Object = serde_json::from_str(r#"{"z":1.10,"name":"a","b":{ "y":1e2 },"name":"b"}"#).unwrap();
        object.write("name", &"c");
        assert_eq!(object.to_json(), r#"{"z":1.10,"name":"c","b":{ "y":1e2 }}"#);
    }
}
