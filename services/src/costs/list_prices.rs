//! The vendors' list prices, for models that an organization has not priced itself. From litellm's table.

use super::Money;
use super::prices::Rates;

/// Thousandths of a dollar for a million tokens: input, output, cache read, cache write.
const LIST: &[(&str, [i64; 4])] = &[
    ("claude-fable-5-2", [8000, 40_000, 200, 10_000]),
    ("claude-opus-5-6", [4000, 20_000, 200, 5000]),
    ("claude-opus-5-5", [4000, 20_000, 200, 5000]),
    ("claude-sonnet-5-6", [2000, 10_000, 100, 2500]),
    ("claude-sonnet-5-5", [2000, 10_000, 100, 2500]),
    ("claude-haiku-5-5", [100, 500, 10, 125]),
    ("gpt-6.3-astra", [8000, 40_000, 400, 10_000]),
    ("gpt-6.2-sol", [2000, 10_000, 100, 2500]),
    ("gpt-6.1-terra", [1000, 5000, 50, 1250]),
    ("gpt-6-luna", [100, 500, 10, 125]),
];

/// Above this many input tokens, these models' input rates are multiplied.
const LONG_PROMPTS: [(&str, u64, i64); 2] = [("claude-haiku", 100_000, 5), ("gpt-", 272_000, 2)];

pub fn rates(model: &str, input_tokens: u64) -> Option<Rates> {
    let [input, output, cache_read, cache_write] =
        LIST.iter().find(|(name, _)| *name == model)?.1.map(|listed| Money(listed * 1000));
    let is_long = |(family, threshold, _): &&(&str, u64, i64)| model.starts_with(family) && input_tokens > *threshold;
    let factor = LONG_PROMPTS.iter().find(is_long).map_or(1, |(.., factor)| *factor);
    Some(Rates {
        input: input.times(factor),
        output,
        cache_read: cache_read.times(factor),
        cache_write: cache_write.times(factor),
    })
}

/// Each model, with the price of a million input, output, cache-read and cache-write tokens.
pub fn list_prices() -> impl Iterator<Item = (&'static str, [Money; 4])> {
    LIST.iter().map(|(model, prices)| (*model, prices.map(|listed| Money(listed * 1_000_000))))
}
