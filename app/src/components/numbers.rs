//! Counts, money and shares, as people read them.

use gatehouse_services::access::Right;
use gatehouse_services::audit::Usage;
use gatehouse_services::costs::{Money, Spend};
use gatehouse_services::json::Object;
use leptos::prelude::*;
use serde_json::value::RawValue;

use super::{Destination, FactList, NOTHING, link};
use crate::web::Frame;

const BILLION: i64 = 1_000_000_000;

pub fn thousands(number: impl ToString) -> String {
    let digits = number.to_string();
    let comma = |index: usize| (index > 0 && (digits.len() - index).is_multiple_of(3)).then_some(',');
    digits.chars().enumerate().flat_map(|(index, digit)| comma(index).into_iter().chain([digit])).collect()
}

/// `nouns` are the singular and the plural.
pub fn counted(number: impl ToString, [one, many]: [&str; 2]) -> String {
    let number = thousands(number);
    format!("{number} {}", if number == "1" { one } else { many })
}

pub fn compact(number: i64) -> String {
    match [(BILLION, 'B'), (1_000_000, 'M'), (1000, 'K')].into_iter().find(|(unit, _)| number >= *unit) {
        Some((unit, letter)) if number >= 10_000 => format!("{:.1}{letter}", number as f64 / unit as f64),
        _ => thousands(number),
    }
}

pub fn percent(part: i64, whole: i64) -> String {
    match part * 1000 / whole.max(1) {
        _ if whole == 0 => NOTHING.into(),
        1000 => "100%".into(),
        tenths => format!("{}.{}%", tenths / 10, tenths % 10),
    }
}

/// Cents, or as many more digits as keep a small amount from looking like nothing.
pub fn dollars(Money(billionths): Money) -> String {
    let decimals: u32 = match billionths {
        0 | 100_000_000.. => 2,
        1_000_000.. => 4,
        10_000.. => 6,
        _ => 9,
    };
    let (unit, scale) = (BILLION / 10_i64.pow(decimals), 10_i64.pow(decimals));
    let rounded = billionths.saturating_add(unit / 2) / unit;
    let fraction = format!("{:0width$}", rounded % scale, width = decimals as usize);
    format!("${}.{:0<2}", thousands(rounded / scale), fraction.trim_end_matches('0'))
}

/// Every digit, for a price or a field.
pub fn exact(amount: Money) -> String {
    let written = amount.to_string();
    let (whole, fraction) = written.split_once('.').unwrap_or_default();
    format!("{whole}.{:0<2}", fraction.trim_end_matches('0'))
}

pub fn as_float(amount: Money) -> f64 {
    amount.0 as f64 / BILLION as f64
}

/// An unknown cost is never zero. `has_unpriced` says that a known one is only a part.
pub fn cost(amount: Option<Money>, has_unpriced: bool) -> AnyView {
    let Some(amount) = amount else { return view! { <span class="unpriced">"Unpriced"</span> }.into_any() };
    let (sign, rest) = if has_unpriced { ("≥ ", ", and tokens that have no price") } else { ("", "") };
    view! { <span title=format!("${}{rest}", exact(amount))>{format!("{sign}{}", dollars(amount))}</span> }.into_any()
}

/// `None` for a call that reported no usage and has no price.
pub fn cost_of(usage: &Usage) -> Option<AnyView> {
    usage.unpriced_tokens.map(|unpriced| cost(usage.cost_total, unpriced > 0))
}

/// What an audit entry's payload says that its call used.
pub fn usage_in(payload: Option<&RawValue>) -> Usage {
    payload.and_then(|payload| Object::parse(payload.get())?.read::<Spend>("usage")).into()
}

/// For those who may set prices.
pub fn add_price_link(frame: &Frame, model: Option<&str>) -> Option<AnyView> {
    let form = Destination::Prices.href(frame).with("new", "model").maybe("model", model);
    frame.may(Right::ChangeConfiguration).then(|| link(form, "Add the price"))
}

impl FactList {
    pub fn usage(self, frame: &Frame, usage: &Usage) -> Self {
        let tokens = usage.input_tokens.zip(usage.output_tokens).filter(|tokens| *tokens != (0, 0));
        let offer = add_price_link(frame, usage.model_name.as_deref()).filter(|_| usage.unpriced_tokens > Some(0));
        self.text("Tokens", tokens.map(|(input, output)| format!("{} in, {} out", thousands(input), thousands(output))))
            .with("Cost", cost_of(usage).map(|cost| (cost, " ", offer).into_any()))
    }
}

/// A headline figure.
pub fn tile(label: &'static str, figure: impl IntoAny, detail: impl IntoAny, href: Option<String>) -> AnyView {
    let label = match href {
        Some(href) => view! { <a href=href>{label}</a> }.into_any(),
        None => label.into_any(),
    };
    let (figure, detail) = (figure.into_any(), detail.into_any());
    view! { <div class="tile"><p>{label}</p><p class="figure">{figure}</p><p class="footnote">{detail}</p></div> }
        .into_any()
}

/// How much of a budget is spent.
pub fn gauge(spent: Money, budget: Money) -> AnyView {
    let share = if budget.0 == 0 { 1.0 } else { as_float(spent) / as_float(budget) };
    let (tone, words) = match share {
        1.0.. => ("bad", "Used up".into()),
        0.8.. => ("warning", format!("{:.0}%", (share * 100.0).floor())),
        _ => ("active", format!("{:.0}%", (share * 100.0).floor())),
    };
    let bar = view! { <progress max="1" value=format!("{share:.4}") aria-label="Share of the budget"></progress> };
    view! { <span class="gauge" data-tone=tone>{bar}<span>{words}</span></span> }.into_any()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_never_rounds_to_nothing() {
        let shown =
            [0, 1, 12_345, 4_200_000, 99_999_999, 1_234_567_000_000].map(|billionths| dollars(Money(billionths)));
        assert_eq!(shown, ["$0.00", "$0.000000001", "$0.000012", "$0.0042", "$0.10", "$1,234.57"]);
    }

    #[test]
    fn only_all_is_a_hundred_percent() {
        assert_eq!([percent(9999, 10_000), percent(3, 3), percent(0, 0)], ["99.9%", "100%", NOTHING]);
    }
}
