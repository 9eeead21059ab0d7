//! What models and tools cost: the organization's own prices, and the ones that Gatehouse ships.

use gatehouse_services::Error;
use gatehouse_services::access::Right;
use gatehouse_services::costs::{Money, Price, PriceInput, list_prices};
use gatehouse_services::time::Time;
use jiff::tz::Offset;
use leptos::prelude::*;

use super::statuses;
use crate::components::*;
use crate::web::{Acted, Next, Result, Visit};

/// Prices are kept for a thousand tokens, and vendors quote them for a million.
const THOUSAND: i64 = 1000;
const RATES: [(&str, &str); 4] = [
    ("Input", "input_cost_per_1k"),
    ("Output", "output_cost_per_1k"),
    ("Cache read", "cache_read_cost_per_1k"),
    ("Cache write", "cache_write_cost_per_1k"),
];
const SUPERSEDED: Status = Status { word: "Superseded", glyph: Glyph::Close, tone: Tone::Neutral };

pub async fn act(visit: Visit) -> Acted {
    match visit.verb() {
        "price.save" => save(&visit).await,
        "price.delete" => visit.delete_open::<Price>().await,
        _ => Next::unknown(),
    }
}

async fn save(visit: &Visit) -> Acted {
    let sent = &visit.sent;
    let [input, output, cache_read, cache_write] = RATES.map(|(_, name)| {
        let price = sent.dollars::<Money>(name)?.map(Money::for_a_thousandth).transpose();
        price.map_err(|problem| Error::invalid(name, format!("this {problem}")))
    });
    let day = sent.parsed::<jiff::civil::DateTime>("effective_from", "a date such as 2027-01-31")?;
    let from = day.map(|day| Offset::UTC.to_timestamp(day).map_err(|cause| Error::invalid("effective_from", cause)));
    let input = PriceInput {
        model_name: sent.given("model_name"),
        tool: sent.given("tool"),
        cost_per_call: sent.dollars("cost_per_call")?,
        input_cost_per_1k: input?,
        output_cost_per_1k: output?,
        cache_read_cost_per_1k: cache_read?,
        cache_write_cost_per_1k: cache_write?,
        effective_from: from.transpose()?.map(Time::from),
        is_active: Some(sent.has("is_active")),
        ..PriceInput::default()
    };
    visit.saved(visit.save::<Price>(visit.query.id("open")?, input).await?.id)
}

pub async fn show(visit: Visit) -> Result {
    let (prices, open) = (visit.in_organization::<Price>().await?, visit.open::<Price>().await?);
    let may_edit = visit.may(Right::ChangeConfiguration);
    let panel = match (open, visit.query.raw("new")) {
        (Some(price), _) => Some(panel(&visit, &price)),
        (_, "model") if may_edit => {
            let model = visit.query.text("model");
            let listed = list_prices().find(|(name, _)| *name == model).map(|(_, rates)| rates.map(Some));
            Some(visit.panel(
                "New price for a model",
                views![finish(model_form(&visit, &model, listed.unwrap_or_default()), true)],
            ))
        }
        (_, "tool") if may_edit => {
            let tools = super::tools::tool_names(&visit).await?;
            Some(visit.panel("New price for a tool", views![finish(tool_form(&visit, tools, None), true)]))
        }
        _ => None,
    };
    let amount = |price: Option<Money>| text_or_dash(price.map(|price| format!("${}", exact(price))));
    let columns = [
        Column("Model or tool", "lead"),
        Column("From", "time optional"),
        Column("State", "status"),
        Column("Input", "number"),
        Column("Output", "number"),
        Column("Each call", "number"),
    ];
    let own = prices.iter().map(|price| {
        let ([input, output, ..], terms) = (rates(price), &price.terms);
        let state = badge(match price.effective_until {
            Some(until) if until <= Time::now().max(terms.effective_from) => SUPERSEDED,
            _ => statuses::switched(terms.is_active, false),
        });
        Row::opening(
            &visit,
            price.id,
            views![
                text(name(price)),
                moment(terms.effective_from),
                state,
                amount(input),
                amount(output),
                amount(terms.cost_per_call)
            ],
        )
    });
    let own = if prices.is_empty() {
        aside("None yet. A price of yours takes the place of a list price.")
    } else {
        table("Your prices", &columns, own)
    };
    let columns: Vec<_> =
        [Column("Model", "lead")].into_iter().chain(RATES.map(|(heading, _)| Column(heading, "number"))).collect();
    let listed = list_prices().map(|(model, rates)| {
        let cells = [text(model)].into_iter().chain(rates.map(Some).map(amount)).collect();
        if may_edit {
            Row::to(visit.plain().with("new", "model").with("model", model), cells)
        } else {
            Row::plain(cells)
        }
    });
    visit
        .page(Destination::Prices)
        .tool(may_edit.then(|| button_link(visit.creating("tool"), "Price a tool")))
        .tool(may_edit.then(|| new_link(visit.plain().with("new", "model"), "Price a model")))
        .panel(panel)
        .show(group("sheet", views![
            aside("Models are priced in dollars for a million tokens. A call keeps the cost that it had when it was made."),
            group("box", views![section("Your prices", views![own])]),
            group("box", views![section("List prices", views![table("List prices", &columns, listed)])]),
        ]))
}

fn name(price: &Price) -> String {
    price.terms.model_name.clone().or(price.terms.tool.clone()).unwrap_or_default()
}

fn rates(Price { terms, .. }: &Price) -> [Option<Money>; 4] {
    [terms.input_cost_per_1k, terms.output_cost_per_1k, terms.cache_read_cost_per_1k, terms.cache_write_cost_per_1k]
        .map(|rate| rate.map(|rate| Money(rate.0 * THOUSAND)))
}

fn panel(visit: &Visit, price: &Price) -> AnyView {
    let controls = visit.may(Right::ChangeConfiguration).then(|| {
        let form = match price.terms.tool.clone() {
            Some(tool) => tool_form(visit, vec![tool], price.terms.cost_per_call),
            None => model_form(visit, &name(price), rates(price)),
        };
        (
            finish(form, price.terms.is_active),
            visit.form("price.delete").confirm("Delete", "Calls that were made keep their cost."),
        )
    });
    visit.panel(
        name(price),
        views![FactList::default().with("In force from", moment(price.terms.effective_from)).show(), controls],
    )
}

fn model_form<'a>(visit: &'a Visit, model: &str, rates: [Option<Money>; 4]) -> FormBuilder<'a> {
    let form =
        visit.form("price.save").text("Model", "model_name", model).required().hint("As its provider reports it.");
    RATES.into_iter().zip(rates).fold(form, |form, ((label, name), rate)| {
        let form =
            form.text(&format!("{label}, in dollars for a million tokens"), name, rate.map(exact).unwrap_or_default());
        if name.starts_with("cache") { form.example("The input price") } else { form.required() }
    })
}

fn tool_form(visit: &Visit, tools: Vec<String>, price: Option<Money>) -> FormBuilder<'_> {
    let form = visit.form("price.save").select("Tool", "tool", choices(tools), "").required();
    form.text("Dollars for each call", "cost_per_call", price.map(exact).unwrap_or_default()).required()
}

fn finish(form: FormBuilder, is_active: bool) -> AnyView {
    let form = form
        .typed("date", "From this day on (UTC)", "effective_from", "")
        .hint("Left empty, a new price holds from now, and an old one keeps its date.");
    form.checkbox("In use", "is_active", is_active).submit("Save")
}
