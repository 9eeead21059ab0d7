//! Moves the secrets out of a connection before it is stored, and back in when it is used.

use std::ops::Range;

use indexmap::IndexSet;
use secrecy::SecretString;

use super::ConnectionSpec;
use super::credentials::{self, MASK};
use super::template::{self, Part, Place, Template};

/// A value for the secret store, under the name by which its connection refers to it.
#[derive(Clone, Debug)]
pub struct TakenSecret {
    pub name: String,
    pub value: SecretString,
}

impl ConnectionSpec {
    /// Leaves references in place of secrets, so that the rest may be stored and exported in plain text.
    /// A variable that nobody expanded becomes a secret with no value. A second call changes nothing.
    pub fn take_secrets(&mut self) -> Vec<TakenSecret> {
        let given = std::mem::take(&mut self.secrets);
        let mut taker = Taker {
            names: self.secret_names().into_iter().chain(given.keys().cloned()).collect(),
            taken: given.into_iter().map(|(name, value)| TakenSecret { name, value: value.into() }).collect(),
        };
        let mut arguments = Vec::new();
        for (place, text) in self.templates_mut() {
            let template = Template::parse(text);
            let template = match &place {
                Place::Env(name) => taker.take_value(template, &format!("env.{name}")),
                Place::Header(name) => taker.take_value(template, &format!("header.{name}")),
                Place::ClientSecret => taker.take_value(template, "auth.client_secret"),
                Place::Argument(_) => {
                    let template = taker.take_credentials(template, "arg", &arguments);
                    arguments.push(masked(&template));
                    template
                }
                _ => taker.take_credentials(template, &place.to_string(), &[]),
            };
            *text = template.to_string();
        }
        taker.taken
    }

    /// The secrets that the connection refers to, each once.
    pub fn secret_names(&self) -> Vec<String> {
        let mut names = IndexSet::new();
        for (_, text) in self.clone().templates_mut() {
            for part in Template::parse(text).parts() {
                if let Part::Secret(name) = part {
                    names.insert(name.clone());
                }
            }
        }
        names.into_iter().collect()
    }

    /// The connection with plain text in place of its templates, or the names of the secrets that are missing.
    pub fn fill<'a>(&self, secret: &dyn Fn(&str) -> Option<&'a str>) -> Result<ConnectionSpec, Vec<String>> {
        let missing: Vec<_> = self.secret_names().into_iter().filter(|name| secret(name).is_none()).collect();
        if !missing.is_empty() {
            return Err(missing);
        }
        let mut filled = self.clone();
        for (_, text) in filled.templates_mut() {
            *text = Template::parse(text).fill(|name| secret(name).unwrap_or_default());
        }
        Ok(filled)
    }
}

struct Taker {
    /// Every name in use, since a new secret must not replace one that the connection refers to.
    names: IndexSet<String>,
    taken: Vec<TakenSecret>,
}

impl Taker {
    /// Takes the value of an environment variable or a header: all of it, unless it has references in it.
    fn take_value(&mut self, template: Template, name: &str) -> Template {
        let text = masked(&template);
        let mut rest = Template::default();
        match template.parts() {
            [Part::Text(value)] => rest.push_secret(&self.take(name, value)),
            // In a URL or a path, we can tell which parts are harmless.
            _ if is_url(&text) || credentials::is_path(&text.replacen(MASK, "/x", 1)) => {
                return self.take_credentials(template, name, &[]);
            }
            _ => {
                let range = text.len() - credentials::without_scheme(&text).len()..text.len();
                return self.take_range(&template, &range, &format!("{name}.text")).unwrap_or(template);
            }
        }
        rest
    }

    /// Searches again after each find, so that it ends where a second call would find nothing.
    fn take_credentials(&mut self, mut template: Template, prefix: &str, before: &[String]) -> Template {
        while let Some(rest) = credentials::find(&masked(&template), before)
            .into_iter()
            .find_map(|found| self.take_range(&template, &found.range, &format!("{prefix}.{}", found.label)))
        {
            template = rest;
        }
        template
    }

    /// Takes the text within a range of the masked template. `None` if there is nothing to take.
    fn take_range(&mut self, template: &Template, range: &Range<usize>, name: &str) -> Option<Template> {
        let already_taken = self.taken.len();
        let mut rest = Template::default();
        let mut offset = 0;
        for part in template.parts() {
            match part {
                Part::Secret(name) => {
                    rest.push_secret(name);
                    offset += MASK.len();
                }
                Part::Text(text) => {
                    let within = |position: usize| position.saturating_sub(offset).min(text.len());
                    let (head, after) = text.split_at(within(range.end));
                    let (before, value) = head.split_at(within(range.start));
                    // Punctuation between references is harmless, but a whole password may consist of it.
                    let is_whole = value.len() == range.len() && !value.is_empty();
                    rest.push_text(before);
                    if is_whole || value.contains(char::is_alphanumeric) {
                        rest.push_secret(&self.take(name, value));
                    } else {
                        rest.push_text(value);
                    }
                    rest.push_text(after);
                    offset += text.len();
                }
            }
        }
        (self.taken.len() > already_taken).then_some(rest)
    }

    fn take(&mut self, wanted_name: &str, value: &str) -> String {
        let name = template::free_secret_name(wanted_name, |name| !self.names.contains(name));
        self.names.insert(name.clone());
        self.taken.push(TakenSecret { name: name.clone(), value: value.into() });
        name
    }
}

fn masked(template: &Template) -> String {
    template.fill(|_| MASK)
}

fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+'))
}
