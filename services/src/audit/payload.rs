//! Builds an entry's payload: redacted, bounded in size, and salted.

use serde::Serialize;

use crate::json;
use crate::secrets::{Redactor, hex_digest};

const MAX_EXCERPT_BYTES: usize = 16 << 10;
const MAX_STRING_BYTES: usize = 1 << 10;
/// Well below what JSON parsers take, since a page of entries nests each payload further.
const MAX_DEPTH: usize = 100;

/// Bytes of each string and levels of nesting to keep, tried in turn until the excerpt fits. Values give way
/// before keys do.
const STEPS: [(usize, usize); 6] =
    [(MAX_STRING_BYTES, MAX_DEPTH), (128, MAX_DEPTH), (16, MAX_DEPTH), (128, 2), (128, 1), (0, 1)];

pub struct Payload(String);

impl Payload {
    /// The salt keeps anyone from guessing an expired payload from its digest.
    pub fn new() -> Self {
        let mut salt = [0; 32];
        hex::encode_to_slice(rand::random::<[u8; 16]>(), &mut salt).expect("two digits for each byte");
        let mut text = String::with_capacity(512);
        text.extend([r#"{"salt":""#, str::from_utf8(&salt).unwrap_or_default(), "\""]);
        Self(text)
    }

    /// A small value of Gatehouse's own.
    pub fn with(self, key: &str, value: &impl Serialize) -> Self {
        self.with_json(key, &json::text(value))
    }

    /// Leaves an empty list out.
    pub fn with_any(self, key: &str, values: &[impl Serialize]) -> Self {
        if values.is_empty() { self } else { self.with(key, &values) }
    }

    /// JSON from outside, of any size.
    pub fn with_redacted(self, key: &str, json: &str, redactor: &Redactor) -> Self {
        let clean = redactor.json(json);
        let payload = self.with_excerpt(key, &clean);
        if matches!(clean, std::borrow::Cow::Owned(_)) { payload.with("redacted", &true) } else { payload }
    }

    /// JSON that holds no secret. If it is cut, `whole` gives the length and digest of all of it.
    pub fn with_excerpt(self, key: &str, json: &str) -> Self {
        if is_kept_as_it_is(json) {
            return self.with_json(key, json);
        }
        let (text, is_cut) = excerpt(json);
        let payload = self.with_json(key, &text);
        if !is_cut {
            return payload;
        }
        payload.with_json("whole", &format!(r#"{{"length":{},"sha256":"{}"}}"#, json.len(), hex_digest(json)))
    }

    fn with_json(mut self, key: &str, json: &str) -> Self {
        self.0.extend([",\"", key, "\":", json]);
        self
    }

    pub(super) fn reopen(mut finished: String) -> Self {
        finished.pop();
        Self(finished)
    }

    pub(super) fn finish(mut self) -> String {
        self.0.push('}');
        self.0
    }
}

/// True of most arguments and many results. An export cannot have a line break, and an escape may need mending.
fn is_kept_as_it_is(json: &str) -> bool {
    json.len() <= MAX_STRING_BYTES
        && memchr::memchr3(b'\n', b'\r', b'\\', json.as_bytes()).is_none()
        && !json::is_deeper_than(json, MAX_DEPTH)
}

/// As much of the JSON as the record keeps, and whether that is less than all.
pub fn excerpt(json: &str) -> (String, bool) {
    let mut excerpts = STEPS.iter().map(|(string_bytes, depth)| cut(json, *string_bytes, *depth));
    let Excerpt { text, is_cut } =
        excerpts.find(|excerpt| excerpt.text.len() <= MAX_EXCERPT_BYTES).unwrap_or_else(|| first_keys(json));
    (text, is_cut)
}

struct Excerpt {
    text: String,
    is_cut: bool,
}

/// Stops early, with text that is not JSON, once it is over the limit.
fn cut(json: &str, string_bytes: usize, max_depth: usize) -> Excerpt {
    let mut excerpt = Excerpt { text: String::with_capacity(json.len().min(2 * MAX_STRING_BYTES)), is_cut: false };
    let mut depth = 0_usize;
    let mut tokens = json::tokens(json).peekable();
    while let Some(token) = tokens.next().filter(|_| excerpt.text.len() <= MAX_EXCERPT_BYTES) {
        let opens = matches!(token, "{" | "[");
        depth += usize::from(opens);
        if depth > max_depth {
            excerpt.text.push_str(if opens && depth == max_depth + 1 { "\"…\"" } else { "" });
            excerpt.is_cut = true;
        } else {
            let limit = if tokens.peek() == Some(&":") { MAX_STRING_BYTES } else { string_bytes };
            excerpt.push(token, limit);
        }
        depth = depth.saturating_sub(usize::from(matches!(token, "}" | "]")));
    }
    excerpt
}

impl Excerpt {
    fn push(&mut self, token: &str, limit: usize) {
        // Half a surrogate pair would make strict parsers refuse a whole page of entries. As text it is harmless.
        if memchr::memchr(b'\\', token.as_bytes()).is_some()
            && token.contains(r"\u")
            && serde_json::from_str::<String>(token).is_err()
        {
            self.is_cut = true;
            return self.push(&json::text(&json::unescaped(token)), limit);
        }
        match token.strip_prefix('"') {
            Some(string) if string.len() > limit + 1 => {
                self.text.extend(["\"", whole_characters(string, limit), "…\""]);
                self.is_cut = true;
            }
            None if token.len() > MAX_STRING_BYTES => {
                self.text.push_str("\"…\"");
                self.is_cut = true;
            }
            _ => self.text.push_str(token),
        }
    }
}

/// At most `limit` bytes from the start of a JSON string's inside, splitting no character or escape.
fn whole_characters(string: &str, limit: usize) -> &str {
    let within_limit = string.get(..string.floor_char_boundary(limit)).unwrap_or_default();
    let Some(mut end) = within_limit.find('\\') else { return within_limit };
    loop {
        let step = match string.as_bytes().get(end..).unwrap_or_default() {
            [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', _, _, b'\\', b'u', ..] => 12,
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            [first, ..] => first.leading_ones().max(1) as usize,
            [] => limit + 1,
        };
        if end + step > limit {
            return string.get(..end).unwrap_or_default();
        }
        end += step;
    }
}

/// For JSON with so many members that their names alone are over the limit.
fn first_keys(json: &str) -> Excerpt {
    let mut text = cut(json, 0, 1).text;
    let mut length = 0;
    let commas = json::tokens(&text).filter_map(|token| {
        length += token.len();
        (token == "," && length < MAX_EXCERPT_BYTES).then(|| length - 1)
    });
    let end = commas.last().unwrap_or(1);
    text.truncate(end);
    text.push(if text.starts_with('{') { '}' } else { ']' });
    Excerpt { text, is_cut: true }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::secrets::digest;

    fn stored(json: &str) -> Value {
        let text = Payload::new().with_excerpt("it", json).finish();
        assert!(text.len() < MAX_EXCERPT_BYTES + 256, "{} bytes", text.len());
        serde_json::from_str(&text).unwrap()
    }

    #[test]
    fn small_json_keeps_its_order_and_digits() {
        let text =
            Payload::new().with_excerpt("it", "{ \"z\": 1.10,\n \"a\": [123456789012345678901234567890] }").finish();
        assert!(text.ends_with(r#","it":{"z":1.10,"a":[123456789012345678901234567890]}}"#), "{text}");
    }

    #[test]
    fn a_long_string_is_cut_between_characters() {
        for filler in ["a", "é", "😀", r"\n", r"\u00e9", r"\ud83d\ude00"] {
            for lead in 0..12 {
                let json = format!(r#"{{"text":"{}{}","after":1}}"#, "x".repeat(lead), filler.repeat(2000));
                let (payload, whole) = (stored(&json), serde_json::from_str::<Value>(&json).unwrap());
                let kept = payload["it"]["text"].as_str().unwrap().strip_suffix('…').unwrap();
                assert!(whole["text"].as_str().unwrap().starts_with(kept) && kept.len() <= MAX_STRING_BYTES);
                assert_eq!(payload["it"]["after"], 1);
                assert_eq!(payload["whole"], json!({"length": json.len(), "sha256": hex::encode(digest(&json))}));
            }
        }
    }

    #[test]
    fn padding_cannot_push_a_key_out() {
        for padding in [json!(vec!["p".repeat(900); 100]), json!(vec![1; 100_000]), json!(vec![vec![0; 10]; 10_000])] {
            let payload = stored(&json!({"padding": padding, "path": "/etc/passwd"}).to_string());
            assert_eq!(payload["it"]["path"], "/etc/passwd");
        }
    }

    #[test]
    fn too_many_keys_keep_the_first() {
        let object: serde_json::Map<_, _> = (0..10_000).map(|n| (format!("key,{n}"), json!(n))).collect();
        let payload = stored(&Value::Object(object).to_string());
        assert_eq!(payload["it"]["key,500"], 500);
        assert!(payload["whole"]["length"].is_u64());
    }
}
