//! One call in full.

use gatehouse_services::access::Right;
use gatehouse_services::audit::{Run, RunDetail, RunStep};
use gatehouse_services::json::Object;
use leptos::prelude::*;
use serde_json::value::RawValue;

use super::{Shown, caller_name};
use crate::components::{
    Badge, Copyable, Fact, Facts, Glyph, Icon, JsonBlock, Moment, Notice, Prose, Section, SidePanel, Status, Tone,
    Visible, duration,
};
use crate::web::Frame;

pub fn panel(frame: &Frame, shown: Shown, detail: RunDetail) -> AnyView {
    let RunDetail { run, input_json, output_json, error_text, steps, .. } = detail;
    let (title, close) = (run.target.clone(), Shown { run: None, ..shown }.href(frame).at(run.id));
    let tone = Status::from(run.outcome).tone;
    let absence = match frame.may(Right::ReadAudit) {
        true => "The audit log no longer holds them.".into(),
        false => format!("Arguments and results need the {} role.", Right::ReadAudit.least_role()),
    };
    let arguments = match input_json {
        Some(json) => excerpt(&json, "arguments", &steps),
        None => view! { <p class="muted">{absence}</p> }.into_any(),
    };
    let result = output_json.map(|json| excerpt(&json, "result", &steps));
    view! {
        <SidePanel title close>
            <Notice tone message=error_text />
            {facts(run)}
            <Section title="Arguments">{arguments}</Section>
            {result.map(|result| view! { <Section title="Result">{result}</Section> })}
            <Section title="Steps"><ol class="steps">{steps.into_iter().map(step).collect_view()}</ol></Section>
        </SidePanel>
    }
    .into_any()
}

fn facts(run: Run) -> AnyView {
    let caller = caller_name(&run);
    let Run { id, outcome, actor, rule, environment_name, started_at, duration_ms, count, decided_by, .. } = run;
    view! {
        <Facts>
            <Fact name="Outcome"><Badge status=outcome /></Fact>
            {count.filter(|count| *count > 1).map(|count| view! { <Fact name="Refusals">{count}</Fact> })}
            <Fact name="Caller"><Visible text=caller /></Fact>
            <Fact name="Actor"><Visible text=actor /></Fact>
            <Fact name="Rule"><Visible text=rule.unwrap_or_else(|| "None".into()) /></Fact>
            {decided_by.map(|text| view! { <Fact name="Decided by"><Visible text /></Fact> })}
            <Fact name="Environment"><Visible text=environment_name /></Fact>
            <Fact name="Started"><Moment time=started_at /></Fact>
            {duration_ms.map(|milliseconds| view! { <Fact name="Duration">{duration(milliseconds)}</Fact> })}
            <Fact name="Run"><Copyable text=id.to_string() what="run's id" /></Fact>
        </Facts>
    }
    .into_any()
}

/// Says so if the audit log kept less than the whole.
fn excerpt(json: &RawValue, key: &str, steps: &[RunStep]) -> AnyView {
    let mut payloads = steps.iter().filter_map(|step| Object::parse(step.details.as_ref()?.get()));
    let payload = payloads.find(|payload| payload.get(key).is_some()).unwrap_or_default();
    let length = payload.read::<Object>("whole").and_then(|whole| whole.read::<u64>("length"));
    let cut = length.map(|length| format!("Shortened for the audit log, from {length} bytes."));
    let redacted = payload.get("redacted").map(|_| "Secrets were removed.".to_owned());
    let notes = cut.into_iter().chain(redacted).map(|note| view! { <p class="footnote">{note}</p> });
    view! { <JsonBlock json=json.get() />{notes.collect_view()} }.into_any()
}

fn step(step: RunStep) -> AnyView {
    let (glyph, tone) = match step.step_type {
        "check" => (Glyph::Check, Tone::Neutral),
        "success" => (Glyph::Check, Tone::Good),
        "warning" => (Glyph::Alert, Tone::Warning),
        "error" => (Glyph::Cross, Tone::Bad),
        _ => (Glyph::Clock, Tone::Neutral),
    };
    view! {
        <li data-tone=tone.name()>
            <Icon glyph />
            <Prose text=step.message />
            <p class="footnote">
                <Moment time=step.timestamp with_milliseconds=true />
                {format!(" · audit entry {}", step.id)}
            </p>
        </li>
    }
    .into_any()
}
