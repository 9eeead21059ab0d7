//! A definition as its server sent it: what Gatehouse lists of it, and compiles from it.

use std::sync::OnceLock;

use jsonschema::{Draft, Validator};
use serde_json::{Map, Value, json};

use super::outline::{Outline, PromptArgument};
use super::{LiveTool, OfferKind, ToolClass};
use crate::json::Object;
use crate::protocol::headers::Mirrors;
use crate::protocol::{Revision, tool_for};
use crate::safeguards::{Finding, Label, ScreeningMode, screen};

const MAX_ERRORS_SHOWN: usize = 5;
const OPTIONAL_MEMBERS: [&str; 9] =
    ["title", "description", "annotations", "outputSchema", "icons", "_meta", "arguments", "mimeType", "size"];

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
    /// Its entry in a list.
    pub(crate) fn listing(&self, revision: Revision) -> &str {
        let listing =
            if revision.is_modern() { &self.definition.modern_listing } else { &self.definition.legacy_listing };
        listing.get_or_init(|| self.listing_as(&self.row.exposed_name, revision))
    }

    pub(crate) fn listing_as(&self, name: &str, revision: Revision) -> String {
        let mut tool = Object::parse(&self.row.definition).unwrap_or_default();
        tool.write(self.row.kind.key(), &name);
        for member in OPTIONAL_MEMBERS {
            if tool.get(member).is_some_and(|value| value.get() == "null") {
                tool.remove(member);
            }
        }
        tool_for(revision, tool)
    }

    /// What screening finds in the accepted definition.
    pub(crate) fn findings(&self) -> &[Finding] {
        self.definition.findings.get_or_init(|| screen(&self.row.definition, ScreeningMode::Flag))
    }

    pub(super) fn proposed_labels(&self) -> &[Label] {
        self.definition.proposed_labels.get_or_init(|| {
            let row = &self.row;
            // The rest of a URI is the caller's to choose, and must not choose its labels.
            if row.kind.has_uri() {
                return Label::proposed(row.name.split(':').next().unwrap_or_default(), ToolClass::Read, None);
            }
            let is_open_world = Outline::read(row.kind, &row.definition).ok().and_then(|outline| outline.is_open_world);
            Label::proposed(&row.name, row.proposed_class, is_open_world)
        })
    }

    /// `None` for a resource or a template, which take no arguments.
    pub(crate) fn schema(&self) -> Option<Result<&Schema, &String>> {
        let compile = || {
            let definition = Object::parse(&self.row.definition).ok_or("it cannot be read")?;
            Schema::compile(&match self.row.kind {
                OfferKind::Tool => definition.read("inputSchema").ok_or("it cannot be read")?,
                _ => prompt_schema(&definition),
            })
        };
        (!self.row.kind.has_uri()).then(|| self.definition.schema.get_or_init(compile).as_ref())
    }
}

/// A prompt's list of arguments, as a JSON Schema.
pub fn prompt_schema(prompt: &Object) -> Value {
    let arguments: Vec<PromptArgument> = prompt.read("arguments").unwrap_or_default();
    let property = |argument: &PromptArgument| match &argument.description {
        Some(description) => json!({"type": "string", "description": description}),
        None => json!({"type": "string"}),
    };
    let properties: Map<_, _> = arguments.iter().map(|argument| (argument.name.clone(), property(argument))).collect();
    let required: std::collections::BTreeSet<_> =
        arguments.iter().filter(|argument| argument.required == Some(true)).map(|argument| &argument.name).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

impl Schema {
    fn compile(schema: &Value) -> Result<Self, String> {
        // `offline`: an upstream must not make us fetch a `$ref`. Formats are the upstream's to judge.
        let options = || jsonschema::options().offline().should_validate_formats(false);
        // Servers older than 2025-11-25 write draft 7 without saying so.
        let validator =
            options().build(schema).or_else(|cause| options().with_draft(Draft::Draft7).build(schema).or(Err(cause)));
        Ok(Self { validator: validator.map_err(|cause| cause.to_string())?, mirrors: Mirrors::of(schema)? })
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
