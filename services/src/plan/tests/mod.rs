//! Cases are data: a change to a small plan, and what must follow from it.

mod grants;
mod reading;
mod running;

use serde_json::json;

use super::*;

const LATE_PARCEL: &str = include_str!("late-parcel.agents.md");

/// `top` is line 7, and `step` adds keys to the second agent, on line 10.
fn source(top: &str, step: &str) -> String {
    format!(
        "---\napiVersion: openagentix.io/v1alpha1\nkind: AgentPipeline\nname: p\nversion: 1.0.0\nowner: o\n{top}\n\
         agents:\n- {{id: look-up, provider: simulated, model: m, instructions: Look.}}\n\
         - {{id: act, provider: simulated, model: m, instructions: Act., {step}}}\n---\n"
    )
}

#[track_caller]
fn plan(top: &str, step: &str) -> Plan {
    Plan::read(&source(top, step)).unwrap()
}

/// Each problem must start with its expected text.
#[track_caller]
fn assert_problems(problems: &[Problem], expected: &[&str]) {
    let found: Vec<_> = problems.iter().map(Problem::to_string).collect();
    let agree = found.len() == expected.len() && found.iter().zip(expected).all(|(it, start)| it.starts_with(start));
    assert!(agree, "expected {expected:#?}, found {found:#?}");
}

#[track_caller]
fn assert_refused(source: &str, expected: &[&str]) {
    assert_problems(&Plan::read(source).err().unwrap_or_default(), expected);
}
