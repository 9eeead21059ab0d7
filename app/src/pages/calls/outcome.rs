//! How each outcome looks.

use gatehouse_services::audit::RunOutcome;

use crate::components::{Glyph, Status, Tone};

/// In the filter's order.
pub const OUTCOMES: &[RunOutcome] = &[
    RunOutcome::Succeeded,
    RunOutcome::Denied,
    RunOutcome::Failed,
    RunOutcome::Running,
    RunOutcome::AwaitingApproval,
    RunOutcome::Approved,
    RunOutcome::Rejected,
    RunOutcome::Expired,
    RunOutcome::Cancelled,
    RunOutcome::Unknown,
];

impl From<RunOutcome> for Status {
    fn from(outcome: RunOutcome) -> Self {
        let (word, glyph, tone) = match outcome {
            RunOutcome::Succeeded => ("Succeeded", Glyph::Check, Tone::Good),
            RunOutcome::Denied => ("Denied", Glyph::Ban, Tone::Warning),
            RunOutcome::Failed => ("Failed", Glyph::Cross, Tone::Bad),
            RunOutcome::Running => ("Running", Glyph::Clock, Tone::Active),
            RunOutcome::AwaitingApproval => ("Awaiting approval", Glyph::Clock, Tone::Warning),
            RunOutcome::Approved => ("Approved", Glyph::Check, Tone::Active),
            RunOutcome::Rejected => ("Rejected", Glyph::Ban, Tone::Warning),
            RunOutcome::Expired => ("Expired", Glyph::Minus, Tone::Neutral),
            RunOutcome::Cancelled => ("Cancelled", Glyph::Minus, Tone::Neutral),
            RunOutcome::Unknown => ("Unknown", Glyph::Question, Tone::Warning),
        };
        Self { word, glyph, tone }
    }
}
