//! A tool that has changed, or is new, is held until an admin accepts the very text that they were shown.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::outline::Outline;
use super::{LiveTool, Tool};
use crate::access::{Caller, Right};
use crate::database::rows::tool;
use crate::ids::{OrganizationId, ToolId};
use crate::resource::{Resource, find};
use crate::safeguards::{Finding, ScreeningMode, screen};
use crate::secrets::hex_digest;
use crate::snapshot::Snapshot;
use crate::{Error, Gatehouse, Result, database};

#[derive(Debug, Serialize, ToSchema)]
pub struct ToolDiff {
    /// `connection/tool`
    pub tool: String,
    /// A unified diff of the definition, with invisible characters spelled out.
    pub diff: String,
    /// What screening found in the held version.
    pub findings: Vec<Finding>,
    /// Names this version. Accepting needs it.
    pub sha256: String,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    /// From the diff that was read.
    pub sha256: String,
}

impl Gatehouse {
    pub async fn tool_diff(&self, caller: &Caller, organization: OrganizationId, id: ToolId) -> Result<ToolDiff> {
        let snapshot = self.authorize(caller, organization, Right::ReadConfiguration).await?;
        let tool = find::<Tool>(&snapshot, id.0)?;
        let held = held_version(tool, &snapshot)?;
        let accepted = if tool.row.held_definition.is_some() { readable(&tool.row.definition) } else { String::new() };
        let diff = crate::diff::unified(["accepted", "offered"], &accepted, &readable(held), 5);
        Ok(ToolDiff {
            tool: tool.full_name.to_string(),
            diff,
            findings: screen(held, ScreeningMode::Flag),
            sha256: hex_digest(held),
        })
    }

    pub async fn accept_tool(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        id: ToolId,
        acceptance: Acceptance,
    ) -> Result<Tool> {
        let mut change = self.begin_change(caller, organization, Right::ChangeConfiguration).await?;
        let before = change.before.clone();
        let tool = find::<Tool>(&before, id.0)?;
        let held = held_version(tool, &before)?;
        if hex_digest(held) != acceptance.sha256 {
            return Err(Error::Conflict(format!(
                "{} has changed again since that diff; read the new one",
                tool.full_name
            )));
        }
        let proposed_class = Outline::read(tool.row.kind, held).map_err(Error::internal)?.proposed_class;
        let row = tool::Model {
            definition: held.into(),
            held_definition: None,
            is_reviewed: true,
            proposed_class,
            updated_at: change.now,
            ..tool.row.clone()
        };
        database::update(&change.transaction, row).await?;
        change.record(
            "tool.accept",
            &tool.full_name,
            Some(tool.row.environment_id),
            &json!({"id": id, "sha256": acceptance.sha256, "class": proposed_class}),
        );
        let after = change.commit().await?;
        Ok(Tool::view(find::<Tool>(&after, id.0)?, &after))
    }
}

fn held_version<'a>(tool: &'a LiveTool, snapshot: &Snapshot) -> Result<&'a str> {
    let held = tool.held_version(snapshot.safeguards(tool.row.environment_id).screening.descriptions);
    held.ok_or_else(|| Error::Conflict(format!("{} is not held", tool.full_name)))
}

/// Whether two definitions say the same to a model. Key order and `_meta` do not count.
pub fn say_the_same(one: &str, other: &str) -> bool {
    let meaning = |definition: &str| {
        let mut tool: serde_json::Map<String, Value> = serde_json::from_str(definition).ok()?;
        tool.remove("_meta");
        Some(tool)
    };
    one == other || meaning(one).is_some_and(|one| Some(one) == meaning(other))
}

/// One member a line, from the text itself, so that a repeated key cannot hide anything.
fn readable(definition: &str) -> String {
    let (mut text, mut depth) = (String::new(), 0_usize);
    for token in crate::json::tokens(definition) {
        depth = if matches!(token, "{" | "[") {
            depth + 1
        } else {
            depth.saturating_sub(matches!(token, "}" | "]").into())
        };
        let new_line = format!("\n{}", "  ".repeat(depth));
        match token {
            "{" | "[" | "," => text.extend([token, &new_line]),
            "}" | "]" => text.extend([&new_line, token]),
            ":" => text.push_str(": "),
            _ if token.starts_with('"') => {
                text.push_str(&crate::json::spell_out_invisible(&crate::json::text(&crate::json::unescaped(token))))
            }
            _ => text.push_str(token),
        }
    }
    text.lines().filter(|line| !line.trim().is_empty()).flat_map(|line| [line, "\n"]).collect()
}
