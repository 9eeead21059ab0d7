//! Entries over time. Each bar is a link to its own stretch.

use gatehouse_services::audit::{Bar, Histogram};
use leptos::prelude::*;

use super::filters::written;
use crate::components::*;
use crate::web::Visit;

/// Of the whole height, so that a single entry shows beside thousands.
const SHORTEST: f64 = 4.0;

pub fn draw(visit: &Visit, Histogram { bars, stopped_at }: &Histogram) -> AnyView {
    let tallest = bars.iter().map(|bar| bar.entries).max().unwrap_or_default();
    let columns = bars.iter().map(|bar| column(visit, bar, tallest)).collect_view();
    let note = match stopped_at {
        Some(count) => format!("Counts the newest {}", thousands(count)),
        None if bars.iter().any(|bar| bar.denials > Some(0)) => {
            format!("Up to {} a bar, with denials in red", thousands(tallest))
        }
        None => format!("Up to {} a bar", thousands(tallest)),
    };
    let (first, last) = (bars.first().map(|bar| moment(bar.from)), bars.last().map(|bar| moment(bar.until)));
    view! {
        <figure class="histogram" aria-label="Entries over time">
            <div>{columns}</div>
            <figcaption class="footnote">{first}<span>{note}</span>{last}</figcaption>
        </figure>
    }
    .into_any()
}

fn column(visit: &Visit, bar: &Bar, tallest: i64) -> AnyView {
    if bar.entries == 0 {
        return view! { <span></span> }.into_any();
    }
    let block = |class: &'static str, count: i64| {
        let height = (count as f64 * 100.0 / tallest as f64).max(SHORTEST);
        view! { <rect class=class y=format!("{:.1}%", 100.0 - height) width="100%" height=format!("{height:.1}%") /> }
    };
    let (from, to) = (written(bar.from), written(bar.until));
    let href = String::from(visit.changing(&[("from", &from), ("to", &to), ("open", ""), ("before", "")]));
    let denials = bar.denials.filter(|denials| *denials > 0);
    let denied = denials.map(|denials| format!(", {} denied", thousands(denials))).unwrap_or_default();
    let title = format!("{}{denied}, from {from:.19} UTC", counted(bar.entries, ["entry", "entries"]));
    let blocks = (block("all", bar.entries), denials.map(|denials| block("denied", denials)));
    view! { <a href=href title=title tabindex="-1"><svg aria-hidden="true">{blocks}</svg></a> }.into_any()
}
