//! Routes for the audit log.

use axum::Json;
use axum::body::Body as Stream;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{AppendHeaders, IntoResponse, Response};
use futures_util::TryStreamExt;
use gatehouse_services::audit::{AuditEvent, AuditFilter, Checkpoint, Format, Verification, VerificationStep};
use gatehouse_services::{Error, json};
use serde::Deserialize;
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::Result;
use super::extract::{Asked, Body, Pages, Query};
use super::openapi::{Describe, Description};
use super::respond::{Created, Paged, TOTAL_COUNT};

pub const LINES: &str = "application/x-ndjson";
const CSV: &str = "text/csv; charset=utf-8";

#[derive(Deserialize, IntoParams)]
pub struct ExportFormat {
    /// With no format and no filter, the export is the whole chain, which `gatehouse audit verify` reads.
    #[param(inline)]
    format: Option<Format>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Verify {
    /// One that was kept elsewhere. The chain must pass through it.
    checkpoint: Option<Checkpoint>,
    /// Answer in lines of JSON, which tell how far it has come. The last holds the result.
    #[serde(default)]
    progress: bool,
}

pub struct Verified(Response);

pub struct Export {
    format: Format,
    entries: Option<i64>,
    body: Stream,
}

pub async fn search(asked: Asked, Query(filter): Query<AuditFilter>, pages: Pages) -> Result<Paged<AuditEvent>> {
    Ok(pages.paged(asked.house.search_audit(&asked.caller, asked.organization().await?, filter, pages.paging).await?))
}

pub async fn export(
    asked: Asked,
    Query(ExportFormat { format }): Query<ExportFormat>,
    Query(filter): Query<AuditFilter>,
) -> Result<Export> {
    let (organization, Asked { house, caller, .. }) = (asked.organization().await?, asked);
    if format.is_none() && filter == AuditFilter::default() {
        let (entries, lines) = house.export_chain(&caller, organization).await?;
        return Ok(Export {
            format: Format::Ndjson,
            entries: Some(entries),
            body: Stream::from_stream(lines.inspect_err(Error::log_cause)),
        });
    }
    let format = format.unwrap_or(Format::Ndjson);
    let text = house.export_events(&caller, organization, filter, format).await?;
    Ok(Export { format, entries: None, body: Stream::from_stream(text.inspect_err(Error::log_cause)) })
}

pub async fn checkpoint(asked: Asked) -> Result<Created<Checkpoint>> {
    Ok(Created(asked.house.checkpoint(&asked.caller, asked.organization().await?).await?))
}

pub async fn verify(asked: Asked, Body(Verify { checkpoint, progress }): Body<Verify>) -> Result<Verified> {
    let (organization, Asked { house, caller, .. }) = (asked.organization().await?, asked);
    if !progress {
        return Ok(Verified(Json(house.verify_chain(&caller, organization, checkpoint).await?).into_response()));
    }
    let steps = house.verify_chain_in_steps(&caller, organization, checkpoint).await?;
    let lines = steps.map_ok(|step| json::text(&step) + "\n").inspect_err(Error::log_cause);
    Ok(Verified(([(CONTENT_TYPE, LINES)], Stream::from_stream(lines)).into_response()))
}

impl IntoResponse for Verified {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Describe for Verified {
    fn describe(description: &mut Description) {
        description.schema::<VerificationStep>();
        let bodies = vec![("application/json", description.schema::<Verification>()), (LINES, String::schema())];
        description.responds("200", "What was found. With `progress`, a VerificationStep on each line", bodies);
    }
}

impl IntoResponse for Export {
    fn into_response(self) -> Response {
        let (kind, name) = (self.format.media_type(), self.format.disposition());
        let count = AppendHeaders(self.entries.map(|entries| (TOTAL_COUNT, entries.to_string())));
        ([(CONTENT_TYPE, kind), (CONTENT_DISPOSITION, name)], count, self.body).into_response()
    }
}

impl Describe for Export {
    fn describe(description: &mut Description) {
        description.responds(
            "200",
            "The entries, oldest first",
            vec![(LINES, String::schema()), (CSV, String::schema())],
        );
    }
}
