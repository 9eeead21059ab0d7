//! Matches a plan's grants with the tools of an environment.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::grant::{PROFILES, Selector};
use super::problem::Problems;
use super::{Grant, Plan, Problem, Step};
use crate::catalog::ToolClass;
use crate::safeguards::Label;

#[derive(Clone, Debug)]
pub struct ToolInfo {
    pub connection: String,
    pub name: String,
    pub class: ToolClass,
    pub labels: Vec<Label>,
    pub parameters: Parameters,
}

/// What a tool's input schema says of its arguments' names.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    pub(super) properties: BTreeMap<String, serde::de::IgnoredAny>,
    pub(super) required: Vec<String>,
}

/// The tools that each profile and wildcard covered when the plan was published, by the grant's key in the file.
/// A tool that a server adds later is granted to nobody.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinnedTools(BTreeMap<String, BTreeSet<String>>);

impl Plan {
    /// The errors that stand in the way of publishing the plan among these tools.
    pub fn check_tools(&self, tools: &[ToolInfo]) -> Vec<Problem> {
        let mut problems = Problems::new(&self.front_matter);
        for step in &self.steps {
            for grant in &step.grants {
                check_names(grant, tools, &mut problems);
                let writes: Vec<_> =
                    grant.covered(tools).filter(|it| it.class != ToolClass::Read).map(|it| it.name.as_str()).collect();
                if step.is_read_only && !writes.is_empty() {
                    let message =
                        format!("the step is read-only, but this grants tools that write: {}", writes.join(", "));
                    problems.add(&grant.key, message);
                }
                if let Some(clearance) = grant.clearance.filter(|clearance| *clearance < self.classification) {
                    let message = format!("is cleared for {clearance} data, but the plan is {}", self.classification);
                    problems.add(format!("{}.classification", grant.key), message);
                }
            }
        }
        problems.in_file_order()
    }

    /// A problem with one of a step's keys that only the environment shows.
    pub fn problem_at(&self, step: &super::Step, key: &str, message: String) -> Problem {
        let key = format!("{}.{key}", step.key);
        Problem { line: crate::files::locate(&self.front_matter, &key), key, message }
    }

    pub fn pin_tools(&self, tools: &[ToolInfo]) -> PinnedTools {
        let grants = self.steps.iter().flat_map(|step| &step.grants);
        let pin = |grant: &Grant| (grant.key.clone(), grant.covered(tools).map(|tool| tool.name.clone()).collect());
        PinnedTools(grants.filter(|grant| !matches!(grant.selector, Selector::Tool(_))).map(pin).collect())
    }
}

impl Step {
    pub fn servers(&self) -> impl Iterator<Item = &str> {
        self.grants.iter().map(|grant| grant.connection.as_str())
    }

    /// `class` is the tool's class now. The error is a sentence for the model, and ends with its code.
    pub fn grant_for(
        &self,
        pinned: &PinnedTools,
        connection: &str,
        tool: &str,
        class: ToolClass,
    ) -> Result<&Grant, String> {
        let id = &self.id;
        let was_granted = |grant: &&Grant| match &grant.selector {
            _ if grant.connection != connection => false,
            Selector::Tool(name) => name == tool,
            _ => pinned.0.get(&grant.key).is_some_and(|names| names.contains(tool)),
        };
        let mut grants = self.grants.iter().filter(was_granted).peekable();
        if grants.peek().is_none() {
            return Err(format!("The step {id} has no grant for {connection}/{tool}. [tool_not_granted]"));
        }
        if self.is_read_only && class != ToolClass::Read {
            return Err(format!("The step {id} is read-only, and {connection}/{tool} writes. [profile_write_denied]"));
        }
        grants.find(|grant| grant.selector.covers(tool, class)).ok_or_else(|| {
            format!(
                "{connection}/{tool} is now a {class} tool, beyond the profile of the step {id}. [profile_write_denied]"
            )
        })
    }
}

impl Grant {
    pub(super) fn covers(&self, tool: &ToolInfo) -> bool {
        self.connection == tool.connection && self.selector.covers(&tool.name, tool.class)
    }

    pub(super) fn covered<'a>(&'a self, tools: &'a [ToolInfo]) -> impl Iterator<Item = &'a ToolInfo> {
        tools.iter().filter(|tool| self.covers(tool))
    }
}

fn check_names(grant: &Grant, tools: &[ToolInfo], problems: &mut Problems) {
    let Grant { key, connection, .. } = grant;
    let is_server_known = tools.iter().any(|tool| tool.connection == *connection);
    if !is_server_known {
        problems.add(format!("{key}.server"), format!("there is no connection {connection}, or it has no tools"));
    }
    let is_tool_unknown = is_server_known && grant.covered(tools).next().is_none();
    match &grant.selector {
        Selector::Profile(profile) if !PROFILES.contains(&profile.as_str()) => {
            problems.add(format!("{key}.profile"), format!("there is no profile {profile}; use read, write or all"));
        }
        Selector::Tool(name) if is_tool_unknown => {
            problems.add(format!("{key}.tool"), format!("{connection} has no tool {name}"));
        }
        Selector::Prefix(prefix) if is_tool_unknown => {
            problems.add(format!("{key}.tool"), format!("{connection} has no tool that starts with {prefix}"));
        }
        _ => {}
    }
}
