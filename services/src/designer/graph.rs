//! What a canvas shows: cards, the rows inside them, and the edges between them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Layout, refusal};
use crate::Result;
use crate::ids::{BindingId, PolicyId, RuleId};
use crate::policy::Effect;

pub const HEADER_HEIGHT: i32 = 52;
pub const ROW_HEIGHT: i32 = 28;
const BELOW_ROWS: i32 = 8;
/// The overview's columns. The last gap is the widest, since most edges and all tags are in it.
pub(super) const COLUMNS: [i32; 4] = [0, 264, 544, 944];

#[derive(Default, Serialize)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// Of every card, also those that a [`Sieve`] took out.
    #[serde(flatten)]
    pub layout: Layout,
    /// Whether every card's position is stored. The others move when the graph changes.
    #[serde(skip)]
    pub is_pinned: bool,
}

#[derive(Clone, Serialize)]
pub struct Node {
    /// Made of names, such as `agent:dev/writer`, so that it outlasts an undo and a redo.
    pub key: String,
    #[serde(rename = "type")]
    pub kind: NodeKind,
    pub id: Option<Uuid>,
    pub name: String,
    pub detail: String,
    pub environment: Option<String>,
    pub flag: Option<Flag>,
    /// A connection's tools, or a step's condition and grants.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<Node>,
    #[serde(skip)]
    pub facts: Vec<(&'static str, String)>,
    /// It does not match the text that is searched for.
    #[serde(skip)]
    pub is_dimmed: bool,
    /// Where arranging puts its left side.
    #[serde(skip)]
    pub(super) column: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    System,
    Environment,
    Agent,
    Plan,
    Policy,
    Connection,
    Tool,
    Event,
    Step,
    Condition,
    Grant,
}

/// What keeps a node from working.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Flag {
    Off,
    Halted,
    Failing,
    Held,
    Invalid,
}

#[derive(Serialize)]
pub struct Edge {
    pub key: String,
    #[serde(rename = "type")]
    pub kind: EdgeKind,
    pub from: String,
    pub to: String,
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    /// For an edge to a connection: the keys of the tools that it stands for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub covers: Vec<Arc<str>>,
    /// Why the gate decides otherwise than the edge says.
    pub overruled: Option<String>,
    #[serde(skip)]
    pub(super) basis: Basis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EdgeKind {
    /// From one part of Gatehouse to the next on a call's way.
    Passes,
    Guards,
    Contains,
    /// A policy covers every agent of an environment.
    Covers,
    Bound,
    Allow,
    Approve,
    Deny,
    /// Named in a step's `input.from`.
    Handover,
    /// A step that names no input takes the output of the one before it.
    Follows,
}

/// What removing an edge would remove.
#[derive(Clone)]
pub(super) enum Basis {
    /// Nothing, for this reason.
    Fixed(&'static str),
    Binding(BindingId),
    Rules(PolicyId, Vec<RuleId>),
    Input,
}

/// Where edges meet a node: which card, and how far below its top.
#[derive(Clone, Copy)]
pub struct Port {
    pub card: usize,
    pub depth: i32,
}

#[derive(Default)]
pub struct Sieve<'a> {
    pub hidden: Vec<NodeKind>,
    pub environment: Option<&'a str>,
    pub text: &'a str,
}

impl Graph {
    /// Each card, followed by its rows.
    pub fn all_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().flat_map(|card| std::iter::once(card).chain(&card.rows))
    }

    pub fn node(&self, key: &str) -> Option<&Node> {
        self.all_nodes().find(|node| node.key == key)
    }

    pub fn edge(&self, key: &str) -> Option<&Edge> {
        self.edges.iter().find(|edge| edge.key == key)
    }

    pub fn ports(&self) -> HashMap<&str, Port> {
        let mut ports = HashMap::new();
        for (card, node) in self.nodes.iter().enumerate() {
            ports.insert(node.key.as_str(), Port { card, depth: HEADER_HEIGHT / 2 });
            for (row, place) in node.rows.iter().zip(0..) {
                ports.insert(row.key.as_str(), Port { card, depth: Node::top_of_row(place) + ROW_HEIGHT / 2 });
            }
        }
        ports
    }

    /// Takes out what is hidden or elsewhere, and dims what lacks the text. Nothing moves.
    pub fn sift(&mut self, Sieve { hidden, environment, text }: &Sieve) {
        let is_here = |node: &Node| {
            environment.is_none() || node.environment.as_deref().is_none_or(|it| Some(it) == *environment)
        };
        self.nodes.retain(|node| !hidden.contains(&node.kind) && is_here(node));
        let text = text.trim().to_lowercase();
        let lacks_text = |node: &Node| ![&node.name, &node.detail].iter().any(|it| it.to_lowercase().contains(&text));
        let mut card_of_hidden_row = HashMap::new();
        for card in &mut self.nodes {
            let rows = card.rows.extract_if(.., |row| hidden.contains(&row.kind));
            card_of_hidden_row.extend(rows.map(|row| (row.key, card.key.clone())));
            let card_lacks_text = lacks_text(card);
            card.rows.iter_mut().for_each(|row| row.is_dimmed = card_lacks_text && lacks_text(row));
            card.is_dimmed = card_lacks_text && card.rows.iter().all(|row| row.is_dimmed);
        }
        let shown: HashSet<_> = self.all_nodes().map(|node| node.key.clone()).collect();
        self.edges.retain_mut(|edge| {
            if let Some(card) = card_of_hidden_row.get(&edge.to) {
                edge.to.clone_from(card);
            }
            shown.contains(&edge.from) && shown.contains(&edge.to)
        });
    }

    pub(super) fn expect_node(&self, key: &str) -> Result<&Node> {
        self.node(key)
            .ok_or_else(|| refusal(format!("there is no node \"{key:.200}\"; it may have been deleted or renamed")))
    }

    /// The edge, if it can be removed.
    pub(super) fn expect_removable(&self, key: &str) -> Result<&Edge> {
        let edge = self.edge(key).ok_or_else(|| refusal("this edge is gone already"))?;
        edge.why_fixed().map_or(Ok(edge), |why| Err(refusal(why)))
    }
}

impl Node {
    pub(super) fn new(kind: NodeKind, environment: Option<&str>, name: &str, detail: impl Into<String>) -> Self {
        let column = match kind {
            NodeKind::Agent | NodeKind::Plan => COLUMNS[1],
            NodeKind::Policy => COLUMNS[2],
            NodeKind::Connection => COLUMNS[3],
            _ => COLUMNS[0],
        };
        Self {
            key: kind.key(environment, name),
            kind,
            id: None,
            name: name.into(),
            detail: detail.into(),
            environment: environment.map(Into::into),
            flag: None,
            rows: Vec::new(),
            facts: Vec::new(),
            is_dimmed: false,
            column,
        }
    }

    /// Leaves out a fact that has no text.
    pub(super) fn with(mut self, name: &'static str, fact: impl Into<String>) -> Self {
        self.facts.extend(Some((name, fact.into())).filter(|(_, fact)| !fact.is_empty()));
        self
    }

    pub fn width(&self) -> i32 {
        match self.kind {
            NodeKind::System | NodeKind::Environment | NodeKind::Agent | NodeKind::Plan | NodeKind::Policy => 200,
            _ => 248,
        }
    }

    pub fn height(&self) -> i32 {
        match i32::try_from(self.rows.len()).unwrap_or_default() {
            0 => HEADER_HEIGHT,
            rows => HEADER_HEIGHT + rows * ROW_HEIGHT + BELOW_ROWS,
        }
    }

    pub fn top_of_row(place: i32) -> i32 {
        HEADER_HEIGHT + BELOW_ROWS / 2 + place * ROW_HEIGHT
    }
}

impl NodeKind {
    /// The kinds that an edge may be drawn to.
    pub fn joins(self) -> &'static [Self] {
        match self {
            Self::Agent => &[Self::Policy, Self::Connection, Self::Tool],
            Self::Policy => &[Self::Connection, Self::Tool],
            Self::Environment => &[Self::Policy],
            Self::Event | Self::Step => &[Self::Step],
            _ => &[],
        }
    }

    pub fn is_removable(self) -> bool {
        matches!(self, Self::Environment | Self::Agent | Self::Policy | Self::Step | Self::Grant)
    }

    pub(super) fn key(self, environment: Option<&str>, name: &str) -> String {
        environment.map_or_else(|| format!("{self}:{name}"), |environment| format!("{self}:{environment}/{name}"))
    }
}

impl Edge {
    pub(super) fn new(kind: EdgeKind, from: &str, to: &str, basis: Basis) -> Self {
        let key = format!("{kind} {from} > {to}");
        let (rules, covers) = (Vec::new(), Vec::new());
        Self { key, kind, from: from.into(), to: to.into(), label: None, rules, covers, overruled: None, basis }
    }

    /// Why it cannot be removed, if it cannot.
    pub fn why_fixed(&self) -> Option<&'static str> {
        if let Basis::Fixed(why) = self.basis { Some(why) } else { None }
    }
}

impl From<Effect> for EdgeKind {
    fn from(effect: Effect) -> Self {
        match effect {
            Effect::Allow => Self::Allow,
            Effect::Approve => Self::Approve,
            Effect::Deny => Self::Deny,
        }
    }
}

impl std::fmt::Display for NodeKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl std::fmt::Display for EdgeKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
