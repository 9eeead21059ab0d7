//! Stores policies, and compiles them for `policy`, which decides.

mod bindings;
mod draft;
mod evaluate;
mod live;
mod resource;
mod rules;

pub use bindings::{BindingInput, BindingScope, PolicyBinding, ScopeType};
pub(crate) use draft::{PolicyDraft, StoredRule};
pub use evaluate::{Evaluation, Question};
pub(crate) use live::{LivePolicy, Policies};
pub use resource::{Policy, PolicyInput, RulesJson};
pub use rules::{PolicyRule, RuleAction, RuleInput};
