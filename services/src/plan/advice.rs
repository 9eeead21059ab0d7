//! Points out the anti-patterns in a plan that is valid.

use std::collections::BTreeSet;

use super::grant::Selector;
use super::problem::Problems;
use super::{Grant, Plan, Problem, Step, ToolInfo, Trigger};
use crate::catalog::ToolClass;
use crate::safeguards::Label;

const MAX_SERVERS_OF_A_READER: usize = 4;
const MAX_SERVERS_OF_A_WRITER: usize = 2;
const MAX_TOOLS_OF_A_WRITER: usize = 10;

impl Plan {
    /// A tool that is not among `tools` counts as one that writes, unless its step is read-only.
    pub fn advice(&self, tools: &[ToolInfo]) -> Vec<Problem> {
        let mut advice = Problems::new(&self.front_matter);
        for line in &self.stray_headings {
            let message =
                "no model gets what stands under this heading. To make it part of the instructions above, use ###";
            advice.add_in_body(*line, message.into());
        }
        let mut untrusted = self.triggers.iter().find_map(|trigger| match trigger {
            Trigger::Webhook { source } => Some(format!("the {source} webhook")),
            Trigger::Manual | Trigger::Cron(_) => None,
        });
        for (place, step) in self.steps.iter().enumerate() {
            if let Some(excess) = excess(step, tools) {
                let message = format!("{} is a god agent: it {excess}. Split it into narrower steps", step.id);
                advice.add(&step.key, message);
            }
            untrusted = untrusted.or_else(|| {
                let tool = held(step, tools).find(|tool| tool.labels.contains(&Label::Untrusted))?;
                Some(format!("{}/{}", tool.connection, tool.name))
            });
            for grant in &step.grants {
                if let Some(source) =
                    untrusted.as_ref().filter(|_| !grant.needs_approval && may_write(step, grant, tools))
                {
                    let risk = format!("may write with no approval after untrusted input from {source}");
                    advice.add(&grant.key, format!("{risk}. Add `approval: required`, or make the step read-only"));
                }
                let named = grant.covered(tools).filter(|_| matches!(grant.selector, Selector::Tool(_)));
                for misfit in named.flat_map(|tool| grant.misfits(tool)) {
                    advice.add(&grant.key, misfit);
                }
                let is_left_out = |tool: &&ToolInfo| {
                    tool.connection == grant.connection && !step.grants.iter().any(|it| it.covers(tool))
                };
                let left_out: Vec<_> = tools.iter().filter(is_left_out).map(|tool| tool.name.as_str()).collect();
                if matches!(&grant.selector, Selector::Profile(profile) if profile == "write") && !left_out.is_empty() {
                    advice.add(
                        &grant.key,
                        format!("leaves out the destructive {}. Name those that the step needs", left_out.join(", ")),
                    );
                }
                if matches!(grant.selector, Selector::Prefix(_)) {
                    advice.add(
                        format!("{}.tool", grant.key),
                        "a wildcard is deprecated. Name each tool, or use a profile",
                    );
                }
            }
            if let Some(receiver) = self.untyped_receiver(place, step) {
                let message =
                    format!("the handover from {} to {} is untyped. Add `output.schema`", step.id, receiver.id);
                advice.add(&step.key, message);
            }
        }
        for key in &self.idle_agents {
            advice.add(key, "is not in `pipeline`, so it never runs and is not checked");
        }
        advice.in_file_order()
    }

    fn untyped_receiver(&self, place: usize, sender: &Step) -> Option<&Step> {
        let receives = |(distance, later): &(usize, &Step)| {
            later.input_from.as_ref().map_or(*distance == 0, |sources| sources.contains(&sender.id))
        };
        let mut receivers = self.steps.iter().skip(place + 1).enumerate().filter(receives).map(|(_, later)| later);
        receivers.find(|receiver| sender.output_schema.is_none() && receiver.input_schema.is_none())
    }
}

/// What makes the step too powerful, if anything does.
fn excess(step: &Step, tools: &[ToolInfo]) -> Option<String> {
    let servers = step.grants.iter().map(|grant| &grant.connection).collect::<BTreeSet<_>>().len();
    if !step.grants.iter().any(|grant| may_write(step, grant, tools)) {
        return (servers > MAX_SERVERS_OF_A_READER).then(|| format!("reaches {servers} servers"));
    }
    let unknown = step.grants.iter().filter(|grant| grant.covered(tools).next().is_none()).count();
    let count = held(step, tools).count() + unknown;
    let takes_everything = |grant: &&Grant| match &grant.selector {
        Selector::Tool(_) => false,
        Selector::Prefix(prefix) => prefix.is_empty(),
        Selector::Profile(profile) => profile == "all",
    };
    if servers > MAX_SERVERS_OF_A_WRITER {
        Some(format!("may write, and reaches {servers} servers"))
    } else if count > MAX_TOOLS_OF_A_WRITER {
        Some(format!("may write, and holds {count} tools"))
    } else {
        step.grants.iter().find(takes_everything).map(|grant| format!("holds every tool of {}", grant.connection))
    }
}

fn held<'a>(step: &'a Step, tools: &'a [ToolInfo]) -> impl Iterator<Item = &'a ToolInfo> {
    tools.iter().filter(|tool| step.grants.iter().any(|grant| grant.covers(tool)))
}

/// Leaves out the tools for which another grant takes precedence.
fn may_write(step: &Step, grant: &Grant, tools: &[ToolInfo]) -> bool {
    if step.is_read_only {
        return false;
    }
    if grant.covered(tools).next().is_none() {
        return !matches!(&grant.selector, Selector::Profile(profile) if profile == "read");
    }
    let decides = |tool| step.grants.iter().find(|it| it.covers(tool)).is_some_and(|first| first.key == grant.key);
    tools.iter().any(|tool| tool.class != ToolClass::Read && decides(tool))
}
