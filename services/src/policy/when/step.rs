//! The `when` of a plan's step: the same language over other variables. The plan format adds `exists(path)`,
//! and makes it an error to compare values of different types, which CEL would call unequal.

use std::mem::discriminant;

use cel::common::ast::operators::INDEX;
use cel::common::ast::{Expr, LiteralValue};
use cel::{Context, ExecutionError, IdedExpr};
use serde_json::{Map, Value, json};

use super::survey::NOT_BOOLEAN;
use super::values::{self, Variable};
use super::{LANGUAGE, When};
use crate::policy::key_case::Step;
use crate::{Error, Result};

pub(super) const EXISTS: &str = "@exists";
pub(super) const SAME: &str = "@same";
pub(super) const DIFFERS: &str = "@differs";

#[derive(Debug)]
pub(crate) struct StepWhen(When);

impl StepWhen {
    pub fn compile(source: &str) -> Result<Self> {
        let when = Self(When::compile_over(Variable::OF_STEPS, source)?);
        match when.evaluate(&json!({"event": {}, "steps": {}})) {
            Ok(cel::Value::Bool(_)) | Err(_) => Ok(when),
            Ok(_) => Err(Error::invalid("when", NOT_BOOLEAN)),
        }
    }

    /// The ids of the steps that it reads.
    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.0.reads.steps.iter().map(String::as_str)
    }

    /// Each way into a step's output: the step's id, and the fields that follow. `None` is any item of a list.
    pub fn output_paths(&self) -> Vec<(&str, Vec<Option<&str>>)> {
        let mut found = Vec::new();
        for path in self.0.paths() {
            if let [Step::Key(id), _output, rest @ ..] = path.as_slice() {
                let fields =
                    rest.iter().map(|part| if let Step::Key(field) = part { Some(field.as_str()) } else { None });
                found.push((id.as_str(), fields.collect()));
            }
        }
        found
    }

    /// The error completes "it gave no answer, because ...", and quotes no value.
    pub fn holds(&self, event: &Value, outputs: &Map<String, Value>) -> Result<bool, String> {
        let steps: Map<_, _> =
            self.steps().filter_map(|id| Some((id.to_owned(), json!({"output": outputs.get(id)?})))).collect();
        match self.evaluate(&json!({"event": event, "steps": steps})) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("its value is neither true nor false".into()),
            Err(ExecutionError::NoSuchKey(key)) if self.0.source.contains(key.as_str()) => {
                Err(format!("`{key}` is missing; test for it first with exists()"))
            }
            Err(ExecutionError::IterationBudgetExceeded { .. }) => Err("the lists that it walks are too long".into()),
            Err(_) => Err("a value that it reads is missing, of the wrong type or out of range".into()),
        }
    }

    fn evaluate(&self, variables: &Value) -> cel::ResolveResult {
        let mut context = Context::with_env(LANGUAGE.clone());
        for name in self.0.reads.variables.iter().map(|variable| variable.name()) {
            if let Some(value) = variables.get(name) {
                context.add_variable_as_val(name, values::convert(value));
            }
        }
        let found: Vec<_> = self.0.reads.probes.iter().map(|pointer| variables.pointer(pointer).is_some()).collect();
        let differs = |left: cel::Value, right: cel::Value| same(left, right).map(|is_same| !is_same);
        context
            .add_function(EXISTS, move |index: u64| found.get(index as usize) == Some(&true))
            .and_then(|_| context.add_function(SAME, same))
            .and_then(|_| context.add_function(DIFFERS, differs))
            .map_err(|error| ExecutionError::InternalError(error.to_string()))?;
        self.0.resolve(context)
    }
}

fn same(left: cel::Value, right: cel::Value) -> Result<bool, ExecutionError> {
    use cel::Value::{Float, Int, Null, UInt};
    match (&left, &right) {
        (Null, _) | (_, Null) | (Int(_) | UInt(_) | Float(_), Int(_) | UInt(_) | Float(_)) => Ok(left == right),
        _ if discriminant(&left) == discriminant(&right) => Ok(left == right),
        _ => Err(ExecutionError::ValuesNotComparable(left, right)),
    }
}

/// The id in a path that starts at `steps`.
pub(super) fn named_by(path: &[Step]) -> Result<&str, String> {
    match path {
        [Step::Key(id)] => Ok(id),
        [Step::Key(id), Step::Key(field), ..] if field == "output" => Ok(id),
        _ => Err("a step is read as steps.<id>.output".into()),
    }
}

/// A JSON pointer, if the expression is a name followed by nothing but fields and literal indexes.
pub(super) fn pointer(expression: &IdedExpr) -> Option<String> {
    let (parent, key) = match &expression.expr {
        Expr::Ident(name) => return Some(format!("/{name}")),
        Expr::Select(select) if !select.test => (&*select.operand, select.field.clone()),
        Expr::Call(call) if call.func_name == INDEX => match &call.args.get(1)?.expr {
            Expr::Literal(LiteralValue::String(key)) => (call.args.first()?, key.inner().to_owned()),
            Expr::Literal(LiteralValue::Int(index)) => (call.args.first()?, index.inner().to_string()),
            _ => return None,
        },
        _ => return None,
    };
    Some(format!("{}/{}", pointer(parent)?, key.replace('~', "~0").replace('/', "~1")))
}
