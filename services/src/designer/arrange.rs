//! Arranges cards in columns. Each moves to the mean height of its edges' other ends, as far as its column has room.
//!
//! The graph-layout crates choose a node's column themselves and join nodes at their centres. Here a column is a
//! kind of node, and an edge ends at one row of a tall card.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::{EdgeKind, Graph, HEADER_HEIGHT, Node, NodeKind, Point, Port};

const GRID: f64 = 4.0;
pub(super) const GAP: i32 = 20;
/// Leaves room for a group's frame and name.
const BETWEEN_BANDS: f64 = 80.0;
const SWEEPS: usize = 4;
/// A steeper edge that passes behind a card does not look as if it ended there.
const SHALLOW: f64 = 200.0;

/// Cards that are arranged together, above or below all others.
#[derive(PartialEq, Eq, Hash)]
enum Band<'a> {
    System,
    Environment(Option<&'a str>),
    Group(usize),
}

struct Card<'a> {
    node: &'a Node,
    top: f64,
    pulls: Vec<Pull>,
}

/// An edge, as one of its cards feels it.
struct Pull {
    depth: i32,
    other: Port,
    strength: f64,
}

/// A card, or room for an edge to pass.
struct Slot {
    card: Option<usize>,
    wanted: f64,
    height: f64,
}

type Cards<'a> = BTreeMap<usize, Card<'a>>;

impl Graph {
    /// A position for every card, whatever is stored.
    pub fn arranged(&self) -> IndexMap<String, Point> {
        let mut bands = IndexMap::<Band, Cards>::new();
        let first_environment = self.nodes.iter().find_map(|node| node.environment.as_deref());
        for (place, node) in self.nodes.iter().enumerate() {
            let band = match self.layout.groups.iter().position(|group| group.members.contains(&node.key)) {
                Some(group) => Band::Group(group),
                None if node.kind == NodeKind::System => Band::System,
                None => Band::Environment(node.environment.as_deref().or(first_environment)),
            };
            bands.entry(band).or_default().insert(place, Card { node, top: 0.0, pulls: Vec::new() });
        }
        let ports = self.ports();
        for edge in &self.edges {
            let Some((&from, &to)) = ports.get(edge.from.as_str()).zip(ports.get(edge.to.as_str())) else { continue };
            let holds_both = |cards: &&mut Cards| cards.contains_key(&from.card) && cards.contains_key(&to.card);
            let Some(cards) = bands.values_mut().find(holds_both) else { continue };
            // An environment follows its agents, not they it.
            let strength = if edge.kind == EdgeKind::Contains { 0.05 } else { 1.0 };
            for (own, other) in [(from, to), (to, from)] {
                cards.entry(own.card).and_modify(|card| card.pulls.push(Pull { depth: own.depth, other, strength }));
            }
        }
        let (mut positions, mut floor) = (IndexMap::new(), 0.0);
        for mut cards in bands.into_values() {
            settle(&mut cards);
            let shift = floor - cards.values().map(|card| card.top).fold(f64::MAX, f64::min);
            for Card { node, top, .. } in cards.values() {
                let y = (((top + shift) / GRID).round() * GRID) as i32;
                positions.insert(node.key.clone(), Point { x: node.column, y });
                floor = f64::max(floor, f64::from(y + node.height()) + BETWEEN_BANDS);
            }
        }
        positions
    }
}

fn settle(cards: &mut Cards) {
    let mut columns = BTreeMap::<i32, Vec<usize>>::new();
    for (place, card) in &*cards {
        columns.entry(card.node.column).or_default().push(*place);
    }
    for column in columns.values() {
        let height = |place: &usize| cards.get(place).map_or(0.0, |card| card.node.height().into());
        pack(
            column.iter().map(|place| Slot { card: Some(*place), wanted: 0.0, height: height(place) }).collect(),
            cards,
        );
    }
    for column in (0..SWEEPS).flat_map(|_| columns.values().chain(columns.values().rev())) {
        pack(slots(column, cards, Vec::new()), cards);
    }
    for (number, column) in &columns {
        let passages = passages(*number, cards);
        if !passages.is_empty() {
            pack(slots(column, cards, passages), cards);
        }
    }
}

/// In the order of the heights that the cards want. Those with no edge come last.
fn slots(column: &[usize], cards: &Cards, mut slots: Vec<Slot>) -> Vec<Slot> {
    let mut loose = Vec::new();
    for (place, card) in column.iter().filter_map(|place| Some((*place, cards.get(place)?))) {
        let strength: f64 = card.pulls.iter().map(|pull| pull.strength).sum();
        let level_with = |pull: &Pull| height_of(pull.other, cards) - f64::from(pull.depth);
        let wanted = card.pulls.iter().map(|pull| level_with(pull) * pull.strength / strength).sum();
        let slot = Slot { card: Some(place), wanted, height: card.node.height().into() };
        if card.pulls.is_empty() { loose.push(slot) } else { slots.push(slot) }
    }
    slots.sort_by(|one, other| (one.wanted + one.height / 2.0).total_cmp(&(other.wanted + other.height / 2.0)));
    let wanted = slots.last().map_or(0.0, |last| last.wanted + last.height);
    slots.extend(loose.into_iter().map(|slot| Slot { wanted, ..slot }));
    slots
}

/// Where shallow edges cross this column without ending in it. Those with no room for a card between them share one.
fn passages(column: i32, cards: &Cards) -> Vec<Slot> {
    let mut heights = Vec::new();
    for card in cards.values().filter(|card| card.node.column < column) {
        for pull in &card.pulls {
            if cards.get(&pull.other.card).is_none_or(|other| other.node.column <= column) {
                continue;
            }
            let (start, end) = (card.top + f64::from(pull.depth), height_of(pull.other, cards));
            // A curve stays near its start at first, and is about halfway where it leaves the column.
            heights.extend([start, start.midpoint(end)].into_iter().filter(|_| (start - end).abs() < SHALLOW));
        }
    }
    heights.sort_by(f64::total_cmp);
    let runs = heights.chunk_by(|one, next| next - one < f64::from(HEADER_HEIGHT + 2 * GAP));
    runs.filter_map(|run| Some(Slot { card: None, wanted: *run.first()?, height: run.last()? - run.first()? }))
        .collect()
}

fn height_of(port: Port, cards: &Cards) -> f64 {
    cards.get(&port.card).map_or(0.0, |card| card.top + f64::from(port.depth))
}

/// Keeps the slots' order and moves them as little as it can: those that would overlap move as one block.
fn pack(slots: Vec<Slot>, cards: &mut Cards) {
    struct Block {
        count: usize,
        weight: f64,
        /// Where the column would start if all of it were packed as tightly as this block.
        start: f64,
    }
    let (mut blocks, mut offsets, mut offset) = (Vec::<Block>::new(), Vec::new(), 0.0);
    for slot in &slots {
        let weight = if slot.card.is_some() { 1.0 } else { 100.0 };
        let mut block = Block { count: 1, weight, start: slot.wanted - offset };
        while let Some(above) = blocks.pop_if(|above| above.start > block.start) {
            let weight = above.weight + block.weight;
            let start = (above.start * above.weight + block.start * block.weight) / weight;
            block = Block { count: above.count + block.count, weight, start };
        }
        blocks.push(block);
        offsets.push(offset);
        offset += slot.height + f64::from(GAP);
    }
    let starts = blocks.iter().flat_map(|block| std::iter::repeat_n(block.start, block.count));
    for ((slot, offset), start) in slots.iter().zip(offsets).zip(starts) {
        if let Some(card) = slot.card.and_then(|place| cards.get_mut(&place)) {
            card.top = start + offset;
        }
    }
}
