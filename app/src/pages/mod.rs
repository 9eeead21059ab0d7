//! One module for each page: its handlers, then its markup.

pub mod account;
pub mod approvals;
pub mod calls;
pub mod invitation;
pub mod problem;
pub mod sign_in;
