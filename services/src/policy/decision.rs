//! The outcome, and the sentence that explains it. A reason is built from the policy's words and the tool's
//! name alone, never from the caller's arguments, which may hold secrets.

use std::fmt;
use std::sync::Arc;

use super::call::Setting;
use super::rule::{Unmet, Verdict};
use super::when::Failure;
use super::{Effect, Principal, Rule, ToolFacts};

const MAX_MISSES_EXPLAINED: usize = 4;

#[derive(Clone, Debug)]
pub struct Decision {
    pub effect: Effect,
    /// The rule that decided or, when none matched, the one that would have granted the call.
    pub rule: Option<Arc<Rule>>,
    /// For a deny or an approve: a sentence that a model can act on.
    pub reason: Option<String>,
    /// The organization's rules that would have fired, had the environment not overridden them.
    pub set_aside: Vec<Arc<Rule>>,
    /// Every rule that asks for approval. One that names a lower role must not weaken another.
    pub approval_rules: Vec<Arc<Rule>>,
}

impl Decision {
    /// The stricter of two that must both hold.
    pub fn and(self, other: Self) -> Self {
        let approval_rules = [self.approval_rules.as_slice(), &other.approval_rules].concat();
        Self { approval_rules, ..if other.effect > self.effect { other } else { self } }
    }

    pub(super) fn allowed(rule: &Arc<Rule>) -> Self {
        Self {
            effect: Effect::Allow,
            rule: Some(rule.clone()),
            reason: None,
            set_aside: Vec::new(),
            approval_rules: Vec::new(),
        }
    }

    pub(super) fn restricted(effect: Effect, tool: &ToolFacts, rule: &Arc<Rule>, verdict: Verdict) -> Self {
        let outcome = if effect == Effect::Deny { "is denied by" } else { "needs approval under" };
        let label = &rule.label;
        let reason = match verdict {
            Verdict::Misspelled(key) => format!(
                "{tool} is denied: the arguments hold a key that differs only in case from {key:?}, \
                 which the rule \"{label}\" reads. Send {key:?} alone, spelled exactly so."
            ),
            Verdict::Failed(when, failure) => format!(
                "{tool} is denied: the condition `{}` of the rule \"{label}\" gave no answer, because {failure}.",
                when.source
            ),
            Verdict::Doubts(name) => format!(
                "{tool} {outcome} the rule \"{label}\", because argument {name:?} is missing or cannot be judged \
                 (a wrong type, a path that is not plainly absolute, or a number with too many digits){}.",
                coverage(rule)
            ),
            _ => format!("{tool} {outcome} the rule \"{label}\"{}.", coverage(rule)),
        };
        Self {
            effect,
            rule: Some(rule.clone()),
            reason: Some(reason),
            set_aside: Vec::new(),
            approval_rules: Vec::new(),
        }
    }

    /// `misses` are the rules that could have granted the call, each with what it lacked.
    pub(super) fn not_granted<'r>(setting: &Setting, misses: impl Iterator<Item = (&'r Arc<Rule>, Unmet<'r>)>) -> Self {
        let tool = setting.tool;
        let misses: Vec<_> = misses.take(MAX_MISSES_EXPLAINED).collect();
        let reason = match setting.principal {
            _ if !misses.is_empty() => {
                let ways = misses.iter().map(|(rule, unmet)| format!("for the rule \"{}\", {unmet}", rule.label));
                format!("No rule allows this call to {tool}: {}.", ways.collect::<Vec<_>>().join("; or "))
            }
            Principal::Agent { name, .. } => {
                format!("No rule allows the agent {name} to call {tool}. Ask an administrator to allow it.")
            }
            Principal::Step { name } => format!("Only a grant in its plan can allow the step {name} to call {tool}."),
            Principal::Person { name, role, .. } => format!(
                "No rule allows {name} to call {tool}. A user or key needs a policy that is bound to that user \
                 or to the role {role}."
            ),
        };
        let rule = misses.first().map(|(rule, _)| Arc::clone(rule));
        Self { effect: Effect::Deny, rule, reason: Some(reason), set_aside: Vec::new(), approval_rules: Vec::new() }
    }
}

/// Says which calls a rule is limited to, so that the caller can tell whether another call would pass.
fn coverage(rule: &Rule) -> String {
    let tests = &rule.tests;
    let conditions = tests.conditions.iter().map(ToString::to_string);
    let arguments = tests.arguments.iter().map(|check| format!("when argument {:?} {}", check.name, check.coverage()));
    let when = tests.when.iter().map(|when| format!("when `{}`", when.source));
    let limits: Vec<_> = conditions.chain(arguments).chain(when).collect();
    if limits.is_empty() { String::new() } else { format!(". It applies {}", limits.join(" and ")) }
}

impl fmt::Display for Unmet<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Condition(condition) => write!(formatter, "calls are covered only {condition}"),
            Self::Argument { name, requirement } => write!(formatter, "argument {name:?} must {requirement}"),
            Self::When(when) => write!(formatter, "the condition `{}` must hold", when.source),
        }
    }
}

impl fmt::Display for Failure<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self {
            Self::Missing(name) => {
                let advice = "Send it; if it is optional, the rule should test";
                return write!(formatter, "argument {name:?} is missing. {advice} has(args.{name}) first");
            }
            Self::Rounded => "an argument that it reads holds a number with more digits than 64 bits can keep",
            Self::TooManyIterations => "the lists that it walks are too long",
            Self::Other => "a value that it reads is missing, of the wrong type or out of range",
        };
        write!(formatter, "{cause}. Check the arguments; a rule can test for an optional one with has(args.x)")
    }
}
