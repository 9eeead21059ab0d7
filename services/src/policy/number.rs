//! Compares JSON numbers by their value, with no rounding.

use std::cmp::Ordering;

use serde_json::{Number, Value};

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
