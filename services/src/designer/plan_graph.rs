//! Draws a plan, with a draft's edits made to it, as steps and handovers.

use std::sync::Arc;

use serde_json::Value;

use super::graph::Basis;
use super::layout::canvas_of;
use super::plan_edit::PlanText;
use super::{Edge, EdgeKind, Flag, Graph, Node, NodeKind, PlanEdit, refusal};
use crate::access::{Caller, Right};
use crate::ids::{OrganizationId, PlanVersionId};
use crate::plan::{Step, Trigger};
use crate::plans::{LivePlan, PlanVersion};
use crate::resource::{Resource, find};
use crate::snapshot::Snapshot;
use crate::{Gatehouse, Result};

/// The key of the first node, and its name in `input.from`.
pub(super) const EVENT: &str = "event";
const STEP_PITCH: i32 = 320;
const MAX_EDITS: usize = 60;
const FOLLOWS: &str =
    "a step that names no input takes the output of the step before it. Draw another edge to it to replace this one";

/// A published version and the edits made to it since. It is stored nowhere until it is published.
#[derive(Clone)]
pub struct Draft {
    pub base: PlanVersionId,
    pub edits: Vec<PlanEdit>,
}

pub struct PlanDesign {
    pub base: PlanVersion,
    pub steps: Vec<StepSettings>,
    /// What [`PlanEdit::Grant`] can take, each with its name.
    pub grantable: Vec<(String, String)>,
}

#[derive(Clone, Default)]
pub struct StepSettings {
    pub key: String,
    pub provider: String,
    pub model: String,
    pub when: String,
}

impl Gatehouse {
    pub async fn design_plan(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        draft: &Draft,
    ) -> Result<(Graph, PlanDesign)> {
        let snapshot = self.authorize(caller, organization, Right::ReadConfiguration).await?;
        let (base, text) = draft.replay(&snapshot)?;
        let (environment, redactor) = (base.row.environment_id, &snapshot.catalog.redactor);
        let mut graph = draw(&text);
        let errors = self.check_in(&snapshot, environment, &text.plan).errors;
        for (node, step) in graph.nodes.iter_mut().skip(1).zip(&text.plan.steps) {
            let key = format!("{}]", text.path_of(&step.id).replace("/agents/", "agents["));
            for problem in errors.iter().filter(|problem| problem.key.starts_with(&key)) {
                node.flag = Some(Flag::Invalid);
                node.facts.insert(0, ("Problem", problem.message.clone()));
            }
        }
        let redact = |text: &mut String| *text = redactor.text(text).into_owned();
        for card in &mut graph.nodes {
            card.rows.iter_mut().for_each(|row| redact(&mut row.name));
            card.facts.iter_mut().map(|(_, fact)| fact).chain([&mut card.detail]).for_each(redact);
        }
        self.lay_out(&mut graph, organization, &canvas_of(base)).await?;

        let settings = |step: &Step| StepSettings {
            key: NodeKind::Step.key(None, &step.id),
            provider: redactor.text(&step.provider).into(),
            model: redactor.text(&step.model).into(),
            when: redactor.text(step.when.as_ref().map_or("", |when| &when.source)).replace('\n', " "),
        };
        let mut grantable = Vec::new();
        for connection in
            snapshot.catalog.connections.values().map(|it| &it.row).filter(|row| row.environment_id == environment)
        {
            // A grant would read a final `*` as a wildcard, and this form a first `:` as a profile.
            let tools = snapshot
                .catalog
                .tools_of(connection)
                .filter(|tool| !tool.row.name.contains('*') && !tool.row.name.starts_with(':'));
            grantable.extend(
                tools.map(|tool| (tool.full_name.to_string(), format!("{} ({})", tool.full_name, tool.class()))),
            );
            for (profile, tools) in
                [("read", "every read tool"), ("write", "every read and write tool"), ("all", "every tool")]
            {
                grantable.push((format!("{}/:{profile}", connection.name), format!("{}: {tools}", connection.name)));
            }
        }
        let steps = text.plan.steps.iter().map(settings).collect();
        Ok((graph, PlanDesign { base: PlanVersion::view(base, &snapshot), steps, grantable }))
    }

    /// The draft with one more edit, if that can be made.
    pub async fn edit_plan(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        draft: &Draft,
        edit: PlanEdit,
    ) -> Result<Draft> {
        let snapshot = self.authorize(caller, organization, Right::ChangeConfiguration).await?;
        let (_, text) = draft.replay(&snapshot)?;
        if draft.edits.len() == MAX_EDITS {
            return Err(too_many_edits());
        }
        let (old, mut draft) = (text.source(), draft.clone());
        if text.edited(&edit, &snapshot.catalog.redactor)?.source() != old {
            draft.edits.push(edit);
        }
        Ok(draft)
    }
}

impl Draft {
    pub(super) fn replay<'a>(&self, snapshot: &'a Snapshot) -> Result<(&'a Arc<LivePlan>, PlanText)> {
        let base = find::<PlanVersion>(snapshot, self.base.0)?;
        if self.edits.len() > MAX_EDITS {
            return Err(too_many_edits());
        }
        let edit = |text: PlanText, edit| text.edited(edit, &snapshot.catalog.redactor);
        Ok((base, self.edits.iter().try_fold(PlanText::read(&base.row.source)?, edit)?))
    }
}

fn too_many_edits() -> crate::Error {
    refusal(format!("a draft has at most {MAX_EDITS} edits. Publish it, and go on from the new version"))
}

/// With no positions. The event comes first, and then the steps in the order in which they run.
pub(super) fn draw(text: &PlanText) -> Graph {
    let triggers = text.plan.triggers.iter().map(|trigger| match trigger {
        Trigger::Manual => "By hand".into(),
        Trigger::Webhook { source } => format!("Webhook {source}"),
        Trigger::Cron(schedule) => format!("{} ({})", schedule.expression, schedule.timezone),
    });
    let triggers: Vec<String> = triggers.collect();
    let event = Node::new(NodeKind::Event, None, "Event", triggers.first().map_or("By hand", String::as_str));
    let event = Node { key: EVENT.into(), ..event.with("Triggers", triggers.join("\n")) };
    let (mut graph, mut previous) = (Graph { nodes: vec![event], ..Graph::default() }, EVENT.to_owned());
    for (step, order) in text.plan.steps.iter().zip(1..) {
        let node = Node { column: order * STEP_PITCH, ..card(step, text) }
            .with("Order", format!("{order} of {}", text.plan.steps.len()));
        let handover = |source: &String| {
            let from = if source == EVENT { source.clone() } else { NodeKind::Step.key(None, source) };
            Edge::new(EdgeKind::Handover, &from, &node.key, Basis::Input)
        };
        match &step.input_from {
            Some(sources) => graph.edges.extend(sources.iter().map(handover)),
            None => graph.edges.push(Edge::new(EdgeKind::Follows, &previous, &node.key, Basis::Fixed(FOLLOWS))),
        }
        previous.clone_from(&node.key);
        graph.nodes.push(node.with("Instructions", &step.instructions));
    }
    graph
}

fn card(step: &Step, text: &PlanText) -> Node {
    let when = step.when.as_ref().map(|when| when.source.as_str());
    let condition =
        when.map(|when| Node { name: when.replace('\n', " "), ..Node::new(NodeKind::Condition, None, &step.id, "") });
    let grants = text.front.list(&format!("{}/tools", text.path_of(&step.id))).iter().map(|grant| {
        let detail = if grant.get("approval").is_some_and(|it| it == "required") { "approval" } else { "" };
        Node { key: grant_key(&step.id, grant), ..Node::new(NodeKind::Grant, None, &granted(grant), detail) }
    });
    let node = Node::new(NodeKind::Step, None, &step.id, format!("Step · {}", step.model))
        .with("Provider", &step.provider)
        .with("Model", &step.model)
        .with("When", when.unwrap_or_default())
        .with("Access", if step.is_read_only { "Read-only" } else { "" });
    Node { rows: condition.into_iter().chain(grants).collect(), ..node }
}

pub(super) fn grant_key(step: &str, grant: &Value) -> String {
    NodeKind::Grant.key(Some(step), &granted(grant))
}

fn granted(grant: &Value) -> String {
    let text = |key| grant.get(key).and_then(Value::as_str);
    let server = text("server").unwrap_or_default();
    text("tool").map_or_else(
        || format!("{server} ({} profile)", text("profile").unwrap_or_default()),
        |tool| format!("{server}/{tool}"),
    )
}
