//! Policies as the API shows and takes them.

use std::collections::BTreeMap;

use sea_orm::EntityTrait;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::{LivePolicy, PolicyBinding, PolicyDraft, PolicyRule, RuleAction, StoredRule};
use crate::Result;
use crate::change::Change;
use crate::database::rows::policy;
use crate::ids::{EnvironmentId, PolicyId};
use crate::policy::{Effect, RuleSpec};
use crate::resource::{Editable, Facets, Named, Resource, nullable, overwrite};
use crate::snapshot::Snapshot;
use crate::time::Time;

#[derive(Debug, Serialize, ToSchema)]
pub struct Policy {
    pub id: PolicyId,
    pub created_at: Time,
    pub updated_at: Time,
    pub organization: Named,
    /// Null for a policy of the whole organization.
    pub environment: Option<Named>,
    pub name: String,
    pub description: String,
    pub is_active: bool,
    /// The same as `is_active`.
    pub enabled: bool,
    /// Counts the changes to it, its rules and its bindings.
    pub version: i32,
    /// Those of `rules` that are only a pattern.
    pub rules_json: RulesJson,
    pub rules: Vec<PolicyRule>,
    pub bindings: Vec<PolicyBinding>,
}

/// Lists of patterns.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RulesJson {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approve: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approve_resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny_resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_prompts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approve_prompts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny_prompts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyInput {
    pub name: Option<String>,
    /// Null or left out: the whole organization.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<EnvironmentId>)]
    pub environment_id: Option<Option<EnvironmentId>>,
    pub description: Option<String>,
    pub is_active: Option<bool>,
    /// The same as `is_active`. Whichever of the two differs from the policy's state changes it.
    pub enabled: Option<bool>,
    /// Replaces the rules that are only a pattern, and leaves the others.
    pub rules_json: Option<RulesJson>,
}

impl RulesJson {
    fn lists(&mut self) -> [(&'static str, RuleAction, Effect, &mut Vec<String>); 9] {
        [
            ("allow", RuleAction::ToolInvoke, Effect::Allow, &mut self.allow),
            ("approve", RuleAction::ToolInvoke, Effect::Approve, &mut self.approve),
            ("deny", RuleAction::ToolInvoke, Effect::Deny, &mut self.deny),
            ("allow_resources", RuleAction::ResourceRead, Effect::Allow, &mut self.allow_resources),
            ("approve_resources", RuleAction::ResourceRead, Effect::Approve, &mut self.approve_resources),
            ("deny_resources", RuleAction::ResourceRead, Effect::Deny, &mut self.deny_resources),
            ("allow_prompts", RuleAction::PromptInvoke, Effect::Allow, &mut self.allow_prompts),
            ("approve_prompts", RuleAction::PromptInvoke, Effect::Approve, &mut self.approve_prompts),
            ("deny_prompts", RuleAction::PromptInvoke, Effect::Deny, &mut self.deny_prompts),
        ]
    }

    pub(crate) fn of(policy: &LivePolicy) -> Self {
        let mut json = Self {
            description: Some(policy.row.description.clone()).filter(|text| !text.is_empty()),
            ..Self::default()
        };
        for (_, action, effect, patterns) in json.lists() {
            let listed = policy
                .rules
                .iter()
                .filter(|rule| rule.spec.is_plain() && (rule.action, rule.spec.effect) == (action, effect));
            patterns.extend(listed.map(|rule| rule.spec.tool.clone()));
        }
        json
    }

    pub(crate) fn into_rules(mut self) -> Result<Vec<StoredRule>> {
        let mut rules = Vec::new();
        for (key, action, effect, patterns) in self.lists() {
            for (place, pattern) in patterns.drain(..).enumerate() {
                let rule = match action {
                    RuleAction::ToolInvoke => StoredRule::written(RuleSpec::new(effect, pattern)),
                    _ => StoredRule::new(action, RuleSpec::new(effect, action.pattern(&pattern).unwrap_or(&pattern))),
                };
                rules.push(rule.map_err(|error| error.renamed(&format!("{key}[{place}]")))?);
            }
        }
        Ok(rules)
    }

    fn can_hold(rule: &StoredRule) -> bool {
        let has_list = Self::default()
            .lists()
            .iter()
            .any(|(_, action, effect, _)| (*action, *effect) == (rule.action, rule.spec.effect));
        has_list && rule.spec.is_plain()
    }
}

impl Resource for Policy {
    const KIND: &'static str = "policy";
    type Id = PolicyId;
    type Row = LivePolicy;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<PolicyId, LivePolicy> {
        &snapshot.policies.all
    }

    fn facets(LivePolicy { row, .. }: &LivePolicy) -> Facets<'_> {
        Facets {
            name: Some(&row.name),
            environment_id: row.environment_id,
            is_active: Some(row.enabled),
            ..Facets::default()
        }
    }

    fn view(policy: &LivePolicy, snapshot: &Snapshot) -> Self {
        let policy::Model { id, created_at, updated_at, environment_id, name, description, enabled, version, .. } =
            policy.row.clone();
        Self {
            id,
            created_at,
            updated_at,
            organization: snapshot.named(),
            environment: environment_id.map(|id| snapshot.named_environment(id)),
            name,
            description,
            is_active: enabled,
            enabled,
            version,
            rules_json: RulesJson::of(policy),
            rules: policy.rules.iter().map(|rule| PolicyRule::view(rule, snapshot)).collect(),
            bindings: policy.bindings.iter().map(|binding| PolicyBinding::view(binding, snapshot)).collect(),
        }
    }

    async fn delete(change: &mut Change<'_>, LivePolicy { row, .. }: &LivePolicy) -> Result<()> {
        policy::Entity::delete_by_id(row.id).exec(&change.transaction).await?;
        change.record("policy.delete", &row.name, row.environment_id, &json!({"id": row.id}));
        Ok(())
    }
}

impl Editable for Policy {
    type Input = PolicyInput;

    async fn save(change: &mut Change<'_>, existing: Option<&LivePolicy>, input: PolicyInput) -> Result<PolicyId> {
        let mut draft = PolicyDraft::of(existing);
        draft.name = input.name.or(draft.name);
        draft.enabled ^= [input.is_active, input.enabled].contains(&Some(!draft.enabled));
        if let Some(environment) = input.environment_id {
            draft.environment = environment.map(|id| change.before.home(None, Some(id))).transpose()?;
        }
        let descriptions = [input.description, input.rules_json.as_ref().and_then(|json| json.description.clone())];
        let description = descriptions.into_iter().flatten().find(|text| *text != draft.description);
        overwrite(&mut draft.description, description);
        if let Some(json) = input.rules_json {
            draft.replace_rules(RulesJson::can_hold, json.into_rules().map_err(|error| error.within("rules_json"))?);
        }
        draft.save(change, existing).await
    }
}
