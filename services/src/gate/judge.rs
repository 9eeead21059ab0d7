//! The part of a decision that changes nothing: tool, schema and policy. Calls and dry runs share it.

use std::sync::Arc;

use http::{HeaderName, HeaderValue};
use jiff::Timestamp;
use serde_json::value::RawValue;

use super::requester::Who;
use super::{Refusal, RefusalCode, Requester};
use crate::catalog::{LiveTool, Target};
use crate::policy::{Arguments, Decision, Effect};
use crate::snapshot::Snapshot;
use crate::upstream::Upstream;

/// A call that policy allows, at once or after approval.
pub struct Cleared {
    pub upstream: Arc<Upstream>,
    pub decision: Decision,
    pub mirrored_arguments: Vec<(HeaderName, HeaderValue)>,
}

pub struct Judge<'a> {
    pub snapshot: &'a Snapshot,
    pub requester: &'a Requester,
    pub who: &'a Who<'a>,
}

impl<'a> Judge<'a> {
    pub fn find_tool(&self, name: &str) -> Result<&'a Arc<LiveTool>, Refusal> {
        let (catalog, environment) = (&self.snapshot.catalog, self.requester.environment);
        if let Some(tool) = catalog.exposed_as(environment, name) {
            return Ok(tool);
        }
        let reason = match catalog.also_known_as(environment, name).as_slice() {
            [tool] => return Ok(tool),
            [] => "No tool has this name. List the tools to see those that you may call.",
            _ => "Several servers offer a tool of this name. Use its full name from the list of tools.",
        };
        Err(Refusal::new(RefusalCode::UnknownTool, format!("Unknown tool \"{name:.128}\". {reason}")))
    }

    /// Whether the caller sees the tool at all. One that is allowed only for some arguments is seen.
    pub fn listing(&self, tool: &'a LiveTool) -> Result<&'a Arc<Upstream>, Refusal> {
        let rules = tool.rules(self.snapshot);
        self.principals().try_for_each(|principal| rules.listing(principal)).map_err(Refusal::by_policy)?;
        let unavailable =
            |why| Refusal::new(RefusalCode::ToolUnavailable, format!("{} is unavailable: {why}.", tool.full_name));
        if self.requester.is_nested && tool.connection.target == Target::ThisGateway {
            return Err(unavailable("it would lead through this gateway again, in a loop".into()));
        }
        tool.upstream().map_err(unavailable)
    }

    pub fn call(&self, tool: &'a LiveTool, arguments: &RawValue) -> Result<Cleared, Refusal> {
        // First, so that a caller learns nothing of a hidden tool's schema.
        let upstream = self.listing(tool)?.clone();
        let invalid = |problem| {
            Refusal::new(RefusalCode::InvalidArguments, format!("Invalid arguments for {}: {problem}.", tool.full_name))
        };
        let arguments = Arguments::parse(arguments).map_err(invalid)?;
        let schema = tool.schema().map_err(|problem| {
            Refusal::new(
                RefusalCode::ToolUnavailable,
                format!("{} is unavailable: its input schema is not valid: {problem:.300}.", tool.full_name),
            )
        })?;
        schema.check(arguments.value()).map_err(invalid)?;
        let decision = self.policy(tool, &arguments)?;
        Ok(Cleared { upstream, decision, mirrored_arguments: schema.mirrors.headers(arguments.value()) })
    }

    pub fn policy(&self, tool: &LiveTool, arguments: &Arguments) -> Result<Decision, Refusal> {
        let (rules, now) = (tool.rules(self.snapshot), Timestamp::now());
        let own = rules.decide(self.who.principal, arguments, now);
        let stricter = self
            .who
            .unnarrowed
            .map(|principal| rules.decide(principal, arguments, now))
            .filter(|other| other.effect > own.effect);
        match stricter.unwrap_or(own) {
            decision if decision.effect == Effect::Deny => Err(Refusal::by_policy(decision)),
            decision => Ok(decision),
        }
    }

    fn principals(&self) -> impl Iterator<Item = crate::policy::Principal<'a>> {
        std::iter::once(self.who.principal).chain(self.who.unnarrowed)
    }
}
