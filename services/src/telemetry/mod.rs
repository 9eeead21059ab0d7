//! Tells operators of each call: as metrics, as a span and as a line of the log. None of them holds arguments or
//! results.

mod metrics;
mod traces;

use std::borrow::Cow;

pub use metrics::Metrics;
pub use traces::CallSpan;

use crate::Gatehouse;
use crate::catalog::LiveTool;
use crate::gate::{CallReport, Outcome, Requester};
use crate::snapshot::Snapshot;

pub struct EndedCall<'a> {
    pub snapshot: &'a Snapshot,
    pub requester: &'a Requester,
    /// As the audit log names the caller.
    pub subject: &'a str,
    pub method: &'static str,
    pub tool: Option<&'a LiveTool>,
    pub report: &'a CallReport,
}

impl EndedCall<'_> {
    /// `success`, `error`, or the code of the refusal.
    fn outcome(&self) -> Cow<'static, str> {
        match &self.report.outcome {
            Outcome::Result { is_error: false, .. } => "success".into(),
            Outcome::Result { .. } | Outcome::Error(_) => "error".into(),
            Outcome::Refused(refusal) => crate::json::text(&refusal.code).trim_matches('"').to_owned().into(),
        }
    }

    fn connection(&self) -> &str {
        self.tool.map_or("", |tool| &tool.connection.row.name)
    }

    /// Never a resource's URI, which is the caller's text.
    fn tool_name(&self) -> Option<&str> {
        self.tool.filter(|tool| tool.row.kind != crate::catalog::OfferKind::Resource).map(|tool| &*tool.full_name)
    }

    fn seconds(&self) -> f64 {
        (self.report.ended_at.0 - self.report.started_at.0) as f64 / 1e6
    }
}

impl Gatehouse {
    pub(crate) fn observe(&self, call: &EndedCall, span: Option<Box<CallSpan>>) {
        self.metrics.count(call);
        tracing::info!(
            target: "calls",
            run_id = %call.report.run_id,
            parent_run_id = call.requester.parent_run.map(tracing::field::display),
            organization_id = %call.requester.organization,
            agent_id = call.report.agent.as_ref().map(|agent| tracing::field::display(agent.id)),
            subject = call.subject,
            method = call.method,
            tool = call.tool_name(),
            outcome = &*call.outcome(),
            seconds = call.seconds(),
            trace_id = span.as_ref().map(|span| tracing::field::display(span.trace_id())),
            "call"
        );
        span.into_iter().for_each(|span| span.end(call));
    }
}
