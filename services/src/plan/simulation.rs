//! The scripted answers of the `simulated` provider, with their `{{path}}` placeholders.

use serde_json::{Map, Value};

use super::problem::Problems;
use super::spec::ResponseSpec;

const ROOTS: [&str; 3] = ["event", "input", "lastToolResult"];

#[derive(Clone, Debug)]
pub struct SimulatedResponse {
    spec: ResponseSpec,
    /// Its step answers in JSON, so what goes between quotes in the text is escaped.
    is_json: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rendered {
    pub text: String,
    /// The server, the tool and the arguments.
    pub tool_calls: Vec<(String, String, Value)>,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

enum Piece<'a> {
    Literal(&'a str),
    Path(&'a str),
}

impl SimulatedResponse {
    /// `context` holds `event`, `input` and `lastToolResult`. A placeholder that finds nothing is an error.
    pub fn render(&self, context: &Value) -> Result<Rendered, String> {
        let ResponseSpec { text, tool_calls, usage } = &self.spec;
        let tool_calls = tool_calls
            .iter()
            .map(|call| Ok((call.server.clone(), call.tool.clone(), fill_members(&call.args, context)?)))
            .collect::<Result<_, String>>()?;
        let text = fill_text(text, context, self.is_json)?;
        Ok(Rendered { text, tool_calls, input_tokens: usage.input_tokens, output_tokens: usage.output_tokens })
    }

    pub(super) fn compile_all(specs: &[ResponseSpec], is_json: bool, step: &str, problems: &mut Problems) -> Vec<Self> {
        for (index, spec) in specs.iter().enumerate() {
            let key = format!("{step}.simulation.responses[{index}]");
            check_roots(&spec.text, &format!("{key}.text"), problems);
            for (index, call) in spec.tool_calls.iter().enumerate() {
                let arguments = Value::Object(call.args.clone()).to_string();
                check_roots(&arguments, &format!("{key}.toolCalls[{index}].args"), problems);
            }
        }
        specs.iter().map(|spec| Self { spec: spec.clone(), is_json }).collect()
    }
}

fn check_roots(text: &str, key: &str, problems: &mut Problems) {
    for piece in pieces(text) {
        if let Piece::Path(path) = piece
            && !segments(path).next().is_some_and(|root| ROOTS.contains(&root))
        {
            problems.add(key, format!("{{{{{path}}}}} must start with one of {}", ROOTS.join(", ")));
        }
    }
}

fn fill_members(members: &Map<String, Value>, context: &Value) -> Result<Value, String> {
    let filled = members.iter().map(|(name, member)| Ok((name.clone(), fill(member, context)?)));
    filled.collect::<Result<_, String>>().map(Value::Object)
}

fn fill(template: &Value, context: &Value) -> Result<Value, String> {
    match template {
        Value::String(text) => match pieces(text).as_slice() {
            [Piece::Path(path)] => look_up(path, context).cloned(),
            _ => fill_text(text, context, false).map(Value::String),
        },
        Value::Array(items) => items.iter().map(|item| fill(item, context)).collect(),
        Value::Object(members) => fill_members(members, context),
        _ => Ok(template.clone()),
    }
}

fn fill_text(template: &str, context: &Value, is_json: bool) -> Result<String, String> {
    let (mut text, mut is_quoted) = (String::new(), false);
    for piece in pieces(template) {
        match piece {
            Piece::Literal(literal) => {
                is_quoted ^= literal.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1;
                text.push_str(literal);
            }
            Piece::Path(path) => {
                let value = look_up(path, context)?;
                let plain = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                text.push_str(&if is_json && is_quoted { escaped(plain) } else { plain });
            }
        }
    }
    Ok(text)
}

fn escaped(text: String) -> String {
    let quoted = Value::String(text).to_string();
    quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or_default().into()
}

/// Braces around anything but a path are literal, as they are in JSON.
fn pieces(text: &str) -> Vec<Piece<'_>> {
    let is_path = |path: &str| !path.is_empty() && path.chars().all(|it| it.is_alphanumeric() || "_-.[]".contains(it));
    let mut pieces = Vec::new();
    for chunk in text.split_inclusive("}}") {
        match chunk.strip_suffix("}}").and_then(|open| open.rsplit_once("{{")) {
            Some((before, path)) if is_path(path.trim()) => {
                pieces.extend((!before.is_empty()).then_some(Piece::Literal(before)));
                pieces.push(Piece::Path(path.trim()));
            }
            _ => pieces.push(Piece::Literal(chunk)),
        }
    }
    pieces
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split(['.', '[', ']']).filter(|segment| !segment.is_empty())
}

fn look_up<'a>(path: &str, context: &'a Value) -> Result<&'a Value, String> {
    let descend = |value: &'a Value, segment: &str| match value {
        Value::Array(items) => items.get(segment.parse::<usize>().ok()?),
        _ => value.get(segment),
    };
    segments(path).try_fold(context, descend).ok_or_else(|| format!("the placeholder {{{{{path}}}}} has no value"))
}
