//! An organization's policies, and which of their rules concern one tool.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{Effect, Principal, Rule, ToolFacts, ToolRules};
use crate::Result;
use crate::access::Role;
use crate::ids::{AgentId, EnvironmentId, UserId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Binding {
    Agent(AgentId),
    User(UserId),
    /// Users and keys of exactly this role. Never an agent.
    Role(Role),
}

/// Confines a policy without naming a caller. Within it the policy counts as unbound, but overrides nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Organization,
    Environment(EnvironmentId),
    /// By the name that clients see.
    Tool(EnvironmentId, String),
}

#[derive(Clone, Debug)]
pub struct Policy {
    /// `None` covers the whole organization.
    pub environment: Option<EnvironmentId>,
    /// Any one of them suffices. With none, the policy is unbound.
    pub bindings: Vec<Binding>,
    pub place: Option<Place>,
    pub rules: Vec<Rule>,
}

#[derive(Debug, Default)]
pub struct PolicySet {
    /// In an order that owes nothing to the order of the policies. The first that fits is the one named.
    shared: Vec<Arc<PlacedRule>>,
    /// Most policies are bound to one agent. Kept apart, they cost the other agents nothing.
    private: Arc<RulesByAgent>,
}

pub(super) type RulesByAgent = IndexMap<AgentId, Vec<Arc<PlacedRule>>>;

/// An environment's rule that can set aside one of the organization's. Both are given by label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Override {
    pub environment: EnvironmentId,
    pub rule: Arc<str>,
    pub sets_aside: Arc<str>,
}

/// A rule with the scope of its policy.
#[derive(Debug)]
pub(super) struct PlacedRule {
    pub rule: Arc<Rule>,
    pub environment: Option<EnvironmentId>,
    /// Sorted.
    pub bindings: Arc<[Binding]>,
    place: Option<Place>,
}

impl PolicySet {
    pub fn new(policies: Vec<Policy>) -> Result<Self> {
        let mut rules = Vec::new();
        for Policy { environment, mut bindings, place, rules: own_rules } in policies {
            bindings.sort_unstable();
            let bindings = Arc::<[Binding]>::from(bindings);
            let placed = |rule| {
                Arc::new(PlacedRule {
                    rule: Arc::new(rule),
                    environment,
                    bindings: bindings.clone(),
                    place: place.clone(),
                })
            };
            rules.extend(own_rules.into_iter().map(placed));
        }
        rules.sort_unstable_by(|one, other| one.precedence().cmp(&other.precedence()));
        let (mut shared, mut private) = (Vec::new(), RulesByAgent::new());
        for placed in rules {
            match *placed.bindings {
                [Binding::Agent(agent)] => private.entry(agent).or_default().push(placed),
                _ => shared.push(placed),
            }
        }
        Ok(Self { shared, private: private.into() })
    }

    pub fn rules_for(&self, environment: EnvironmentId, environment_name: &str, tool: &ToolFacts) -> ToolRules {
        ToolRules::new((environment, environment_name), tool, &self.shared, self.private.clone())
    }

    /// Judges by patterns and classes alone, so it includes overrides of tools that do not exist yet.
    pub fn overrides(&self) -> Vec<Override> {
        let mut overrides = Vec::new();
        for placed in self.shared.iter().filter(|placed| placed.is_overriding()) {
            let Some(environment) = placed.environment else { continue };
            let (rule, pattern) = (&placed.rule, &placed.rule.tests.pattern);
            let all = self.shared.iter().chain(self.private.values().flatten());
            for PlacedRule { rule: other, .. } in all.map(Arc::as_ref).filter(|it| it.yields_to(placed)) {
                let meet = pattern.repeats(&other.tests.pattern) || pattern.singles_out_a_tool_of(&other.tests.pattern);
                if meet && rule.shares_a_class_with(other) {
                    overrides.push(Override { environment, rule: rule.label.clone(), sets_aside: other.label.clone() });
                }
            }
        }
        overrides.sort_unstable();
        overrides.dedup();
        overrides
    }
}

impl PlacedRule {
    pub fn reaches(&self, environment: EnvironmentId, tool: &ToolFacts) -> bool {
        self.environment.is_none_or(|own| own == environment)
            && match &self.place {
                None | Some(Place::Organization) => true,
                Some(Place::Environment(own)) => *own == environment,
                Some(Place::Tool(own, name)) => *own == environment && name == tool.exposed_name,
            }
    }

    pub fn applies_to(&self, principal: Principal) -> bool {
        let holds = |binding| self.bindings.binary_search(&binding).is_ok();
        match principal {
            Principal::Agent { id, .. } => self.bindings.is_empty() || holds(Binding::Agent(id)),
            Principal::Step { .. } => self.bindings.is_empty() && self.rule.effect != Effect::Allow,
            Principal::Person { .. } if self.bindings.is_empty() => self.rule.effect != Effect::Allow,
            Principal::Person { user, role, .. } => {
                holds(Binding::Role(role)) || user.is_some_and(|user| holds(Binding::User(user)))
            }
        }
    }

    /// Whether it is of the kind that may set other rules aside.
    pub fn is_overriding(&self) -> bool {
        self.environment.is_some()
            && self.bindings.is_empty()
            && self.place.is_none()
            && self.rule.effect != Effect::Deny
    }

    /// Only a stricter rule is set aside: losing any other could only take a person's grant away.
    pub fn yields_to(&self, overriding: &Self) -> bool {
        self.environment.is_none() && self.rule.effect > overriding.rule.effect
    }

    /// A rule that names its tool explains a decision better than a wildcard does.
    fn precedence(&self) -> impl Ord {
        (
            !self.rule.tests.pattern.is_exact(),
            &self.rule.label,
            self.rule.id,
            self.environment,
            &self.bindings,
            &self.place,
        )
    }
}
