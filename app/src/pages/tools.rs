//! The servers' tools: their classes and labels, what has changed in them, and a form to try one.

use gatehouse_services::access::Right;
use gatehouse_services::catalog::{Acceptance, Connection, OfferKind, Tool, ToolClass, ToolDiff, ToolInput};
use gatehouse_services::paging::Paging;
use gatehouse_services::safeguards::{Finding, Label};
use leptos::prelude::*;
use serde_json::{Map, Value, json};

use super::trial;
use crate::components::*;
use crate::web::{Acted, Done, Next, Result, Visit, word};

const COLUMNS: &[Column] = &[
    Column("Tool", "lead"),
    Column("State", "status"),
    Column("Class", "short"),
    Column("Labels", "narrow"),
    Column("Description", "optional wide"),
];
const CLASSES: [(ToolClass, &str); 3] =
    [(ToolClass::Read, "Read"), (ToolClass::Write, "Write"), (ToolClass::Destructive, "Destructive")];
const LABELS: [(Label, &str); 3] = [
    (Label::Private, "Private: it returns data that must not leave"),
    (Label::Untrusted, "Untrusted: it returns text that a stranger may have written"),
    (Label::Outbound, "Outbound: its arguments can reach a stranger"),
];

fn full_name(tool: &Tool) -> String {
    format!("{}/{}", tool.connection.name, tool.name)
}

/// The choices of a tool in this environment, by their full names.
pub async fn tool_names(visit: &Visit) -> gatehouse_services::Result<Vec<String>> {
    let listed = visit.in_environment::<Tool>().await?;
    let mut names: Vec<_> = listed.iter().filter(|tool| tool.kind == OfferKind::Tool).map(full_name).collect();
    names.sort();
    Ok(names)
}

pub async fn act(visit: Visit) -> Acted {
    let (sent, id) = (&visit.sent, visit.open_id::<uuid::Uuid>()?);
    match visit.verb() {
        "tool.try" if visit.button() == "explain" => trial::explain(&visit, &id.to_string()).await,
        "tool.try" => trial::call(&visit, id.to_string()).await,
        "tool.accept" => {
            let acceptance = Acceptance { sha256: sent.text("sha256") };
            visit.house.accept_tool(&visit.caller, visit.organization()?, id.into(), acceptance).await?;
            visit.done(Done::Accepted)
        }
        "tool.save" => {
            let (labels, old) = (sent.choices::<Label>("labels")?, visit.open::<Tool>().await?);
            // Labels that nobody touched go on following the connection's, or the proposal.
            let labels = old.is_some_and(|old| old.labels != labels).then_some(Some(labels));
            let input = ToolInput {
                class: Some(sent.choice("class")?),
                labels,
                enabled: Some(sent.has("enabled")),
                ..ToolInput::default()
            };
            visit.saved(visit.save::<Tool>(Some(id), input).await?.id)
        }
        _ => Next::unknown(),
    }
}

pub async fn show(visit: Visit) -> Result {
    let (query, mut tools) = (&visit.query, visit.in_environment::<Tool>().await?);
    let (has_none, search) = (tools.is_empty(), query.text("search").to_lowercase());
    let (connection, class) = (query.id::<uuid::Uuid>("connection")?, query.choice::<ToolClass>("class")?);
    tools.retain(|tool| {
        connection.is_none_or(|id| id == tool.connection.id)
            && class.is_none_or(|class| class == tool.class)
            && (tool.held || query.raw("state") != "held")
            && [full_name(tool)].iter().chain(&tool.description).any(|text| text.to_lowercase().contains(&search))
    });
    tools.sort_by_cached_key(full_name);
    let tools = Paging { page: query.number("page")?, page_size: None }.cut(tools, std::convert::identity)?;
    let connections =
        visit.in_environment::<Connection>().await?.into_iter().rev().map(|it| (it.id.to_string(), it.name));
    let panel = match visit.open::<Tool>().await? {
        Some(tool) => Some(panel(&visit, tool).await?),
        None => None,
    };
    let rows = tools.results.iter().map(|tool| {
        let cells = views![
            text(full_name(tool)),
            badge(tool),
            format!("{:?}", tool.class),
            chips(tool.labels.iter().map(word)),
            text_or_dash(
                tool.description.as_ref().and_then(|text| text.lines().next()).map(|line| format!("{line:.200}"))
            )
        ];
        Row::opening(&visit, tool.id, cells)
    });
    let content = match tools.results.is_empty() {
        false => (table("Tools", COLUMNS, rows), pager(&visit, &tools, ["tool", "tools"])).into_any(),
        true if has_none => {
            let next = button_link(Destination::Connections.href(&visit), "Go to the connections");
            empty(
                Glyph::Wrench,
                "No tools yet",
                "Gatehouse lists a server's tools as soon as it is connected.",
                Some(next),
            )
        }
        true => no_match(&visit, Glyph::Wrench),
    };
    visit
        .page(Destination::Tools)
        .tool(search_box(&visit, "Search"))
        .tool(any_of(&visit, "Server", "connection", connections))
        .tool(any_of(&visit, "Class", "class", variants(CLASSES)))
        .tool(any_of(&visit, "State", "state", [("held".into(), "Held".into())]))
        .panel(panel)
        .show(content)
}

async fn panel(visit: &Visit, tool: Tool) -> Result<AnyView> {
    let diff = match tool.held {
        true => Some(visit.house.tool_diff(&visit.caller, visit.organization()?, tool.id).await?),
        false => None,
    };
    let callers = trial::callers(visit, Right::Explain).await?;
    let facts = FactList::default()
        .with("State", badge(&tool))
        .with("Server", link(Destination::Connections.opening(visit, tool.connection.id), &tool.connection.name))
        .id("Clients see", "name", &tool.exposed_name)
        .text("Class", format!("{:?}", tool.class))
        .with("Labels", chips(tool.labels.iter().map(word)))
        .with("Calls", link(Destination::Calls.href(visit).with("tool", full_name(&tool)), "Show its calls"));
    let first = callers.first().map(|(id, _)| id.clone()).unwrap_or_default();
    let trial = visit
        .form("tool.try")
        .select("As", "agent", callers, first)
        .area("Arguments", "arguments", outline(&tool), 5)
        .hint("Run makes a real call, through the gate.")
        .when(visit.may(Right::Explain), |form| form.also("Explain", "explain"))
        .submit("Run");
    // A prompt or a template is listed here only while it is held.
    let is_tool = tool.kind == OfferKind::Tool;
    let settings = (is_tool && visit.may(Right::ChangeConfiguration))
        .then(|| folded("Settings", visit.verb() == "tool.save", views![settings(visit, &tool)]));
    Ok(visit.panel(
        full_name(&tool),
        views![
            diff.map(|diff| change(visit, diff)),
            flagged(&tool.findings),
            tool.description.clone().map(|text| view! { <Prose text /> }),
            facts.show(),
            is_tool.then(|| section("Try it", views![trial])),
            tool.schema_json.as_ref().map(|schema| folded("Input schema", false, views![json_block(schema.get())])),
            settings,
        ],
    ))
}

fn flagged(findings: &[Finding]) -> Option<AnyView> {
    (!findings.is_empty())
        .then(|| notice(Tone::Bad, format!("Screening found {} in its definition.", Finding::list(findings))))
}

fn change(visit: &Visit, diff: ToolDiff) -> AnyView {
    let accept = visit.form("tool.accept").hidden("sha256", diff.sha256);
    section(
        "Held for review",
        views![
            notice(
                Tone::Warning,
                "Agents cannot see or call this tool until an admin accepts what its server now says."
            ),
            flagged(&diff.findings),
            view! { <Diff text=diff.diff /> },
            visit.may(Right::ChangeConfiguration).then(|| accept.submit("Accept this version")),
        ],
    )
}

fn settings(visit: &Visit, tool: &Tool) -> AnyView {
    let proposed = (String::new(), format!("As its server proposes ({})", tool.proposed_class));
    let class = if tool.class == tool.proposed_class { String::new() } else { word(tool.class) };
    visit
        .form("tool.save")
        .select("Class", "class", [proposed].into_iter().chain(variants(CLASSES)), class)
        .checkboxes("Labels", "labels", variants(LABELS), tool.labels.iter().map(word).collect())
        .hint("After a private and an untrusted read, an outbound call needs approval.")
        .checkbox("Enabled", "enabled", tool.enabled)
        .submit("Save")
}

/// Its required arguments, each with a blank of its type.
fn outline(tool: &Tool) -> String {
    let schema: Value =
        tool.schema_json.as_ref().and_then(|schema| serde_json::from_str(schema.get()).ok()).unwrap_or_default();
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    let blank = |name: &str| match schema.get("properties").and_then(|all| all.get(name)?.get("type")?.as_str()) {
        Some("number" | "integer") => json!(0),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        Some("object") => json!({}),
        _ => json!(""),
    };
    format!("{:#}", Value::from(required.map(|name| (name.to_owned(), blank(name))).collect::<Map<_, _>>()))
}
