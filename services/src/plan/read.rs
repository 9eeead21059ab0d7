//! Turns a file into a [`Plan`], or into everything that is wrong with it.

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::markdown::{self, Parts, Section};
use super::problem::Problems;
use super::spec::{ApprovalsSpec, PlanSpec, RuntimeSpec};
use super::step::Surroundings;
use super::{Budget, Handover, Plan, Problem, Step, Trigger};
use crate::access::Role;
use crate::files::{locate, read_yaml};
use crate::policy::MAX_APPROVAL_SECONDS;

const V1_ALPHA_1: &str = "openagentix.io/v1alpha1";
const MAX_SOURCE_KIB: usize = 512;
const MAX_AGENTS: usize = 100;
const MAX_SCHEMAS: usize = 32;
const MAX_SLUG_CHARACTERS: usize = 63;
const MAX_USE_CASE_CHARACTERS: usize = 200;
const DEFAULT_APPROVAL_SECONDS: u32 = 3600;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    api_version: Option<String>,
}

impl Plan {
    pub fn read(source: &str) -> Result<Self, Vec<Problem>> {
        let text = markdown::normalized(source);
        if text.len() > MAX_SOURCE_KIB * 1024 {
            let message = format!("a plan has at most {MAX_SOURCE_KIB} KiB");
            return Err(vec![Problem { line: None, key: String::new(), message }]);
        }
        let parts = markdown::split(&text).map_err(|problem| vec![problem])?;
        let spec = parse(&parts.front_matter).map_err(|problem| vec![problem])?;
        compile(spec, &parts, hex::encode(Sha256::digest(text.as_bytes())))
    }
}

/// The version is read first: in another format, every other key would be reported as unknown.
fn parse(front_matter: &str) -> Result<PlanSpec, Problem> {
    let message = match read_yaml::<Header>(front_matter)?.api_version.as_deref() {
        Some(V1_ALPHA_1) => return Ok(read_yaml(front_matter)?),
        Some(other) => format!("Gatehouse reads {V1_ALPHA_1}, not {other}"),
        None => format!("is required; write {V1_ALPHA_1}"),
    };
    Err(Problem { line: locate(front_matter, "apiVersion"), key: "apiVersion".into(), message })
}

fn compile(spec: PlanSpec, parts: &Parts, digest: String) -> Result<Plan, Vec<Problem>> {
    let mut problems = Problems::new(&parts.front_matter);
    check_heading(&spec, &mut problems);
    check_agents(&spec, &parts.sections, &mut problems);
    check_budget(&spec.budget, "budget", &mut problems);
    check_runtime(&spec.runtime, "runtime", &mut problems);
    let version = semver::Version::parse(&spec.version)
        .map_err(|_| problems.add("version", "must be a semantic version, such as 1.0.0"))
        .ok();
    let triggers = Trigger::compile_all(&spec.triggers, &mut problems);
    let (approver_roles, approval_timeout_seconds) = approvals(&spec.approvals, &mut problems);
    if spec.schemas.len() > MAX_SCHEMAS {
        problems.add("schemas", format!("a plan has at most {MAX_SCHEMAS} named schemas"));
    }
    for (name, schema) in spec.schemas.iter().take(MAX_SCHEMAS) {
        Handover::compile(schema, &format!("schemas.{name}"), &spec.schemas, &mut problems);
    }

    let order = pipeline(&spec, &mut problems);
    let mut steps = Vec::new();
    for (index, agent) in order.iter().take(MAX_AGENTS).filter_map(|index| Some((index, spec.agents.get(*index)?))) {
        let section = parts.sections.iter().find(|section| section.id.eq_ignore_ascii_case(&agent.id));
        let surroundings = Surroundings { plan: &spec, earlier: &steps, section };
        let step = Step::compile(agent, format!("agents[{index}]"), &surroundings, &mut problems);
        steps.push(step);
    }
    let idle = (0..spec.agents.len()).filter(|index| !order.contains(index));
    let idle_agents = idle.map(|index| format!("agents[{index}]")).collect();

    let problems = problems.in_file_order();
    let Some(version) = version.filter(|_| problems.is_empty()) else { return Err(problems) };
    Ok(Plan {
        name: spec.name,
        version,
        owner: spec.owner,
        description: spec.description,
        labels: spec.labels,
        digest,
        classification: spec.classification,
        triggers,
        budget: spec.budget,
        approver_roles,
        approval_timeout_seconds,
        steps,
        idle_agents,
        stray_headings: parts.sections.iter().filter_map(|section| section.cut_at).collect(),
        front_matter: parts.front_matter.clone(),
    })
}

fn check_heading(spec: &PlanSpec, problems: &mut Problems) {
    match spec.kind.as_str() {
        "Agent" if spec.agents.len() > 1 => problems.add("kind", "an Agent has exactly one agent; write AgentPipeline"),
        "Agent" | "AgentPipeline" => {}
        _ => problems.add("kind", "must be Agent or AgentPipeline"),
    }
    check_slug(&spec.name, "name", problems);
    check_slug(&spec.owner, "owner", problems);
    if spec.labels.get("useCase").is_some_and(|text| text.chars().count() > MAX_USE_CASE_CHARACTERS) {
        problems.add("labels.useCase", format!("has at most {MAX_USE_CASE_CHARACTERS} characters"));
    }
    match spec.mode.as_deref() {
        None | Some("standard") => {}
        Some(mode) => problems.add("mode", format!("Gatehouse has no {mode} mode, only standard")),
    }
    if !spec.guidelines.is_empty() {
        problems.add("guidelines", "Gatehouse has no guidelines; put their text in the agents' instructions");
    }
}

fn check_agents(spec: &PlanSpec, sections: &[Section], problems: &mut Problems) {
    if !(1..=MAX_AGENTS).contains(&spec.agents.len()) {
        problems.add("agents", format!("must list 1 to {MAX_AGENTS} agents"));
    }
    for (index, agent) in spec.agents.iter().enumerate().take(MAX_AGENTS) {
        let key = format!("agents[{index}].id");
        check_slug(&agent.id, &key, problems);
        if agent.id == "event" {
            problems.add(key, "in `input.from`, event means the event; choose another id");
        } else if spec.agents.iter().take(index).any(|other| other.id == agent.id) {
            problems.add(key, format!("another agent has the id {}", agent.id));
        }
    }
    for (index, Section { id, line, .. }) in sections.iter().enumerate() {
        if !spec.agents.iter().any(|agent| agent.id.eq_ignore_ascii_case(id)) {
            problems.add_in_body(*line, format!("the section `## Agent: {id}` belongs to no agent"));
        } else if sections.iter().take(index).any(|other| other.id == *id) {
            problems.add_in_body(*line, format!("the section `## Agent: {id}` appears twice"));
        }
    }
}

/// The places in `agents` of those that run, in order.
fn pipeline(spec: &PlanSpec, problems: &mut Problems) -> Vec<usize> {
    let Some(ids) = &spec.pipeline else { return (0..spec.agents.len()).collect() };
    if ids.is_empty() {
        problems.add("pipeline", "must list at least one agent, or be left out");
    }
    let mut order = Vec::new();
    for (place, id) in ids.iter().enumerate() {
        let key = format!("pipeline[{place}]");
        match spec.agents.iter().position(|agent| agent.id == *id) {
            None => problems.add(key, format!("there is no agent {id}")),
            Some(index) if order.contains(&index) => problems.add(key, format!("{id} appears twice")),
            Some(index) => order.push(index),
        }
    }
    order
}

fn approvals(spec: &ApprovalsSpec, problems: &mut Problems) -> (Vec<Role>, u32) {
    let seconds = spec.timeout_seconds.unwrap_or(DEFAULT_APPROVAL_SECONDS);
    if !(1..=MAX_APPROVAL_SECONDS).contains(&seconds) {
        problems.add("approvals.timeoutSeconds", "must be from one second to 30 days");
    }
    let Some(names) = &spec.approver_roles else { return (vec![Role::Operator, Role::Admin], seconds) };
    if names.is_empty() {
        problems.add("approvals.approverRoles", "must list at least one role");
    }
    let mut roles = Vec::new();
    for (index, name) in names.iter().enumerate() {
        match name.parse() {
            Ok(role) => roles.push(role),
            Err(_) => problems.add(
                format!("approvals.approverRoles[{index}]"),
                format!("Gatehouse has no role {name}; use viewer, analyst, operator or admin"),
            ),
        }
    }
    (roles, seconds)
}

pub(super) fn check_slug(text: &str, key: &str, problems: &mut Problems) {
    let is_slug = text.starts_with(|first: char| first.is_ascii_lowercase())
        && text.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '-'))
        && text.len() <= MAX_SLUG_CHARACTERS;
    if text.is_empty() {
        problems.add(key, "is required");
    } else if !is_slug {
        let form = "must be a lowercase letter and then lowercase letters, digits or hyphens";
        problems.add(key, format!("{form}, at most {MAX_SLUG_CHARACTERS} in all"));
    }
}

pub(super) fn check_budget(budget: &Budget, key: &str, problems: &mut Problems) {
    let fields = [
        ("maxTokens", budget.max_tokens == Some(0)),
        ("maxCostUsd", budget.max_cost_usd.is_some_and(|dollars| dollars <= 0.0)),
        ("maxSteps", budget.max_steps == Some(0)),
        ("maxToolCalls", budget.max_tool_calls == Some(0)),
        ("timeoutSeconds", budget.timeout_seconds == Some(0)),
    ];
    for (field, _) in fields.into_iter().filter(|(_, is_too_low)| *is_too_low) {
        problems.add(format!("{key}.{field}"), "must be above zero");
    }
}

pub(super) const NO_TOOLBOX: &str = "Gatehouse has no toolboxes; grant the tools of a connection in `tools`";

pub(super) fn check_runtime(runtime: &RuntimeSpec, key: &str, problems: &mut Problems) {
    if let Some(runner) = runtime.runner.as_deref().filter(|runner| *runner != "in-process") {
        problems.add(format!("{key}.runner"), format!("Gatehouse has no {runner} runner, only in-process"));
    }
    if runtime.toolbox.is_some() {
        problems.add(format!("{key}.toolbox"), NO_TOOLBOX);
    }
    if runtime.harness.is_some() {
        problems.add(format!("{key}.harness"), "Gatehouse runs no harness; it calls the model itself");
    }
    if !runtime.egress.is_empty() {
        problems.add(format!("{key}.egress"), "Gatehouse has no egress list for a step, which reaches only its tools");
    }
}
