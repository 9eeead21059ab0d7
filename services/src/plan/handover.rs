//! The schema of what one step hands to another.

use std::sync::Arc;

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::{Map, Value};

use super::problem::Problems;

const MAX_ERRORS_SHOWN: usize = 5;
const MAX_DEPTH: usize = 32;
/// A few references to references can stand for a schema of any size.
const MAX_EXPANDED_BYTES: usize = 128 * 1024;
const ANNOTATIONS: [&str; 5] = ["title", "description", "default", "examples", "$comment"];
/// Any other keyword is refused: a validator would pass over a misspelled one in silence.
const ASSERTIONS: [&str; 18] = [
    "type",
    "enum",
    "const",
    "required",
    "minProperties",
    "maxProperties",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minLength",
    "maxLength",
    "pattern",
    "format",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
];

#[derive(Clone, Debug)]
pub struct Handover {
    schema: Value,
    validator: Arc<Validator>,
}

impl Handover {
    /// Self-contained: each `$ref` is replaced by what it names.
    pub fn schema(&self) -> &Value {
        &self.schema
    }

    /// The complaint names fields and never quotes their values.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let complaints = self.validator.iter_errors(value).take(MAX_ERRORS_SHOWN).map(|error| {
            let complaint = error.masked_with("the value").to_string();
            match error.instance_path().to_string().strip_prefix('/') {
                Some(field) => format!("\"{field:.100}\": {complaint:.300}"),
                None => format!("{complaint:.300}"),
            }
        });
        let complaints: Vec<_> = complaints.collect();
        if complaints.is_empty() { Ok(()) } else { Err(complaints.join("; ")) }
    }

    /// Why the path leads nowhere in a value that has only what the schema lists. `None` in it is any item.
    pub(super) fn objection_to_reading(&self, path: &[Option<&str>]) -> Option<String> {
        let mut schema = &self.schema;
        for part in path {
            let Some(field) = *part else {
                schema = schema.get("items")?;
                continue;
            };
            let listed = schema.get("properties")?.as_object().filter(|listed| !listed.is_empty())?;
            schema = match listed.get(field) {
                Some(inner) => inner,
                None if may_have_unlisted(schema, field) => return None,
                None => {
                    let names: Vec<&str> = listed.keys().map(String::as_str).collect();
                    return Some(format!("has no field `{field}`; use {}", names.join(", ")));
                }
            };
        }
        None
    }

    pub(super) fn compile(
        written: &Value,
        key: &str,
        named: &Map<String, Value>,
        problems: &mut Problems,
    ) -> Option<Self> {
        let mut expansion = Expansion { named, open: Vec::new(), bytes: 0, faults: Vec::new() };
        let schema = expansion.schema(written, key, Root { schema: written, key });
        if expansion.bytes > MAX_EXPANDED_BYTES {
            problems.add(key, "is too large or too deeply nested once its references are expanded");
            return None;
        }
        if !expansion.faults.is_empty() {
            expansion.faults.into_iter().for_each(|(key, message)| problems.add(key, message));
            return None;
        }
        let options = jsonschema::options()
            .offline()
            .with_draft(Draft::Draft202012)
            .should_validate_formats(true)
            .with_pattern_options(PatternOptions::regex());
        match options.build(&schema) {
            Ok(validator) => Some(Self { schema, validator: Arc::new(validator) }),
            Err(error) => {
                let place = error.instance_path().to_string().replace('/', ".");
                problems.add(format!("{key}{place}"), format!("is not a valid schema: {error}"));
                None
            }
        }
    }
}

/// A schema that says nothing of further fields counts as having none: few authors close theirs.
fn may_have_unlisted(schema: &Value, field: &str) -> bool {
    let required = schema.get("required").and_then(Value::as_array);
    required.is_some_and(|names| names.iter().any(|name| name.as_str() == Some(field)))
        || schema.get("additionalProperties").is_some_and(|more| more.as_bool() != Some(false))
        || schema.get("anyOf").or(schema.get("allOf")).is_some()
}

/// The schema within which `#/$defs/Name` is looked up.
#[derive(Clone, Copy)]
struct Root<'a> {
    schema: &'a Value,
    key: &'a str,
}

struct Expansion<'a> {
    named: &'a Map<String, Value>,
    /// The keys of the schemas that are being expanded, outermost first.
    open: Vec<String>,
    bytes: usize,
    faults: Vec<(String, String)>,
}

impl Expansion<'_> {
    fn schema(&mut self, written: &Value, key: &str, root: Root) -> Value {
        self.bytes += if self.open.len() < MAX_DEPTH { "{\"\":},".len() } else { MAX_EXPANDED_BYTES };
        let keywords = match written {
            _ if self.bytes > MAX_EXPANDED_BYTES => return Value::Null,
            Value::Bool(_) => return written.clone(),
            Value::Object(keywords) => keywords,
            _ => return self.fault(key, "expected a schema, such as {type: string}"),
        };
        self.open.push(key.into());
        let mut expanded = Map::new();
        for (keyword, value) in keywords {
            if !["$ref", "$defs", "$schema"].contains(&keyword.as_str()) {
                expanded.insert(keyword.clone(), self.keyword(keyword, value, &format!("{key}.{keyword}"), root));
            }
        }
        let target = keywords.get("$ref").map(|reference| self.follow(reference, &format!("{key}.$ref"), root));
        self.open.pop();

        let is_only_annotated = expanded.keys().all(|keyword| ANNOTATIONS.contains(&keyword.as_str()));
        match target {
            None => {}
            Some(Value::Object(target)) if is_only_annotated => expanded = target.into_iter().chain(expanded).collect(),
            Some(target) => _ = expanded.insert("allOf".into(), Value::Array(vec![target])),
        }
        Value::Object(expanded)
    }

    fn keyword(&mut self, keyword: &str, value: &Value, key: &str, root: Root) -> Value {
        match (keyword, value) {
            ("items" | "additionalProperties", _) => self.schema(value, key, root),
            ("properties", Value::Object(properties)) => {
                self.bytes += properties.keys().map(String::len).sum::<usize>();
                let expand = |(name, schema): (&String, &Value)| {
                    (name.clone(), self.schema(schema, &format!("{key}.{name}"), root))
                };
                Value::Object(properties.iter().map(expand).collect())
            }
            ("anyOf", Value::Array(choices)) => {
                let expand = |(index, schema)| self.schema(schema, &format!("{key}[{index}]"), root);
                Value::Array(choices.iter().enumerate().map(expand).collect())
            }
            ("properties", _) => self.fault(key, "expected entries of the form `name: schema`"),
            ("anyOf", _) => self.fault(key, "expected a list of schemas"),
            _ if ASSERTIONS.contains(&keyword) || ANNOTATIONS.contains(&keyword) => {
                self.bytes += value.to_string().len();
                value.clone()
            }
            _ => self.fault(key, "is not among the JSON Schema keywords that a plan may use"),
        }
    }

    fn follow(&mut self, reference: &Value, key: &str, root: Root) -> Value {
        let (named, reference) = (self.named, reference.as_str().unwrap_or_default());
        let (target, target_key, is_named) = if let Some(name) = reference.strip_prefix("#/schemas/") {
            (named.get(name), format!("schemas.{name}"), true)
        } else if let Some(name) = reference.strip_prefix("#/$defs/") {
            (root.schema.get("$defs").and_then(|all| all.get(name)), format!("{}.$defs.{name}", root.key), false)
        } else {
            return self.fault(key, "expected \"#/schemas/Name\" or \"#/$defs/Name\", in quotes");
        };
        match target {
            None => self.fault(key, format!("there is no schema {reference}")),
            Some(_) if self.open.contains(&target_key) => self.fault(key, "a schema cannot contain itself"),
            Some(schema) if is_named => self.schema(schema, &target_key, Root { schema, key: &target_key }),
            Some(schema) => self.schema(schema, &target_key, root),
        }
    }

    fn fault(&mut self, key: &str, message: impl Into<String>) -> Value {
        self.bytes += key.len();
        self.faults.push((key.into(), message.into()));
        Value::Null
    }
}
