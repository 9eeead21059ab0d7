//! Weighs the rules that cover one tool against each other. This runs on every call.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;

use super::call::{Call, Setting};
use super::pattern::Naming;
use super::rule::{Reach, Verdict};
use super::set::{PlacedRule, RulesByAgent};
use super::{Arguments, Decision, Effect, Principal, Rule, ToolFacts};
use crate::catalog::ToolClass;
use crate::ids::EnvironmentId;

/// The rules that cover one tool in one environment, for every caller.
#[derive(Clone, Debug)]
pub struct ToolRules {
    environment_id: EnvironmentId,
    environment: String,
    connection: String,
    name: String,
    exposed_name: String,
    class: ToolClass,
    by_agent: Arc<RulesByAgent>,
    /// In the order of `by_agent`. Each agent's are found when it first asks.
    private: Vec<OnceLock<Vec<Candidate>>>,
    shared: Vec<Candidate>,
    overriding: Vec<Arc<PlacedRule>>,
}

#[derive(Clone, Debug)]
struct Candidate {
    placed: Arc<PlacedRule>,
    naming: Naming,
}

/// The first rule that fired in each way.
#[derive(Default)]
struct Tally<'r> {
    denies: Option<Fired<'r>>,
    needs_approval: Option<Fired<'r>>,
    allows: Option<&'r Arc<Rule>>,
    lets_ask: Option<Fired<'r>>,
    set_aside: Vec<Arc<Rule>>,
    approval_rules: Vec<Arc<Rule>>,
}

type Fired<'r> = (&'r Arc<Rule>, Verdict<'r>);

impl ToolRules {
    pub fn decide(&self, principal: Principal, arguments: &Arguments, now: Timestamp) -> Decision {
        let call = Call { setting: self.setting(principal), arguments, now };
        let tool = &call.setting.tool;
        let Tally { denies, needs_approval, allows, lets_ask, mut set_aside, mut approval_rules } = self.tally(&call);
        let decision = match (denies, allows, lets_ask) {
            (Some((rule, verdict)), ..) => Decision::restricted(Effect::Deny, tool, rule, verdict),
            (None, Some(rule), _) => match needs_approval {
                Some((rule, verdict)) => Decision::restricted(Effect::Approve, tool, rule, verdict),
                None => Decision::allowed(rule),
            },
            (None, None, Some(lets_ask)) => {
                // A person's approve may be both set aside and their only grant. They can still ask.
                let (rule, verdict) = needs_approval.unwrap_or(lets_ask);
                approval_rules.extend(needs_approval.is_none().then(|| rule.clone()));
                set_aside.retain(|other| !Arc::ptr_eq(other, rule));
                Decision::restricted(Effect::Approve, tool, rule, verdict)
            }
            (None, None, None) => {
                let misses = self.grants(principal).filter_map(|rule| match rule.judge(&call) {
                    Verdict::Misses(unmet) => Some((rule, unmet)),
                    _ => None,
                });
                Decision::not_granted(&call.setting, misses)
            }
        };
        Decision { set_aside, approval_rules, ..decision }
    }

    /// What the deny and approve rules say of a call that something else has granted. `None` if none fires.
    pub fn restrictions(&self, principal: Principal, arguments: &Arguments, now: Timestamp) -> Option<Decision> {
        let call = Call { setting: self.setting(principal), arguments, now };
        let Tally { denies, needs_approval, set_aside, approval_rules, .. } = self.tally(&call);
        let effect = if denies.is_some() { Effect::Deny } else { Effect::Approve };
        let (rule, verdict) = denies.or(needs_approval)?;
        Some(Decision { set_aside, approval_rules, ..Decision::restricted(effect, &call.setting.tool, rule, verdict) })
    }

    /// The denial that every call by this caller would get, if there is one.
    pub fn always_denied(&self, principal: Principal) -> Option<Decision> {
        let setting = self.setting(principal);
        let may_match = |rule: &Rule| !matches!(rule.reach(&setting), Reach::None(_));
        let denies_every_call = |placed: &&PlacedRule| {
            placed.rule.effect == Effect::Deny
                && matches!(placed.rule.reach(&setting), Reach::Every)
                && !self.overriders_of(placed).any(may_match)
        };
        let placed = self.candidates(principal).map(|candidate| &*candidate.placed).find(denies_every_call)?;
        Some(Decision::restricted(Effect::Deny, &setting.tool, &placed.rule, Verdict::Matches))
    }

    /// `Ok` if some call by this caller could be allowed or approved, and otherwise why none could.
    pub fn listing(&self, principal: Principal) -> Result<(), Decision> {
        if let Some(denial) = self.always_denied(principal) {
            return Err(denial);
        }
        let setting = self.setting(principal);
        if self.grants(principal).any(|rule| !matches!(rule.reach(&setting), Reach::None(_))) {
            return Ok(());
        }
        let misses = self.grants(principal).filter_map(|rule| match rule.reach(&setting) {
            Reach::None(unmet) => Some((rule, unmet)),
            Reach::Every | Reach::Perhaps => None,
        });
        Err(Decision::not_granted(&setting, misses))
    }

    /// Every rule that names the tool, for whichever caller.
    pub fn covering(&self) -> impl Iterator<Item = &Rule> {
        let private = (0..self.private.len()).filter_map(|agent| self.private_to(agent)).flatten();
        private.chain(&self.shared).map(|candidate| &*candidate.placed.rule)
    }

    /// The decision of the rules that do not depend on a call's arguments or time, and the rules that do.
    pub fn apart_from_conditions(&self, principal: Principal, now: Timestamp) -> (Decision, Vec<Arc<Rule>>) {
        let setting = self.setting(principal);
        let depends = |candidate: &&Candidate| matches!(candidate.placed.rule.reach(&setting), Reach::Perhaps);
        let (open, settled): (Vec<_>, Vec<_>) = self.candidates(principal).partition(depends);
        let settled = settled.iter().map(|candidate| &candidate.placed);
        let settled = Self::new((self.environment_id, &self.environment), &setting.tool, settled, Arc::default());
        (settled.decide(principal, &Arguments::default(), now), open.iter().map(|it| it.placed.rule.clone()).collect())
    }

    pub(super) fn new<'r>(
        (environment_id, environment): (EnvironmentId, &str),
        tool: &ToolFacts,
        shared: impl IntoIterator<Item = &'r Arc<PlacedRule>>,
        by_agent: Arc<RulesByAgent>,
    ) -> Self {
        let shared = Candidate::among(shared, environment_id, tool);
        let overriding = shared.iter().filter(|it| it.placed.is_overriding() && it.naming == Naming::Proper);
        Self {
            environment_id,
            environment: environment.into(),
            connection: tool.connection.into(),
            name: tool.name.into(),
            exposed_name: tool.exposed_name.into(),
            class: tool.class,
            private: vec![OnceLock::new(); by_agent.len()],
            by_agent,
            overriding: overriding.map(|candidate| candidate.placed.clone()).collect(),
            shared,
        }
    }

    /// By the agent's place in `by_agent`.
    fn private_to(&self, agent: usize) -> Option<&Vec<Candidate>> {
        let (_, rules) = self.by_agent.get_index(agent)?;
        Some(self.private.get(agent)?.get_or_init(|| Candidate::among(rules, self.environment_id, &self.facts())))
    }

    fn tally(&self, call: &Call) -> Tally<'_> {
        let principal = call.setting.principal;
        let mut tally = Tally::default();
        // No early exit on an allow: an error in any other rule must still deny.
        for candidate in self.candidates(principal) {
            let rule = &candidate.placed.rule;
            let verdict = rule.judge(call);
            let is_set_aside = match verdict {
                Verdict::Misses(_) => continue,
                Verdict::Misspelled(_) => false,
                _ => self.overriders_of(&candidate.placed).any(|other| matches!(other.judge(call), Verdict::Matches)),
            };
            let is_refusal = matches!(verdict, Verdict::Misspelled(_) | Verdict::Failed(..));
            if rule.effect == Effect::Approve && !is_refusal && candidate.grants_to(principal) {
                tally.lets_ask.get_or_insert((rule, verdict));
            }
            if is_set_aside {
                tally.set_aside.push(rule.clone());
            } else if is_refusal || rule.effect == Effect::Deny {
                tally.denies.get_or_insert((rule, verdict));
            } else if rule.effect == Effect::Approve {
                tally.approval_rules.push(rule.clone());
                tally.needs_approval.get_or_insert((rule, verdict));
            } else {
                tally.allows.get_or_insert(rule);
            }
        }
        tally
    }

    fn candidates(&self, principal: Principal) -> impl Iterator<Item = &Candidate> {
        let private = match principal {
            Principal::Agent { id, .. } => self.by_agent.get_index_of(&id).and_then(|agent| self.private_to(agent)),
            Principal::Person { .. } | Principal::Step { .. } => None,
        };
        private.into_iter().flatten().chain(self.shared.iter().filter(move |it| it.placed.applies_to(principal)))
    }

    /// The rules that could let this caller call or ask, allows first.
    fn grants(&self, principal: Principal) -> impl Iterator<Item = &Arc<Rule>> {
        [Effect::Allow, Effect::Approve].into_iter().flat_map(move |effect| {
            self.candidates(principal)
                .filter(move |candidate| candidate.placed.rule.effect == effect && candidate.grants_to(principal))
                .map(|candidate| &candidate.placed.rule)
        })
    }

    /// The environment's rules that set this one aside for the calls that they match.
    fn overriders_of(&self, placed: &PlacedRule) -> impl Iterator<Item = &Rule> {
        self.overriding
            .iter()
            .filter(|other| placed.yields_to(other))
            .map(|other| &*other.rule)
            .filter(|other| other.tests.pattern.is_exact() || other.tests.pattern.repeats(&placed.rule.tests.pattern))
    }

    fn setting<'a>(&'a self, principal: Principal<'a>) -> Setting<'a> {
        Setting { principal, tool: self.facts(), environment: &self.environment }
    }

    fn facts(&self) -> ToolFacts<'_> {
        let Self { connection, name, exposed_name, class, .. } = self;
        ToolFacts { connection, name, exposed_name, class: *class }
    }
}

impl Candidate {
    fn among<'r>(
        rules: impl IntoIterator<Item = &'r Arc<PlacedRule>>,
        environment: EnvironmentId,
        tool: &ToolFacts,
    ) -> Vec<Self> {
        let in_scope = rules.into_iter().filter(|placed| placed.reaches(environment, tool));
        in_scope.filter_map(|placed| Some(Self { naming: placed.rule.covers(tool)?, placed: placed.clone() })).collect()
    }

    fn grants_to(&self, principal: Principal) -> bool {
        self.naming == Naming::Proper
            && (matches!(principal, Principal::Agent { .. }) || !self.placed.bindings.is_empty())
    }
}
