//! The members of a definition that clients' SDKs check. One that is wrong makes them reject the whole list,
//! with every other server's entries in it.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{OfferKind, ToolClass};
use crate::json::Object;
use crate::protocol::headers::Mirrors;
use crate::protocol::uri;

const MAX_NAME_BYTES: usize = 256;
/// PostgreSQL cannot index much more.
const MAX_TEMPLATE_BYTES: usize = 2048;

pub struct Outline {
    pub kind: OfferKind,
    /// A name, a URI or a template: whichever it is asked for by.
    pub name: String,
    pub proposed_class: ToolClass,
    pub is_open_world: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shape {
    name: String,
    input_schema: Option<SchemaShape>,
    annotations: Option<Annotations>,
    #[serde(rename = "description")]
    _description: Option<String>,
    #[serde(rename = "title")]
    _title: Option<String>,
    #[serde(rename = "outputSchema")]
    _output_schema: Option<SchemaShape>,
    #[serde(rename = "_meta")]
    _meta: Option<Map<String, Value>>,
}

/// What prompts, templates and resources have beside.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OtherShape {
    uri: Option<String>,
    uri_template: Option<String>,
    #[serde(rename = "arguments")]
    _arguments: Option<Vec<PromptArgument>>,
    #[serde(rename = "mimeType")]
    _mime_type: Option<String>,
    #[serde(rename = "size")]
    _size: Option<f64>,
}

#[derive(Deserialize)]
pub struct PromptArgument {
    pub name: String,
    pub description: Option<String>,
    pub required: Option<bool>,
}

#[derive(Deserialize)]
struct SchemaShape {
    #[serde(rename = "type")]
    kind: Option<Value>,
    #[serde(default, rename = "properties")]
    _properties: Map<String, Value>,
    #[serde(default, rename = "required")]
    _required: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Annotations {
    read_only_hint: Option<bool>,
    destructive_hint: Option<bool>,
    #[serde(rename = "idempotentHint")]
    _idempotent_hint: Option<bool>,
    open_world_hint: Option<bool>,
}

impl Outline {
    pub fn read(kind: OfferKind, definition: &str) -> Result<Self, String> {
        let shape: Shape = shaped(definition)?;
        let other = || shaped::<OtherShape>(definition);
        let read = |name| Self { kind, name, proposed_class: ToolClass::Read, is_open_world: None };
        match kind {
            OfferKind::Tool => Self::of_tool(shape, definition),
            OfferKind::Prompt => other().and(checked(shape.name, MAX_NAME_BYTES)).map(read),
            OfferKind::ResourceTemplate => {
                checked(other()?.uri_template.unwrap_or_default(), MAX_TEMPLATE_BYTES).map(read)
            }
            OfferKind::Resource => {
                let uri = other()?.uri.unwrap_or_default();
                uri::check(&uri).map_err(|problem| format!("its URI {problem}")).map(|()| read(uri))
            }
        }
    }

    fn of_tool(shape: Shape, definition: &str) -> Result<Self, String> {
        let name = checked(shape.name, MAX_NAME_BYTES)?;
        if shape.input_schema.and_then(|schema| schema.kind).is_none_or(|kind| kind != "object") {
            return Err("its inputSchema lacks \"type\": \"object\"".into());
        }
        if definition.contains("x-mcp-header") {
            Mirrors::of(&Object::parse(definition).and_then(|tool| tool.read("inputSchema")).unwrap_or_default())?;
        }
        let hints = shape.annotations.unwrap_or_default();
        let proposed_class = ToolClass::proposed(hints.read_only_hint, hints.destructive_hint);
        Ok(Self { kind: OfferKind::Tool, name, proposed_class, is_open_world: hints.open_world_hint })
    }
}

fn shaped<T: DeserializeOwned>(definition: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(definition))
        .map_err(|cause| cause.to_string())
}

fn checked(name: String, most_bytes: usize) -> Result<String, String> {
    if name.is_empty() || name.len() > most_bytes || name.contains(char::is_control) {
        return Err(format!("its name is empty, longer than {most_bytes} bytes, or holds a control character"));
    }
    Ok(name)
}
