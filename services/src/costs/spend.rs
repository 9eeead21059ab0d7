//! What one call used and cost.

use serde::{Deserialize, Serialize};

use super::Money;
use crate::json::Object;
use crate::models::wire::TokenUsage;
use crate::snapshot::Snapshot;
use crate::time::Time;

/// More than any model takes in one call. A tool that reports more is not believed.
const MOST_TOKENS: u64 = 10_000_000;
const MAX_MODEL_CHARS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spend {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// Cached ones included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Tokens whose model has no price. They are in no cost.
    pub unpriced_tokens: u64,
    pub input_cost: Money,
    pub output_cost: Money,
    pub call_cost: Money,
}

impl Spend {
    pub(crate) fn on_tokens(snapshot: &Snapshot, model: &str, usage: TokenUsage, at: Time) -> Self {
        let [input, cache_read, cache_write, cache_write_hour, output] =
            [usage.input, usage.cache_read, usage.cache_write, usage.cache_write_hour, usage.output]
                .map(|tokens| tokens.min(MOST_TOKENS));
        let input_tokens = input + cache_read + cache_write + cache_write_hour;
        let name = model.chars().filter(|character| !character.is_control()).take(MAX_MODEL_CHARS).collect();
        let counted = Self { model: name, input_tokens, output_tokens: output, ..Self::default() };
        let Some(rates) = snapshot.rates(model, input_tokens, at) else {
            return Self { unpriced_tokens: input_tokens + output, ..counted };
        };
        let input_cost = rates.input.for_tokens(input)
            + rates.cache_read.for_tokens(cache_read)
            + rates.cache_write.for_tokens(cache_write)
            + rates.input.times(2).for_tokens(cache_write_hour);
        Self { input_cost, output_cost: rates.output.for_tokens(output), ..counted }
    }

    /// The usage that a tool reports of itself, in its structured result or else beside it.
    pub(crate) fn reported_in(result: &str, snapshot: &Snapshot, at: Time) -> Option<Self> {
        memchr::memmem::find(result.as_bytes(), b"usage\"")?;
        let result = Object::parse(result)?;
        let structured = result.read::<Object>("structuredContent");
        structured.iter().chain([&result]).find_map(|holder| {
            let usage: Object = holder.read("usage").or_else(|| holder.read("token_usage"))?;
            let count = |names: [&str; 2]| {
                names.into_iter().find_map(|name| usage.read::<u64>(name)).filter(|tokens| *tokens <= MOST_TOKENS)
            };
            let (input, output) =
                (count(["prompt_tokens", "input_tokens"]), count(["completion_tokens", "output_tokens"]));
            let model = [&usage, holder]
                .into_iter()
                .find_map(|place| place.read::<String>("model").or_else(|| place.read("model_name")));
            let model = model.unwrap_or_else(|| "unknown".into());
            if input.or(output).is_none() {
                // A total alone cannot be priced: input and output cost differently.
                let total = count(["total_tokens"; 2])?;
                return Some(Self {
                    unpriced_tokens: total,
                    input_tokens: total,
                    ..Self::on_tokens(snapshot, &model, TokenUsage::default(), at)
                });
            }
            let usage = TokenUsage { input: input.unwrap_or(0), output: output.unwrap_or(0), ..TokenUsage::default() };
            Some(Self::on_tokens(snapshot, &model, usage, at))
        })
    }

    pub fn cost(&self) -> Money {
        self.input_cost + self.output_cost + self.call_cost
    }

    pub fn tokens(&self) -> u64 {
        self.input_tokens + self.output_tokens
    }

    /// The sum names no model.
    pub(crate) fn add(&mut self, other: &Self) {
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
        self.unpriced_tokens += other.unpriced_tokens;
        self.input_cost = self.input_cost + other.input_cost;
        self.output_cost = self.output_cost + other.output_cost;
        self.call_cost = self.call_cost + other.call_cost;
    }
}
