//! Recognizes credentials by their names and shapes.
//!
//! A miss leaves a credential in plain text, and a false alarm scrubs ordinary text from tool results.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Match, Regex};

/// Stands for a reference to a secret in the text that is searched.
pub const MASK: &str = "\u{1}";

const CREDENTIAL_WORDS: &str = "auth authorization bearer cookie credential credentials creds dsn jwt key keys pass passphrase pat pw pwd \
     secrets session sig signature";
/// These count even when run together with another word, as in `PGPASSWORD`.
const CREDENTIAL_ENDINGS: &str = "accesskey apikey passwd password privatekey secret secretkey token";
/// A name that ends so describes a credential, as `TOKEN_FILE` does, or something else that is public.
const DESCRIBING_WORDS: &str = "checksum command commit dir directory domain enabled encoding endpoint env file format hash host language \
     limit method mode model name path port project provider ref region rev revision scope scopes server sha \
     sha256 sock stdin tenant timeout ttl type uri url user username var version";
/// `--no-auth` takes no value.
const SWITCH_WORDS: &str = "allow disable enable max no require skip use with without";
const SETTINGS: &str = "0 1 basic bearer disabled enabled false latest no none oauth oauth2 off on optional \
                        required true yes";

macro_rules! patterns {
    ($($(#[$comment:meta])* $name:ident = $pattern:literal;)*) => {$(
        $(#[$comment])*
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("the pattern is valid"));
    )*};
}

patterns! {
    WORD = r"[A-Z]?[a-z][a-z0-9]*|[A-Z][A-Z0-9]*";
    /// The start of a word after an acronym, as in `APIToken`.
    CAPITALIZED = r"[A-Z][a-z]";
    SCHEME = r"^(?i:bearer|basic|token|bot|api-?key)(?: +|$)";
    FLAG = r"^(?:--[a-z][a-z0-9-]*|-[A-Za-z])(?:=|$)";
    PACKAGE = r"^@[a-z0-9-]+/[a-z0-9.@-]+$";
    PATH = r"(?x) ^(?: (?:~|\.\.?)[/\\] | [A-Za-z]:[/\\] | \\\\ | /[a-z]*$ | /[^/]+/ )
                | ^[\w./\\-]+\.(?:json|pem|key|p12|txt|ya?ml|toml|env)$";
    /// One in 64 keys in base64 starts with a slash.
    BASE64_WITH_SLASH = r"^/[A-Za-z0-9+/]{31,}=*$";
    ROOT_FOLDER = r"^/[A-Za-z][a-z]+/";
    UUID = r"^(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$";
    KEY_ALPHABET = r"^[A-Za-z0-9_][A-Za-z0-9_+%-]{19,}=*$";

    /// `NAME=`, `"name":` and `--name `, anywhere in a text.
    NAME_OF_WORD = r#"([\w.-]+)=|["']([\w.-]+)["']\s*:\s*|(?:^|\s)--?([A-Za-z][\w-]*)\s+"#;
    WORD_VALUE = r#"^(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s&;"'{\[][^\s&;"']*))"#;
    HEADER = r#"(?:^|[\s"'=])([A-Za-z][\w-]*): *([^\s"'/][^"'\r\n]*)"#;
    ASSIGNMENT = r"^(?s)(?:--env=)?([\w.-]+)=(.+)$";
    /// The second form is for a password with an unescaped slash, which must not be confused with a port.
    URL_PASSWORD = r#"://[^\s/:\[]*:([^\s/?"']+|\d*[^\s/?\d"'\x01][^\s"']*)@"#;
    URL_USER = r"://([^\s/:@]+)[:@]";
    URL_PATH = r#"(?:https?://[^\s/?"']+|^\x01)(/[^\s?#"']*)"#;
    SEGMENT = r"[^/]+";
    BEARER = r"(?i:\bbearer) +([\w.~+/=-]{8,})";
    WELL_KNOWN_TOKEN = r"(?x) (?:^|[^\w-]) (
        (?: gh[opsur]_ | github_pat_ | glpat- | xox[a-z]- | xapp- | [sr]k_(?:live|test)_ | sk-(?:ant|proj)- | whsec_
          | AIza | ya29\. | lin_api_ | ntn_ | sbp_ | tvly- | pplx- | figd_ | dop_v1_ | shpat_ ) [\w-]{10,}
      | (?: sk- | hf_ | npm_ | gsk_ | xai- | secret_ ) [\w-]* [A-Za-z0-9]{16} [\w-]*
      | A[KS]IA [A-Z0-9]{16}
      | eyJ [\w.=-]{16,}
      | -----BEGIN [A-Z\ ]* PRIVATE\ KEY----- (?s:.*)
    )";
}

/// A credential within a text.
pub struct Found {
    /// What to call it: the name that it stood under, or its kind.
    pub label: String,
    pub range: Range<usize>,
}

/// Whether the value is a credential or has one in it.
pub fn holds_credential(name: &str, value: &str) -> bool {
    is_credential(name, value) || !find_within(value).is_empty()
}

/// The credentials in an argument or a URL, ordered by their start and then longest first. They may overlap.
/// `before` holds the earlier arguments.
pub fn find(text: &str, before: &[String]) -> Vec<Found> {
    let mut found = Vec::new();
    let name = match before {
        [.., flag, header] if is_header_flag(flag) && !header.contains([':', '=']) => header,
        [.., flag] if flag.starts_with('-') && !flag.contains('=') => flag,
        _ => "",
    };
    if !FLAG.is_match(text) {
        found.extend(named(name, text, 0));
    }
    // Here the value runs to the end, whatever is in it. In a shell's command line it ends at a space.
    if let Some(captures) = ASSIGNMENT.captures(text)
        && let (Some(key), Some(value)) = (captures.get(1), captures.get(2))
        && (text.starts_with('-') || matches!(name, "-e" | "--env") || !text.contains(' '))
    {
        found.extend(named(key.as_str(), value.as_str(), value.start()));
    }
    found.extend(find_within(text));
    found.sort_by_key(|found| (found.range.start, std::cmp::Reverse(found.range.end)));
    found
}

fn is_header_flag(flag: &str) -> bool {
    matches!(flag, "-H" | "--header" | "--headers")
}

fn find_within(text: &str) -> Vec<Found> {
    if is_path(text) {
        return Vec::new();
    }
    let first_groups = |pattern: &'static Regex| pattern.captures_iter(text).filter_map(|captures| captures.get(1));
    let labelled = |label: &str, found: Match| Found { label: label.into(), range: found.range() };
    let mut found = Vec::new();

    for captures in NAME_OF_WORD.captures_iter(text) {
        let end = captures.get_match().end();
        if let Some(name) = captures.iter().skip(1).flatten().next()
            && let Some(value) = text.get(end..).and_then(|rest| WORD_VALUE.captures(rest))
            && let Some(value) = value.iter().skip(1).flatten().next()
            && !FLAG.is_match(value.as_str())
        {
            found.extend(named(name.as_str(), value.as_str(), end + value.start()));
        }
    }
    for captures in HEADER.captures_iter(text) {
        // By name alone, because `sha256:...` has the shape of a header and of a key.
        if let (Some(name), Some(value)) = (captures.get(1), captures.get(2))
            && is_credential_name(name.as_str())
        {
            found.extend(named(name.as_str(), value.as_str(), value.start()));
        }
    }
    found.extend(first_groups(&URL_PASSWORD).map(|password| labelled("password", password)));
    found.extend(first_groups(&URL_USER).filter(|user| is_random(user.as_str())).map(|user| labelled("user", user)));
    for path in first_groups(&URL_PATH) {
        let segments = SEGMENT.find_iter(path.as_str());
        for segment in segments.filter(|segment| is_random(segment.as_str()) || UUID.is_match(segment.as_str())) {
            let range = path.start() + segment.start()..path.start() + segment.end();
            found.push(Found { label: "path".into(), range });
        }
    }
    found.extend(first_groups(&BEARER).chain(first_groups(&WELL_KNOWN_TOKEN)).map(|token| labelled("token", token)));
    found
}

/// The value that starts at `start`, less its scheme, if it is a credential.
fn named(name: &str, value: &str, start: usize) -> Option<Found> {
    let bare = without_scheme(value);
    let end = start + value.len();
    let label = if is_credential_name(name) { name.trim_start_matches('-') } else { "token" };
    is_credential(name, bare).then(|| Found { label: label.into(), range: end - bare.len()..end })
}

fn is_credential(name: &str, value: &str) -> bool {
    if value.is_empty() || is_path(value) || PACKAGE.is_match(value) || is_among(SETTINGS, &value.to_lowercase()) {
        return false;
    }
    is_credential_name(name) || (is_random(value) && !is_descriptive_name(name))
}

fn is_credential_name(name: &str) -> bool {
    let words = words(name);
    let is_credential_word = |word: &String| {
        is_among(CREDENTIAL_WORDS, word) || CREDENTIAL_ENDINGS.split_whitespace().any(|ending| word.ends_with(ending))
    };
    words.iter().any(is_credential_word)
        && !words.first().is_some_and(|word| is_among(SWITCH_WORDS, word))
        && !words.last().is_some_and(|word| is_among(DESCRIBING_WORDS, word))
}

/// Whether the name says that its value is no credential, however random it looks.
pub fn is_descriptive_name(name: &str) -> bool {
    words(name).last().is_some_and(|word| word == "id" || is_among(DESCRIBING_WORDS, word)) && !is_credential_name(name)
}

/// The lower-case words of `API_KEY`, `--api-key` or `apiKey`.
fn words(name: &str) -> Vec<String> {
    WORD.find_iter(&CAPITALIZED.replace_all(name, " $0")).map(|word| word.as_str().to_lowercase()).collect()
}

fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// Whether the text looks generated: a long run of letters and digits, or many changes between them.
fn is_random(text: &str) -> bool {
    if !KEY_ALPHABET.is_match(text) || UUID.is_match(text) {
        return false;
    }
    let is_long_and_mixed = |run: &str| {
        run.len() >= 20 && run.contains(|c: char| c.is_ascii_digit()) && run.contains(|c: char| c.is_ascii_alphabetic())
    };
    let is_change = |(left, right): &(u8, u8)| {
        (left.is_ascii_lowercase() && right.is_ascii_uppercase())
            || (left.is_ascii_alphabetic() && right.is_ascii_digit())
            || (left.is_ascii_digit() && right.is_ascii_alphabetic())
    };
    let changes = text.bytes().zip(text.bytes().skip(1)).filter(is_change).count();
    text.split(['_', '-']).any(is_long_and_mixed) || changes * 4 >= text.len()
}

pub fn is_path(text: &str) -> bool {
    let is_command_line = text.contains(" -") || text.contains('=') || text.contains("://");
    let is_key = BASE64_WITH_SLASH.is_match(text) && !ROOT_FOLDER.is_match(text);
    PATH.is_match(text) && !is_command_line && !is_key
}

/// `abc` for `Bearer abc`.
pub fn without_scheme(value: &str) -> &str {
    SCHEME.find(value).and_then(|scheme| value.get(scheme.end()..)).unwrap_or(value)
}
