//! How much harm a tool can do.

use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema, EnumIter, DeriveActiveEnum)]
#[serde(rename_all = "lowercase")]
#[sea_orm(rs_type = "String", db_type = "Text", rename_all = "lowercase")]
pub enum ToolClass {
    Read,
    Write,
    Destructive,
}

impl ToolClass {
    /// What a tool's annotations propose. A tool that says nothing is a write.
    pub(crate) fn proposed(read_only_hint: Option<bool>, destructive_hint: Option<bool>) -> Self {
        match (read_only_hint, destructive_hint) {
            // The protocol gives `destructiveHint` no meaning on a read-only tool.
            (Some(true), _) => Self::Read,
            (_, Some(true)) => Self::Destructive,
            _ => Self::Write,
        }
    }
}

impl std::fmt::Display for ToolClass {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
