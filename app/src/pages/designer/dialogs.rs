//! The forms that `ask` in the address opens. `about` is the key of the node that one starts from.

use gatehouse_services::designer::{Node, NodeKind, StepSettings};
use leptos::prelude::*;

use super::{Stage, look};
use crate::components::{Choice, Glyph, aside, choices, text, views};
use crate::web::Visit;

pub const EFFECTS: [(&str, &str); 3] = [("allow", "Allow"), ("approve", "Ask for approval"), ("deny", "Deny")];

/// Each with whether it changes something.
const KEYS: [(&str, &str, bool); 13] = [
    ("Tab", "Go to the next node", false),
    ("Enter", "Show its details", false),
    ("Arrows", "Move the node, or else the view; farther with Shift", false),
    ("+ − F", "Zoom in, zoom out, fit", false),
    ("Ctrl+Wheel", "Zoom at the pointer", false),
    ("Esc", "Close, and clear the selection", false),
    ("Space", "Add the node to the selection; so does Shift+Click", true),
    ("Shift+Drag", "Select an area", true),
    ("C", "Join the node to another", true),
    ("G", "Group the selection, or dissolve its group", true),
    ("A", "Auto-arrange", true),
    ("Delete", "Remove the node or the edge", true),
    ("Ctrl+Z", "Undo; with Shift, redo", true),
];

/// `asked` still has `ask` in its address, so a refused form comes back in its dialog.
pub fn asked_for(stage: &Stage, asked: &Visit) -> Option<AnyView> {
    let (about, steps) = (asked.query.raw("about"), stage.plan.as_ref().map(|(_, plan)| &plan.steps));
    let step = steps.and_then(|steps| steps.iter().find(|step| step.key == about));
    let name = stage.graph.node(about).map_or("", |node| &node.name);
    let (title, parts) = match (asked.query.raw("ask"), steps, step) {
        ("keys", ..) => ("Shortcuts".into(), vec![keys(stage.may_edit)]),
        _ if !stage.may_edit => return None,
        ("group", ..) => {
            ("New group".into(), vec![asked.form("layout").text("Name", "name", "").required().submit("Group")])
        }
        ("join", ..) => ("Join two nodes".into(), vec![join(stage, asked, about)]),
        (kind @ ("agent" | "policy" | "environment"), None, _) => (format!("New {kind}"), vec![add(asked, kind)]),
        ("step", Some(steps), _) => {
            ("New step".into(), vec![add_step(asked, &steps.last().cloned().unwrap_or_default())])
        }
        ("settings", _, Some(step)) => (format!("Edit {name}"), vec![settings(asked, step)]),
        ("grant", _, Some(step)) => (format!("Grant {name} a tool"), vec![grant(stage, asked, step)]),
        _ => return None,
    };
    Some(dialog(&stage.visit, "", title, parts))
}

/// The script makes it modal.
pub fn dialog(visit: &Visit, class: &'static str, title: String, parts: Vec<AnyView>) -> AnyView {
    let close = view! {
        <a class="quiet" href=String::from(visit.here()) data-dismiss="" aria-label="Close" title="Close (Esc)">
            {look::icon(Glyph::Close.path())}
        </a>
    };
    let header = view! { <header><h2 id="designer-title">{text(title)}</h2>{close.into_any()}</header> }.into_any();
    view! { <dialog class=class open aria-labelledby="designer-title">{header}<div class="body">{parts}</div></dialog> }
        .into_any()
}

fn add(asked: &Visit, kind: &str) -> AnyView {
    let mut environments = choices(asked.place.iter().flat_map(|place| &place.environments).map(|it| it.name.clone()));
    environments.extend((kind == "policy").then(|| (String::new(), "The whole organization".into())));
    let here = asked.query.given("within").or_else(|| Some(asked.environment().ok()?.name.clone())).unwrap_or_default();
    let form = asked.form("add").hidden("kind", kind).text("Name", "name", "").required();
    form.when(kind != "environment", |form| form.select("Environment", "environment", environments, here))
        .submit("Review")
}

fn join(stage: &Stage, asked: &Visit, about: &str) -> AnyView {
    let listed = |is_wanted: &dyn Fn(&Node) -> bool| -> Vec<Choice> {
        stage
            .graph
            .all_nodes()
            .filter(|node| is_wanted(node))
            .map(|node| (node.key.clone(), look::title(node)))
            .collect()
    };
    let start = stage.graph.node(about).filter(|node| !node.kind.joins().is_empty());
    let sources = listed(&|node| !node.kind.joins().is_empty());
    let kinds = [NodeKind::Agent, NodeKind::Event].map(NodeKind::joins).concat();
    let targets = listed(&|node| kinds.contains(&node.kind));
    let first = start.or_else(|| stage.graph.nodes.iter().find(|node| node.kind == NodeKind::Agent));
    let effects = EFFECTS.map(|(effect, words)| (effect.to_owned(), words.to_owned()));
    if targets.is_empty() {
        return aside("There is nothing to join yet. Add a connection or a policy first.");
    }
    let form = asked
        .form("join")
        .select("From", "from", sources, first.map_or("", |node| &node.key))
        .select("To", "to", targets, about);
    match stage.plan {
        Some(_) => form.submit("Join"),
        None => form
            .select("Effect", "effect", effects, "allow")
            .hint("For an edge to a tool or a connection.")
            .submit("Review"),
    }
}

fn add_step(asked: &Visit, last: &StepSettings) -> AnyView {
    let form = asked.form("add").text("Name", "name", "").required().hint("Lowercase letters, digits and hyphens.");
    let form =
        form.text("Provider", "provider", &last.provider).required().text("Model", "model", &last.model).required();
    form.area("Instructions", "instructions", "", 4).required().submit("Add step")
}

fn settings(asked: &Visit, step: &StepSettings) -> AnyView {
    let form = asked.form("set").hidden("node", &step.key).text("Provider", "provider", &step.provider).required();
    let form = form.text("Model", "model", &step.model).required().text("When", "when", &step.when);
    form.hint("A CEL condition over `event` and `steps.ID.output`. With none, the step always runs.").submit("Save")
}

fn grant(stage: &Stage, asked: &Visit, step: &StepSettings) -> AnyView {
    let tools = stage.plan.as_ref().map(|(_, plan)| plan.grantable.clone()).unwrap_or_default();
    if tools.is_empty() {
        return aside("This environment has no tools yet. Add a connection first.");
    }
    let approvals =
        [("none", "Not needed"), ("required", "Required")].map(|(value, words)| (value.into(), words.into()));
    let form = asked.form("grant").hidden("node", &step.key).select("Tool", "tool", tools, "");
    let form = form.hint("A new grant takes any arguments. One that the step has already keeps its bounds.");
    form.select("Approval", "approval", approvals, "none").submit("Grant")
}

fn keys(may_edit: bool) -> AnyView {
    let shown = KEYS.into_iter().filter(|(.., changes)| may_edit || !changes);
    let lines = shown.flat_map(|(keys, job, _)| views![view! { <dt><kbd>{keys}</kbd></dt> }, view! { <dd>{job}</dd> }]);
    view! { <dl class="facts">{lines.collect::<Vec<_>>()}</dl> }.into_any()
}
