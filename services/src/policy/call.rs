//! The facts about a call that rules can see.

use jiff::Timestamp;

use super::Arguments;
use crate::access::Role;
use crate::catalog::ToolClass;
use crate::ids::{AgentId, UserId};

#[derive(Clone, Copy, Debug)]
pub enum Principal<'a> {
    Agent {
        id: AgentId,
        name: &'a str,
        tags: &'a [String],
    },
    /// A user acting as itself, or with no `user`, a service key.
    Person {
        user: Option<UserId>,
        name: &'a str,
        role: Role,
    },
    /// A step of a plan. Only its grants allow it anything, so policies can only restrict it.
    Step {
        name: &'a str,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct ToolFacts<'a> {
    pub connection: &'a str,
    /// The upstream's own name for the tool.
    pub name: &'a str,
    /// What clients see, which may be shortened. Of a resource, its URI as `uri::folded` spells it.
    pub exposed_name: &'a str,
    pub class: ToolClass,
}

/// What is known as soon as a caller lists its tools.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub principal: Principal<'a>,
    pub tool: ToolFacts<'a>,
    pub environment: &'a str,
}

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub setting: Setting<'a>,
    pub arguments: &'a Arguments,
    pub now: Timestamp,
}

impl std::fmt::Display for ToolFacts<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.connection, self.name)
    }
}
