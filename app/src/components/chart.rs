//! Charts. `charming` describes each one, and `public/charts.js` has ECharts draw it in the page's colours.
//! A table beside each holds the same figures, for readers without JavaScript or without sight.

use charming::Chart;
use charming::component::{Axis, Grid, Legend};
use charming::element::{AxisType, Label, Tooltip, Trigger};
use charming::series::{Bar, Pie};
use leptos::prelude::*;

#[derive(Clone, Copy)]
pub enum Unit {
    Dollars,
    Count,
}

/// Days along the bottom, and each series stacked on the one before.
pub fn trend_chart(label: &'static str, unit: Unit, days: Vec<String>, series: Vec<(&str, Vec<f64>)>) -> AnyView {
    let chart = Chart::new()
        .grid(grid().top(36))
        .legend(Legend::new().left(0).top(0))
        .tooltip(Tooltip::new().trigger(Trigger::Axis))
        .x_axis(Axis::new().type_(AxisType::Category).data(days))
        .y_axis(Axis::new().type_(AxisType::Value));
    let stacked = |chart: Chart, (name, values)| chart.series(Bar::new().name(name).stack("day").data::<f64>(values));
    drawn(label, unit, &series.into_iter().fold(chart, stacked))
}

pub fn bar_chart(label: &'static str, unit: Unit, parts: &[(f64, String)]) -> AnyView {
    let (values, names): (Vec<_>, Vec<_>) = parts.iter().cloned().unzip();
    let chart = Chart::new()
        .grid(grid().top(0).right(24))
        .tooltip(Tooltip::new().trigger(Trigger::Axis))
        .x_axis(Axis::new().type_(AxisType::Value).split_number(3))
        .y_axis(Axis::new().type_(AxisType::Category).inverse(true).data(names))
        .series(Bar::new().data(values));
    drawn(label, unit, &chart)
}

pub fn pie_chart(label: &'static str, unit: Unit, parts: &[(f64, String)]) -> AnyView {
    let pie = Pie::new().radius(vec!["44%", "68%"]).label(Label::new().formatter("{b}\n{d}%")).data(parts.to_vec());
    drawn(label, unit, &Chart::new().tooltip(Tooltip::new().trigger(Trigger::Item)).series(pie))
}

fn grid() -> Grid {
    Grid::new().left(4).right(4).bottom(8).contain_label(true)
}

fn drawn(label: &'static str, unit: Unit, chart: &Chart) -> AnyView {
    // Not its `Display`, which would turn a name with a certain marker in it into code.
    let option = serde_json::to_string(chart).unwrap_or_default();
    let unit = matches!(unit, Unit::Dollars).then_some("");
    view! { <div class="chart" role="img" aria-label=label data-chart=option data-dollars=unit></div> }.into_any()
}
