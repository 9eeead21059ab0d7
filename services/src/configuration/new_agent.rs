//! Adds an agent together with a policy of its own.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ApplyOptions;
use super::apply::Applier;
use crate::access::{Agent, Caller, Right};
use crate::catalog::ToolClass;
use crate::files::{AgentSpec, Document, PolicySpec};
use crate::ids::OrganizationId;
use crate::policies::Policy;
use crate::policy::{Effect, RuleSpec};
use crate::resource::{Resource, choose_name, find_named};
use crate::{Error, Gatehouse, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    /// Reads are allowed, and the rest needs approval.
    ApproveWrites,
    /// Reads are allowed, and the rest is denied.
    ReadOnly,
    /// Nothing but the patterns given.
    NoRules,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAgent {
    pub name: String,
    /// A name or id; the first by default.
    pub environment: Option<String>,
    /// By default `approve_writes` if no pattern is given, and otherwise `no_rules`.
    pub preset: Option<Preset>,
    #[serde(default)]
    pub allow: Vec<String>,
    #[serde(default)]
    pub approve: Vec<String>,
    #[serde(default)]
    pub deny: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct AddedAgent {
    #[serde(flatten)]
    pub agent: Agent,
    /// Of the patterns that look misspelt.
    pub notes: Vec<String>,
}

impl Gatehouse {
    /// The policy is called `NAME-rules`. Nothing that exists is replaced.
    pub async fn add_agent(&self, caller: &Caller, organization: OrganizationId, new: NewAgent) -> Result<AddedAgent> {
        let NewAgent { name, environment, preset, allow, approve, deny } = new;
        let mut change = self.begin_change(caller, organization, Right::ChangeConfiguration).await?;
        let home = change.before.environment(environment.as_deref())?.id;
        choose_name::<Agent>(&change.before, None, Some(home), Some(name.clone()))?;
        let has_patterns = [&allow, &approve, &deny].iter().any(|patterns| !patterns.is_empty());
        let rules = preset.unwrap_or(if has_patterns { Preset::NoRules } else { Preset::ApproveWrites }).rules();
        let mut document = Document { agents: [(name.clone(), AgentSpec::default())].into(), ..Document::default() };
        if has_patterns || !rules.is_empty() {
            let policy = choose_name::<Policy>(&change.before, None, Some(home), Some(format!("{name}-rules")))?;
            document.policies.insert(
                policy,
                PolicySpec { agents: Some(vec![name.clone()]), allow, approve, deny, rules, ..PolicySpec::default() },
            );
        }
        let mut applier = Applier::new(&mut change, environment.as_deref()).await?;
        // The caller never saw the document, so a fault in it is named as in their own input.
        applier.apply(document, ApplyOptions::default()).await.map_err(|error| match &error {
            Error::Invalid { field, message } => {
                Error::invalid(field.strip_prefix(&format!("policies.{name}-rules.")).unwrap_or(field), message)
            }
            _ => error,
        })?;
        let after = change.commit().await?;
        let notes = after.notes_on_rules(home, &[format!("{name}-rules")]);
        find_named::<Agent>(&after, Some(home), &name)
            .map(|agent| AddedAgent { agent: Agent::view(agent, &after), notes })
            .ok_or_else(|| Error::not_found("agent", name))
    }
}

impl Preset {
    fn rules(self) -> Vec<RuleSpec> {
        let for_writes = match self {
            Self::ApproveWrites => Effect::Approve,
            Self::ReadOnly => Effect::Deny,
            Self::NoRules => return Vec::new(),
        };
        vec![
            RuleSpec { class: vec![ToolClass::Read], ..RuleSpec::new(Effect::Allow, "*") },
            RuleSpec { class: vec![ToolClass::Write, ToolClass::Destructive], ..RuleSpec::new(for_writes, "*") },
        ]
    }
}
