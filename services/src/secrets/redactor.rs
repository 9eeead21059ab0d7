//! Scrubs known secrets from text and from JSON, leaving every other byte as it was.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::{Error, Result, json};

const MARK: &str = "[redacted]";
/// With each go its predecessors, which a slow call may still echo.
const LATE_SECRETS_KEPT: usize = 3;

pub struct Redactor {
    known: AhoCorasick,
    late: Arc<LateSecrets>,
}

/// Secrets that come into being after a redactor was built, and while a call holds it: renewed tokens.
#[derive(Default)]
pub struct LateSecrets {
    by_owner: Mutex<HashMap<Uuid, Vec<Vec<String>>>>,
    finder: ArcSwapOption<AhoCorasick>,
}

impl LateSecrets {
    pub fn learn(&self, owner: Uuid, secrets: Vec<String>) -> Result<()> {
        let mut by_owner = self.by_owner.lock();
        let own = by_owner.entry(owner).or_default();
        if !own.contains(&secrets) {
            own.insert(0, secrets);
            own.truncate(LATE_SECRETS_KEPT);
            self.finder.store(Some(finder(by_owner.values().flatten().flatten().cloned())?.into()));
        }
        Ok(())
    }
}

impl Redactor {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Result<Self> {
        Ok(Self { known: finder(secrets)?, late: Arc::default() })
    }

    pub fn with_late(self, late: Arc<LateSecrets>) -> Self {
        Self { late, ..self }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = self.late.finder.load().iter().fold(text.into(), |text, late| scrub(late, text));
        scrub(&self.known, text)
    }

    fn finds_any(&self, text: &str) -> bool {
        self.known.is_match(text) || self.late.finder.load().iter().any(|late| late.is_match(text))
    }

    /// Looks inside each string as its reader would see it, so that no choice of escapes hides a secret.
    pub fn json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if memchr::memchr(b'\\', json.as_bytes()).is_none() && !self.finds_any(json) {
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

fn finder(secrets: impl IntoIterator<Item = String>) -> Result<AhoCorasick> {
    let mut spellings: Vec<String> = secrets.into_iter().flat_map(spellings).collect();
    spellings.sort();
    spellings.dedup();
    // A DFA takes time in the square of a repetitive secret's length to build.
    AhoCorasick::builder()
        .kind(Some(AhoCorasickKind::ContiguousNFA))
        .match_kind(MatchKind::LeftmostLongest)
        .build(spellings)
        .map_err(Error::internal)
}

fn scrub<'a>(finder: &AhoCorasick, text: Cow<'a, str>) -> Cow<'a, str> {
    if !finder.is_match(&*text) {
        return text;
    }
    let mut clean = String::with_capacity(text.len());
    finder.replace_all_with(&text, &mut clean, |_, _, clean| {
        clean.push_str(MARK);
        true
    });
    clean.into()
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
