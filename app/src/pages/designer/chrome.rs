//! What surrounds the graph: the filters, the heading, the palette and the buttons.

use gatehouse_services::designer::{EdgeKind, NodeKind};
use leptos::prelude::*;

use super::{Stage, look, review};
use crate::components::{Destination, Glyph, Menu, MenuLink, any_of, choices, group, link, search_box, text, views};

const TYPES: [(NodeKind, &str); 7] = [
    (NodeKind::System, "System components"),
    (NodeKind::Environment, "Environments"),
    (NodeKind::Agent, "Agents"),
    (NodeKind::Plan, "Plans"),
    (NodeKind::Policy, "Policies"),
    (NodeKind::Connection, "Connections"),
    (NodeKind::Tool, "Tools"),
];

pub fn canvas(stage: &Stage, scene: AnyView, panels: Vec<AnyView>) -> AnyView {
    let organization = stage.visit.organization().map(|id| id.to_string()).unwrap_or_default();
    // What the script keeps its history and its view under.
    let name = match &stage.plan {
        Some((_, plan)) => format!("{}/{}", plan.base.environment.id, plan.base.name),
        None => organization,
    };
    let viewport =
        view! { <div class="viewport"><div class="dots"></div><div class="world">{scene}</div></div> }.into_any();
    let minimap =
        view! { <div class="minimap floating scripted" aria-hidden="true"><canvas></canvas><div></div></div> };
    let parts = views![palette(stage), zoom(), viewport, minimap, panels];
    view! {
        <div class="designer" data-canvas=name data-editable=stage.may_edit.then_some("")>{parts}</div>
        <script type="module" src="/assets/designer/main.js"></script>
    }
    .into_any()
}

pub fn search(stage: &Stage) -> AnyView {
    search_box(&stage.visit, "Find a node")
}

pub fn filters(stage: &Stage) -> AnyView {
    let visit = &stage.visit;
    let mut menus = Vec::new();
    if stage.plan.is_none() {
        let environments = visit.place.iter().flat_map(|place| &place.environments).map(|it| it.name.clone());
        menus.extend([types(stage), any_of(visit, "Environment", "within", choices(environments))]);
    }
    let picture = |format: &'static str, words: &'static str| {
        view! { <li class="scripted"><button data-command=format>{words}</button></li> }.into_any()
    };
    let json = view! { <li><a href=String::from(visit.changing(&[("only", "json")])) download>"JSON"</a></li> };
    let formats = views![picture("svg", "SVG"), picture("png", "PNG"), json];
    menus.push(
        view! { <Menu label="Format" chosen="Export" emblem=look::icon(Glyph::Download.path())>{formats}</Menu> }
            .into_any(),
    );
    if let Some((draft, plan)) = stage.plan.as_ref().filter(|_| stage.may_edit) {
        let has_news = !draft.edits.is_empty() || !plan.base.is_latest;
        let button = view! { <button class="primary" disabled=!has_news>"Publish…"</button> }.into_any();
        menus.push(review::form(visit, visit.here(), vec![("do".into(), "publish".into())], button));
    }
    view! { <div id="designer-filters">{menus}</div> }.into_any()
}

/// Each link shows or hides one type.
fn types(stage: &Stage) -> AnyView {
    let hidden = stage.visit.query.split("hide", ',');
    let links = TYPES.map(|(kind, text)| {
        let is_chosen = !hidden.contains(&kind.to_string());
        let others = hidden.iter().filter(|it| **it != kind.to_string()).cloned();
        let toggled: Vec<_> = others.chain(is_chosen.then(|| kind.to_string())).collect();
        view! { <MenuLink href=stage.visit.filtered("hide", &toggled.join(",")) text is_chosen /> }.into_any()
    });
    let chosen = if hidden.is_empty() { "All".into() } else { format!("{} hidden", hidden.len()) };
    view! { <Menu label="Types" chosen>{links}</Menu> }.into_any()
}

/// The legend, with the plan's name or with what to do first.
pub fn heading(stage: &Stage) -> AnyView {
    let visit = &stage.visit;
    let has = |kind| stage.graph.nodes.iter().any(|node| node.kind == kind);
    let is_filtered = visit.query.has("hide") || visit.query.has("within");
    let (mut lead, mut kinds) = (None, &[EdgeKind::Allow, EdgeKind::Approve, EdgeKind::Deny][..]);
    if let Some((draft, plan)) = &stage.plan {
        let state = match draft.edits.len() {
            0 if plan.base.is_latest => "Latest version".into(),
            0 => "Older version".into(),
            1 => "Draft with 1 edit".into(),
            edits => format!("Draft with {edits} edits"),
        };
        let name = view! { <strong>{text(format!("{} {}", plan.base.name, plan.base.version))}</strong> };
        let state = view! { <span class="muted">{state}</span> };
        let discard = (!draft.edits.is_empty()).then(|| {
            view! { <a href=String::from(visit.changing(&[("draft", "")])) data-command="discard">"Discard"</a> }
        });
        lead = Some(views![
            link(Destination::Designer.href(visit), "Organization"),
            view! { <span class="muted">"/"</span> },
            name,
            state,
            discard
        ]);
        kinds = &[EdgeKind::Handover, EdgeKind::Follows];
    } else if stage.may_edit && !is_filtered && !has(NodeKind::Connection) {
        lead = Some(views![
            link(Destination::Connections.href(visit), "Add a connection"),
            text("to get tools that an agent can be joined to.")
        ]);
    } else if stage.may_edit && !is_filtered && !has(NodeKind::Agent) {
        lead = Some(views![text("Drag an agent from the palette, then draw an edge from it to a tool.")]);
    }
    let is_in_vain = visit.query.given("search").is_some() && stage.graph.nodes.iter().all(|node| node.is_dimmed);
    let in_vain = is_in_vain.then(|| view! { <p class="headline floating" role="status">"No node matches."</p> });
    let key = |kind: &EdgeKind| view! { <li data-type=kind.to_string()>{look::of_edge(*kind).word}</li> }.into_any();
    let legend = view! { <ul class="legend" aria-label="Edges">{kinds.iter().map(key).collect::<Vec<_>>()}</ul> };
    let parts = views![lead.map(|parts| group("headline floating", parts)), in_vain, legend];
    view! { <div id="designer-heading">{parts}</div> }.into_any()
}

fn palette(stage: &Stage) -> Option<AnyView> {
    let opener = |ask: String, path: &'static str, words: &'static str, title: String| {
        let href = String::from(stage.visit.changing(&[("ask", &ask)]));
        let (is_new, label) = (ask != "join", title.clone());
        view! {
            <a class="button" href=href data-ask=ask data-new=is_new.then_some("") draggable="false" title=title aria-label=label>
                {look::icon(path)}<span>{words}</span>
            </a>
        }
        .into_any()
    };
    let kinds = if stage.plan.is_some() {
        &[NodeKind::Step][..]
    } else {
        &[NodeKind::Agent, NodeKind::Policy, NodeKind::Environment]
    };
    let new = kinds.iter().map(|kind| {
        let (words, path) = look::of_kind(*kind);
        opener(kind.to_string(), path, words, format!("New {kind}"))
    });
    let parts = views![
        group("set", new.collect()),
        group("set", vec![opener("join".into(), look::JOIN, "Join", "Join two nodes".into())]),
        group(
            "set scripted",
            vec![command("group", look::GROUP, "Group", "G"), command("arrange", look::ARRANGE, "Auto-arrange", "A")]
        ),
        group(
            "set scripted",
            vec![command("undo", look::UNDO, "Undo", "Ctrl+Z"), command("redo", look::REDO, "Redo", "Ctrl+Shift+Z")]
        ),
    ];
    stage
        .may_edit
        .then(|| view! { <div class="palette floating" role="group" aria-label="Palette">{parts}</div> }.into_any())
}

fn zoom() -> AnyView {
    let parts = views![
        command("zoom-out", look::LESS, "Zoom out", "-"),
        view! { <span class="scale"></span> },
        command("zoom-in", Glyph::Plus.path(), "Zoom in", "+"),
        command("fit", look::FIT, "Fit to view", "F"),
        command("keys", Glyph::Question.path(), "Shortcuts", "?"),
    ];
    view! { <div class="zoom floating scripted" role="group" aria-label="View">{parts}</div> }.into_any()
}

fn command(name: &'static str, path: &'static str, words: &'static str, keys: &'static str) -> AnyView {
    let title = format!("{words} ({keys})");
    view! { <button class="quiet" data-command=name aria-label=words title=title>{look::icon(path)}</button> }
        .into_any()
}
