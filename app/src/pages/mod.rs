//! One module for each page: `act` does what its forms ask, and `show` draws it.

pub mod account;
pub mod agents;
pub mod approvals;
pub mod ask;
pub mod audit;
pub mod budgets;
pub mod calls;
pub mod configuration;
pub mod connections;
pub mod consent;
pub mod costs;
pub mod designer;
pub mod environments;
pub mod invitation;
pub mod keys;
pub mod linked;
pub mod members;
pub mod organizations;
pub mod overview;
pub mod plans;
pub mod policies;
pub mod prices;
pub mod problem;
pub mod providers;
pub mod pulse;
pub mod runs;
pub mod safeguards;
pub mod sign_in;
pub mod start;
pub mod tools;

// What several pages share.
mod kill_switch;
mod statuses;
mod trial;
