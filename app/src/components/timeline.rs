//! A run over time: its steps, handovers, model calls, tool calls and waits for approval.

use gatehouse_services::audit::{RunStep, action};
use gatehouse_services::json::Object;
use gatehouse_services::time::Time;
use leptos::prelude::*;

use super::*;
use crate::web::Frame;

/// A wait takes at most this share of the width that the work takes, so that a day does not hide 40 ms.
const FOLDED_SHARE: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Step,
    Model,
    Tool,
    Wait,
    /// Something that takes no time, such as a denial.
    Event,
}

/// From one entry to another, by their places in the run. One that has not ended has no `end`.
#[derive(Debug, PartialEq)]
struct Span {
    kind: Kind,
    start: usize,
    end: Option<usize>,
}

pub fn timeline(frame: &Frame, entries: &[RunStep]) -> AnyView {
    let actions: Vec<_> = entries.iter().map(|entry| entry.action.as_str()).collect();
    let gaps = entries.windows(2).filter_map(|pair| {
        let [one, next] = pair else { return None };
        Some((next.timestamp.0.saturating_sub(one.timestamp.0).max(0) as f64 / 1000.0, is_idle_after(&one.action)))
    });
    let spans = spans(&actions);
    let since = entries.last().filter(|_| spans.iter().any(|span| span.end.is_none()));
    let until_now = since.map(|last| (Time::now().millis_since(last.timestamp).max(0) as f64, true));
    let (places, is_folded) = places(&gaps.chain(until_now).collect::<Vec<_>>());
    let rows = spans.into_iter().filter_map(|span| row(frame, &span, entries, &places)).collect_view();
    let note = is_folded.then(|| view! { <p class="footnote">"Waits are drawn shorter than they were."</p> });
    view! { <ol class="timeline">{rows}</ol>{note} }.into_any()
}

fn is_idle_after(entry: &str) -> bool {
    [action::APPROVAL_REQUEST, action::APPROVAL_APPROVE, "plan.run"].contains(&entry)
}

/// A run does one thing at a time, so an ending belongs to the last span of its kind.
fn spans(actions: &[&str]) -> Vec<Span> {
    let mut spans = Vec::<Span>::new();
    for (place, &entry) in actions.iter().enumerate() {
        let (kind, is_ending) = match entry {
            "plan.step.start" => (Kind::Step, false),
            action::MODEL_CALL => (Kind::Model, false),
            action::RUN | action::APPROVAL_EXECUTE => (Kind::Tool, false),
            action::APPROVAL_REQUEST => (Kind::Wait, false),
            "plan.step.output" => (Kind::Step, true),
            _ if entry.starts_with("plan.run.") => (Kind::Step, true),
            _ if action::MODEL_OUTCOMES.contains(&entry) => (Kind::Model, true),
            _ if action::OUTCOMES.contains(&entry) => (Kind::Tool, true),
            _ if entry.starts_with("approval.") => (Kind::Wait, true),
            _ => (Kind::Event, true),
        };
        match spans.iter_mut().rfind(|span| is_ending && span.kind == kind).filter(|span| span.end.is_none()) {
            Some(span) => span.end = Some(place),
            None if is_ending => spans.push(Span { kind: Kind::Event, start: place, end: Some(place) }),
            None => spans.push(Span { kind, start: place, end: None }),
        }
    }
    spans
}

/// Where each entry stands, from 0 to 100, given each gap's milliseconds and whether it is idle. Also whether any is folded.
fn places(gaps: &[(f64, bool)]) -> (Vec<f64>, bool) {
    let work: f64 = gaps.iter().filter(|(_, is_idle)| !is_idle).map(|(length, _)| length).sum();
    let longest_wait = (work * FOLDED_SHARE).max(1.0);
    let widths = gaps.iter().map(|&(length, is_idle)| if is_idle { length.min(longest_wait) } else { length });
    let whole = widths.clone().sum::<f64>().max(f64::EPSILON);
    let ends = widths.scan(0.0, |at, width| {
        *at += width / whole * 100.0;
        Some(*at)
    });
    ([0.0].into_iter().chain(ends).collect(), gaps.iter().any(|&(length, is_idle)| is_idle && length > longest_wait))
}

fn row(frame: &Frame, span: &Span, entries: &[RunStep], places: &[f64]) -> Option<AnyView> {
    let (first, last) = (entries.get(span.start)?, span.end.and_then(|end| entries.get(end)));
    let (glyph, title) = describe(span.kind, first);
    let tone = match last.map(|last| last.action.rsplit('.').next().unwrap_or_default()) {
        Some("failed" | "denied" | "reject" | "blocked") => Tone::Bad,
        Some("cancelled" | "cancel" | "expire" | "unknown" | "retry") => Tone::Warning,
        _ if span.kind == Kind::Wait => Tone::Warning,
        _ if span.kind == Kind::Tool => Tone::Good,
        _ if span.kind == Kind::Model => Tone::Active,
        _ => Tone::Neutral,
    };
    let length = match last {
        _ if span.kind == Kind::Event => String::new(),
        Some(last) => duration(last.timestamp.millis_since(first.timestamp)),
        None => "ongoing".into(),
    };
    let cost = last
        .filter(|last| !last.action.starts_with("plan."))
        .and_then(|last| cost_of(&usage_in(last.details.as_deref())));
    let (left, right) =
        (places.get(span.start)?.min(99.0), *span.end.and_then(|end| places.get(end)).unwrap_or(&100.0));
    let bar = view! {
        <svg aria-hidden="true"><rect x=format!("{left:.2}%") width=format!("{:.2}%", (right - left).max(1.0)) height="100%" rx="2" /></svg>
    };
    let mark = (tone == Tone::Bad).then(|| view! { <Icon glyph=Glyph::Cross /><span class="unseen">"Failed"</span> });
    let ending = last.filter(|_| span.kind != Kind::Event);
    let details = [first].into_iter().chain(ending).map(|entry| detail(frame, entry)).collect();
    let summary = view! {
        <summary>
            <span class="title"><Icon glyph /><span class="clipped">{text(title)}</span>{mark}</span>
            {bar.into_any()}
            <span class="amount">{length}</span>
            <span class="amount">{cost}</span>
        </summary>
    };
    let kind = format!("{:?}", span.kind).to_lowercase();
    Some(view! { <li data-kind=kind data-tone=tone.name()><details>{summary.into_any()}{group("stack", details)}</details></li> }.into_any())
}

fn describe(kind: Kind, entry: &RunStep) -> (Glyph, String) {
    let (target, step) = (&entry.target, entry.target.rsplit('/').next().unwrap_or_default());
    match (kind, entry.action.as_str()) {
        (Kind::Step, _) => (Glyph::Route, step.into()),
        (Kind::Model, _) => (Glyph::Speech, target.clone()),
        (Kind::Tool, _) => (Glyph::Wrench, target.clone()),
        (Kind::Wait, _) => (Glyph::Clock, format!("Approval of {target}")),
        (_, action::RUN_DENIED) => (Glyph::Ban, format!("Denied {target}")),
        (_, "plan.run") => (Glyph::Activity, "Started".into()),
        (_, "plan.run.success") => (Glyph::Check, "Succeeded".into()),
        (_, "plan.step.skip") => (Glyph::Minus, format!("Skipped {step}")),
        _ => (Glyph::Alert, entry.message.clone()),
    }
}

fn detail(frame: &Frame, entry: &RunStep) -> AnyView {
    let payload = entry.details.as_ref().and_then(|details| Object::parse(details.get())).unwrap_or_default();
    let shown = [
        ("event", "Event"),
        ("input", "Input"),
        ("arguments", "Arguments"),
        ("reply", "Reply"),
        ("result", "Result"),
        ("output", "Handover"),
    ];
    let blocks =
        shown.into_iter().filter_map(|(key, name)| Some(views![aside(name), json_block(payload.get(key)?.get())]));
    let message = (entry.message != entry.action).then(|| view! { <Prose text=entry.message.clone() /> });
    let call = entry.call_id.filter(|_| action::OPENINGS.contains(&entry.action.as_str()));
    let call = call.map(|id| (" · ", link(Destination::Calls.opening(frame, id), "Open the call")));
    let when = view! { <p class="footnote"><Moment time=entry.timestamp with_milliseconds=true />" · "{text(&entry.action)}{call}</p> };
    views![when, message, blocks.flatten().collect::<Vec<_>>()].into_any()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_waiting_does_not_hide_a_short_call() {
        let (places, is_folded) = places(&[(86_400e3, true), (40.0, false)]);
        assert!(is_folded && places.get(1).is_some_and(|start_of_call| *start_of_call < 20.0), "{places:?}");
    }

    #[test]
    fn each_ending_closes_its_own_span() {
        let run = ["plan.step.start", "approval.request", "approval.approve", "approval.execute", "tool.run.denied"];
        let expected =
            [(Kind::Step, 0, None), (Kind::Wait, 1, Some(2)), (Kind::Tool, 3, None), (Kind::Event, 4, Some(4))];
        assert_eq!(spans(&run), expected.map(|(kind, start, end)| Span { kind, start, end }));
    }
}
