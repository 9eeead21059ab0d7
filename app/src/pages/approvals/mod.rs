//! The calls that wait for a person, with the open one in a side panel. Requests' links lead here.

mod panel;

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use gatehouse_services::approvals::{Approval, ApprovalFilter, ApprovalStatus, Ruling};
use gatehouse_services::ids::ApprovalId;
use gatehouse_services::paging::Paging;
use leptos::prelude::*;
use serde::Deserialize;

use crate::components::{
    Badge, Column, Destination, EmptyState, Glyph, Layout, Moment, Row, Status, Table, Tone, Visible,
};
use crate::web::{Fault, Frame, Href, PageError, Params, Posted, Result, render};

const LONGEST_QUEUE_SHOWN: Paging = Paging { page: None, page_size: Some(500) };
const COLUMNS: &[Column] = &[
    Column("Asked", "time"),
    Column("Caller", ""),
    Column("Tool", "lead"),
    Column("Status", "status"),
    Column("Expires", "time optional"),
];

#[derive(Deserialize)]
pub struct Shown {
    request: Option<ApprovalId>,
}

#[derive(Deserialize)]
pub struct Decision {
    verdict: Verdict,
    comment: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Approve,
    Reject,
}

pub async fn show(frame: Frame, Params(Shown { request }): Params<Shown>) -> Result {
    page(frame, request, String::new(), Fault::default()).await
}

/// A link names only the request, so this finds its place.
pub async fn open(frame: Frame, Path(id): Path<String>) -> Result {
    let request = find(&frame, &id).await?;
    let place = Href::to(Destination::Approvals.path())
        .with("org", &request.organization.name)
        .with("env", &request.environment.name);
    Ok(Redirect::from(place.with("request", request.id)).into_response())
}

pub async fn decide(
    frame: Frame,
    Path(id): Path<String>,
    Posted(Decision { verdict, comment }): Posted<Decision>,
) -> Result {
    let Approval { id, organization, .. } = find(&frame, &id).await?;
    let (house, caller, ruling) = (&frame.house, &frame.caller, Ruling { comment: Some(comment.clone()) });
    let decided = match verdict {
        Verdict::Approve => house.approve(caller, organization.id.into(), id, ruling).await,
        Verdict::Reject => house.reject(caller, organization.id.into(), id, ruling).await,
    };
    match decided {
        Ok(_) => Ok(Redirect::from(href(&frame, id)).into_response()),
        Err(error) => page(frame, Some(id), comment, Fault::of(error)?).await,
    }
}

async fn find(Frame { house, caller, .. }: &Frame, id: &str) -> Result<Approval> {
    let id = id.parse().map_err(|_| PageError::not_found("there is no such request"))?;
    Ok(house.approval(caller, house.owner_of_approval(caller, id).await?, id).await?)
}

fn href(frame: &Frame, id: ApprovalId) -> Href {
    frame.href(Destination::Approvals.path()).with("request", id)
}

async fn page(frame: Frame, open: Option<ApprovalId>, comment: String, fault: Fault) -> Result {
    let Frame { house, caller, .. } = &frame;
    let (mut waiting, mut panel) = (Vec::new(), None);
    if let Some(place) = &frame.place {
        let filter = ApprovalFilter {
            status: Some(ApprovalStatus::Pending),
            environment_id: place.environment.as_ref().map(|it| it.id),
        };
        waiting = house.approvals(caller, place.organization.id, filter, LONGEST_QUEUE_SHOWN).await?.results;
        if let Some(id) = open {
            panel =
                Some(panel::panel(&frame, house.approval(caller, place.organization.id, id).await?, comment, &fault));
        }
    }
    let content = if waiting.is_empty() {
        view! {
            <EmptyState glyph=Glyph::Check title="No call is waiting">
                <p>"A call comes here when a policy, screening or flow control asks for a person."</p>
            </EmptyState>
        }
        .into_any()
    } else {
        // Oldest first, so that an arrival moves no row.
        let rows = waiting.into_iter().rev().map(|request| row(&frame, request, open)).collect_view();
        view! { <Table label="Calls that wait for approval" columns=COLUMNS>{rows}</Table> }.into_any()
    };
    Ok(fault.respond(render(view! { <Layout frame destination=Destination::Approvals panel>{content}</Layout> })))
}

fn row(frame: &Frame, request: Approval, open: Option<ApprovalId>) -> AnyView {
    let cells = vec![
        view! { <Moment time=request.created_at /> }.into_any(),
        view! { <Visible text=request.requested_by /> }.into_any(),
        view! { <Visible text=request.tool /> }.into_any(),
        view! { <Badge status=request.status /> }.into_any(),
        view! { <Moment time=request.expires_at /> }.into_any(),
    ];
    view! { <Row columns=COLUMNS id=request.id.to_string() href=href(frame, request.id) is_open=open == Some(request.id) cells /> }.into_any()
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
