//! Single rules as the API shows and takes them.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use sea_orm::{DeriveActiveEnum, EnumIter};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{LivePolicy, Policy, PolicyDraft, StoredRule};
use crate::catalog::{OfferKind, ToolClass};
use crate::change::Change;
use crate::database::rows::policy_rule::Model;
use crate::ids::{PolicyId, RuleId};
use crate::policy::{ArgumentRule, Conditions, Effect, RuleSpec};
use crate::resource::{Editable, Facets, Resource, nullable, overwrite, referred, required};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Result};

/// MCP has no `agent.invoke` or `resource.write`, so rules for those are kept and grant nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, EnumIter, DeriveActiveEnum)]
#[sea_orm(rs_type = "String", db_type = "Text", rename_all = "snake_case")]
pub enum RuleAction {
    #[default]
    #[serde(rename = "tool.invoke")]
    ToolInvoke,
    #[serde(rename = "agent.invoke")]
    AgentInvoke,
    #[serde(rename = "resource.read")]
    ResourceRead,
    #[serde(rename = "resource.write")]
    ResourceWrite,
    #[serde(rename = "prompt.invoke")]
    PromptInvoke,
}

impl RuleAction {
    pub(crate) fn kind(self) -> Option<OfferKind> {
        match self {
            Self::ToolInvoke => Some(OfferKind::Tool),
            Self::PromptInvoke => Some(OfferKind::Prompt),
            Self::ResourceRead => Some(OfferKind::Resource),
            Self::AgentInvoke | Self::ResourceWrite => None,
        }
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::ToolInvoke => "tool:",
            Self::AgentInvoke => "agent:",
            Self::ResourceRead | Self::ResourceWrite => "resource:",
            Self::PromptInvoke => "prompt:",
        }
    }

    /// The target without its prefix. Another action's prefix would give a rule that never matches.
    pub(super) fn pattern(self, target: &str) -> Result<&str> {
        let pattern = target.strip_prefix(self.prefix());
        if pattern.is_none() && <Self as sea_orm::Iterable>::iter().any(|other| target.starts_with(other.prefix())) {
            return Err(Error::invalid("target", format!("must begin with {} for this action", self.prefix())));
        }
        Ok(pattern.unwrap_or(target))
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PolicyRule {
    pub id: RuleId,
    pub created_at: Time,
    pub updated_at: Time,
    pub policy_id: PolicyId,
    pub policy_name: String,
    pub action: RuleAction,
    /// A pattern, after `tool:`, `resource:`, `prompt:` or `agent:`.
    pub target: String,
    pub effect: Effect,
    pub conditions: Conditions,
    pub class: Vec<ToolClass>,
    #[schema(value_type = BTreeMap<String, ArgumentRule>)]
    pub args: IndexMap<String, ArgumentRule>,
    pub when: Option<String>,
    /// Null means admins.
    pub approvers: Option<Vec<String>>,
    pub independent: bool,
    pub expires_seconds: Option<u32>,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleInput {
    pub policy_id: Option<PolicyId>,
    /// `tool.invoke` by default.
    pub action: Option<RuleAction>,
    pub target: Option<String>,
    pub effect: Option<Effect>,
    pub conditions: Option<Conditions>,
    pub class: Option<Vec<ToolClass>>,
    #[schema(value_type = Option<BTreeMap<String, ArgumentRule>>)]
    pub args: Option<IndexMap<String, ArgumentRule>>,
    /// CEL.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>)]
    pub when: Option<Option<String>>,
    /// Who may approve: roles, each with those above it, and email addresses.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<Vec<String>>)]
    pub approvers: Option<Option<Vec<String>>>,
    /// The person behind the agent may not approve.
    pub independent: Option<bool>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<u32>)]
    pub expires_seconds: Option<Option<u32>>,
}

impl Resource for PolicyRule {
    const KIND: &'static str = "rule";
    type Id = RuleId;
    type Row = Model;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<RuleId, Model> {
        &snapshot.policies.rules
    }

    fn facets(row: &Model) -> Facets<'_> {
        Facets { policy_id: Some(row.policy_id), ..Facets::default() }
    }

    fn view(row: &Model, snapshot: &Snapshot) -> Self {
        let RuleSpec { effect, tool, class, args, when, conditions, approvers, independent, expires_seconds } =
            row.spec.0.clone();
        Self {
            id: row.id,
            created_at: row.created_at,
            updated_at: row.updated_at,
            policy_id: row.policy_id,
            policy_name: snapshot
                .policies
                .all
                .get(&row.policy_id)
                .map(|policy| policy.row.name.clone())
                .unwrap_or_default(),
            action: row.action,
            target: format!("{}{}", row.action.prefix(), row.action.pattern(&tool).unwrap_or(&tool)),
            effect,
            conditions,
            class,
            args,
            when,
            approvers,
            independent,
            expires_seconds,
        }
    }

    async fn delete(change: &mut Change<'_>, row: &Model) -> Result<()> {
        edit_policy(change, Some(row.policy_id), None, |draft| draft.rules.retain(|rule| rule.id != row.id)).await
    }
}

impl Editable for PolicyRule {
    type Input = RuleInput;

    async fn save(change: &mut Change<'_>, existing: Option<&Model>, input: RuleInput) -> Result<RuleId> {
        let action = input.action.or(existing.map(|row| row.action)).unwrap_or_default();
        let effect = required("effect", input.effect.or(existing.map(|row| row.spec.effect)))?;
        let target = required("target", input.target.or(existing.map(|row| row.spec.tool.clone())))?;
        let old = existing.map_or_else(|| RuleSpec::new(effect, ""), |row| row.spec.0.clone());
        let mut spec = RuleSpec { effect, tool: action.pattern(&target)?.into(), ..old };
        overwrite(&mut spec.conditions, input.conditions);
        overwrite(&mut spec.class, input.class);
        overwrite(&mut spec.args, input.args);
        overwrite(&mut spec.when, input.when);
        overwrite(&mut spec.approvers, input.approvers);
        overwrite(&mut spec.independent, input.independent);
        overwrite(&mut spec.expires_seconds, input.expires_seconds);
        let mut rule = StoredRule::new(action, spec).map_err(|error| match &error {
            Error::Invalid { field, .. } if field == "tool" => error.renamed("target"),
            _ => error,
        })?;
        let id = existing.map_or(rule.id, |row| row.id);
        rule.id = id;
        let put = |draft: &mut PolicyDraft| match draft.rules.iter_mut().find(|old| old.id == id) {
            Some(old) => *old = rule,
            None => draft.rules.push(rule),
        };
        edit_policy(change, existing.map(|row| row.policy_id), input.policy_id, put).await.map(|()| id)
    }
}

/// Edits the policy that a rule or binding is in, or else the one that its input names.
pub(super) async fn edit_policy(
    change: &mut Change<'_>,
    current: Option<PolicyId>,
    asked: Option<PolicyId>,
    edit: impl FnOnce(&mut PolicyDraft),
) -> Result<()> {
    if current.zip(asked).is_some_and(|(current, asked)| current != asked) {
        return Err(Error::invalid("policy_id", "cannot be changed"));
    }
    let before = change.before.clone();
    let policy: &LivePolicy = referred::<Policy>(&before, "policy_id", current.or(asked).map(|id| id.0))?;
    let mut draft = PolicyDraft::of(Some(policy));
    edit(&mut draft);
    draft.save(change, Some(policy)).await.map(drop)
}
