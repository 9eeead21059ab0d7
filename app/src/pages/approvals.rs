//! The calls that wait for a person, with the open one in a side panel. Requests' links lead here.

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use gatehouse_services::access::Record;
use gatehouse_services::approvals::ApprovalStatus::*;
use gatehouse_services::approvals::{Approval, ApprovalFilter, Ruling};
use gatehouse_services::paging::Paging;
use gatehouse_services::safeguards::Finding;
use leptos::prelude::*;

use super::calls::short_name;
use super::{statuses, trial};
use crate::components::*;
use crate::web::{Acted, Frame, Href, Next, PageError, Result, Visit, sentence};

const LONGEST_QUEUE_SHOWN: u32 = 500;
const COLUMNS: &[Column] = &[
    Column("Asked", "time"),
    Column("Caller", ""),
    Column("Tool", "lead"),
    Column("Status", "status"),
    Column("Environment", "optional"),
    Column("Expires", "time optional"),
];

/// A link names only the request, so this finds its place.
pub async fn open(Frame { house, caller, .. }: Frame, Path(id): Path<String>) -> Result {
    let id = id.parse().map_err(|_| PageError::not_found("there is no such request"))?;
    let request = house.approval(&caller, house.owner_of_record(&caller, Record::Approval(id)).await?, id).await?;
    let place = Href::to(Destination::Approvals.path()).with("org", &request.organization.name);
    let environment = Some(&request.environment.name).filter(|name| !name.is_empty());
    Ok(Redirect::from(place.maybe("env", environment).with("open", id)).into_response())
}

pub async fn act(visit: Visit) -> Acted {
    let (house, caller, organization, id) = (&visit.house, &visit.caller, visit.organization()?, visit.open_id()?);
    let ruling = Ruling { comment: Some(visit.sent.document("comment")) };
    match (visit.verb(), visit.button()) {
        ("request.decide", "approve") => house.approve(caller, organization, id, ruling).await?,
        ("request.decide", "reject") => house.reject(caller, organization, id, ruling).await?,
        _ => return Next::unknown(),
    };
    Ok(Next::Go(visit.here()))
}

pub async fn show(visit: Visit) -> Result {
    let (house, caller, organization, query) = (&visit.house, &visit.caller, visit.organization()?, &visit.query);
    let status = query.choice("status")?.unwrap_or(Pending);
    let page_size = Some(if status == Pending { LONGEST_QUEUE_SHOWN } else { 50 });
    let filter = ApprovalFilter { status: Some(status), environment_id: None, before: query.id("before")? };
    let mut requests =
        house.approvals(caller, organization, filter, Paging { page: query.number("page")?, page_size }).await?;
    let open = match query.id("open")? {
        Some(id) => Some(house.approval(caller, organization, id).await?),
        None => None,
    };
    let pager = (requests.has_more || query.has("page") || query.has("before"))
        .then(|| pager(&visit, &requests, ["request", "requests"]));
    if status == Pending {
        // The open request keeps its row after it is decided, and the oldest come first: so nothing moves it.
        requests.results.sort_by_key(|request| request.id);
    }
    let mut shown: Vec<_> = requests.results.iter().collect();
    if let Some(open) = open.as_ref().filter(|open| status == Pending && shown.iter().all(|it| it.id != open.id)) {
        shown.insert(shown.partition_point(|request| request.id < open.id), open);
    }
    let content = match shown.is_empty() {
        false => views![
            table("Requests for approval", COLUMNS, shown.into_iter().map(|request| row(&visit, request))),
            pager,
            keys()
        ]
        .into_any(),
        true if status != Pending => no_match(&visit, Glyph::Check),
        true => empty(
            Glyph::Check,
            "No call is waiting",
            "A call comes here when a policy, screening or flow control asks for a person.",
            None,
        ),
    };
    let states = [(String::new(), "Waiting".into())].into_iter();
    let states = states.chain(statuses::named(&[Approved, Executed, Rejected, Expired, Cancelled]));
    visit
        .page(Destination::Approvals)
        .tool(filter_menu(&visit, "Status", "status", states))
        .panel(open.map(|request| panel(&visit, &request)))
        .show(live_in_place("requests", query.has("open"), content))
}

fn row(visit: &Visit, request: &Approval) -> Row {
    Row::opening(
        visit,
        request.id,
        views![
            moment(request.created_at),
            text(short_name(&request.requested_by)),
            text(&request.tool),
            badge(request.status),
            text(&request.environment.name),
            moment(request.expires_at),
        ],
    )
}

fn keys() -> AnyView {
    let keys = [("J", "next"), ("K", "previous"), ("C", "comment"), ("A", "approve"), ("R", "reject")];
    let keys = keys.map(|(key, meaning)| view! { <span><kbd>{key}</kbd>{meaning}</span> });
    view! { <p class="keys footnote">{keys}</p> }.into_any()
}

fn panel(visit: &Visit, request: &Approval) -> AnyView {
    let found = (!request.findings.is_empty())
        .then(|| format!("Screening found {} in the arguments.", Finding::list(&request.findings)));
    let read = (!request.untrusted_sources.is_empty()).then(|| {
        format!("Before it asked, this caller read untrusted content from {}.", request.untrusted_sources.join(", "))
    });
    visit.panel(
        &request.tool,
        views![
            found.into_iter().chain(read).map(|warning| notice(Tone::Warning, warning)).collect_view(),
            view! { <Prose text=request.why.clone() /> },
            live("request", facts(visit, request)),
            section("Exact arguments", views![json_block(request.arguments.get())]),
            form(visit, request),
            request.result.as_ref().map(|result| folded("Result", false, views![json_block(result.get())])),
            request.receipt.as_ref().map(|receipt| folded(
                "Signed receipt",
                false,
                views![json_block(gatehouse_services::json::text(receipt))]
            )),
        ],
    )
}

fn facts(visit: &Visit, request: &Approval) -> AnyView {
    let plan = request.parent_run_id.filter(|_| request.requested_by.starts_with("step:"));
    let run = plan.map_or(Destination::Calls.opening(visit, request.run_id), |id| Destination::Runs.opening(visit, id));
    FactList::default()
        .with("Status", badge(request.status))
        .text("Caller", request.requested_by.clone())
        .text("Actor", Some(request.actor.clone()).filter(|actor| *actor != request.requested_by))
        .with("Rule", request.rule.clone().map(|rule| trial::rule_link(visit, rule)))
        .text("Decided by", request.decided_by.clone())
        .text("Comment", request.reason.clone())
        .with("Expires", matches!(request.status, Pending | Approved).then(|| moment(request.expires_at)))
        .with("Run", link(run, "Show its timeline"))
        .show()
}

/// The comment is a text area, in which Enter decides nothing.
fn form(visit: &Visit, request: &Approval) -> AnyView {
    let objection = request.objection.as_deref().filter(|_| request.status == Pending).map(sentence).map(aside);
    let form = request.can_reject.then(|| {
        let form =
            visit.form("request.decide").area("Comment", "comment", "", 2).hint("The agent sees it if you reject.");
        form.when(request.can_approve, |form| form.also("Approve", "approve")).also("Reject", "reject").buttons_only()
    });
    group("stack decision", views![objection, form])
}
