//! Writes the entries that match a filter, for people and spreadsheets. Only the whole chain can be verified.

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::{AuditEvent, AuditFilter};
use crate::access::Caller;
use crate::ids::OrganizationId;
use crate::{Error, Gatehouse, Result, json};

const COLUMNS: &str = "sequence,time,environment_id,subject,actor,action,target,decision,rule,run_id,hash,details\n";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Ndjson,
    Csv,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Ndjson => "application/x-ndjson",
            Self::Csv => "text/csv; charset=utf-8",
        }
    }

    /// The `Content-Disposition` of a download.
    pub fn disposition(self) -> &'static str {
        match self {
            Self::Ndjson => "attachment; filename=audit.ndjson",
            Self::Csv => "attachment; filename=audit.csv",
        }
    }
}

impl Gatehouse {
    pub async fn export_events(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        filter: AuditFilter,
        format: Format,
    ) -> Result<impl Stream<Item = Result<Vec<u8>>> + use<>> {
        let heading = (format == Format::Csv).then(|| Ok(COLUMNS.into()));
        let batches = self.stream_audit(caller, organization, filter).await?.and_then(move |events| async move {
            match format {
                Format::Ndjson => Ok(events.iter().flat_map(|event| (json::text(event) + "\n").into_bytes()).collect()),
                Format::Csv => rows(events).map_err(Error::internal),
            }
        });
        Ok(stream::iter(heading).chain(batches))
    }
}

fn rows(events: Vec<AuditEvent>) -> csv::Result<Vec<u8>> {
    fn or_blank(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let mut rows = csv::Writer::from_writer(Vec::new());
    for AuditEvent {
        id,
        ts,
        environment_id,
        subject,
        actor,
        action,
        target,
        decision,
        rule_id,
        run_id,
        hash,
        details,
        ..
    } in events
    {
        let cells = [
            id.to_string(),
            ts.to_string(),
            or_blank(environment_id),
            subject,
            actor,
            action,
            target,
            or_blank(decision),
            or_blank(rule_id),
            or_blank(run_id),
            hash,
            or_blank(details),
        ];
        rows.write_record(cells.map(as_text))?;
    }
    rows.into_inner().map_err(|cause| cause.into_error().into())
}

/// An agent chooses the name of an unknown tool, and a spreadsheet would run one that begins like a formula.
fn as_text(cell: String) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}
