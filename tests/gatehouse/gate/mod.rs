//! The way of a call, its record, and the command line.

mod revisions;
