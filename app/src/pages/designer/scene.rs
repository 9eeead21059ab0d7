//! The graph as SVG. `public/designer/scene.js` moves these elements, and repeats the geometry of edges and groups.

use std::collections::HashMap;

use gatehouse_services::designer::{Edge, EdgeKind, Graph, Group, HEADER_HEIGHT, Node, NodeKind, Point, ROW_HEIGHT};
use gatehouse_services::json;
use leptos::prelude::*;

use super::{Stage, look};
use crate::components::{Glyph, Status, Tone, views};

const MARGIN: i32 = 56;
const GROUP_PADDING: i32 = 16;
const GROUP_TITLE: i32 = 24;
/// Between edges that join the same two nodes.
const SPREAD: i32 = 32;
/// Among more, an edge shows its tag only while it is lit.
const MOST_TAGS: usize = 16;

pub fn scene(stage: &Stage) -> AnyView {
    let graph = &stage.graph;
    let (x, y, width, height) = bounds(graph, graph.nodes.iter()).unwrap_or_default();
    let (x, y, width, height) = (x - MARGIN, y - MARGIN, width + 2 * MARGIN, height + 2 * MARGIN);
    let groups: Vec<_> =
        graph.layout.groups.iter().enumerate().filter_map(|(place, it)| group(graph, place, it)).collect();
    let cards: Vec<_> = graph.nodes.iter().map(|node| card(stage, node)).collect();
    let layers = views![layer(groups), layer(edges(graph)), layer(cards)];
    let is_crowded = graph.edges.iter().filter(|edge| edge.label.is_some()).count() > MOST_TAGS;
    let class = if is_crowded { "graph crowded" } else { "graph" };
    let svg = view! {
        <svg class=class width=width height=height viewBox=format!("{x} {y} {width} {height}") role="group" aria-label="Graph">
            {layers}
        </svg>
    };
    let (layout, is_pinned) = (json::text(&graph.layout), graph.is_pinned.then_some(""));
    view! { <div id="designer-scene" data-layout=layout data-pinned=is_pinned>{svg.into_any()}</div> }.into_any()
}

fn position(graph: &Graph, card: &Node) -> Point {
    graph.layout.positions.get(&card.key).copied().unwrap_or_default()
}

fn bounds<'a>(graph: &Graph, cards: impl Iterator<Item = &'a Node>) -> Option<(i32, i32, i32, i32)> {
    let boxes = cards
        .map(|card| (position(graph, card), card))
        .map(|(at, it)| (at.x, at.y, at.x + it.width(), at.y + it.height()));
    let (left, top, right, bottom) = boxes.reduce(|a, b| (a.0.min(b.0), a.1.min(b.1), a.2.max(b.2), a.3.max(b.3)))?;
    Some((left, top, right - left, bottom - top))
}

fn group(graph: &Graph, place: usize, Group { name, members }: &Group) -> Option<AnyView> {
    let (x, y, width, height) = bounds(graph, graph.nodes.iter().filter(|card| members.contains(&card.key)))?;
    let (at, width) = (at(x - GROUP_PADDING, y - GROUP_PADDING - GROUP_TITLE), width + 2 * GROUP_PADDING);
    let frame = rectangle("frame-of-group", 0, 0, width, height + 2 * GROUP_PADDING + GROUP_TITLE, 14);
    let (parts, title) = (views![frame, label("detail", GROUP_PADDING, 24, name, 200)], format!("Group {name}"));
    Some(view! { <g class="cluster" data-group=place transform=at tabindex="0" role="button" aria-label=title>{parts}</g> }.into_any())
}

fn edges(graph: &Graph) -> Vec<AnyView> {
    let (ports, mut parallel) = (graph.ports(), HashMap::<_, (i32, i32)>::new());
    graph.edges.iter().for_each(|edge| parallel.entry((&edge.from, &edge.to)).or_default().1 += 1);
    let end = |key: &str, is_right: bool| {
        let port = ports.get(key)?;
        let card = graph.nodes.get(port.card)?;
        let Point { x, y } = position(graph, card);
        Some(Point { x: if is_right { x + card.width() } else { x }, y: y + port.depth })
    };
    let (links, mut all) = (places_of_links(graph), Vec::new());
    // Those with a tag come last, so that no other is drawn across it.
    let (tagged, plain): (Vec<_>, Vec<_>) =
        graph.edges.iter().partition(|it| it.label.is_some() || it.overruled.is_some());
    for it in plain.into_iter().chain(tagged) {
        let (drawn, count) = parallel.entry((&it.from, &it.to)).or_default();
        let bend = (2 * *drawn + 1 - *count) * SPREAD / 2;
        *drawn += 1;
        let ends = end(&it.from, it.kind != EdgeKind::Guards).zip(end(&it.to, false));
        all.extend(ends.map(|(from, to)| edge(it, from, to, bend, &links)));
    }
    all
}

/// The place of each node's link among all of them, in the order in which `card` draws them.
fn places_of_links(graph: &Graph) -> HashMap<&str, usize> {
    let mut keys = Vec::new();
    for card in &graph.nodes {
        keys.push(card.key.as_str());
        keys.extend(card.rows.iter().filter(|row| row.kind == NodeKind::Tool).map(|row| row.key.as_str()));
    }
    keys.into_iter().enumerate().map(|(place, key)| (key, place)).collect()
}

/// The tools that an edge covers, as half-open ranges of those places. By key, each wildcard would repeat them all.
fn covered_ranges(edge: &Edge, links: &HashMap<&str, usize>) -> Vec<[usize; 2]> {
    let mut places: Vec<usize> = edge.covers.iter().filter_map(|key| links.get(&**key).copied()).collect();
    places.sort_unstable();
    places.chunk_by(|one, next| *one + 1 == *next).filter_map(|run| Some([*run.first()?, *run.last()? + 1])).collect()
}

fn curve(from: Point, to: Point, bend: i32) -> String {
    let reach = ((to.x - from.x).abs() / 2).max(32);
    format!(
        "M{} {}C{} {} {} {} {} {}",
        from.x,
        from.y,
        from.x + reach,
        from.y + bend,
        to.x - reach,
        to.y + bend,
        to.x,
        to.y
    )
}

/// From left side to left side, so that the gate's edges to all environments share one trunk.
fn bracket(Point { x: x1, y: y1 }: Point, Point { x: x2, y: y2 }: Point) -> String {
    let (trunk, turn) = (x1.min(x2) - 24, ((y2 - y1) / 2).clamp(-12, 12));
    let (corner, top, bottom) = (trunk + 12, y1 + turn, y2 - turn);
    format!("M{x1} {y1}H{corner}Q{trunk} {y1} {trunk} {top}V{bottom}Q{trunk} {y2} {corner} {y2}L{x2} {y2}")
}

fn edge(edge: &Edge, from: Point, to: Point, bend: i32, links: &HashMap<&str, usize>) -> AnyView {
    let curve = if edge.kind == EdgeKind::Guards { bracket(from, to) } else { curve(from, to, bend) };
    let status = look::of_edge(edge.kind);
    let overruled = edge
        .overruled
        .as_ref()
        .map(|_| tag(Status { glyph: Glyph::Alert, tone: Tone::Warning, ..status }, "Overruled"));
    let tag = overruled.or_else(|| edge.label.as_ref().map(|words| tag(status, words)));
    let middle = at(from.x.midpoint(to.x), from.y.midpoint(to.y) + bend * 3 / 4);
    let class = if edge.overruled.is_some() { "tag urgent" } else { "tag" };
    let tag = tag.map(|tag| view! { <g class=class transform=middle>{tag}</g> }.into_any());
    let parts = views![path("reach", curve.clone()), path("wire", curve), tag];
    let (key, from, to) = (edge.key.clone(), edge.from.clone(), edge.to.clone());
    let covers = (!edge.covers.is_empty()).then(|| json::text(&covered_ranges(edge, links)));
    view! {
        <g class="edge" data-edge=key data-type=edge.kind.to_string() data-from=from data-to=to data-covers=covers aria-hidden="true">
            {parts}
        </g>
    }
    .into_any()
}

/// Centred on the origin.
fn tag(status: Status, words: &str) -> AnyView {
    let width = width_of(words) + 30;
    let left = -width / 2;
    let parts = views![
        rectangle("plate", left, -10, width, 20, 10),
        small_glyph(status.glyph.path(), left + 6, -6),
        label("small", left + 22, 4, words, width)
    ];
    view! { <g data-tone=status.tone.name()>{parts}</g> }.into_any()
}

fn card(stage: &Stage, node: &Node) -> AnyView {
    let (Point { x, y }, width, height) = (position(&stage.graph, node), node.width(), node.height());
    let rule = (!node.rows.is_empty()).then(|| path("rule", format!("M0 {HEADER_HEIGHT}H{width}")));
    let mut parts = views![rectangle("plate", 0, 0, width, height, 10), rule, header(stage, node)];
    parts.extend(node.rows.iter().zip(0..).map(|(it, place)| row(stage, it, Node::top_of_row(place))));
    let (key, class) = (node.key.clone(), if node.is_dimmed { "node dimmed" } else { "node" });
    view! { <g class=class data-card=key data-type=node.kind.to_string() transform=at(x, y)>{parts}</g> }.into_any()
}

fn header(stage: &Stage, node: &Node) -> AnyView {
    let (width, middle) = (node.width(), HEADER_HEIGHT / 2);
    let detail = match node.flag.map(look::of_flag) {
        Some(Status { word, glyph, tone }) => {
            toned(tone, views![small_glyph(glyph.path(), 50, 29), label("detail", 66, 39, word, width)])
        }
        None => label("detail", 50, 39, &node.detail, width - 58),
    };
    let leads_on = !node.kind.joins().is_empty() || stage.graph.edges.iter().any(|edge| edge.from == node.key);
    let parts = views![
        rectangle("target", 0, 0, width, HEADER_HEIGHT, 10),
        rectangle("pad", 11, 11, 30, 30, 8),
        view! { <path class="glyph" d=look::emblem(node) transform=at(18, 18) /> },
        label("name", 50, 23, &node.name, width - 64),
        detail,
        (node.kind != NodeKind::Event).then(|| port("in", 0, middle)),
        leads_on.then(|| port("out", width, middle)),
    ];
    anchor(stage, node, parts)
}

fn row(stage: &Stage, node: &Node, top: i32) -> AnyView {
    let (width, middle, is_tool) = (node.width(), top + ROW_HEIGHT / 2, node.kind == NodeKind::Tool);
    let (aside, tone) = node.flag.map(look::of_flag).map_or((&*node.detail, Tone::Neutral), |it| (it.word, it.tone));
    let tone = if node.kind == NodeKind::Grant { Tone::Warning } else { tone };
    let left = if is_tool { 14 } else { 34 };
    let parts = views![
        rectangle("target", 4, top, width - 8, ROW_HEIGHT, 6),
        (!is_tool).then(|| small_glyph(look::emblem(node), 15, middle - 6)),
        label("item-name", left, middle + 4, &node.name, width - left - 16 - width_of(aside)),
        toned(tone, views![label("small last", width - 12, middle + 4, aside, width)]),
        is_tool.then(|| port("in", 0, middle)),
    ];
    if is_tool { anchor(stage, node, parts) } else { layer(parts) }
}

fn anchor(stage: &Stage, node: &Node, parts: Vec<AnyView>) -> AnyView {
    let title = look::title(node);
    let joins: Vec<_> = node.kind.joins().iter().map(ToString::to_string).collect();
    let (href, key, class) =
        (String::from(stage.visit.opening(&node.key)), node.key.clone(), node.is_dimmed.then_some("dimmed"));
    view! {
        <a href=href class=class data-node=key data-type=node.kind.to_string() data-joins=joins.join(" ") aria-description=title>{parts}</a>
    }
    .into_any()
}

fn port(side: &'static str, x: i32, y: i32) -> AnyView {
    view! { <circle class="port" data-port=side cx=x cy=y r="4" /><circle class="grip" data-port=side cx=x cy=y r="12" /> }.into_any()
}

fn layer(parts: Vec<AnyView>) -> AnyView {
    view! { <g>{parts}</g> }.into_any()
}

fn toned(tone: Tone, parts: Vec<AnyView>) -> AnyView {
    view! { <g data-tone=tone.name()>{parts}</g> }.into_any()
}

fn rectangle(class: &'static str, x: i32, y: i32, width: i32, height: i32, radius: i32) -> AnyView {
    view! { <rect class=class x=x y=y width=width height=height rx=radius /> }.into_any()
}

fn path(class: &'static str, shape: String) -> AnyView {
    view! { <path class=class d=shape /> }.into_any()
}

fn small_glyph(shape: &'static str, x: i32, y: i32) -> AnyView {
    view! { <path class="glyph small" d=shape transform=format!("{} scale(.75)", at(x, y)) /> }.into_any()
}

/// SVG neither wraps nor clips text, so what would not fit in `room` is cut off here.
fn label(class: &'static str, x: i32, y: i32, words: &str, room: i32) -> AnyView {
    // XML has no way to write the last two characters of the first plane.
    let mut words = json::spell_out_invisible(words).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let room = if class == "name" {
        room * 11 / 13
    } else if class == "item-name" {
        room * 11 / 12
    } else {
        room
    };
    if width_of(&words) > room {
        let mut left = 10 * (room - 10);
        let fits = |character: &char| {
            left -= tenths_of_a_pixel(*character);
            left >= 0
        };
        words = words.chars().take_while(fits).chain(['…']).collect();
    }
    view! { <text class=class x=x y=y>{words}</text> }.into_any()
}

/// An estimate, for type of 11 pixels.
fn width_of(words: &str) -> i32 {
    words.chars().take(1000).map(tenths_of_a_pixel).sum::<i32>() / 10
}

fn tenths_of_a_pixel(character: char) -> i32 {
    match character {
        'i' | 'j' | 'l' | 'I' | '.' | ',' | ':' | ' ' | '·' => 30,
        'f' | 'r' | 't' | '/' | '(' | ')' | '-' => 42,
        'm' | 'w' | 'M' | 'W' | '@' | '%' => 98,
        'A'..='Z' => 76,
        ..='\u{52f}' => 63,
        _ => 115,
    }
}

fn at(x: i32, y: i32) -> String {
    format!("translate({x} {y})")
}
