//! The kill switch of an organization, an agent or a connection.

use gatehouse_services::access::Right;
use gatehouse_services::safeguards::{Halt, HaltInput, Halted};
use leptos::prelude::*;

use crate::components::*;
use crate::web::{Acted, Done, Next, Visit};

pub async fn act(visit: &Visit, what: Halted) -> Acted {
    let (house, caller, organization) = (&visit.house, &visit.caller, visit.organization()?);
    match visit.verb() {
        "switch.halt" => {
            house.halt(caller, organization, what, HaltInput { reason: visit.sent.given("reason") }).await?;
            visit.done(Done::Halted)
        }
        "switch.resume" => {
            house.resume(caller, organization, what).await?;
            visit.done(Done::Resumed)
        }
        _ => Next::unknown(),
    }
}

/// Who halted it and why, with the button that resumes it.
pub fn state(visit: &Visit, halt: Option<&Halt>) -> Option<AnyView> {
    let Halt { by, reason, .. } = halt?;
    let resume = visit.may(Right::ChangeConfiguration).then(|| visit.form("switch.resume").button("Resume"));
    Some(group("stack", views![notice(Tone::Bad, format!("Halted by {by}. {reason}")), resume]))
}

pub fn switch(visit: &Visit, halt: Option<&Halt>) -> Option<AnyView> {
    (halt.is_none() && visit.may(Right::Halt)).then(|| {
        let form =
            visit.form("switch.halt").text("Reason", "reason", "").hint("For colleagues. Agents are not shown it.");
        form.confirm("Halt", "The next call is refused, and so is every one after it until an admin resumes.")
    })
}
