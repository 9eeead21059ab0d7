//! A tool's definition as its server sent it: what Gatehouse checks of it, lists of it, and compiles from it.

use std::sync::OnceLock;

use jsonschema::{Draft, Validator};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{LiveTool, ToolClass};
use crate::json::Object;
use crate::protocol::headers::Mirrors;
use crate::protocol::{Revision, tool_for};
use crate::safeguards::{Finding, Label, ScreeningMode, screen};

const MAX_NAME_BYTES: usize = 256;
const MAX_ERRORS_SHOWN: usize = 5;
const OPTIONAL_MEMBERS: [&str; 6] = ["title", "description", "annotations", "outputSchema", "icons", "_meta"];

/// The members that clients' SDKs check. One that is wrong makes them reject the whole list, with every
/// other server's tools in it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    pub name: String,
    input_schema: SchemaOutline,
    annotations: Option<Annotations>,
    #[serde(rename = "description")]
    _description: Option<String>,
    #[serde(rename = "title")]
    _title: Option<String>,
    #[serde(rename = "outputSchema")]
    _output_schema: Option<SchemaOutline>,
    #[serde(rename = "_meta")]
    _meta: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct SchemaOutline {
    #[serde(rename = "type")]
    kind: Option<Value>,
    #[serde(default, rename = "properties")]
    _properties: Map<String, Value>,
    #[serde(default, rename = "required")]
    _required: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Annotations {
    read_only_hint: Option<bool>,
    destructive_hint: Option<bool>,
    #[serde(rename = "idempotentHint")]
    _idempotent_hint: Option<bool>,
    open_world_hint: Option<bool>,
}

impl Outline {
    pub fn read(definition: &str) -> Result<Self, String> {
        let outline: Self = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(definition))
            .map_err(|cause| cause.to_string())?;
        if outline.name.is_empty() || outline.name.len() > MAX_NAME_BYTES || outline.name.contains(char::is_control) {
            return Err(format!("its name is empty, longer than {MAX_NAME_BYTES} bytes, or holds a control character"));
        }
        if outline.input_schema.kind.as_ref().and_then(Value::as_str) != Some("object") {
            return Err("its inputSchema lacks \"type\": \"object\"".into());
        }
        Ok(outline)
    }

    pub fn proposed_class(&self) -> ToolClass {
        let hints = self.annotations.as_ref();
        ToolClass::proposed(
            hints.and_then(|hints| hints.read_only_hint),
            hints.and_then(|hints| hints.destructive_hint),
        )
    }
}

/// Made on first use, and kept across snapshots while the tool stays the same.
#[derive(Default)]
pub struct Definition {
    schema: OnceLock<Result<Schema, String>>,
    pub forecast: crate::costs::Forecast,
    findings: OnceLock<Vec<Finding>>,
    proposed_labels: OnceLock<Vec<Label>>,
    modern_listing: OnceLock<String>,
    legacy_listing: OnceLock<String>,
}

pub struct Schema {
    validator: Validator,
    pub mirrors: Mirrors,
}

impl LiveTool {
    /// Its entry in `tools/list`.
    pub(crate) fn listing(&self, revision: Revision) -> &str {
        let listing =
            if revision.is_modern() { &self.definition.modern_listing } else { &self.definition.legacy_listing };
        listing.get_or_init(|| {
            let mut tool = Object::parse(&self.row.definition).unwrap_or_default();
            tool.write("name", &self.row.exposed_name);
            for member in OPTIONAL_MEMBERS {
                if tool.get(member).is_some_and(|value| value.get() == "null") {
                    tool.remove(member);
                }
            }
            tool_for(revision, tool)
        })
    }

    /// What screening finds in the accepted definition.
    pub(crate) fn findings(&self) -> &[Finding] {
        self.definition.findings.get_or_init(|| screen(&self.row.definition, ScreeningMode::Flag))
    }

    pub(super) fn proposed_labels(&self) -> &[Label] {
        self.definition.proposed_labels.get_or_init(|| {
            let is_open_world =
                Outline::read(&self.row.definition).ok().and_then(|outline| outline.annotations?.open_world_hint);
            Label::proposed(&self.row.name, self.row.proposed_class, is_open_world)
        })
    }

    pub(crate) fn schema(&self) -> Result<&Schema, &String> {
        self.definition.schema.get_or_init(|| Schema::compile(&self.row.definition)).as_ref()
    }
}

impl Schema {
    fn compile(definition: &str) -> Result<Self, String> {
        let schema: Value =
            Object::parse(definition).and_then(|tool| tool.read("inputSchema")).ok_or("it cannot be read")?;
        // `offline`: an upstream must not make us fetch a `$ref`. Formats are the upstream's to judge.
        let options = || jsonschema::options().offline().should_validate_formats(false);
        // Servers older than 2025-11-25 write draft 7 without saying so.
        let validator =
            options().build(&schema).or_else(|cause| options().with_draft(Draft::Draft7).build(&schema).or(Err(cause)));
        Ok(Self { validator: validator.map_err(|cause| cause.to_string())?, mirrors: Mirrors::of(&schema) })
    }

    /// The complaint names fields and never quotes their values.
    pub fn check(&self, arguments: &Value) -> Result<(), String> {
        if self.validator.is_valid(arguments) {
            return Ok(());
        }
        let complaints = self.validator.iter_errors(arguments).take(MAX_ERRORS_SHOWN).map(|error| {
            let place = error.instance_path().to_string();
            let subject = if place.is_empty() {
                "the arguments".into()
            } else {
                format!("\"{}\"", place.trim_start_matches('/'))
            };
            format!("{:.300}", error.masked_with(subject).to_string())
        });
        Err(complaints.collect::<Vec<_>>().join("; "))
    }
}
