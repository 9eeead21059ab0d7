//! What the organization's calls cost, over time and by agent, environment, model, tool and plan.

use gatehouse_services::Error;
use gatehouse_services::access::Right;
use gatehouse_services::costs::{Breakdown, CostFilter, CostSummary, Dimension, Money, Totals};
use leptos::prelude::*;

use crate::components::*;
use crate::web::{Href, Result, Visit};

/// The address's value, the heading, and what the report calls it.
const GROUPS: [(&str, &str, Dimension); 6] = [
    ("", "Agent", Dimension::Agent),
    ("environment", "Environment", Dimension::Environment),
    ("model", "Model", Dimension::Model),
    ("tool", "Tool", Dimension::Tool),
    ("plan", "Plan", Dimension::Plan),
    ("day", "Day", Dimension::Day),
];
/// As many as there are colours. The rest is drawn as one.
const PARTS_DRAWN: usize = 6;
const ROWS_LISTED: usize = 200;

pub async fn show(visit: Visit) -> Result {
    let (house, caller, organization, query) = (&visit.house, &visit.caller, visit.organization()?, &visit.query);
    let filter = CostFilter { days: query.number("days")?, environment: query.given("only") };
    let chosen = GROUPS.into_iter().find(|(value, ..)| *value == query.raw("by"));
    let (_, heading, dimension) = chosen.ok_or_else(|| Error::invalid("by", "this is none of the choices"))?;
    let (summary, days, rows) = futures_util::future::try_join3(
        house.cost_summary(caller, organization, filter.clone()),
        house.cost_breakdown(caller, organization, filter.clone(), Dimension::Day),
        house.cost_breakdown(caller, organization, filter, dimension),
    )
    .await?;

    let content = if summary.totals.total_runs == 0 {
        let advice = "Costs come from model calls, from tools that report their tokens, and from tools with a price for each call.";
        empty(
            Glyph::Chart,
            "No calls in this period",
            advice,
            Some(button_link(Destination::Prices.href(&visit), "See the prices")),
        )
    } else {
        group(
            "sheet",
            views![
                unpriced(&visit, &summary.totals),
                tiles(&visit, &summary, &days),
                budget(&visit, &summary),
                trend(&summary.totals, &days),
                breakdown(&visit, &summary, heading, dimension, &rows),
            ],
        )
    };
    let periods =
        [("7", "7 days"), ("", "30 days"), ("90", "90 days")].map(|(value, words)| (value.into(), words.into()));
    let environments = visit.place.iter().flat_map(|place| &place.environments).map(|it| it.name.clone());
    visit
        .page(Destination::Costs)
        .tool(any_of(&visit, "In", "only", choices(environments)))
        .tool(segments(&visit, "Period", "days", periods))
        .show(content)
}

pub fn total(totals: &Totals) -> AnyView {
    cost(totals.total_cost, totals.unpriced_tokens > 0)
}

pub fn success_rate(totals: &Totals) -> String {
    match totals.total_runs {
        0 => "None was sent".into(),
        runs => format!("{} succeeded", percent(totals.successful_runs, runs)),
    }
}

pub fn sample_note(totals: &Totals) -> Option<AnyView> {
    totals.includes_sample.then(|| {
        view! { <p class="footnote">"Includes the demo's sample history, which is in no audit log."</p> }.into_any()
    })
}

pub fn calls_by_day(days: &[Breakdown]) -> AnyView {
    let series = |value: fn(&Totals) -> i64| days.iter().map(|day| value(&day.totals) as f64).collect();
    let series = vec![("Succeeded", series(|it| it.successful_runs)), ("Failed", series(|it| it.failed_runs))];
    trend_chart("Calls by day", Unit::Count, days.iter().map(name).collect(), series)
}

fn per_run(totals: &Totals) -> AnyView {
    cost(totals.total_cost.map(|cost| Money(cost.0 / totals.total_runs.max(1))), totals.unpriced_tokens > 0)
}

/// The last of a row's labels is its name, and the first its id if it has one.
fn name(row: &Breakdown) -> String {
    row.labels.values().next_back().cloned().flatten().filter(|name| !name.is_empty()).unwrap_or("Removed".into())
}

fn unpriced(visit: &Visit, totals: &Totals) -> Option<AnyView> {
    (totals.unpriced_tokens > 0).then(|| {
        let words = format!(
            "{} came from models with no price, and are in no cost here. ",
            counted(totals.unpriced_tokens, ["token", "tokens"])
        );
        let which = link(visit.filtered("by", "model"), "See which");
        view! { <div class="notice" data-tone="warning"><Icon glyph=Glyph::Alert /><p>{words}{which}</p></div> }
            .into_any()
    })
}

fn tiles(visit: &Visit, summary: &CostSummary, days: &[Breakdown]) -> AnyView {
    let totals = &summary.totals;
    let by_call =
        (totals.total_cost_calls > Money::ZERO).then(|| format!(", {} by the call", dollars(totals.total_cost_calls)));
    let parts = match totals.total_cost {
        Some(_) => format!(
            "{} input, {} output{}",
            dollars(totals.total_cost_input),
            dollars(totals.total_cost_output),
            by_call.unwrap_or_default()
        ),
        None => "No model here has a price".into(),
    };
    let tokens =
        format!("{} input, {} output", compact(totals.total_input_tokens), compact(totals.total_output_tokens));
    let behind = || entries(visit, summary).map(Into::into);
    group(
        "tiles",
        vec![
            tile("Total cost", total(totals), parts, behind()),
            tile("Runs", thousands(totals.total_runs), success_rate(totals), behind()),
            tile("Tokens", compact(totals.total_tokens), tokens, None),
            tile("Cost per run", per_run(totals), direction(days), None),
        ],
    )
}

/// Sets the last whole days beside as many before them. Today is not over, so it is left out.
fn direction(days: &[Breakdown]) -> String {
    let span = (days.len().saturating_sub(1) / 2).min(7);
    let sum = |skipped| {
        days.iter().rev().skip(skipped).take(span).filter_map(|day| day.totals.total_cost).map(as_float).sum::<f64>()
    };
    let (recent, earlier) = (sum(1), sum(1 + span));
    if earlier == 0.0 {
        return "A run is one call to a tool or a model".into();
    }
    let (arrow, change) = (if recent < earlier { "↓" } else { "↑" }, (recent / earlier - 1.0).abs() * 100.0);
    format!("Spending {arrow} {change:.0}% over the last {span} days")
}

fn budget(visit: &Visit, summary: &CostSummary) -> Option<AnyView> {
    let (spent, budget) = (summary.spent_this_month, summary.monthly_budget?);
    let words = format!("{} of this month's budget of {}", dollars(spent), dollars(budget));
    Some(group("box beside", views![link(Destination::Budgets.href(visit), words), gauge(spent, budget)]))
}

fn trend(totals: &Totals, days: &[Breakdown]) -> AnyView {
    let series = |value: fn(&Totals) -> Money| days.iter().map(|day| as_float(value(&day.totals))).collect::<Vec<_>>();
    let mut series = vec![
        ("Input", series(|it| it.total_cost_input)),
        ("Output", series(|it| it.total_cost_output)),
        ("By the call", series(|it| it.total_cost_calls)),
    ];
    series.retain(|(_, values)| values.iter().any(|value| *value > 0.0));
    let (title, chart) = match series.is_empty() {
        true => ("Runs by day", calls_by_day(days)),
        false => ("Cost by day", trend_chart("Cost by day", Unit::Dollars, days.iter().map(name).collect(), series)),
    };
    group("box plot", views![section(title, views![chart, sample_note(totals)])])
}

fn breakdown(
    visit: &Visit,
    summary: &CostSummary,
    heading: &'static str,
    dimension: Dimension,
    rows: &[Breakdown],
) -> AnyView {
    let columns = [
        Column(heading, "lead"),
        Column("Runs", "number"),
        Column("Succeeded", "number optional"),
        Column("Input tokens", "number optional"),
        Column("Output tokens", "number optional"),
        Column("Cost per run", "number"),
        Column("Cost", if dimension == Dimension::Model { "number wide" } else { "number" }),
    ];
    let listed = rows.iter().take(ROWS_LISTED).map(|row| {
        let totals = &row.totals;
        let offer = add_price_link(visit, Some(&name(row)))
            .filter(|_| dimension == Dimension::Model && totals.unpriced_tokens > 0);
        let cells = views![
            text(name(row)),
            thousands(totals.total_runs),
            percent(totals.successful_runs, totals.total_runs),
            thousands(totals.total_input_tokens),
            thousands(totals.total_output_tokens),
            per_run(totals),
            (offer, " ", total(totals)),
        ];
        match entries_of(visit, summary, dimension, row) {
            Some(href) => Row::to(href, cells),
            None => Row::plain(cells),
        }
    });
    let by = segments(visit, "Group by", "by", GROUPS.map(|(value, words, _)| (value.into(), words.into())));
    let more =
        (rows.len() > ROWS_LISTED).then(|| aside(format!("The dearest {ROWS_LISTED} of {}.", thousands(rows.len()))));
    let counting =
        aside("A run here is one call that was sent to a tool or a model, so a plan's run counts as several.");
    let content = match rows.is_empty() {
        true => views![aside("No call in this period has one.")],
        false => {
            views![
                (dimension != Dimension::Day).then(|| shares(rows)),
                table("Breakdown", &columns, listed),
                more,
                counting
            ]
        }
    };
    view! { <div class="box" id="by"><section><div class="beside"><h2>"Breakdown"</h2>{by}</div>{content}</section></div> }.into_any()
}

/// By cost, or by runs where nothing has one.
fn shares(rows: &[Breakdown]) -> AnyView {
    let has_costs = rows.iter().any(|row| row.totals.total_cost > Some(Money::ZERO));
    let value = |row: &Breakdown| {
        if has_costs { row.totals.total_cost.map_or(0.0, as_float) } else { row.totals.total_runs as f64 }
    };
    let mut parts: Vec<_> = rows.iter().map(|row| (value(row), name(row))).filter(|(value, _)| *value > 0.0).collect();
    if parts.len() > PARTS_DRAWN {
        let rest = parts.split_off(PARTS_DRAWN - 1);
        parts.push((rest.iter().map(|(value, _)| value).sum(), format!("{} others", rest.len())));
    }
    let (unit, bars, pie) = if has_costs {
        (Unit::Dollars, "Cost of each", "Share of the cost")
    } else {
        (Unit::Count, "Runs of each", "Share of the runs")
    };
    group(
        "halves plot",
        views![(aside(bars), bar_chart(bars, unit, &parts)), (aside(pie), pie_chart(pie, unit, &parts))]
            .into_iter()
            .map(|half| group("stack", vec![half]))
            .collect(),
    )
}

/// The audit entries that the totals sum.
fn entries(visit: &Visit, summary: &CostSummary) -> Option<Href> {
    entries_from(visit, &summary.start_date.to_string()).map(|href| href.maybe("only", summary.environment_id))
}

fn entries_from(visit: &Visit, day: &str) -> Option<Href> {
    let outcomes = Destination::Audit.href(visit).with("outcomes", true).with("from", format!("{day:.10}T00:00"));
    visit.may(Right::ReadAudit).then_some(outcomes)
}

fn entries_of(visit: &Visit, summary: &CostSummary, dimension: Dimension, row: &Breakdown) -> Option<Href> {
    let (all, name, id) = (entries(visit, summary)?, name(row), row.labels.values().next()?);
    Some(match dimension {
        Dimension::Agent => all.maybe("caller", id.as_ref()),
        Dimension::Environment => all.maybe("only", id.as_ref().filter(|_| summary.environment_id.is_none())),
        Dimension::Model => all.with("search", format!("\"model\":{}", gatehouse_services::json::text(&name))),
        Dimension::Tool => all.with("tool", name),
        Dimension::Plan => all.with("subject", format!("step:{name}/")),
        Dimension::Day => {
            entries_from(visit, &name)?.with("to", format!("{name}T23:59:59.999")).maybe("only", summary.environment_id)
        }
    })
}
