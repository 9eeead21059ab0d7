//! Decides what of a stored secret must be scrubbed from tool results and logs.

use indexmap::IndexSet;

use super::credentials;

/// Anything shorter would match ordinary text too often.
const SHORTEST_REDACTED: usize = 8;

const HARMLESS_HEADERS: [&str; 7] =
    ["accept", "accept-charset", "cache-control", "connection", "origin", "referer", "user-agent"];

/// The texts that would give this secret away, with the whole value first. Every environment variable and
/// header is stored as a secret, but scrubbing `production` or a path would ruin the tools' results.
pub fn texts_to_redact(name: &str, value: &str) -> Vec<String> {
    let value = value.trim();
    let is_sensitive = match name.split_once('.') {
        Some(("env", variable)) => credentials::holds_credential(variable, value),
        Some(("header", header)) => !is_harmless_header(header) || credentials::holds_credential(header, value),
        _ => true,
    };
    if !is_sensitive {
        return Vec::new();
    }
    let parts = credentials::find(value, &[]).into_iter().filter_map(|found| value.get(found.range));
    let texts: IndexSet<_> = [value, credentials::without_scheme(value)]
        .into_iter()
        .chain(parts)
        .flat_map(|text| [text.to_owned(), percent_decoded(text)])
        .filter(|text| text.chars().count() >= SHORTEST_REDACTED)
        .collect();
    texts.into_iter().collect()
}

fn is_harmless_header(name: &str) -> bool {
    HARMLESS_HEADERS.contains(&name.to_lowercase().as_str()) || credentials::is_descriptive_name(name)
}

/// A server that echoes a password from a URL has usually decoded it.
fn percent_decoded(text: &str) -> String {
    let as_one_key = text.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    url::form_urlencoded::parse(as_one_key.as_bytes()).map(|(key, _)| key).collect()
}
