//! Saves a policy. Every door's way of changing a policy, a rule or a binding ends here.

use sea_orm::EntityTrait;
use serde::Serialize;
use serde_json::json;

use super::{BindingScope, LivePolicy, Policy, RuleAction};
use crate::Result;
use crate::catalog::OfferKind;
use crate::change::Change;
use crate::database::AsJson;
use crate::database::rows::{policy, policy_binding, policy_rule};
use crate::ids::{BindingId, EnvironmentId, PolicyId, RuleId};
use crate::policy::{Rule, RuleSpec};
use crate::resource::choose_name;

pub const DEFAULT_PRIORITY: i32 = 100;

/// A whole policy as it should be.
#[derive(Clone, PartialEq, Serialize)]
pub struct PolicyDraft {
    pub name: Option<String>,
    pub environment: Option<EnvironmentId>,
    pub description: String,
    pub enabled: bool,
    pub rules: Vec<StoredRule>,
    pub bindings: Vec<StoredBinding>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct StoredRule {
    pub id: RuleId,
    pub action: RuleAction,
    #[serde(flatten)]
    pub spec: RuleSpec,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct StoredBinding {
    pub id: BindingId,
    pub scope: BindingScope,
    pub priority: i32,
}

impl StoredRule {
    /// Refuses a rule that could not be enforced. An error's field is relative to the rule.
    pub fn new(action: RuleAction, spec: RuleSpec) -> Result<Self> {
        let id = RuleId::generate();
        Rule::compile_for(action.kind().unwrap_or_default(), id, "", &spec)?;
        Ok(Self { id, action, spec })
    }

    /// A rule as a file spells it, where the pattern's prefix tells what it is for.
    pub fn written(spec: RuleSpec) -> Result<Self> {
        let (kind, pattern) = OfferKind::split(&spec.tool);
        let action = match kind {
            OfferKind::Tool => RuleAction::ToolInvoke,
            OfferKind::Prompt => RuleAction::PromptInvoke,
            OfferKind::Resource | OfferKind::ResourceTemplate => RuleAction::ResourceRead,
        };
        Self::new(action, RuleSpec { tool: pattern.into(), ..spec.clone() })
    }
}

impl PolicyDraft {
    pub fn of(existing: Option<&LivePolicy>) -> Self {
        let (rules, bindings) = existing.map(|policy| (&policy.rules, &policy.bindings)).unzip();
        Self {
            name: existing.map(|policy| policy.row.name.clone()),
            environment: existing.and_then(|policy| policy.row.environment_id),
            description: existing.map(|policy| policy.row.description.clone()).unwrap_or_default(),
            enabled: existing.is_none_or(|policy| policy.row.enabled),
            rules: rules
                .into_iter()
                .flatten()
                .map(|row| StoredRule { id: row.id, action: row.action, spec: row.spec.0.clone() })
                .collect(),
            bindings: bindings
                .into_iter()
                .flatten()
                .map(|row| StoredBinding { id: row.id, scope: row.scope.0, priority: row.priority })
                .collect(),
        }
    }

    /// Puts `wanted` in place of the rules that `is_replaced` picks. A rule that stays the same keeps its id.
    pub fn replace_rules(&mut self, is_replaced: impl Fn(&StoredRule) -> bool, mut wanted: Vec<StoredRule>) {
        self.rules.retain(|old| {
            if !is_replaced(old) {
                return true;
            }
            let same = wanted.iter().position(|new| (new.action, &new.spec) == (old.action, &old.spec));
            same.map(|place| wanted.remove(place)).is_some()
        });
        self.rules.extend(wanted);
    }

    pub fn replace_bindings(&mut self, wanted: Vec<BindingScope>) {
        self.bindings.retain(|old| wanted.contains(&old.scope));
        for scope in wanted {
            if self.bindings.iter().all(|binding| binding.scope != scope) {
                self.bindings.push(StoredBinding { id: BindingId::generate(), scope, priority: DEFAULT_PRIORITY });
            }
        }
    }

    /// Writes what differs, and records the whole policy as it then stands.
    pub async fn save(self, change: &mut Change<'_>, existing: Option<&LivePolicy>) -> Result<PolicyId> {
        let name = choose_name::<Policy>(&change.before, existing, self.environment, self.name.clone())?;
        let old = Self::of(existing);
        if let Some(unchanged) = existing.filter(|_| old == self) {
            return Ok(unchanged.row.id);
        }
        let (now, organization_id, stored) = (change.now, change.organization(), &change.before.policies);
        let (policy_id, created_at, version) = existing.map_or((PolicyId::generate(), now, 0), |policy| {
            (policy.row.id, policy.row.created_at, policy.row.version)
        });
        let (environment_id, description, enabled, version) =
            (self.environment, self.description.clone(), self.enabled, version + 1);
        let row = policy::Model {
            id: policy_id,
            created_at,
            updated_at: now,
            organization_id,
            environment_id,
            name: name.clone(),
            description,
            enabled,
            version,
        };
        let verb = change.put(row, existing.is_none()).await?;
        for gone in old.rules.iter().filter(|old| self.rules.iter().all(|rule| rule.id != old.id)) {
            policy_rule::Entity::delete_by_id(gone.id).exec(&change.transaction).await?;
        }
        for gone in old.bindings.iter().filter(|old| self.bindings.iter().all(|binding| binding.id != old.id)) {
            policy_binding::Entity::delete_by_id(gone.id).exec(&change.transaction).await?;
        }
        for StoredRule { id, action, spec } in self.rules.iter().filter(|rule| !old.rules.contains(rule)).cloned() {
            let created = stored.rules.get(&id).map(|row| row.created_at);
            let row = policy_rule::Model {
                id,
                created_at: created.unwrap_or(now),
                updated_at: now,
                organization_id,
                policy_id,
                action,
                spec: AsJson(spec),
            };
            change.put(row, created.is_none()).await?;
        }
        for StoredBinding { id, scope, priority } in
            self.bindings.iter().filter(|binding| !old.bindings.contains(binding)).cloned()
        {
            let created = stored.bindings.get(&id).map(|row| row.created_at);
            let row = policy_binding::Model {
                id,
                created_at: created.unwrap_or(now),
                updated_at: now,
                organization_id,
                policy_id,
                scope: AsJson(scope),
                priority,
            };
            change.put(row, created.is_none()).await?;
        }
        change.record(
            &format!("policy.{verb}"),
            &name,
            environment_id,
            &json!({"id": policy_id, "version": version, "policy": self}),
        );
        Ok(policy_id)
    }
}
