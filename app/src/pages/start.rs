//! The first five minutes: servers, an agent, its snippet and its first call.

use gatehouse_services::Error;
use gatehouse_services::access::{Agent, Right};
use gatehouse_services::audit::RunFilter;
use gatehouse_services::catalog::Connection;
use gatehouse_services::paging::Paging;
use leptos::prelude::*;

use super::{agents, calls, connections};
use crate::components::*;
use crate::web::{Acted, Result, Visit};

pub async fn act(visit: Visit) -> Acted {
    match visit.verb() {
        "connection.import" => connections::import(&visit).await,
        _ => agents::act(visit).await,
    }
}

pub async fn show(visit: Visit) -> Result {
    if !visit.may(Right::ChangeConfiguration) {
        return Err(Error::Forbidden("setting Gatehouse up takes the admin role".into()).into());
    }
    let (servers, agents) = (visit.in_environment::<Connection>().await?, visit.in_environment::<Agent>().await?);
    let here = RunFilter { environment_id: Some(visit.environment()?.id), ..RunFilter::default() };
    let few = Paging { page: None, page_size: Some(3) };
    let recent = visit.house.runs(&visit.caller, visit.organization()?, here, few).await?.results;
    let (has_servers, has_agents, has_calls) = (!servers.is_empty(), !agents.is_empty(), !recent.is_empty());

    let servers = servers.iter().rev().map(|server| {
        let name = link(Destination::Connections.opening(&visit, server.id), &server.name);
        views![name, badge(server), aside(counted(server.tool_count, ["tool", "tools"]))].into_any()
    });
    let import = connections::import_form(&visit);
    let import =
        if has_servers { folded("Import more", visit.verb() == "connection.import", views![import]) } else { import };
    let first = views![live("servers", bullets(servers)), import];

    let names = agents.iter().rev().map(|agent| link(Destination::Agents.opening(&visit, agent.id), &agent.name));
    let add = agents::create_form(&visit);
    let add =
        if has_agents && visit.verb() != "agent.create" { folded("Add another", false, views![add]) } else { add };
    let second = views![bullets(names), add];

    let third = match has_calls {
        true => views![
            group(
                "box",
                views![calls::list(recent, |id, cells| Row::to(Destination::Calls.opening(&visit, id), cells))]
            ),
            button_link(Destination::Overview.href(&visit), "Go to the overview"),
        ],
        false => views![
            aside("Restart your client, and ask it for something that needs one of the tools."),
            badge(Status { word: "Waiting for a call", glyph: Glyph::Clock, tone: Tone::Active }),
        ],
    };
    let intro = view! { <header class="intro"><h2>"Put your agents behind the gate"</h2>{aside("Every call is checked against your policies and written down before it runs.")}</header> };
    visit.page(Destination::Start).show(group(
        "guide",
        views![
            intro,
            step(1, "Import your MCP servers", has_servers, first),
            step(2, "Add an agent, and paste its snippet into your client", has_agents, second),
            live("arrival", step(3, "See the first call arrive", has_calls, third)),
        ],
    ))
}

fn step(number: u8, title: &'static str, is_done: bool, parts: Vec<AnyView>) -> AnyView {
    let mark = match is_done {
        true => view! { <Icon glyph=Glyph::Tick /><span class="unseen">"Done"</span> }.into_any(),
        false => number.into_any(),
    };
    view! { <div class="step"><span class="mark" data-done=is_done.then_some("")>{mark}</span>{section(title, parts)}</div> }.into_any()
}
