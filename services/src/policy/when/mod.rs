//! A rule's `when`: an expression in CEL.

mod step;
mod survey;
mod values;

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, IdedExpr, RuntimeOptions};
use jiff::Timestamp;
use regex::Regex;

pub(crate) use self::step::StepWhen;
use self::survey::Reads;
use self::values::Variable;
use super::call::{Call, Setting};
use super::key_case::Step;
use super::{Arguments, Principal, ToolFacts};
use crate::access::Role;
use crate::catalog::ToolClass;
use crate::{Error, Result};

const MAX_CHARACTERS: usize = 2048;
const MAX_NESTING: u16 = 12;
/// In a debug build the parser takes some 200 KiB for each level, more than a request's thread can spare.
const PARSER_STACK_BYTES: usize = 8 << 20;
/// The caller chooses the length of the lists that `all` and `exists` walk.
const MAX_ITERATIONS: u64 = 100_000;
/// Stands in for `matches`, which would compile its regular expression on every call.
const MATCHES_COMPILED: &str = "@matches";

static LANGUAGE: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut language = Env::stdlib().with_optional_support(false);
    language.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(language)
});

#[derive(Debug)]
pub(super) struct When {
    pub source: String,
    expression: IdedExpr,
    reads: Reads,
    regexes: Arc<[Regex]>,
}

/// Why an expression gave no answer. CEL's own error texts are dropped, since they quote the caller's values.
#[derive(Clone, Copy, Debug)]
pub(super) enum Failure<'r> {
    Missing(&'r str),
    Rounded,
    TooManyIterations,
    Other,
}

impl When {
    pub fn compile(source: &str) -> Result<Self> {
        let when = Self::compile_over(Variable::OF_RULES, source)?;
        when.rehearse().map_err(|message| Error::invalid("when", message))?;
        Ok(when)
    }

    fn compile_over(variables: &'static [Variable], source: &str) -> Result<Self> {
        let invalid = |message: String| Error::invalid("when", message);
        if source.trim().is_empty() || source.chars().count() > MAX_CHARACTERS {
            return Err(invalid(format!("an expression has 1 to {MAX_CHARACTERS} characters")));
        }
        let mut expression = parse_on_a_large_stack(source)?.map_err(invalid)?;
        let (reads, regexes) = survey::survey(&mut expression, variables).map_err(invalid)?;
        Ok(Self { source: source.into(), expression, reads, regexes: regexes.into() })
    }

    /// The ways into the arguments that the expression spells out.
    pub fn paths(&self) -> &[Vec<Step>] {
        &self.reads.paths
    }

    pub fn holds_for(&self, call: &Call) -> Result<bool, Failure<'_>> {
        let Call { setting, arguments, now } = call;
        if (self.reads.whole_arguments && arguments.any_is_rounded())
            || self.reads.values.iter().any(|name| arguments.is_rounded(name))
        {
            return Err(Failure::Rounded);
        }
        match self.evaluate(setting, Some((arguments, *now))) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Err(ExecutionError::IterationBudgetExceeded { .. }) => Err(Failure::TooManyIterations),
            Err(ExecutionError::NoSuchKey(key)) => {
                let is_missing = |name: &&String| **name == *key && arguments.value().get(name).is_none();
                Err(self.reads.values.iter().find(is_missing).map_or(Failure::Other, |name| Failure::Missing(name)))
            }
            _ => Err(Failure::Other),
        }
    }

    /// `None` if it depends on the call's time or arguments. With those undeclared, reading them is an error,
    /// which `&&` and `||` pass on only when it could change their result.
    pub fn holds_in(&self, setting: &Setting) -> Option<bool> {
        match self.evaluate(setting, None) {
            Ok(cel::Value::Bool(holds)) => Some(holds),
            _ => None,
        }
    }

    /// The library has no type checker, but one run with no arguments finds the mistakes that do not involve them.
    fn rehearse(&self) -> Result<(), String> {
        let setting = Setting {
            principal: Principal::Person { user: None, name: "caller", role: Role::Viewer },
            tool: ToolFacts { connection: "connection", name: "tool", exposed_name: "", class: ToolClass::Read },
            environment: "environment",
        };
        match self.evaluate(&setting, Some((&Arguments::default(), Timestamp::UNIX_EPOCH))) {
            Ok(cel::Value::Bool(_)) => Ok(()),
            Ok(_) => Err(survey::NOT_BOOLEAN.into()),
            Err(error @ (ExecutionError::NoSuchOverload(_) | ExecutionError::UnsupportedBinaryOperator(..))) => {
                Err(error.to_string())
            }
            Err(_) => Ok(()),
        }
    }

    fn evaluate(&self, setting: &Setting, call: Option<(&Arguments, Timestamp)>) -> cel::ResolveResult {
        let mut context = Context::with_env(LANGUAGE.clone());
        for variable in &self.reads.variables {
            if let Some(value) = values::of(*variable, &self.reads, setting, call) {
                context.add_variable_as_val(variable.name(), value);
            }
        }
        self.resolve(context)
    }

    fn resolve(&self, mut context: Context) -> cel::ResolveResult {
        if !self.regexes.is_empty() {
            let regexes = self.regexes.clone();
            let matches = move |text: Arc<String>, index: u64| {
                regexes.get(index as usize).is_some_and(|regex| regex.is_match(&text))
            };
            context
                .add_function(MATCHES_COMPILED, matches)
                .map_err(|error| ExecutionError::InternalError(error.to_string()))?;
        }
        context.resolve(&self.expression)
    }
}

fn parse_on_a_large_stack(source: &str) -> Result<Result<IdedExpr, String>> {
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, || parse(source));
        parser.map_err(Error::internal)?.join().map_err(|_| Error::internal("the CEL parser panicked"))
    })
}

fn parse(source: &str) -> Result<IdedExpr, String> {
    LANGUAGE.parser().max_recursion_depth(MAX_NESTING).parse(source).map_err(|errors| match errors.errors.first() {
        _ if errors.to_string().contains("Recursion limit") => survey::TOO_DEEP.into(),
        Some(error) => format!("line {}, column {}: {}", error.pos.0, error.pos.1, error.msg),
        None => "is not CEL".into(),
    })
}
