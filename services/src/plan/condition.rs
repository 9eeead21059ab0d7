//! A step's `when`.

use std::sync::Arc;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::problem::Problems;
use super::{Plan, Problem};
use crate::policy::StepWhen;
use crate::{Error, Result};

const MAX_CHARACTERS: usize = 512;
/// Strings and fields are matched too, so that a `steps.` within them is passed over.
const STEP_REFERENCE: &str = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\.\w+|\bsteps\.(\w+(?:-+\w*)*)"#;

#[derive(Clone, Debug)]
pub struct Condition {
    pub source: String,
    when: Arc<StepWhen>,
}

impl Condition {
    /// `outputs` maps the id of each step that ran to its output. A missing path or a type mismatch is an error.
    pub fn holds(&self, event: &Value, outputs: &Map<String, Value>) -> Result<bool, String> {
        let explain = |cause| format!("the condition `{}` gave no answer, because {cause}", self.source);
        self.when.holds(event, outputs).map_err(explain)
    }

    pub(super) fn compile(source: &str) -> Result<Self> {
        if source.trim().is_empty() || source.chars().count() > MAX_CHARACTERS {
            return Err(Error::invalid("when", format!("a condition has 1 to {MAX_CHARACTERS} characters")));
        }
        // CEL would read `steps.look-up` as a subtraction.
        let quote_id = |found: &Captures| match found.get(1) {
            Some(id) => format!("steps[\"{}\"]", id.as_str()),
            None => found.get_match().as_str().to_owned(),
        };
        let expression = Regex::new(STEP_REFERENCE).map_err(Error::internal)?.replace_all(source, quote_id);
        Ok(Self { source: source.trim().into(), when: Arc::new(StepWhen::compile(&expression)?) })
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &str> {
        self.when.steps()
    }
}

impl Plan {
    /// The conditions that read a field which the output's schema lacks. Reading a plan lets them pass, or a version
    /// that is published with one would stop running.
    pub fn check_conditions(&self) -> Vec<Problem> {
        let mut problems = Problems::new(&self.front_matter);
        for step in &self.steps {
            let Some(condition) = &step.when else { continue };
            for (id, path) in condition.when.output_paths() {
                let schema = self.steps.iter().find(|it| it.id == id).and_then(|it| it.output_schema.as_ref());
                if let Some(objection) = schema.and_then(|schema| schema.objection_to_reading(&path)) {
                    problems.add(format!("{}.when", step.key), format!("the output of {id} {objection}"));
                }
            }
        }
        problems.in_file_order()
    }
}
