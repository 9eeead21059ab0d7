//! Compares JSON numbers by their value, with no rounding.

use std::cmp::Ordering;

use serde_json::{Number, Value};

/// From here on, not every integer is an `f64`.
pub(super) const FIRST_SPARSE_FLOAT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) fn compare(one: &Number, other: &Number) -> Ordering {
    let split = |number: &Number| match (number.as_i128(), number.as_f64().unwrap_or_default()) {
        (Some(integer), _) => (integer, 0.0),
        // The cast saturates, so floats beyond it are told apart by the second part.
        (None, float) if float.abs() >= i128::MAX as f64 => (float as i128, float),
        (None, float) => (float as i128, float.fract()),
    };
    split(one).partial_cmp(&split(other)).unwrap_or(Ordering::Equal)
}

pub(super) fn is_whole(number: &Number) -> bool {
    number.as_f64().is_some_and(|float| float.fract() == 0.0)
}

/// Equality in which 5 is 5.0, at any depth.
pub(super) fn same_value(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => compare(one, other).is_eq(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| same_value(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && one.iter().all(|(key, one)| other.get(key).is_some_and(|other| same_value(one, other)))
        }
        _ => one == other,
    }
}

/// Whether a `Value` keeps the number that this JSON text spells.
pub(crate) fn survives_parsing(text: &str) -> bool {
    if text.len() <= f64::DIGITS as usize && !text.contains(['e', 'E']) {
        return true;
    }
    if !text.contains(['.', 'e', 'E']) {
        return text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok();
    }
    let Some(float) = text.parse::<f64>().ok().filter(|float| float.is_finite()) else { return false };
    // Where a float can be compared with an integer, all of its digits count, not only its shortest spelling.
    let is_among_integers = (FIRST_SPARSE_FLOAT..=u64::MAX as f64).contains(&float.abs());
    let kept = if is_among_integers { format!("{float:.0}") } else { format!("{float:e}") };
    // Parsing rounds to the nearest float, so equal digits cannot stand for different powers of ten.
    significant_digits(text).eq(significant_digits(&kept))
}

fn significant_digits(text: &str) -> impl Iterator<Item = u8> {
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
    mantissa.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit)
}
