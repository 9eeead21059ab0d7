//! Expands `${VARIABLES}` in a connection. It works on parsed values and in one pass, so a variable can
//! neither change the file's structure nor be expanded again.

use super::template::{self, Piece, Place, Template};
use super::{ConnectionSpec, credentials};

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Something that could not be expanded. Each reader decides whether that is an error.
pub enum Gap {
    /// It has become the secret of this name, to fill in.
    Unset(String),
    /// It has become the secret of this name, to fill in.
    Input(String),
    /// It has stayed as text.
    Malformed,
    SecretWithinSecret,
}

pub fn expand(connection: &mut ConnectionSpec, variables: Variables) -> Vec<(Place, Gap)> {
    let mut gaps = Vec::new();
    let mut secrets = std::mem::take(&mut connection.secrets);
    for (name, value) in &mut secrets {
        match expand_secret(value, variables) {
            Ok(expanded) => *value = expanded,
            Err(gap) => gaps.push((Place::Secret(name.clone()), gap)),
        }
    }

    for (place, text) in connection.templates_mut() {
        // The values of `env` and `headers` go into the secret store anyway.
        let is_stored_plainly = !matches!(place, Place::Env(_) | Place::Header(_) | Place::ClientSecret);
        let mut expanded = Template::default();
        for piece in template::parse(text) {
            match piece {
                Piece::Text(text) => expanded.push_text(&text),
                Piece::Secret(name) => expanded.push_secret(&name),
                Piece::Variable { name, default } => match look_up(&name, default, variables) {
                    Some(value) if is_stored_plainly && credentials::holds_credential(&name, &value) => {
                        let is_free = |name: &str| secrets.get(name).is_none_or(|other| *other == value);
                        let name = template::free_secret_name(&name, is_free);
                        expanded.push_secret(&name);
                        secrets.insert(name, value);
                    }
                    Some(value) => expanded.push_text(&value),
                    None => {
                        expanded.push_secret(&name);
                        gaps.push((place.clone(), Gap::Unset(template::secret_name(&name))));
                    }
                },
                Piece::Input(name) => {
                    expanded.push_secret(&name);
                    gaps.push((place.clone(), Gap::Input(template::secret_name(&name))));
                }
                Piece::Malformed => {
                    expanded.push_text("${");
                    gaps.push((place.clone(), Gap::Malformed));
                }
            }
        }
        *text = expanded.to_string();
    }
    connection.secrets = secrets;
    gaps
}

pub fn expand_secret(value: &str, variables: Variables) -> Result<String, Gap> {
    let expand_piece = |piece| match piece {
        Piece::Text(text) => Ok(text),
        Piece::Variable { name, default } => look_up(&name, default, variables).ok_or(Gap::Unset(name)),
        Piece::Secret(_) | Piece::Input(_) => Err(Gap::SecretWithinSecret),
        Piece::Malformed => Err(Gap::Malformed),
    };
    template::parse(value).into_iter().map(expand_piece).collect()
}

/// As in a shell, the default also replaces an empty value.
fn look_up(name: &str, default: Option<String>, variables: Variables) -> Option<String> {
    variables(name).filter(|value| default.is_none() || !value.is_empty()).or(default)
}
