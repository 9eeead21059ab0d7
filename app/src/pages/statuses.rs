//! How each state looks.

use gatehouse_services::approvals::ApprovalStatus;
use gatehouse_services::audit::RunOutcome;
use gatehouse_services::catalog::{Connection, ConnectionStatus, SyncStatus, Tool};
use gatehouse_services::plans::PlanStatus;
use gatehouse_services::policy::Effect;

use crate::components::{Glyph, Status, Tone};

pub const ACTIVE: Status = Status { word: "Active", glyph: Glyph::Check, tone: Tone::Good };
pub const OFF: Status = Status { word: "Off", glyph: Glyph::Minus, tone: Tone::Neutral };
pub const HALTED: Status = Status { word: "Halted", glyph: Glyph::Ban, tone: Tone::Bad };
pub const HELD: Status = Status { word: "Held", glyph: Glyph::Alert, tone: Tone::Warning };
/// The decision rests on a call's arguments, on a condition or on the budget.
pub const DEPENDS: Status = Status { word: "Depends", glyph: Glyph::Question, tone: Tone::Active };

pub fn switched(is_enabled: bool, is_halted: bool) -> Status {
    match (is_enabled, is_halted) {
        (_, true) => HALTED,
        (true, _) => ACTIVE,
        _ => OFF,
    }
}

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

impl From<ApprovalStatus> for Status {
    fn from(status: ApprovalStatus) -> Self {
        let (word, glyph, tone) = match status {
            ApprovalStatus::Pending => ("Waiting", Glyph::Clock, Tone::Warning),
            ApprovalStatus::Approved => ("Approved", Glyph::Check, Tone::Active),
            ApprovalStatus::Executing => ("Running", Glyph::Clock, Tone::Active),
            ApprovalStatus::Executed => ("Executed", Glyph::Check, Tone::Good),
            ApprovalStatus::Rejected => ("Rejected", Glyph::Ban, Tone::Bad),
            ApprovalStatus::Expired => ("Expired", Glyph::Minus, Tone::Neutral),
            ApprovalStatus::Cancelled => ("Cancelled", Glyph::Minus, Tone::Neutral),
        };
        Self { word, glyph, tone }
    }
}

impl From<PlanStatus> for Status {
    fn from(status: PlanStatus) -> Self {
        match status {
            PlanStatus::Queued => Self { word: "Queued", glyph: Glyph::Clock, tone: Tone::Neutral },
            PlanStatus::BlockedByPolicy => Self { word: "Blocked", glyph: Glyph::Ban, tone: Tone::Warning },
            PlanStatus::Running => RunOutcome::Running.into(),
            PlanStatus::AwaitingApproval => RunOutcome::AwaitingApproval.into(),
            PlanStatus::Succeeded => RunOutcome::Succeeded.into(),
            PlanStatus::Failed => RunOutcome::Failed.into(),
            PlanStatus::Cancelled => RunOutcome::Cancelled.into(),
        }
    }
}

impl From<Effect> for Status {
    fn from(effect: Effect) -> Self {
        let (word, glyph, tone) = match effect {
            Effect::Allow => ("Allow", Glyph::Check, Tone::Good),
            Effect::Approve => ("Needs approval", Glyph::Clock, Tone::Warning),
            Effect::Deny => ("Deny", Glyph::Ban, Tone::Bad),
        };
        Self { word, glyph, tone }
    }
}

impl From<&Connection> for Status {
    fn from(connection: &Connection) -> Self {
        let (word, glyph, tone) = match connection.status {
            _ if connection.halted.is_some() => return HALTED,
            _ if !connection.enabled => return OFF,
            _ if !connection.missing_secrets.is_empty() => ("Needs a secret", Glyph::Alert, Tone::Warning),
            ConnectionStatus::Ok => ("Healthy", Glyph::Check, Tone::Good),
            ConnectionStatus::Fail => ("Down", Glyph::Cross, Tone::Bad),
            ConnectionStatus::Unknown => ("Starting", Glyph::Clock, Tone::Active),
        };
        Self { word, glyph, tone }
    }
}

impl From<&Tool> for Status {
    fn from(tool: &Tool) -> Self {
        let (word, glyph, tone) = match tool.sync_status {
            SyncStatus::Stale => ("Not offered", Glyph::Minus, Tone::Neutral),
            _ if tool.held => return HELD,
            _ if !tool.enabled => return OFF,
            SyncStatus::Failed => ("Unreachable", Glyph::Cross, Tone::Bad),
            SyncStatus::Synced if !tool.findings.is_empty() => ("Flagged", Glyph::Alert, Tone::Warning),
            SyncStatus::Synced => ("Available", Glyph::Check, Tone::Good),
        };
        Self { word, glyph, tone }
    }
}

/// The choices of a filter by state.
pub fn named<T: Copy + serde::Serialize + Into<Status>>(states: &[T]) -> Vec<(String, String)> {
    crate::components::variants(states.iter().map(|state| (*state, (*state).into().word)))
}
