//! Language models: the providers that an environment may use, and a call to one, recorded and priced.

mod ask;
mod providers;
mod tools;
pub(crate) mod wire;

pub(crate) use ask::{Answered, Asker, Question, Unanswered};
pub(crate) use providers::{Chosen, ProviderSettings};
pub use providers::{Provider, ProviderKind, ProviderSpec, VendorKey};
pub(crate) use tools::{offer, result_for_model};
