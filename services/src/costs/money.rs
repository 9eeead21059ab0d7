//! Dollars, in billionths. Decimal text goes in and out without passing through a float.

use sea_orm::DeriveValueType;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

const DECIMALS: usize = 9;
const PER_DOLLAR: i64 = 1_000_000_000;
/// AgentxSuite's clients expect six decimals.
const FEWEST_DECIMALS_SHOWN: usize = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, DeriveValueType, utoipa::ToSchema)]
#[schema(value_type = String, example = "0.003000")]
pub struct Money(pub i64);

impl Money {
    pub const ZERO: Self = Self(0);

    /// The shortest decimal that gives the float is what its writer typed.
    pub fn from_dollars(dollars: f64) -> Self {
        format!("{dollars:.DECIMALS$}").parse().unwrap_or(Self(i64::MAX))
    }

    /// The cost of `tokens` at this price for a thousand, rounded up to a billionth.
    pub(super) fn for_tokens(self, tokens: u64) -> Self {
        let cost = (u128::from(self.0.unsigned_abs()) * u128::from(tokens)).div_ceil(1000);
        Self(cost.try_into().unwrap_or(i64::MAX))
    }

    /// Vendors quote a million tokens, and prices are kept by the thousand.
    pub fn for_a_thousandth(self) -> Result<Self, &'static str> {
        if self.0 % 1000 == 0 { Ok(Self(self.0 / 1000)) } else { Err("may have at most six decimals") }
    }

    pub(super) fn times(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }

    /// Reports give JSON numbers, with every digit.
    pub(super) fn as_number<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.to_string()).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl std::ops::Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::str::FromStr for Money {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let fraction = fraction.trim_end_matches('0');
        let is_decimal = !whole.is_empty() && whole.chars().chain(fraction.chars()).all(|digit| digit.is_ascii_digit());
        let billionths =
            format!("{whole}{fraction:0<DECIMALS$}").parse().ok().filter(|_| is_decimal && fraction.len() <= DECIMALS);
        billionths.map(Self).ok_or("must be an amount of dollars from 0, with at most nine decimals")
    }
}

impl std::fmt::Display for Money {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let fraction = format!("{:0DECIMALS$}", self.0 % PER_DOLLAR);
        write!(formatter, "{}.{:0<FEWEST_DECIMALS_SHOWN$}", self.0 / PER_DOLLAR, fraction.trim_end_matches('0'))
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "an amount of dollars")]
        enum Written {
            Text(String),
            Number(f64),
        }
        match Written::deserialize(deserializer)? {
            Written::Text(text) => text.parse(),
            Written::Number(number) => number.to_string().parse(),
        }
        .map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_keep_their_digits() {
        let read = |json| serde_json::from_str::<Money>(json).ok().map(|money| money.to_string());
        for (json, shown) in
            [("0.1", "0.100000"), ("1e-05", "0.000010"), (r#""12.000000125""#, "12.000000125"), ("3", "3.000000")]
        {
            assert_eq!(read(json).as_deref(), Some(shown));
        }
        for json in ["-1", "0.0000000001", r#""1e3""#, r#""""#, "1e30", "true"] {
            assert_eq!(read(json), None, "{json}");
        }
        assert_eq!(Money::from_dollars(0.1 + 0.2), Money(300_000_000));
    }
}
