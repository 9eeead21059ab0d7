//! Go's JSON decoder, among others, reads `Path` into the field `path`. A rule that judged `path` would then
//! have judged a value that the upstream ignores.

use serde_json::Value;

/// One step from the arguments towards a value that a rule reads.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Key(String),
    /// Any item of an array, or any member of an object.
    Each,
}

/// The first key along `path` for which `value` holds another spelling.
pub(super) fn misspelled<'p>(path: &'p [Step], value: &Value) -> Option<&'p str> {
    let (step, rest) = path.split_first()?;
    match (step, value) {
        (Step::Key(key), Value::Object(members)) if members.keys().any(|sent| differ_only_in_case(sent, key)) => {
            Some(key)
        }
        _ if rest.is_empty() => None,
        (Step::Key(key), Value::Object(members)) => misspelled(rest, members.get(key)?),
        (Step::Each, Value::Object(members)) => members.values().find_map(|member| misspelled(rest, member)),
        (Step::Each, Value::Array(items)) => items.iter().find_map(|item| misspelled(rest, item)),
        _ => None,
    }
}

pub(crate) fn differ_only_in_case(one: &str, other: &str) -> bool {
    one != other && one.chars().map(fold).eq(other.chars().map(fold))
}

/// Lowering and then raising joins the Kelvin sign to `K` and the long s to `S`.
fn fold(character: char) -> char {
    if character.is_ascii() {
        return character.to_ascii_uppercase();
    }
    let lower = character.to_lowercase().next().unwrap_or(character);
    let mut upper = lower.to_uppercase();
    if upper.len() == 1 { upper.next().unwrap_or(lower) } else { lower }
}
