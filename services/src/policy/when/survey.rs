//! Walks an expression once, when it is compiled: refuses names that do not exist, notes what it reads,
//! and compiles its regular expressions.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::operators::*;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue};
use regex::Regex;

use super::step::{self, DIFFERS, EXISTS, SAME};
use super::values::Variable;
use super::{LANGUAGE, MATCHES_COMPILED, MAX_NESTING};
use crate::policy::key_case::Step;

pub(super) const TOO_DEEP: &str = "is nested too deeply; split it into several rules";
pub(super) const NOT_BOOLEAN: &str = "must give true or false";

/// Bounds the interpreter's stack. Macros and chains of `&&` make the tree deeper than the parser's own count.
const MAX_TREE_DEPTH: u16 = 2 * MAX_NESTING;
const ARITHMETIC: [&str; 6] = [ADD, SUBSTRACT, MULTIPLY, DIVIDE, MODULO, NEGATE];
const COMPARISONS: [&str; 7] = [EQUALS, NOT_EQUALS, LESS, LESS_EQUALS, GREATER, GREATER_EQUALS, IN];
const LOGIC: [&str; 5] = [CONDITIONAL, LOGICAL_AND, LOGICAL_OR, LOGICAL_NOT, NOT_STRICTLY_FALSE];

#[derive(Debug, Default)]
pub(super) struct Reads {
    pub variables: BTreeSet<Variable>,
    /// `args` is used other than through a name that is spelled out.
    pub whole_arguments: bool,
    /// The arguments whose values are read.
    pub values: BTreeSet<String>,
    /// The arguments that `has` or `in` asks about.
    pub presences: BTreeSet<String>,
    /// The ways into `args`, or into a plan's `steps`.
    pub paths: Vec<Vec<Step>>,
    /// The steps of a plan that are named.
    pub steps: BTreeSet<String>,
    /// The paths that `exists` asks about, as JSON pointers.
    pub probes: Vec<String>,
}

pub(super) fn survey(expression: &mut IdedExpr, variables: &'static [Variable]) -> Result<(Reads, Vec<Regex>), String> {
    if matches!(&expression.expr, Expr::Call(call) if ARITHMETIC.contains(&call.func_name.as_str())) {
        return Err(NOT_BOOLEAN.into());
    }
    let mut survey = Survey { variables, ..Survey::default() };
    survey.read(expression)?;
    Ok((survey.reads, survey.regexes))
}

/// Where a value comes from, when that is a variable or a part of one.
#[derive(Clone)]
struct Origin {
    variable: Variable,
    path: Vec<Step>,
}

#[derive(Default)]
struct Survey {
    variables: &'static [Variable],
    reads: Reads,
    regexes: Vec<Regex>,
    /// The variables of the enclosing macros, innermost last.
    locals: Vec<(String, Option<Origin>)>,
    depth: u16,
}

impl Survey {
    /// Visits an expression whose whole value is used.
    fn read(&mut self, expression: &mut IdedExpr) -> Result<Option<Origin>, String> {
        let origin = self.visit(expression)?;
        self.note(origin.as_ref(), false)?;
        Ok(origin)
    }

    fn note(&mut self, origin: Option<&Origin>, only_presence: bool) -> Result<(), String> {
        if let Some(Origin { variable: Variable::Steps, path }) = origin {
            self.reads.steps.insert(step::named_by(path)?.into());
            self.reads.paths.push(path.clone());
        }
        let Some(Origin { variable: Variable::Args, path }) = origin else { return Ok(()) };
        match path.as_slice() {
            [Step::Key(name)] if only_presence => _ = self.reads.presences.insert(name.clone()),
            [Step::Key(name), ..] => _ = self.reads.values.insert(name.clone()),
            _ => self.reads.whole_arguments = true,
        }
        if !self.reads.paths.contains(path) {
            self.reads.paths.push(path.clone());
        }
        Ok(())
    }

    fn visit(&mut self, expression: &mut IdedExpr) -> Result<Option<Origin>, String> {
        self.depth += 1;
        if self.depth > MAX_TREE_DEPTH {
            return Err(TOO_DEEP.into());
        }
        let origin = match &mut expression.expr {
            Expr::Literal(_) => None,
            Expr::Ident(name) => self.identifier(name)?,
            Expr::Select(select) if select.test => self.presence(&mut select.operand, &select.field)?,
            Expr::Select(select) => descend(self.visit(&mut select.operand)?, Step::Key(select.field.clone()))?,
            Expr::Call(call) => self.call(call)?,
            Expr::Comprehension(comprehension) => self.comprehension(comprehension)?,
            Expr::List(list) => self.read_all(&mut list.elements)?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.read_all([&mut entry.key, &mut entry.value])?;
                    }
                }
                None
            }
            Expr::Struct(_) | Expr::Unspecified => return Err("there are no message types here".into()),
        };
        self.depth -= 1;
        Ok(origin)
    }

    fn read_all<'e>(&mut self, parts: impl IntoIterator<Item = &'e mut IdedExpr>) -> Result<Option<Origin>, String> {
        parts.into_iter().try_for_each(|part| self.read(part).map(drop)).map(|()| None)
    }

    fn identifier(&mut self, name: &str) -> Result<Option<Origin>, String> {
        if let Some((_, origin)) = self.locals.iter().rfind(|(local, _)| local == name) {
            return Ok(origin.clone());
        }
        if let Some(variable) = self.variables.iter().copied().find(|variable| variable.name() == name) {
            self.reads.variables.insert(variable);
            return Ok(Some(Origin { variable, path: Vec::new() }));
        }
        if LANGUAGE.types().find_type(name).is_some() {
            return Ok(None);
        }
        let names: Vec<_> = self.variables.iter().map(|variable| variable.name()).collect();
        Err(format!("there is no variable `{name}`; use {}", names.join(", ")))
    }

    fn presence(&mut self, container: &mut IdedExpr, key: &str) -> Result<Option<Origin>, String> {
        let member = descend(self.visit(container)?, Step::Key(key.into()))?;
        self.note(member.as_ref(), true)?;
        Ok(None)
    }

    fn call(&mut self, call: &mut CallExpr) -> Result<Option<Origin>, String> {
        let name = call.func_name.as_str();
        let is_of_step = self.variables == Variable::OF_STEPS;
        match (name, call.args.as_mut_slice()) {
            (INDEX, [container, index]) => {
                self.read(index)?;
                let step = string_literal(index).map_or(Step::Each, |key| Step::Key(key.into()));
                descend(self.visit(container)?, step)
            }
            (IN, [key, container]) if let Some(key) = string_literal(key) => self.presence(container, key),
            (EQUALS | NOT_EQUALS | IN, [left, right]) => {
                let origins = (self.read(left)?, self.read(right)?);
                refuse_impossible_choice(origins.0, right)?;
                refuse_impossible_choice(origins.1, left)?;
                if is_of_step && name != IN {
                    call.func_name = if name == EQUALS { SAME } else { DIFFERS }.into();
                }
                Ok(None)
            }
            ("exists", [path]) if is_of_step && call.target.is_none() => {
                let pointer = self.read(path)?.and_then(|_| step::pointer(path));
                let pointer =
                    pointer.filter(|pointer| pointer.split('/').nth(1).is_some_and(|root| !self.is_local(root)));
                path.expr = Expr::Literal(LiteralValue::UInt((self.reads.probes.len() as u64).into()));
                self.reads.probes.push(pointer.ok_or("exists takes a path, as in exists(event.data.items[0].id)")?);
                call.func_name = EXISTS.into();
                Ok(None)
            }
            ("matches", _) => self.matches(call),
            _ => {
                refuse_unknown_function(name, call.target.iter().count() + call.args.len())?;
                self.read_all(call.target.as_deref_mut().into_iter().chain(&mut call.args))
            }
        }
    }

    fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|(local, _)| local == name)
    }

    fn matches(&mut self, call: &mut CallExpr) -> Result<Option<Origin>, String> {
        call.args.splice(0..0, call.target.take().map(|target| *target));
        let [text, pattern] = call.args.as_mut_slice() else {
            return Err("write matches as text.matches(\"pattern\")".into());
        };
        self.read(text)?;
        let source = string_literal(pattern).ok_or("the pattern of matches must be a string in quotes")?;
        let regex = Regex::new(source).map_err(|error| error.to_string())?;
        pattern.expr = Expr::Literal(LiteralValue::UInt((self.regexes.len() as u64).into()));
        call.func_name = MATCHES_COMPILED.into();
        self.regexes.push(regex);
        Ok(None)
    }

    fn comprehension(&mut self, comprehension: &mut ComprehensionExpr) -> Result<Option<Origin>, String> {
        let ComprehensionExpr { iter_range, iter_var, accu_var, accu_init, loop_cond, loop_step, result, .. } =
            comprehension;
        let item = descend(self.read(iter_range)?, Step::Each)?;
        self.read(accu_init)?;
        let outer = self.locals.len();
        self.locals.extend([(accu_var.clone(), None), (iter_var.clone(), item)]);
        self.read_all([loop_cond, loop_step, result])?;
        self.locals.truncate(outer);
        Ok(None)
    }
}

fn descend(origin: Option<Origin>, step: Step) -> Result<Option<Origin>, String> {
    let Some(mut origin) = origin else { return Ok(None) };
    if let (Step::Key(key), Some(fields)) = (&step, origin.variable.fields()) {
        let variable = origin.variable.name();
        if fields.is_empty() || !origin.path.is_empty() {
            return Err(format!("there is no field `{key}` in `{variable}`"));
        }
        if !fields.contains(&key.as_str()) {
            return Err(format!("there is no field `{key}` in `{variable}`; use {}", fields.join(", ")));
        }
    }
    origin.path.push(step);
    Ok(Some(origin))
}

fn refuse_unknown_function(name: &str, operands: usize) -> Result<(), String> {
    if ARITHMETIC.contains(&name) || COMPARISONS.contains(&name) || LOGIC.contains(&name) {
        return Ok(());
    }
    let function = LANGUAGE.function(name).ok_or_else(|| format!("there is no function `{name}`"))?;
    let fits = function.overloads().any(|overload| overload.arg_types().len() == operands);
    if fits { Ok(()) } else { Err(format!("`{name}` is given the wrong number of arguments")) }
}

/// A deny with `tool.class == "destrutive"` would never fire, and nobody would notice.
fn refuse_impossible_choice(origin: Option<Origin>, compared_with: &IdedExpr) -> Result<(), String> {
    let Some(Origin { variable, path }) = origin else { return Ok(()) };
    let [Step::Key(field)] = path.as_slice() else { return Ok(()) };
    let Some(choices) = variable.choices(field) else { return Ok(()) };
    let candidates = match &compared_with.expr {
        Expr::List(list) => list.elements.as_slice(),
        _ => std::slice::from_ref(compared_with),
    };
    match candidates.iter().filter_map(string_literal).find(|text| !choices.contains(text)) {
        Some(text) => Err(format!("{}.{field} is never {text:?}; it is one of {choices:?}", variable.name())),
        None => Ok(()),
    }
}

fn string_literal(expression: &IdedExpr) -> Option<&str> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}
