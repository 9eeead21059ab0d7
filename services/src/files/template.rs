//! The `${...}` syntax, and the places in a connection where it applies.

use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::ConnectionSpec;

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        (?<escape> \$\$\{ )
      | (?<dollar> \$\{\$\} )
      | \$\{ secret: (?<secret> [A-Za-z0-9_.-]+ ) \}
      | \$\{ (?:input|config|command): (?<input> [^{}-][^{}]* ) \}
      | \$\{ (?:env:)? (?<variable> [A-Za-z_][A-Za-z0-9_]* | / ) (?: :- (?<default> [^{}]* ) )? \}
      | \$\{";
    Regex::new(pattern).expect("the pattern is valid")
});

pub enum Piece {
    Text(String),
    Secret(String),
    Variable {
        name: String,
        default: Option<String>,
    },
    /// A value that only VS Code could supply, by asking its user or its settings.
    Input(String),
    /// A `${` that starts no reference.
    Malformed,
}

pub fn parse(template: &str) -> Vec<Piece> {
    let mut references = REFERENCE.captures_iter(template).map(|found| reference(&found));
    let mut pieces = Vec::new();
    for text in REFERENCE.split(template) {
        pieces.extend((!text.is_empty()).then(|| Piece::Text(text.into())));
        pieces.extend(references.next());
    }
    pieces
}

fn reference(found: &Captures) -> Piece {
    let group = |name| found.name(name).map(|group| group.as_str().to_owned());
    None.or_else(|| group("escape").map(|_| Piece::Text("${".into())))
        .or_else(|| group("dollar").map(|_| Piece::Text("$".into())))
        .or_else(|| group("secret").map(Piece::Secret))
        .or_else(|| group("input").map(Piece::Input))
        .or_else(|| group("variable").map(|name| Piece::Variable { name, default: group("default") }))
        .unwrap_or(Piece::Malformed)
}

/// A template in which only text and secrets remain. No two texts are adjacent.
#[derive(Default)]
pub struct Template(Vec<Part>);

pub enum Part {
    Text(String),
    Secret(String),
}

impl Template {
    /// Reads a template without expanding it: each variable becomes a secret to fill in.
    pub fn parse(template: &str) -> Self {
        let mut parsed = Self::default();
        for piece in parse(template) {
            match piece {
                Piece::Text(text) => parsed.push_text(&text),
                Piece::Malformed => parsed.push_text("${"),
                Piece::Secret(name) | Piece::Input(name) | Piece::Variable { name, .. } => parsed.push_secret(&name),
            }
        }
        parsed
    }

    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    pub fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push(Part::Text(text.into())),
        }
    }

    pub fn push_secret(&mut self, name: &str) {
        self.0.push(Part::Secret(secret_name(name)));
    }

    /// The plain text, with what `secret` gives in place of each secret.
    pub fn fill<'a>(&self, secret: impl Fn(&str) -> &'a str) -> String {
        let mut filled = String::new();
        for part in &self.0 {
            match part {
                Part::Text(text) => filled.push_str(text),
                Part::Secret(name) => filled.push_str(secret(name)),
            }
        }
        filled
    }
}

impl fmt::Display for Template {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = self.0.iter().peekable();
        while let Some(part) = parts.next() {
            match part {
                Part::Secret(name) => write!(formatter, "${{secret:{name}}}")?,
                // A plain `$` would escape the reference that follows it.
                Part::Text(text) => match text.trim_end_matches('$') {
                    head if parts.peek().is_some() => {
                        write!(formatter, "{}{}", escape(head), "${$}".repeat(text.len() - head.len()))?;
                    }
                    _ => formatter.write_str(&escape(text))?,
                },
            }
        }
        Ok(())
    }
}

pub fn escape(text: &str) -> String {
    text.replace("${", "$${")
}

/// The nearest name that `${secret:NAME}` can spell.
pub fn secret_name(wanted: &str) -> String {
    wanted.replace(|character: char| !character.is_ascii_alphanumeric() && !"_.-".contains(character), "_")
}

/// `wanted`, or else the first of `wanted.2`, `wanted.3` and so on that is free.
pub fn free_secret_name(wanted: &str, is_free: impl Fn(&str) -> bool) -> String {
    let wanted = secret_name(wanted);
    let mut name = wanted.clone();
    for number in 2.. {
        if is_free(&name) {
            break;
        }
        name = format!("{wanted}.{number}");
    }
    name
}

/// Where a value stands in a connection. It displays as the value's path.
#[derive(Clone)]
pub enum Place {
    Command,
    Argument(usize),
    Env(String),
    Cwd,
    Url,
    Header(String),
    ClientSecret,
    Secret(String),
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command => write!(formatter, "command"),
            Self::Argument(index) => write!(formatter, "args[{index}]"),
            Self::Env(name) => write!(formatter, "env.{name}"),
            Self::Cwd => write!(formatter, "cwd"),
            Self::Url => write!(formatter, "url"),
            Self::Header(name) => write!(formatter, "headers.{name}"),
            Self::ClientSecret => write!(formatter, "auth.client_secret"),
            Self::Secret(name) => write!(formatter, "secrets.{name}"),
        }
    }
}

impl ConnectionSpec {
    pub(super) fn templates_mut(&mut self) -> impl Iterator<Item = (Place, &mut String)> {
        let command = self.command.iter_mut().map(|value| (Place::Command, value));
        let args = self.args.iter_mut().enumerate().map(|(index, value)| (Place::Argument(index), value));
        let env = self.env.iter_mut().map(|(name, value)| (Place::Env(name.clone()), value));
        let cwd = self.cwd.iter_mut().map(|value| (Place::Cwd, value));
        let url = self.url.iter_mut().map(|value| (Place::Url, value));
        let headers = self.headers.iter_mut().map(|(name, value)| (Place::Header(name.clone()), value));
        let secret = self.auth.iter_mut().flat_map(|auth| &mut auth.client_secret).map(|it| (Place::ClientSecret, it));
        command.chain(args).chain(env).chain(cwd).chain(url).chain(headers).chain(secret)
    }
}
