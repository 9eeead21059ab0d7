//! Decides whether a call may proceed. Reads no clock, database or socket.
//!
//! A [`RuleSpec`] is what a user writes, and a [`Rule`] is its compiled form. A [`PolicySet`] holds an
//! organization's rules and picks the [`ToolRules`] of one tool, which turn a caller and its [`Arguments`]
//! into a [`Decision`]. `docs/policies.md` describes the language.

mod argument_check;
mod arguments;
mod call;
mod conditions;
mod decision;
mod folder;
mod glob;
mod key_case;
mod number;
mod pattern;
mod rule;
mod set;
mod spec;
mod terms;
#[cfg(test)]
mod tests;
mod tool_rules;
mod when;

pub(crate) use self::pattern::looks_like_a_slip;
pub(crate) use argument_check::ArgumentCheck;
pub use arguments::Arguments;
pub use call::{Principal, ToolFacts};
pub use conditions::{Conditions, TimeWindow};
pub use decision::Decision;
pub(crate) use key_case::differ_only_in_case;
pub use rule::Rule;
pub use set::{Binding, Override, Place, Policy, PolicySet};
pub use spec::{ArgumentRule, ArgumentType, Effect, RuleSpec};
pub(crate) use terms::MAX_SECONDS as MAX_APPROVAL_SECONDS;
pub use terms::{Approver, Terms};
pub use tool_rules::ToolRules;
pub(crate) use when::StepWhen;
