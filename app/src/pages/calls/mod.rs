//! Recent calls, with the open one in a side panel.

mod empty;
mod filters;
mod outcome;
mod panel;
mod table;

use axum::response::IntoResponse;
use gatehouse_services::access::Agent;
use gatehouse_services::audit::{Run, RunFilter, RunOutcome};
use gatehouse_services::ids::{AgentId, RunId};
use gatehouse_services::paging::Paging;
use gatehouse_services::resource::Filter;
use leptos::prelude::*;
use serde::{Deserialize, Serialize};

use crate::components::{Destination, Layout};
use crate::web::{Frame, Href, Params, Result, render};

const PAGE: Paging = Paging { page: None, page_size: Some(50) };

/// All of the page's state. It lives in the address.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Shown {
    outcome: Option<RunOutcome>,
    agent: Option<AgentId>,
    before: Option<i64>,
    run: Option<RunId>,
}

impl Shown {
    fn href(self, frame: &Frame) -> Href {
        frame.href(Destination::Calls.path()).with_all(self)
    }

    fn is_narrowed(self) -> bool {
        self.outcome.is_some() || self.agent.is_some() || self.before.is_some()
    }
}

pub async fn show(frame: Frame, Params(shown): Params<Shown>) -> Result {
    let Frame { house, caller, .. } = &frame;
    let Some(place) = &frame.place else {
        let page = view! { <Layout frame destination=Destination::Calls>{empty::no_organization()}</Layout> };
        return Ok(render(page).into_response());
    };
    let (organization, environment_id) = (place.organization.id, place.environment.as_ref().map(|it| it.id));
    let Shown { outcome, agent: agent_id, before, run } = shown;
    let open = match run {
        Some(id) => Some(house.run_detail(caller, organization, id).await?),
        None => None,
    };
    let filter = RunFilter { outcome, agent_id, before, environment_id, ..RunFilter::default() };
    let runs = house.runs(caller, organization, filter, PAGE).await?;
    let here = Filter { environment_id, ..Filter::default() };
    let agents = house.list::<Agent>(caller, Some(organization), &here, Frame::MENU).await?.results;

    let is_unused = runs.results.is_empty() && !shown.is_narrowed();
    let tools = (!is_unused).then(|| filters::filters(&frame, shown, agents));
    let panel = open.map(|detail| panel::panel(&frame, shown, detail));
    let content = match runs.results.is_empty() {
        true if is_unused => empty::first_steps(&frame, place),
        true => empty::no_match(Shown::default().href(&frame)),
        false => table::table(&frame, shown, runs),
    };
    Ok(render(view! { <Layout frame destination=Destination::Calls tools panel>{content}</Layout> }).into_response())
}

/// The agent, or the user or key that acted as itself.
fn caller_name(run: &Run) -> String {
    run.agent_name.as_ref().unwrap_or(&run.subject).clone()
}
