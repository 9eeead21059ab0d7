//! The variables that an expression sees. They borrow their strings, and hold only what it reads.

use std::collections::HashMap;

use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt};
use cel::common::value::Val;
use jiff::Timestamp;
use serde_json::{Number, Value};

use super::survey::Reads;
use crate::json::FIRST_SPARSE_FLOAT;
use crate::policy::call::Setting;
use crate::policy::{Arguments, Principal};

type CelValue<'a> = Box<dyn Val + 'a>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Variable {
    Args,
    Tool,
    Caller,
    Environment,
    Now,
    Event,
    Steps,
}

impl Variable {
    pub const OF_RULES: &[Self] = &[Self::Args, Self::Tool, Self::Caller, Self::Environment, Self::Now];
    pub const OF_STEPS: &[Self] = &[Self::Event, Self::Steps];

    pub fn name(self) -> &'static str {
        match self {
            Self::Args => "args",
            Self::Tool => "tool",
            Self::Caller => "caller",
            Self::Environment => "environment",
            Self::Now => "now",
            Self::Event => "event",
            Self::Steps => "steps",
        }
    }

    /// `None` if any field may be there.
    pub fn fields(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Args | Self::Event | Self::Steps => None,
            Self::Tool => Some(&["name", "connection", "class"]),
            Self::Caller => Some(&["name", "kind", "role"]),
            Self::Environment | Self::Now => Some(&[]),
        }
    }

    /// The values that a field can have, if they are few.
    pub fn choices(self, field: &str) -> Option<&'static [&'static str]> {
        match (self, field) {
            (Self::Tool, "class") => Some(&["read", "write", "destructive"]),
            (Self::Caller, "kind") => Some(&["agent", "user", "key", "step"]),
            (Self::Caller, "role") => Some(&["viewer", "analyst", "operator", "admin", ""]),
            _ => None,
        }
    }
}

pub(super) fn of<'a>(
    variable: Variable,
    reads: &'a Reads,
    setting: &Setting<'a>,
    call: Option<(&'a Arguments, Timestamp)>,
) -> Option<CelValue<'a>> {
    let Setting { principal, tool, environment } = *setting;
    Some(match variable {
        Variable::Args => arguments(reads, call?.0.value()),
        Variable::Tool => map([
            ("name", string(tool.name)),
            ("connection", string(tool.connection)),
            ("class", string(tool.class.to_string())),
        ]),
        Variable::Caller => {
            let (name, kind, role) = match principal {
                Principal::Agent { name, .. } => (name, "agent", String::new()),
                Principal::Step { name } => (name, "step", String::new()),
                Principal::Person { user: Some(_), name, role } => (name, "user", role.to_string()),
                Principal::Person { user: None, name, role } => (name, "key", role.to_string()),
            };
            map([("name", string(name)), ("kind", string(kind)), ("role", string(role))])
        }
        Variable::Event | Variable::Steps => return None,
        Variable::Environment => string(environment),
        // By way of text, so that this crate need not depend on the library's own time type.
        Variable::Now => Box::<dyn Val>::try_from(cel::Value::Timestamp(call?.1.to_string().parse().ok()?)).ok()?,
    })
}

fn arguments<'a>(reads: &'a Reads, sent: &'a Value) -> CelValue<'a> {
    if reads.whole_arguments {
        return convert(sent);
    }
    let tested = reads.presences.difference(&reads.values).filter(|name| sent.get(name).is_some());
    let read = reads.values.iter().filter_map(|name| Some((name.as_str(), convert(sent.get(name)?))));
    map(read.chain(tested.map(|name| (name.as_str(), convert(&Value::Null)))))
}

pub(super) fn convert(value: &Value) -> CelValue<'_> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(boolean) => Box::new(CelBool::from(*boolean)),
        Value::Number(sent) => number(sent),
        Value::String(text) => string(text.as_str()),
        Value::Array(items) => Box::new(CelList::from(items.iter().map(convert).collect::<Vec<_>>())),
        Value::Object(members) => map(members.iter().map(|(key, member)| (key.as_str(), convert(member)))),
    }
}

fn number<'a>(sent: &Number) -> CelValue<'a> {
    let float = sent.as_f64().unwrap_or_default();
    // CEL compares an integer with a double by rounding the integer, so a double this large goes in as an integer.
    let integer = sent.as_i128().or((float.abs() >= FIRST_SPARSE_FLOAT).then_some(float as i128));
    match integer.map(|integer| (i64::try_from(integer), u64::try_from(integer))) {
        Some((Ok(signed), _)) => Box::new(CelInt::from(signed)),
        Some((_, Ok(unsigned))) => Box::new(CelUInt::from(unsigned)),
        _ => Box::new(CelDouble::from(float)),
    }
}

fn string<'a>(text: impl Into<CelString<'a>>) -> CelValue<'a> {
    Box::new(text.into())
}

fn map<'a>(members: impl IntoIterator<Item = (&'a str, CelValue<'a>)>) -> CelValue<'a> {
    let members: HashMap<_, _> = members.into_iter().map(|(key, value)| (CelMapKey::from(key), value)).collect();
    Box::new(CelMap::from(members))
}
