//! The way of a call, its record, and the command line.

mod bridge;
mod commands;
mod configuration;
mod crashes;
mod doors;
mod installation;
mod limits;
mod names;
mod policies;
mod processes;
mod record;
mod relay;
mod revisions;
mod sizes;
mod tampering;
mod tokens;
mod upstreams;
