//! Turns a JSON Schema into one that vendors accept. The real one is still enforced here, on what the model writes.

use serde_json::{Map, Value, json};

/// Keywords that hold no schema, and narrow a value in ways that constrained decoding may not support.
const BOUNDS: &str = "format pattern minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf \
                      minItems maxItems uniqueItems minContains maxContains minProperties maxProperties";
const NOTES: &str = "title description default examples deprecated readOnly writeOnly contentEncoding contentMediaType";
const OTHER_PLAIN: &str = "type enum const required dependentRequired $ref $anchor";
const HOLDS_SCHEMA: &str = "items additionalProperties unevaluatedItems unevaluatedProperties propertyNames contains \
                            not if then else";
const HOLDS_LIST: &str = "allOf anyOf oneOf prefixItems";
const HOLDS_MAP: &str = "properties patternProperties dependentSchemas $defs definitions";

fn is_among(keywords: &str, keyword: &str) -> bool {
    keywords.split(' ').any(|known| known == keyword)
}

/// Vendors want a plain object at the top, so alternatives there become one list of properties.
pub fn for_tool(schema: &Value) -> Value {
    let schema = standard(schema);
    let mut top = schema.as_object().cloned().unwrap_or_default();
    let mut properties = Map::new();
    let mut required = Vec::new();
    let branches = |keyword: &str| schema.get(keyword).and_then(Value::as_array).into_iter().flatten();
    let binding = std::iter::once(&schema).chain(branches("allOf")).map(|part| (part, true));
    for (part, is_binding) in binding.chain(branches("anyOf").chain(branches("oneOf")).map(|part| (part, false))) {
        let target = part.get("$ref").and_then(|target| schema.pointer(target.as_str()?.strip_prefix('#')?));
        for part in std::iter::once(part).chain(target) {
            for (name, property) in part.get("properties").and_then(Value::as_object).into_iter().flatten() {
                let known = properties.entry(name.as_str()).or_insert_with(|| property.clone());
                if !is_binding && *known != *property {
                    *known = json!({"anyOf": [known.take(), property]});
                }
            }
            for name in part.get("required").and_then(Value::as_array).into_iter().flatten() {
                if is_binding && !required.contains(name) {
                    required.push(name.clone());
                }
            }
        }
    }
    top.retain(|keyword, _| !is_among("$ref allOf anyOf oneOf not enum const", keyword));
    top.insert("type".into(), "object".into());
    top.insert("properties".into(), properties.into());
    if !required.is_empty() {
        top.insert("required".into(), required.into());
    }
    top.into()
}

/// Keeps the keywords of draft 2020-12. Property names and literal values are never touched.
fn standard(schema: &Value) -> Value {
    let Value::Object(members) = schema else { return schema.clone() };
    let mut kept = Map::new();
    for (keyword, value) in members {
        let (keyword, value) = match (keyword.as_str(), value) {
            // Forms from older drafts.
            ("items", Value::Array(tuple)) => ("prefixItems", tuple.iter().map(standard).collect()),
            ("required" | "exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => continue,
            (keyword, Value::Array(list)) if is_among(HOLDS_LIST, keyword) => {
                (keyword, list.iter().map(standard).collect())
            }
            (keyword, Value::Object(map)) if is_among(HOLDS_MAP, keyword) => {
                (keyword, Value::Object(map.iter().map(|(name, schema)| (name.clone(), standard(schema))).collect()))
            }
            (keyword, _) if is_among(HOLDS_SCHEMA, keyword) => (keyword, standard(value)),
            (keyword, _) if [BOUNDS, NOTES, OTHER_PLAIN].iter().any(|known| is_among(known, keyword)) => {
                (keyword, value.clone())
            }
            _ => continue,
        };
        kept.insert(keyword.into(), value);
    }
    // OpenAI rejects an array that says nothing of its items.
    if types(schema).contains(&"array") {
        kept.entry("items").or_insert_with(|| json!({}));
    }
    kept.into()
}

fn types(schema: &Value) -> Vec<&str> {
    match schema.get("type") {
        Some(Value::Array(types)) => types.iter().filter_map(Value::as_str).collect(),
        other => other.and_then(Value::as_str).into_iter().collect(),
    }
}

pub struct Output {
    pub schema: Value,
    /// No object in it has an optional property.
    pub requires_everything: bool,
}

/// The shape of an answer, for constrained decoding: closed objects, arrays, scalars and enums, without bounds.
/// `None` if the schema needs more than that.
pub fn for_output(schema: &Value) -> Option<Output> {
    let mut requires_everything = true;
    let shape = shape(&standard(schema), &mut requires_everything)?;
    (types(&shape) == ["object"]).then_some(Output { schema: shape, requires_everything })
}

fn shape(schema: &Value, requires_everything: &mut bool) -> Option<Value> {
    let types = types(schema);
    let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
    let mut kept = Map::new();
    for (keyword, value) in schema.as_object()? {
        let value = match keyword.as_str() {
            "type" | "description" | "required" => value.clone(),
            "enum" if types.len() == 1 && value.as_array()?.iter().all(is_scalar) => value.clone(),
            "items" => shape(value, requires_everything)?,
            "properties" => {
                let properties = value.as_object()?.iter();
                let shapes = properties.map(|(name, schema)| Some((name.clone(), shape(schema, requires_everything)?)));
                Value::Object(shapes.collect::<Option<_>>()?)
            }
            "additionalProperties" if value.as_bool() == Some(false) => continue,
            keyword if is_among(BOUNDS, keyword) || is_among(NOTES, keyword) => continue,
            _ => return None,
        };
        kept.insert(keyword.clone(), value);
    }
    if types.contains(&"object") {
        let properties = kept.get("properties")?.as_object().filter(|properties| !properties.is_empty())?;
        let required = kept.get("required").and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default();
        if !required.iter().all(|name| name.as_str().is_some_and(|name| properties.contains_key(name))) {
            return None;
        }
        *requires_everything &= required.len() == properties.len();
        kept.insert("additionalProperties".into(), false.into());
    }
    (!types.is_empty()).then_some(Value::Object(kept))
}
