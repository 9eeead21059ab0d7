//! Resources' URIs. Rules judge their text, so a URI whose text hides where it leads is refused.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const OUR_SCHEME: &str = "gatehouse://";
const MAX_BYTES: usize = 8 << 10;
const MAX_ENCODINGS: usize = 4;
const ESCAPED_IN_A_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The name under which one connection's resource or template is always reachable.
pub fn qualified(connection: &str, uri: &str) -> String {
    format!("{OUR_SCHEME}{}/{uri}", utf8_percent_encode(connection, ESCAPED_IN_A_NAME))
}

/// The connection, and its own URI.
pub fn split_qualified(uri: &str) -> Option<(Cow<'_, str>, &str)> {
    let (connection, own) = uri.strip_prefix(OUR_SCHEME)?.split_once('/')?;
    Some((percent_decode_str(connection).decode_utf8_lossy(), own))
}

pub fn check(uri: &str) -> Result<(), &'static str> {
    if uri.is_empty() || uri.len() > MAX_BYTES {
        return Err("is empty, or longer than 8 KiB");
    }
    let plain = folded(uri);
    if plain.trim() != plain || plain.contains(char::is_control) {
        return Err("holds a control character, or has white space at an end");
    }
    if plain.split(['/', '?', '#']).any(|segment| matches!(segment, "." | "..")) {
        return Err("holds a . or .. segment; write where it leads");
    }
    Ok(())
}

/// The same for spellings that many servers take alike: of case, of percent-encoding and of slashes.
pub fn folded(uri: &str) -> String {
    let decoded =
        (0..MAX_ENCODINGS).fold(uri.to_owned(), |text, _| percent_decode_str(&text).decode_utf8_lossy().into_owned());
    let mut characters: Vec<_> = decoded.to_lowercase().replace('\\', "/").chars().collect();
    characters.dedup_by(|one, other| (*one, *other) == ('/', '/'));
    String::from_iter(characters).replacen("file:/localhost/", "file:/", 1)
}

/// Whether the URI could come from the template. Each expression stands for any text.
pub fn fits(template: &str, uri: &str) -> bool {
    let literals: Vec<_> = template.split(['{', '}']).step_by(2).collect();
    let [first, middle @ .., last] = literals.as_slice() else { return template == uri };
    let inside = uri.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inside
        .and_then(|inside| middle.iter().try_fold(inside, |rest, literal| Some(rest.split_once(literal)?.1)))
        .is_some()
}

/// Whether some URI may fit both.
pub fn may_overlap(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|template| template.split('{').next().unwrap_or_default());
    one.starts_with(other) || other.starts_with(one)
}

/// The template with one variable filled in.
pub fn fill(template: &str, variable: &str, value: &str) -> String {
    let forms = [("", "", ""), ("+", "", ""), ("", "*", ""), ("/", "", "/"), ("/", "*", "/")];
    forms.iter().fold(template.into(), |text: String, (operator, modifier, lead)| {
        text.replace(&format!("{{{operator}{variable}{modifier}}}"), &format!("{lead}{value}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_that_climbs_is_refused_in_any_spelling() {
        for uri in ["file:///a/../b", "file:///a/%2e%2E/b", "file:///a/..%252fb", r"file:///a\..\b", "x://a/..?b"] {
            assert!(check(uri).is_err(), "{uri}");
        }
        for uri in ["file:///a/..b/c.txt", "file:///a%20b", "urn:a:b", "git://a/main..dev"] {
            assert_eq!(check(uri), Ok(()), "{uri}");
        }
    }

    #[test]
    fn templates() {
        assert!(fits("crm://people/{id}/notes{?since}", "crm://people/7/notes?since=1"));
        assert!(!fits("crm://people/{id}/notes", "crm://people/7"));
        assert!(!fits("a{x}a", "a"));
        assert!(fits("crm://all", "crm://all") && !fits("crm://all", "crm://all/7"));
        assert_eq!(fill("file://{/path*}{?v}", "path", "a/b"), "file:///a/b{?v}");
        assert_eq!(split_qualified(&qualified("my crm", "x://a/b")), Some(("my crm".into(), "x://a/b")));
    }
}
