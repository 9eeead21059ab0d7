//! The kinds of thing that a server offers. The gate treats each as it treats a tool.

use sea_orm::entity::prelude::*;
use serde::Serialize;

use super::ToolClass;
use crate::access::TokenScope;
use crate::policy::ToolFacts;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, utoipa::ToSchema, EnumIter, DeriveActiveEnum)]
#[serde(rename_all = "snake_case")]
#[sea_orm(rs_type = "String", db_type = "Text", rename_all = "snake_case")]
pub enum OfferKind {
    #[default]
    Tool,
    Prompt,
    ResourceTemplate,
    /// Data, which comes and goes. It is never stored or pinned.
    Resource,
}

impl OfferKind {
    pub const ALL: [Self; 4] = [Self::Tool, Self::Prompt, Self::ResourceTemplate, Self::Resource];

    /// The method that lists them, and the member of its result that holds them.
    pub fn listing(self) -> (&'static str, &'static str) {
        match self {
            Self::Tool => ("tools/list", "tools"),
            Self::Prompt => ("prompts/list", "prompts"),
            Self::ResourceTemplate => ("resources/templates/list", "resourceTemplates"),
            Self::Resource => ("resources/list", "resources"),
        }
    }

    /// The capability that a server declares if it has any.
    pub fn capability(self) -> &'static str {
        match self {
            Self::Tool => "tools",
            Self::Prompt => "prompts",
            Self::ResourceTemplate | Self::Resource => "resources",
        }
    }

    pub fn scope_to_list(self) -> TokenScope {
        match self {
            Self::Tool => TokenScope::Tools,
            Self::Prompt => TokenScope::Prompts,
            Self::ResourceTemplate | Self::Resource => TokenScope::Resources,
        }
    }

    pub fn scope_to_use(self) -> TokenScope {
        match self {
            Self::Tool => TokenScope::Run,
            Self::Prompt => TokenScope::PromptInvoke,
            Self::ResourceTemplate | Self::Resource => TokenScope::ResourceRead,
        }
    }

    /// What stands before its name in rules and in the audit log.
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Tool => "",
            Self::Prompt => "prompt:",
            Self::ResourceTemplate | Self::Resource => "resource:",
        }
    }

    /// The kind that a name's prefix tells, and the rest.
    pub(crate) fn split(name: &str) -> (Self, &str) {
        let mut kinds = [Self::Prompt, Self::Resource].into_iter();
        kinds.find_map(|kind| Some((kind, name.strip_prefix(kind.prefix())?))).unwrap_or((Self::Tool, name))
    }

    pub(crate) fn has_uri(self) -> bool {
        matches!(self, Self::ResourceTemplate | Self::Resource)
    }

    /// The member of a definition that clients use to ask for it.
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Tool | Self::Prompt => "name",
            Self::ResourceTemplate => "uriTemplate",
            Self::Resource => "uri",
        }
    }

    /// For one that the catalog does not know, named with or without its connection. A tool counts as a write.
    pub(crate) fn facts_from(self, name: &str) -> ToolFacts<'_> {
        let parts = name.split_once('/').filter(|(start, _)| !(self.has_uri() && start.ends_with(':')));
        let (connection, name) = parts.unwrap_or(("", name));
        let class = if self == Self::Tool { ToolClass::Write } else { ToolClass::Read };
        ToolFacts { connection, name, exposed_name: "", class }
    }
}

impl std::fmt::Display for OfferKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Tool => "tool",
            Self::Prompt => "prompt",
            Self::ResourceTemplate => "resource template",
            Self::Resource => "resource",
        })
    }
}
