//! One step of a plan: a narrow agent, what it is handed and what it hands on.

use serde_json::Value;

use super::markdown::Section;
use super::problem::Problems;
use super::read::{NO_TOOLBOX, check_budget, check_runtime};
use super::spec::{Access, AgentSpec, OnInvalid, PlanSpec};
use super::{Budget, Condition, Grant, Handover, SimulatedResponse};

const FORMATS: [&str; 5] = ["markdown", "text", "json", "report", "message"];
const MAX_SOURCES: usize = 16;

#[derive(Clone, Debug)]
pub struct Step {
    pub id: String,
    pub description: Option<String>,
    pub provider: String,
    pub model: String,
    pub instructions: String,
    pub temperature: Option<f64>,
    pub max_tokens_per_call: Option<u32>,
    /// Its own, as written. The plan's applies as well.
    pub budget: Budget,
    /// `event` and the ids of earlier steps.
    pub input_from: Option<Vec<String>>,
    pub input_schema: Option<Handover>,
    pub output_schema: Option<Handover>,
    pub is_json: bool,
    pub retries_invalid_output: bool,
    pub when: Option<Condition>,
    pub simulation: Vec<SimulatedResponse>,
    pub is_read_only: bool,
    /// The first that covers a tool is the one that counts.
    pub(super) grants: Vec<Grant>,
    /// Such as `agents[1]`.
    pub(super) key: String,
}

/// What a step is read against.
pub(super) struct Surroundings<'a> {
    pub plan: &'a PlanSpec,
    pub earlier: &'a [Step],
    pub section: Option<&'a Section<'a>>,
}

impl Step {
    /// The step is of use only if no problem was added.
    pub(super) fn compile(spec: &AgentSpec, key: String, around: &Surroundings, problems: &mut Problems) -> Self {
        check_settings(spec, &key, problems);
        check_sources(spec, &key, around, problems);
        let is_json = spec.outputs.iter().any(|output| output.format.as_deref() == Some("json"));
        check_outputs(spec, is_json, &key, problems);

        let texts = [around.section.map(Section::text), spec.instructions.as_ref().map(|text| text.trim().into())];
        let instructions = texts.into_iter().flatten().find(|text| !text.is_empty()).unwrap_or_default();
        if instructions.is_empty() {
            problems.add(&key, format!("has no instructions; write them under `## Agent: {}`", spec.id));
        }

        let when = spec.when.as_deref().and_then(|source| problems.take(&key, Condition::compile(source)));
        for objection in when.iter().flat_map(Condition::steps).filter_map(|id| around.objection_to_reading(id)) {
            problems.add(format!("{key}.when"), objection);
        }

        let mut handover = |schema: Option<&Value>, side: &str| {
            Handover::compile(schema?, &format!("{key}.{side}.schema"), &around.plan.schemas, problems)
        };
        let input_schema = handover(spec.input.schema.as_ref(), "input");
        let output_schema = handover(spec.output.as_ref().and_then(|output| output.schema.as_ref()), "output");
        let holder = format!("{}@{}/{}", around.plan.name, around.plan.version, spec.id);
        Self {
            id: spec.id.clone(),
            description: spec.description.clone(),
            provider: spec.provider.clone(),
            model: spec.model.clone(),
            instructions,
            temperature: spec.temperature,
            max_tokens_per_call: spec.max_tokens_per_call,
            budget: spec.budget,
            input_from: spec.input.from.clone(),
            input_schema,
            output_schema,
            is_json,
            retries_invalid_output: spec.output.as_ref().is_some_and(|output| output.on_invalid == OnInvalid::Retry),
            when,
            simulation: SimulatedResponse::compile_all(&spec.simulation.responses, is_json, &key, problems),
            is_read_only: spec.access == Some(Access::ReadOnly),
            grants: Grant::compile_all(&spec.tools, &holder, &key, problems),
            key,
        }
    }
}

impl Surroundings<'_> {
    fn objection_to_reading(&self, id: &str) -> Option<String> {
        if self.earlier.iter().any(|step| step.id == id) {
            None
        } else if self.plan.agents.iter().any(|agent| agent.id == id) {
            Some(format!("the step {id} does not run before this one"))
        } else {
            Some(format!("there is no step {id}"))
        }
    }
}

fn check_settings(spec: &AgentSpec, key: &str, problems: &mut Problems) {
    let faults = [
        ("provider", spec.provider.trim().is_empty(), "is required"),
        ("model", spec.model.trim().is_empty(), "is required"),
        ("temperature", spec.temperature.is_some_and(|it| !(0.0..=2.0).contains(&it)), "must be from 0 to 2"),
        ("maxTokensPerCall", spec.max_tokens_per_call == Some(0), "must be above zero"),
        ("toolbox", spec.toolbox.is_some(), NO_TOOLBOX),
        (
            "credentials",
            !spec.credentials.is_empty(),
            "Gatehouse gives a step no credentials; put them on a connection",
        ),
    ];
    for (field, _, message) in faults.into_iter().filter(|(_, is_at_fault, _)| *is_at_fault) {
        problems.add(format!("{key}.{field}"), message);
    }
    check_budget(&spec.budget, &format!("{key}.budget"), problems);
    check_runtime(&spec.runtime, &format!("{key}.runtime"), problems);
}

fn check_sources(spec: &AgentSpec, key: &str, around: &Surroundings, problems: &mut Problems) {
    let Some(sources) = &spec.input.from else { return };
    if !(1..=MAX_SOURCES).contains(&sources.len()) {
        return problems.add(format!("{key}.input.from"), format!("must list 1 to {MAX_SOURCES} sources"));
    }
    for (index, source) in sources.iter().enumerate() {
        let key = format!("{key}.input.from[{index}]");
        if sources.iter().take(index).any(|other| other == source) {
            problems.add(key, format!("{source} appears twice"));
        } else if let Some(objection) = around.objection_to_reading(source).filter(|_| source != "event") {
            problems.add(key, objection);
        }
    }
}

fn check_outputs(spec: &AgentSpec, is_json: bool, key: &str, problems: &mut Problems) {
    for (index, output) in spec.outputs.iter().enumerate() {
        if let Some(format) = output.format.as_deref().filter(|format| !FORMATS.contains(format)) {
            let message = format!("Gatehouse has no {format} output; use one of {}", FORMATS.join(", "));
            problems.add(format!("{key}.outputs[{index}].format"), message);
        }
        if output.target.is_some() {
            let message = "Gatehouse sends an output to no target; grant the step a tool that delivers it";
            problems.add(format!("{key}.outputs[{index}].target"), message);
        }
    }
    let Some(output) = &spec.output else { return };
    if output.schema.is_none() {
        problems.add(format!("{key}.output.schema"), "is required");
    }
    if !is_json {
        problems.add(format!("{key}.output"), "a schema needs `outputs: [{format: json}]`");
    }
}
