//! The filters. Choosing one returns to the newest calls and closes the panel.

use gatehouse_services::access::Agent;
use leptos::prelude::*;

use super::Shown;
use super::outcome::OUTCOMES;
use crate::components::{Menu, MenuLink, Status};
use crate::web::Frame;

const ANY: &str = "Any";

pub fn filters(frame: &Frame, shown: Shown, mut agents: Vec<Agent>) -> AnyView {
    let kept = Shown { before: None, run: None, ..shown };
    agents.sort_by(|one, other| one.name.cmp(&other.name));
    let outcomes = OUTCOMES.iter().map(|outcome| (*outcome, Status::from(*outcome).word.into()));
    let agents = agents.into_iter().map(|agent| (agent.id, agent.name));
    view! {
        <div class="filters">
            {filter("Outcome", shown.outcome, outcomes, |outcome| Shown { outcome, ..kept }.href(frame).into())}
            {filter("Agent", shown.agent, agents, |agent| Shown { agent, ..kept }.href(frame).into())}
        </div>
    }
    .into_any()
}

fn filter<T: Copy + PartialEq>(
    label: &'static str,
    chosen: Option<T>,
    choices: impl Iterator<Item = (T, String)>,
    href: impl Fn(Option<T>) -> String,
) -> AnyView {
    let choices: Vec<_> = [(None, ANY.into())].into_iter().chain(choices.map(|(it, name)| (Some(it), name))).collect();
    // An agent's calls outlast it.
    let name = choices.iter().find(|(it, _)| *it == chosen).map_or("Removed", |(_, name)| name).to_owned();
    let links = choices.into_iter().map(|(it, text)| view! { <MenuLink href=href(it) text is_chosen=it == chosen /> });
    let links = links.collect_view();
    view! { <Menu label chosen=name>{links}</Menu> }.into_any()
}
