//! The word and the icon of each kind of node and edge.

use gatehouse_services::designer::{EdgeKind, Flag, Node, NodeKind, Verdict};
use leptos::prelude::*;

use crate::components::{Glyph, Status, Tone};
use crate::pages::statuses;

// Icons that only the designer has, on the same grid as the others.
pub const ARRANGE: &str =
    "M2.5 2.5h4.25v4.25H2.5zM9.25 2.5h4.25v4.25H9.25zM2.5 9.25h4.25v4.25H2.5zM9.25 9.25h4.25v4.25H9.25z";
pub const BOLT: &str = "M9 1.75L3.5 9H8l-1 5.25L12.5 7H8z";
pub const BRANCH: &str = "M8 2l6 6-6 6-6-6z";
pub const FIT: &str = "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10";
pub const GATE: &str = "M3 14V7a5 5 0 0 1 10 0v7M1.75 14h12.5M6.25 14V5.5M9.75 14V5.5M3 9.25h10";
pub const GROUP: &str =
    "M2 4.5V2h2.5M7 2h2M11.5 2H14v2.5M14 7v2M14 11.5V14h-2.5M9 14H7M4.5 14H2v-2.5M2 9V7M5.5 5.5h5v5h-5z";
pub const JOIN: &str = "M3.25 10.5a1.5 1.5 0 1 0 0 3a1.5 1.5 0 1 0 0-3M12.75 2.5a1.5 1.5 0 1 0 0 3a1.5 1.5 0 1 0 0-3M4.75 12C10 12 6 4 11.25 4";
pub const LESS: &str = "M3.5 8h9";
pub const REDO: &str = "M10.5 3l3 3-3 3M13.5 6H6.25a3.5 3.5 0 0 0 0 7H8";
pub const UNDO: &str = "M5.5 3l-3 3 3 3M2.5 6h7.25a3.5 3.5 0 0 1 0 7H8";

pub fn icon(path: &'static str) -> AnyView {
    view! { <svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=path /></svg> }.into_any()
}

pub fn of_kind(kind: NodeKind) -> (&'static str, &'static str) {
    match kind {
        NodeKind::System => ("System", GATE),
        NodeKind::Environment => ("Environment", Glyph::Layers.path()),
        NodeKind::Agent => ("Agent", Glyph::Bot.path()),
        NodeKind::Plan => ("Plan", Glyph::Route.path()),
        NodeKind::Policy => ("Policy", Glyph::Shield.path()),
        NodeKind::Connection => ("Connection", Glyph::Plug.path()),
        NodeKind::Tool => ("Tool", Glyph::Wrench.path()),
        NodeKind::Event => ("Event", BOLT),
        NodeKind::Step => ("Step", Glyph::Bot.path()),
        NodeKind::Condition => ("Condition", BRANCH),
        NodeKind::Grant => ("Grant", Glyph::Wrench.path()),
    }
}

pub fn emblem(node: &Node) -> &'static str {
    match node.key.as_str() {
        "system:safeguards" => Glyph::Sliders.path(),
        "system:approvals" => Glyph::Check.path(),
        "system:audit" => Glyph::Ledger.path(),
        _ => of_kind(node.kind).1,
    }
}

pub fn of_flag(flag: Flag) -> Status {
    let (word, glyph, tone) = match flag {
        Flag::Off => return statuses::OFF,
        Flag::Halted => return statuses::HALTED,
        Flag::Failing => ("Failing", Glyph::Alert, Tone::Bad),
        Flag::Held => return statuses::HELD,
        Flag::Invalid => ("Invalid", Glyph::Alert, Tone::Bad),
    };
    Status { word, glyph, tone }
}

pub fn of_edge(kind: EdgeKind) -> Status {
    let (word, glyph, tone) = match kind {
        EdgeKind::Passes => ("Passes calls on", Glyph::Activity, Tone::Neutral),
        EdgeKind::Guards => ("Guards", Glyph::Shield, Tone::Neutral),
        EdgeKind::Contains => ("Contains", Glyph::Layers, Tone::Neutral),
        EdgeKind::Covers => ("Covers every agent", Glyph::Shield, Tone::Neutral),
        EdgeKind::Bound => ("Bound", Glyph::Shield, Tone::Neutral),
        EdgeKind::Allow => ("Allow", Glyph::Check, Tone::Good),
        EdgeKind::Approve => ("Ask for approval", Glyph::Clock, Tone::Warning),
        EdgeKind::Deny => ("Deny", Glyph::Ban, Tone::Bad),
        EdgeKind::Handover => ("Handover", Glyph::Route, Tone::Active),
        EdgeKind::Follows => ("Next in order", Glyph::Route, Tone::Neutral),
    };
    Status { word, glyph, tone }
}

pub fn of_verdict(verdict: Verdict) -> Status {
    let (word, glyph, tone) = match verdict {
        Verdict::Allow => ("Allowed", Glyph::Check, Tone::Good),
        Verdict::Approve => ("Needs approval", Glyph::Clock, Tone::Warning),
        Verdict::Deny => ("Denied", Glyph::Ban, Tone::Bad),
        Verdict::Depends => return statuses::DEPENDS,
    };
    Status { word, glyph, tone }
}

/// Such as `Agent writer in dev`.
pub fn title(node: &Node) -> String {
    let name = node.key.split_once('/').filter(|_| node.kind == NodeKind::Tool).map_or(&*node.name, |(_, name)| name);
    match (&node.environment, node.kind) {
        (_, NodeKind::System | NodeKind::Event) => name.into(),
        (None, _) | (_, NodeKind::Environment) => format!("{} {name}", of_kind(node.kind).0),
        (Some(environment), kind) => format!("{} {name} in {environment}", of_kind(kind).0),
    }
}
