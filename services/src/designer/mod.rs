//! The Agent Designer: the configuration and the plans as graphs, and edits to them. `docs/designer.md` is the manual.
//!
//! A graph is drawn from a snapshot each time. Only where its nodes stand is stored.

mod arrange;
mod edit;
mod forecast;
mod front_matter;
mod graph;
mod layout;
mod overview;
mod plan_edit;
mod plan_graph;
mod publish;
mod removal;
mod review;
mod rule_edges;

pub use edit::{Addition, Edit};
pub use forecast::{Forecast, Outlook, Verdict};
pub use graph::{Edge, EdgeKind, Flag, Graph, HEADER_HEIGHT, Node, NodeKind, Port, ROW_HEIGHT, Sieve};
pub use layout::{Group, Layout, Point};
pub use plan_edit::PlanEdit;
pub use plan_graph::{Draft, PlanDesign, StepSettings};
pub use publish::Publication;
pub use review::{Committed, Preview};

use crate::Error;

/// Says why an edit cannot be made.
fn refusal(why: impl ToString) -> Error {
    Error::invalid("edit", why)
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
