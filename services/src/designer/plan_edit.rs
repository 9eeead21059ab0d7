//! Edits to a plan's text. Each leaves a file that reads as a plan, or is refused with the reader's objection.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::front_matter::FrontMatter;
use super::plan_graph::{self, EVENT, grant_key};
use super::{NodeKind, refusal};
use crate::plan::{Outline, Plan, Step};
use crate::secrets::Redactor;
use crate::{Error, Result};

/// Every field is text, so that a form can carry it. Nodes and edges are given by their keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum PlanEdit {
    /// The step runs last.
    Add {
        name: String,
        provider: String,
        model: String,
        instructions: String,
    },
    /// A step, or a grant.
    Remove {
        node: String,
    },
    Join {
        from: String,
        to: String,
    },
    Part {
        edge: String,
    },
    /// With an empty `when`, the step always runs.
    Set {
        node: String,
        provider: String,
        model: String,
        when: String,
    },
    /// `tool` is `connection/tool` or `connection/:profile`. Of a grant that exists, only `approval` changes.
    Grant {
        node: String,
        tool: String,
        approval: String,
    },
}

/// A plan's text in its two parts, and what it reads as.
pub(super) struct PlanText {
    pub plan: Plan,
    pub front: FrontMatter,
    /// From the line that ends the front matter.
    body: String,
}

impl PlanText {
    pub fn read(source: &str) -> Result<Self> {
        let plan = Plan::read(source).map_err(|problems| {
            let objections = problems.iter().map(|problem| match problem.key.rsplit('.').next() {
                Some(key) if !key.is_empty() && !key.starts_with("agents[") => format!("`{key}`: {}", problem.message),
                _ => problem.message.clone(),
            });
            refusal(format!("the plan would not be valid. {}", objections.collect::<Vec<_>>().join("; ")))
        })?;
        let Outline { front_matter, body, .. } = Outline::of(source).map_err(refusal)?;
        Ok(Self { plan, front: FrontMatter::new(front_matter)?, body })
    }

    pub fn source(&self) -> String {
        format!("{}{}", self.front.text, self.body)
    }

    /// The step's path in the front matter.
    pub fn path_of(&self, step: &str) -> String {
        format!("/agents/{}", self.place_of(step))
    }

    /// A form shows redacted values, so `redactor` tells which of them came back unchanged.
    pub fn edited(mut self, edit: &PlanEdit, redactor: &Redactor) -> Result<Self> {
        match edit {
            PlanEdit::Add { name, provider, model, instructions } => {
                return self.add(name, provider, model, instructions);
            }
            PlanEdit::Remove { node } => self.remove(node)?,
            PlanEdit::Join { from, to } => self.join(from, to)?,
            PlanEdit::Part { edge } => {
                let graph = plan_graph::draw(&self);
                let edge = graph.expect_removable(edge)?;
                self.drop_input(&self.step(&edge.to)?.id.clone(), &self.source_named(&edge.from)?)?;
            }
            PlanEdit::Set { node, provider, model, when } => {
                let path = self.path_of(&self.step(node)?.id);
                for (key, given) in [("provider", provider.trim()), ("model", model.trim()), ("when", when.trim())] {
                    let shown = self.front.get(&format!("{path}/{key}")).as_str().unwrap_or_default();
                    // A field of one line drops line breaks.
                    match given {
                        _ if redactor.text(shown).split_whitespace().eq(given.split_whitespace()) => {}
                        "" => self.front.unset(&path, key)?,
                        _ => self.front.set(&path, key, given.into())?,
                    }
                }
            }
            PlanEdit::Grant { node, tool, approval } => self.grant(node, tool, approval)?,
        }
        Self::read(&self.source())
    }

    fn place_of(&self, step: &str) -> usize {
        self.front
            .list("/agents")
            .iter()
            .position(|agent| agent.get("id").is_some_and(|id| id == step))
            .unwrap_or(usize::MAX)
    }

    fn step(&self, key: &str) -> Result<&Step> {
        let step = self.plan.steps.iter().find(|step| NodeKind::Step.key(None, &step.id) == key);
        step.ok_or_else(|| refusal(format!("there is no step \"{key:.80}\"")))
    }

    /// As `input.from` names it.
    fn source_named(&self, key: &str) -> Result<String> {
        if key == EVENT { Ok(EVENT.into()) } else { self.step(key).map(|step| step.id.clone()) }
    }

    fn add(mut self, id: &str, provider: &str, model: &str, instructions: &str) -> Result<Self> {
        let instructions = instructions.trim().replace("\r\n", "\n");
        if self.place_of(id) != usize::MAX {
            return Err(Error::invalid("name", format!("another step is called {id}")));
        }
        if instructions.is_empty() {
            return Err(Error::invalid("instructions", "say what the step is to do"));
        }
        if self.front.get("/kind") == "Agent" {
            self.front.set("", "kind", "AgentPipeline".into())?;
        }
        self.front.push("", "agents", json!({"id": id, "provider": provider.trim(), "model": model.trim()}), true)?;
        if !self.front.list("/pipeline").is_empty() {
            self.front.push("", "pipeline", id.into(), false)?;
        }
        let added = Self::read(&format!("{}\n## Agent: {id}\n\n{instructions}\n", self.source()))?;
        if added.plan.steps.last().is_none_or(|step| step.instructions != instructions) {
            return Err(Error::invalid("instructions", "a heading with # or ## would end the instructions; use ###"));
        }
        Ok(added)
    }

    fn remove(&mut self, node: &str) -> Result<()> {
        for step in self.plan.steps.iter().map(|step| step.id.clone()).collect::<Vec<_>>() {
            let path = self.path_of(&step);
            let grants = self.front.list(&format!("{path}/tools"));
            if let Some(place) = grants.iter().position(|grant| grant_key(&step, grant) == node) {
                return self.front.remove(&path, "tools", place);
            }
        }
        if node == EVENT {
            return Err(refusal("every run starts with an event"));
        }
        let id = self.step(node)?.id.clone();
        if self.plan.steps.len() == 1 {
            return Err(refusal("a plan needs at least one step"));
        }
        if let Some(reader) =
            self.plan.steps.iter().find(|step| step.when.iter().flat_map(|when| when.steps()).any(|it| it == id))
        {
            return Err(refusal(format!("the condition of {} reads the output of {id}. Change that first", reader.id)));
        }
        let outline = Outline::of(&self.source()).map_err(refusal)?;
        let section = outline.sections.into_iter().find(|(name, _)| *name == id).map_or(0..0, |(_, lines)| lines);
        let kept = self.body.split_inclusive('\n').enumerate().filter(|(line, _)| !section.contains(line));
        self.body = kept.map(|(_, line)| line).collect();
        for other in self.plan.steps.iter().map(|step| step.id.clone()).collect::<Vec<_>>() {
            self.drop_input(&other, &id)?;
        }
        if let Some(place) = self.front.list("/pipeline").iter().position(|step| *step == *id) {
            self.front.remove("", "pipeline", place)?;
        }
        self.front.remove("", "agents", self.place_of(&id))
    }

    fn join(&mut self, from: &str, to: &str) -> Result<()> {
        if to == EVENT {
            return Err(refusal("the event starts a run, so nothing can hand over to it"));
        }
        let (source, step) = (self.source_named(from)?, self.step(to)?);
        let (id, path) = (step.id.clone(), self.path_of(&step.id));
        if source == id {
            return Err(refusal("a step cannot hand over to itself"));
        }
        if step.input_from.iter().flatten().any(|known| *known == source) {
            return Err(refusal(format!("the step {id} takes the output of {source} already")));
        }
        if let Some(order) = self.order_with(&source, &id)? {
            self.front.set("", "pipeline", order.into())?;
        }
        if self.front.get(&format!("{path}/input")).is_object() {
            self.front.push(&format!("{path}/input"), "from", source.into(), false)
        } else {
            self.front.set(&path, "input", json!({"from": [source]}))
        }
    }

    /// A new order, if `source` runs after `taker`: it moves ahead, together with the steps that it needs.
    fn order_with(&self, source: &str, taker: &str) -> Result<Option<Vec<String>>> {
        let steps = &self.plan.steps;
        let place = |id: &str| steps.iter().position(|step| step.id == id);
        let Some((first, last)) = place(taker).zip(place(source)).filter(|(taker, source)| taker < source) else {
            return Ok(None);
        };
        let mut needed = vec![source];
        for (place, step) in steps.iter().enumerate().take(last + 1).skip(first + 1).rev() {
            if needed.contains(&step.id.as_str()) {
                match &step.input_from {
                    Some(sources) => needed.extend(sources.iter().map(String::as_str)),
                    None => needed.extend(steps.get(place - 1).map(|previous| previous.id.as_str())),
                }
                needed.extend(step.when.iter().flat_map(|when| when.steps()));
            }
        }
        if needed.contains(&taker) {
            return Err(refusal(format!("this would make a loop: {source} depends on the output of {taker}")));
        }
        let mut order: Vec<_> = steps.iter().map(|step| step.id.clone()).collect();
        if let Some(between) = order.get_mut(first..=last) {
            between.sort_by_key(|id| !needed.contains(&id.as_str()));
        }
        Ok(Some(order))
    }

    fn drop_input(&mut self, step: &str, source: &str) -> Result<()> {
        let (path, input) = (self.path_of(step), format!("{}/input", self.path_of(step)));
        let sources = self.front.list(&format!("{input}/from"));
        let Some(place) = sources.iter().position(|known| known == source) else { return Ok(()) };
        if sources.len() == 1 && self.front.get(&input).as_object().is_some_and(|keys| keys.len() == 1) {
            self.front.unset(&path, "input")
        } else {
            self.front.remove(&input, "from", place)
        }
    }

    fn grant(&mut self, node: &str, tool: &str, approval: &str) -> Result<()> {
        let (server, name) = tool.split_once('/').ok_or_else(|| Error::invalid("tool", "expected connection/tool"))?;
        let mut grant = match name.strip_prefix(':') {
            Some(profile) => json!({"server": server, "profile": profile}),
            // A grant takes only the arguments that it lists, and this one lists none.
            None => json!({"server": server, "tool": name, "allowAdditionalArgs": true}),
        };
        let id = self.step(node)?.id.clone();
        let path = self.path_of(&id);
        let known = self
            .front
            .list(&format!("{path}/tools"))
            .iter()
            .position(|old| grant_key(&id, old) == grant_key(&id, &grant));
        match (known.map(|place| format!("{path}/tools/{place}")), approval) {
            (Some(known), "none") => self.front.unset(&known, "approval"),
            (Some(known), _) => self.front.set(&known, "approval", approval.into()),
            (None, _) => {
                if let Some(keys) = grant.as_object_mut().filter(|_| approval != "none") {
                    keys.insert("approval".into(), Value::from(approval));
                }
                self.front.push(&path, "tools", grant, false)
            }
        }
    }
}
