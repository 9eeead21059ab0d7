//! Scrubs known secrets from text and from JSON, leaving every other byte as it was.

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use crate::{Error, Result, json};

const MARK: &str = "[redacted]";

pub struct Redactor(AhoCorasick);

impl Redactor {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Result<Self> {
        let mut spellings: Vec<String> = secrets.into_iter().flat_map(spellings).collect();
        spellings.sort();
        spellings.dedup();
        // A DFA takes time in the square of a repetitive secret's length to build.
        AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .match_kind(MatchKind::LeftmostLongest)
            .build(spellings)
            .map(Self)
            .map_err(Error::internal)
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !self.0.is_match(text) {
            return text.into();
        }
        let mut clean = String::with_capacity(text.len());
        self.0.replace_all_with(text, &mut clean, |_, _, clean| {
            clean.push_str(MARK);
            true
        });
        clean.into()
    }

    /// Looks inside each string as its reader would see it, so that no choice of escapes hides a secret.
    pub fn json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if memchr::memchr(b'\\', json.as_bytes()).is_none() && !self.0.is_match(json) {
            return json.into();
        }
        if json::tokens(json).all(|token| self.token(token).is_none()) {
            return json.into();
        }
        Cow::Owned(json::tokens(json).map(|token| self.token(token).map_or(Cow::Borrowed(token), Cow::Owned)).collect())
    }

    /// The token's replacement, if it needs one.
    fn token(&self, token: &str) -> Option<String> {
        match self.text(&json::unescaped(token)) {
            Cow::Borrowed(_) => None,
            Cow::Owned(clean) => Some(json::text(&clean)),
        }
    }
}

/// An upstream may echo a secret as it is, inside JSON that it returns as text, or inside a URL.
fn spellings(secret: String) -> [String; 4] {
    let quoted = json::text(&secret);
    let in_json = quoted.get(1..quoted.len() - 1).unwrap_or(&secret).to_owned();
    let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    [in_json.replace('/', "\\/"), in_json, in_url, secret]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_in_any_spelling() {
        let redactor = Redactor::new(["pa/ss\"word".into(), "123456789".into()]).unwrap();
        for (json, clean) in [
            (r#"{ "a": 1.10, "b": "x\n" }"#, r#"{ "a": 1.10, "b": "x\n" }"#),
            (r#"{"n":1.10,"a":"is pa\/ss\"word."}"#, r#"{"n":1.10,"a":"is [redacted]."}"#),
            (r#"["\u0070a/ss\u0022word"]"#, r#"["[redacted]"]"#),
            (r#"["{\"k\":\"pa/ss\\\"word\"}"]"#, r#"["{\"k\":\"[redacted]\"}"]"#),
            (r#"["?k=pa%2Fss%22word"]"#, r#"["?k=[redacted]"]"#),
            (r#"{"123456789":123456789}"#, r#"{"[redacted]":"[redacted]"}"#),
            (r#"["\ud800 123456789"]"#, r#"["\\ud800 [redacted]"]"#),
        ] {
            assert_eq!(redactor.json(json), clean);
        }
    }
}
