//! The open node or edge: its facts, its edges, and what can be done with it.

use gatehouse_services::designer::{Edge, Flag, Node, NodeKind};
use leptos::prelude::*;

use super::{PLANS, Stage, look, review};
use crate::components::{
    Destination, FactList, Glyph, Prose, Tone, aside, badge, button_link, group, notice, section, text, views,
};
use crate::web::{Href, sentence, word};

const MOST_EDGES: usize = 60;

pub fn inspector(stage: &Stage) -> AnyView {
    let key = stage.visit.query.raw("open");
    let of_node = stage.graph.node(key).map(|node| (look::emblem(node), node.name.clone(), about_node(stage, node)));
    let of_edge = || stage.graph.edge(key).map(|edge| (look::JOIN, "Edge".into(), about_edge(stage, edge)));
    let panel = of_node.or_else(of_edge).map(|(emblem, title, parts)| {
        let close = view! {
            <a class="quiet" href=String::from(stage.visit.closed()) data-open="" aria-label="Close" title="Close (Esc)">
                {look::icon(Glyph::Close.path())}
            </a>
        };
        let header = view! { <header>{look::icon(emblem)}<h2 class="clipped">{text(title)}</h2>{close.into_any()}</header> }.into_any();
        view! { <aside class="inspector floating" aria-label="Details">{header}<div class="body" tabindex="0">{parts}</div></aside> }
    });
    view! { <div id="designer-inspector">{panel}</div> }.into_any()
}

fn about_node(stage: &Stage, node: &Node) -> Vec<AnyView> {
    let facts = FactList::default()
        .text("Type", look::of_kind(node.kind).0.to_owned())
        .with("State", node.flag.map(|flag| badge(look::of_flag(flag))))
        .text("Environment", node.environment.clone().filter(|_| node.kind != NodeKind::Environment));
    let facts = node
        .facts
        .iter()
        .fold(facts, |facts, (name, text)| facts.with(name, view! { <Prose text=text.clone() /> }.into_any()));
    let is_incident =
        |edge: &&Edge| edge.from == node.key || edge.to == node.key || edge.covers.iter().any(|key| **key == node.key);
    let edges: Vec<_> = stage.graph.edges.iter().filter(is_incident).collect();
    let mut lines: Vec<_> = edges.iter().take(MOST_EDGES).map(|edge| edge_line(stage, node, edge)).collect();
    lines.extend(
        (edges.len() > MOST_EDGES)
            .then(|| view! { <li>{aside(format!("And {} more", edges.len() - MOST_EDGES))}</li> }.into_any()),
    );
    let grants = node.rows.iter().filter(|row| row.kind == NodeKind::Grant).map(|grant| {
        let removal =
            stage.may_edit.then(|| cross(stage, ("remove", "node", &grant.key), format!("Revoke {}", grant.name)));
        let name =
            view! { <span class="clipped">{text(&grant.name)}</span><span class="muted">{grant.detail.clone()}</span> };
        view! { <li>{look::icon(look::emblem(grant))}{name.into_any()}{removal}</li> }.into_any()
    });
    views![group("actions", actions(stage, node)), facts.show(), list("Grants", grants.collect()), list("Edges", lines)]
}

fn actions(stage: &Stage, node: &Node) -> Vec<AnyView> {
    let mut actions = Vec::from_iter(page_of(stage, node).map(|href| button_link(href, "Open")));
    if !stage.may_edit {
        return actions;
    }
    let opener = |ask: &'static str, words: &'static str| {
        let (href, about) =
            (String::from(stage.visit.changing(&[("ask", ask), ("about", &node.key)])), node.key.clone());
        view! { <a class="button" href=href data-ask=ask data-about=about>{words}</a> }.into_any()
    };
    if node.kind == NodeKind::Step {
        actions.extend([opener("settings", "Edit…"), opener("grant", "Grant…")]);
    }
    actions.extend((!node.kind.joins().is_empty()).then(|| opener("join", "Join…")));
    if node.kind == NodeKind::Policy {
        actions.push(button(
            stage,
            ("switch", "node", &node.key),
            if node.flag == Some(Flag::Off) { "Turn on" } else { "Turn off" },
        ));
    }
    actions.extend(node.kind.is_removable().then(|| button(stage, ("remove", "node", &node.key), "Remove")));
    actions
}

/// In the node's own environment.
fn page_of(stage: &Stage, node: &Node) -> Option<Href> {
    let visit = &stage.visit;
    let (page, id) = match (node.kind, node.key.as_str()) {
        (NodeKind::System, "system:gate") => (Destination::Calls, None),
        (NodeKind::System, "system:safeguards") => (Destination::Safeguards, None),
        (NodeKind::System, "system:approvals") => (Destination::Approvals, None),
        (NodeKind::System, _) if visit.may(gatehouse_services::access::Right::ReadAudit) => (Destination::Audit, None),
        (NodeKind::Environment, _) => (Destination::Environments, node.id),
        (NodeKind::Agent, _) => (Destination::Agents, node.id),
        (NodeKind::Plan, _) => (Destination::Designer, None),
        (NodeKind::Policy, _) => (Destination::Policies, node.id),
        (NodeKind::Connection, _) => (Destination::Connections, node.id),
        (NodeKind::Tool, _) => (Destination::Tools, node.id),
        (NodeKind::Event, _) => (Destination::Plans, stage.plan.as_ref().map(|(draft, _)| draft.base.0)),
        _ => return None,
    };
    let path = if node.kind == NodeKind::Plan { format!("{PLANS}{}", node.id?) } else { page.path().into() };
    let href = match node.environment.as_ref().or(stage.plan.as_ref().map(|(_, plan)| &plan.base.environment.name)) {
        Some(environment) => {
            Href::to(path).with("org", &visit.place.as_ref()?.organization.name).with("env", environment)
        }
        None => visit.href(path),
    };
    Some(href.maybe("open", id))
}

fn edge_line(stage: &Stage, node: &Node, edge: &Edge) -> AnyView {
    let (status, is_outgoing) = (look::of_edge(edge.kind), edge.from == node.key);
    let other = stage.graph.node(if is_outgoing { &edge.to } else { &edge.from }).map_or("", |other| &other.name);
    let name = opening(stage, &edge.key, format!("{} {other}", if is_outgoing { "To" } else { "From" }));
    let title = format!("Remove the edge {} {other}", if is_outgoing { "to" } else { "from" });
    let removal =
        (stage.may_edit && edge.why_fixed().is_none()).then(|| cross(stage, ("part", "edge", &edge.key), title));
    let state = view! { <span class="muted">{if edge.overruled.is_some() { "Overruled" } else { status.word }}</span> };
    view! { <li data-tone=status.tone.name()>{views![look::icon(status.glyph.path()), name, state, removal]}</li> }
        .into_any()
}

fn about_edge(stage: &Stage, edge: &Edge) -> Vec<AnyView> {
    let end = |key: &str| stage.graph.node(key).map(|node| opening(stage, key, node.name.clone()));
    let lines = |lines: Vec<&str>| (!lines.is_empty()).then(|| view! { <Prose text=lines.join("\n") /> }.into_any());
    let facts = FactList::default()
        .with("Type", badge(look::of_edge(edge.kind)))
        .with("From", end(&edge.from))
        .with("To", end(&edge.to))
        .with("Rules", lines(edge.rules.iter().map(String::as_str).collect()))
        .with("Tools", lines(edge.covers.iter().filter_map(|key| Some(&*stage.graph.node(key)?.name)).collect()));
    let removal = match edge.why_fixed() {
        Some(why) => Some(aside(sentence(why))),
        None => stage.may_edit.then(|| {
            group("actions", views![other_effects(stage, edge), button(stage, ("part", "edge", &edge.key), "Remove")])
        }),
    };
    views![edge.overruled.as_ref().map(|why| notice(Tone::Warning, why)), facts.show(), removal]
}

/// For an edge that a new one between the same ends would replace.
fn other_effects(stage: &Stage, edge: &Edge) -> Vec<AnyView> {
    let kind_of = |key| stage.graph.node(key).map(|node| node.kind);
    let is_one_rule = matches!(
        (kind_of(&edge.from), kind_of(&edge.to)),
        (Some(NodeKind::Agent | NodeKind::Policy), Some(NodeKind::Tool))
    );
    let others = super::dialogs::EFFECTS.into_iter().filter(|(effect, _)| is_one_rule && *effect != word(edge.kind));
    let change_to = |(effect, words)| {
        let fields = [("do", "join"), ("from", &edge.from), ("to", &edge.to), ("effect", effect)];
        let fields = fields.map(|(name, value)| (name.into(), value.into())).into();
        review::form(&stage.visit, stage.visit.here(), fields, view! { <button>{words}</button> }.into_any())
    };
    others.map(change_to).collect()
}

fn list(title: &'static str, lines: Vec<AnyView>) -> Option<AnyView> {
    (!lines.is_empty()).then(|| section(title, views![view! { <ul>{lines}</ul> }]))
}

fn opening(stage: &Stage, key: &str, words: String) -> AnyView {
    let (href, key) = (String::from(stage.visit.opening(key)), key.to_owned());
    view! { <a class="clipped" href=href data-open=key>{text(words)}</a> }.into_any()
}

/// A verb, the name of its one field, and that field's value.
type Order<'a> = (&'static str, &'static str, &'a str);

fn button(stage: &Stage, order: Order, words: &'static str) -> AnyView {
    posting(stage, order, view! { <button>{words}</button> }.into_any())
}

fn cross(stage: &Stage, order: Order, title: String) -> AnyView {
    posting(
        stage,
        order,
        view! { <button class="quiet" aria-label=title>{look::icon(Glyph::Close.path())}</button> }.into_any(),
    )
}

fn posting(stage: &Stage, (verb, name, key): Order, button: AnyView) -> AnyView {
    review::form(&stage.visit, stage.visit.here(), vec![("do".into(), verb.into()), (name.into(), key.into())], button)
}
