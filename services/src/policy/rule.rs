//! One compiled rule, and what it makes of a call to a tool that it covers.

use std::sync::Arc;

use super::argument_check::{ArgumentCheck, Fit};
use super::call::{Call, Setting};
use super::conditions::Condition;
use super::key_case::{self, Step};
use super::pattern::{Naming, Pattern};
use super::when::{Failure, When};
use super::{Effect, RuleSpec, Terms, ToolFacts};
use crate::catalog::{OfferKind, ToolClass};
use crate::ids::RuleId;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Rule {
    pub id: RuleId,
    /// Such as `writer-rules: deny *_delete_all`. It goes in the audit log and in denials.
    pub label: Arc<str>,
    pub effect: Effect,
    /// Of use only to an approve rule.
    pub terms: Arc<Terms>,
    /// Shared, so that one compiled rule can go into many snapshots.
    pub(super) tests: Arc<Tests>,
}

#[derive(Debug)]
pub(super) struct Tests {
    pub pattern: Pattern,
    classes: Vec<ToolClass>,
    pub conditions: Vec<Condition>,
    pub arguments: Vec<ArgumentCheck>,
    pub when: Option<When>,
    /// Every key that `arguments` or `when` reads.
    paths: Vec<Vec<Step>>,
}

/// It borrows from the rule, so that no text is built for a call that ends up allowed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Verdict<'r> {
    Matches,
    /// A deny or an approve fires on some paths of a list.
    MatchesPartly,
    /// A deny or an approve fires because it cannot judge this argument.
    Doubts(&'r str),
    Misses(Unmet<'r>),
    /// The arguments hold another spelling of this key.
    Misspelled(&'r str),
    Failed(&'r When, Failure<'r>),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Unmet<'r> {
    Condition(&'r Condition),
    Argument { name: &'r str, requirement: &'r str },
    When(&'r When),
}

/// Which of one caller's calls to a tool a rule matches.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reach<'r> {
    Every,
    Perhaps,
    None(Unmet<'r>),
}

impl Rule {
    /// A rule for tools.
    #[cfg(test)]
    pub fn compile(id: RuleId, policy_name: &str, spec: &RuleSpec) -> Result<Self> {
        Self::compile_for(OfferKind::Tool, id, policy_name, spec)
    }

    /// Refuses whatever could never work. An error's field is relative to the rule.
    pub fn compile_for(kind: OfferKind, id: RuleId, policy_name: &str, spec: &RuleSpec) -> Result<Self> {
        let pattern = Pattern::compile(kind, &spec.tool).map_err(|message| Error::invalid("tool", message))?;
        let conditions = Condition::compile_all(&spec.conditions).map_err(|error| error.within("conditions"))?;
        let arguments = spec
            .args
            .iter()
            .map(|(name, rule)| {
                ArgumentCheck::compile(name, rule).map_err(|error| error.within(format!("args.{name}")))
            })
            .collect::<Result<_>>()?;
        let when = spec.when.as_deref().map(When::compile).transpose()?;

        let mut paths: Vec<_> = spec.args.keys().map(|name| vec![Step::Key(name.clone())]).collect();
        paths.extend(when.iter().flat_map(When::paths).cloned());
        refuse_rival_spellings(spec, &paths)?;

        let tests = Tests { pattern, classes: spec.class.clone(), conditions, arguments, when, paths };
        Ok(Self {
            id,
            label: label(kind, policy_name, spec).into(),
            effect: spec.effect,
            terms: Terms::compile(spec)?.into(),
            tests: Arc::new(tests),
        })
    }

    /// Whether its pattern names a connection or a tool.
    pub fn is_specific(&self) -> bool {
        self.tests.pattern.is_specific()
    }

    pub fn misses_all(&self, tools: &[ToolFacts]) -> bool {
        tools.iter().all(|tool| self.tests.pattern.names(tool).is_none())
    }

    pub(super) fn covers(&self, tool: &ToolFacts) -> Option<Naming> {
        let naming = self.tests.pattern.names(tool).filter(|_| self.covers_class(tool.class))?;
        (naming == Naming::Proper || self.effect != Effect::Allow).then_some(naming)
    }

    pub(super) fn shares_a_class_with(&self, other: &Self) -> bool {
        self.tests.classes.is_empty() || self.tests.classes.iter().any(|class| other.covers_class(*class))
    }

    fn covers_class(&self, class: ToolClass) -> bool {
        self.tests.classes.is_empty() || self.tests.classes.contains(&class)
    }

    pub(super) fn judge(&self, call: &Call) -> Verdict<'_> {
        let Tests { conditions, arguments, when, paths, .. } = &*self.tests;
        if let Some(condition) = conditions.iter().find(|condition| !condition.holds_for(call, self.effect)) {
            return Verdict::Misses(Unmet::Condition(condition));
        }
        if let Some(key) = paths.iter().find_map(|path| key_case::misspelled(path, call.arguments.value())) {
            return Verdict::Misspelled(key);
        }

        let (mut name, mut worst) = ("", Fit::Within);
        for check in arguments {
            let fit = check.judge(call.arguments);
            if fit.is_worse_than(worst) {
                (name, worst) = (&check.name, fit);
            }
        }
        let restricts = self.effect != Effect::Allow;
        let verdict = match worst {
            Fit::Within => Verdict::Matches,
            Fit::Partly(_) if restricts => Verdict::MatchesPartly,
            Fit::Unjudgeable(_) if restricts => Verdict::Doubts(name),
            Fit::Partly(requirement) | Fit::Outside(requirement) | Fit::Unjudgeable(requirement) => {
                return Verdict::Misses(Unmet::Argument { name, requirement });
            }
        };

        let Some(when) = when else { return verdict };
        match when.holds_for(call) {
            Ok(true) => verdict,
            Ok(false) => Verdict::Misses(Unmet::When(when)),
            Err(failure) => Verdict::Failed(when, failure),
        }
    }

    pub(super) fn reach(&self, setting: &Setting) -> Reach<'_> {
        let Tests { conditions, arguments, when, .. } = &*self.tests;
        let conditions = conditions.iter().map(|each| (each.holds_in(setting, self.effect), Unmet::Condition(each)));
        let when = when.iter().map(|when| (when.holds_in(setting), Unmet::When(when)));
        let mut reach = if arguments.is_empty() { Reach::Every } else { Reach::Perhaps };
        for (holds, part) in conditions.chain(when) {
            match holds {
                Some(true) => {}
                Some(false) => return Reach::None(part),
                None => reach = Reach::Perhaps,
            }
        }
        reach
    }
}

fn label(kind: OfferKind, policy_name: &str, spec: &RuleSpec) -> String {
    let label = format!("{policy_name}: {} {}{}", spec.effect, kind.prefix(), spec.tool);
    let classes: Vec<_> = spec.class.iter().map(ToolClass::to_string).collect();
    if classes.is_empty() { label } else { format!("{label} ({} tools)", classes.join(" and ")) }
}

/// A rule that reads both `path` and `Path` would refuse every call that holds either.
fn refuse_rival_spellings(spec: &RuleSpec, paths: &[Vec<Step>]) -> Result<()> {
    let names =
        paths.iter().filter_map(|path| if let Some(Step::Key(name)) = path.first() { Some(name) } else { None });
    for name in names.clone() {
        if let Some(rival) = names.clone().find(|other| key_case::differ_only_in_case(name, other)) {
            let field = if spec.args.contains_key(rival) { format!("args.{rival}") } else { "when".into() };
            return Err(Error::invalid(field, format!("the arguments {name:?} and {rival:?} differ only in case")));
        }
    }
    Ok(())
}
