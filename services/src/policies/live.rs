//! The policies' part of a snapshot.

use std::collections::BTreeMap;

use sea_orm::ConnectionTrait;

use super::BindingScope;
use crate::Result;
use crate::catalog::{Catalog, OfferKind};
use crate::database::owned_by;
use crate::database::rows::{policy, policy_binding, policy_rule};
use crate::ids::{BindingId, EnvironmentId, OrganizationId, PolicyId, RuleId};
use crate::policy::{Binding, Override, Place, PolicySet, Rule, ToolFacts, ToolRules};
use crate::protocol::uri;
use crate::snapshot::{Snapshot, by_id};

pub struct Policies {
    pub all: BTreeMap<PolicyId, LivePolicy>,
    pub rules: BTreeMap<RuleId, policy_rule::Model>,
    pub bindings: BTreeMap<BindingId, policy_binding::Model>,
    /// The enabled policies' rules, by what they are for.
    for_tools: PolicySet,
    for_prompts: PolicySet,
    for_resources: PolicySet,
}

pub struct LivePolicy {
    pub(crate) row: policy::Model,
    pub(crate) rules: Vec<policy_rule::Model>,
    pub(crate) bindings: Vec<policy_binding::Model>,
    compiled: Vec<(OfferKind, Rule)>,
}

impl Policies {
    /// Compiles only the policies that differ from those in `previous`.
    pub async fn load(
        database: &impl ConnectionTrait,
        organization: OrganizationId,
        catalog: &Catalog,
        previous: Option<&Self>,
    ) -> Result<Self> {
        let rules = by_id(owned_by::<policy_rule::Entity>(database, organization).await?, |row| row.id);
        let bindings = by_id(owned_by::<policy_binding::Entity>(database, organization).await?, |row| row.id);
        let rows = owned_by::<policy::Entity>(database, organization).await?.into_iter();
        let mut all =
            by_id(rows.map(|row| LivePolicy { row, rules: vec![], bindings: vec![], compiled: vec![] }), |policy| {
                policy.row.id
            });
        for rule in rules.values() {
            all.entry(rule.policy_id).and_modify(|policy| policy.rules.push(rule.clone()));
        }
        for binding in bindings.values() {
            all.entry(binding.policy_id).and_modify(|policy| policy.bindings.push(binding.clone()));
        }
        for policy in all.values_mut() {
            let old = previous.and_then(|previous| previous.all.get(&policy.row.id));
            policy.compiled = match old.filter(|old| old.row.name == policy.row.name && old.rules == policy.rules) {
                Some(unchanged) => unchanged.compiled.clone(),
                None => policy.compile()?,
            };
        }
        let enabled = all.values().filter(|policy| policy.row.enabled);
        let set_for =
            |kind| PolicySet::new(enabled.clone().flat_map(|policy| policy.placements(kind, catalog)).collect());
        let (for_tools, for_prompts, for_resources) =
            (set_for(OfferKind::Tool)?, set_for(OfferKind::Prompt)?, set_for(OfferKind::Resource)?);
        Ok(Self { all, rules, bindings, for_tools, for_prompts, for_resources })
    }

    pub fn overrides(&self) -> Vec<Override> {
        [&self.for_tools, &self.for_prompts, &self.for_resources].into_iter().flat_map(PolicySet::overrides).collect()
    }
}

impl Snapshot {
    /// A template falls under the rules for resources.
    pub(crate) fn rules_for(&self, kind: OfferKind, environment: EnvironmentId, facts: ToolFacts) -> ToolRules {
        let (policies, name) = (&self.policies, self.environment_name(environment));
        match kind {
            OfferKind::Tool => policies.for_tools.rules_for(environment, name, &facts),
            OfferKind::Prompt => policies.for_prompts.rules_for(environment, name, &facts),
            OfferKind::Resource | OfferKind::ResourceTemplate => {
                let folded = uri::folded(facts.name);
                policies.for_resources.rules_for(environment, name, &ToolFacts { exposed_name: &folded, ..facts })
            }
        }
    }
}

impl LivePolicy {
    pub(crate) fn rules_of_kind(&self, kind: OfferKind) -> impl Iterator<Item = &Rule> {
        self.compiled.iter().filter(move |(own, _)| *own == kind).map(|(_, rule)| rule)
    }

    fn compile(&self) -> Result<Vec<(OfferKind, Rule)>> {
        let enforced = self.rules.iter().filter_map(|rule| Some((rule.action.kind()?, rule)));
        enforced.map(|(kind, rule)| Ok((kind, Rule::compile_for(kind, rule.id, &self.row.name, &rule.spec)?))).collect()
    }

    /// The policy once for all the callers that it is bound to, and once for each place.
    fn placements(&self, kind: OfferKind, catalog: &Catalog) -> Vec<crate::policy::Policy> {
        let (mut callers, mut places) = (Vec::new(), Vec::new());
        for binding in &self.bindings {
            match binding.scope.0 {
                BindingScope::Agent(id) => callers.push(Binding::Agent(id)),
                BindingScope::User(id) => callers.push(Binding::User(id)),
                BindingScope::Role(role) => callers.push(Binding::Role(role)),
                BindingScope::Organization => places.push(Place::Organization),
                BindingScope::Environment(id) => places.push(Place::Environment(id)),
                BindingScope::Tool(id) => places.extend(
                    catalog
                        .tools
                        .get(&id)
                        .filter(|tool| tool.row.kind == kind)
                        .map(|tool| Place::Tool(tool.row.environment_id, tool.row.exposed_name.clone())),
                ),
            }
        }
        let placed = |bindings, place| crate::policy::Policy {
            environment: self.row.environment_id,
            bindings,
            place,
            rules: self.rules_of_kind(kind).cloned().collect(),
        };
        let for_callers = (self.bindings.is_empty() || !callers.is_empty()).then(|| placed(callers, None));
        places.into_iter().map(|place| placed(Vec::new(), Some(place))).chain(for_callers).collect()
    }
}
