//! One request in full, and the form that decides it.

use gatehouse_services::approvals::{Approval, ApprovalStatus};
use gatehouse_services::safeguards::Finding;
use leptos::prelude::*;

use crate::components::{
    Badge, Destination, Fact, Facts, Field, Form, JsonBlock, Moment, Notice, Prose, Section, SidePanel, Tone, Visible,
};
use crate::web::{Fault, Frame, sentence};

pub fn panel(frame: &Frame, request: Approval, comment: String, fault: &Fault) -> AnyView {
    let (title, close) = (request.tool.clone(), frame.href(Destination::Approvals.path()).at(request.id));
    let found = (!request.findings.is_empty())
        .then(|| format!("Screening found {} in the arguments.", Finding::list(&request.findings)));
    let (failure, facts, form) =
        (fault.apart_from(&["comment"]), facts(frame, &request), form(frame, &request, comment, fault));
    let (why, json) = (request.why, request.arguments.get().to_owned());
    view! {
        <SidePanel title close>
            <Notice tone=Tone::Bad message=failure />
            <Notice tone=Tone::Warning message=found />
            <Prose text=why />
            {facts}
            <Section title="Arguments"><JsonBlock json /></Section>
            {form}
        </SidePanel>
    }
    .into_any()
}

fn facts(frame: &Frame, request: &Approval) -> AnyView {
    let actor = Some(request.actor.clone()).filter(|actor| *actor != request.requested_by);
    let texts = [
        ("Caller", Some(request.requested_by.clone())),
        ("Actor", actor),
        ("Rule", request.rule.clone()),
        ("Has read", Some(request.untrusted_sources.join(", "))),
        ("Decided by", request.decided_by.clone()),
        ("Comment", request.reason.clone()),
    ];
    let texts = texts.into_iter().filter_map(|(name, text)| {
        text.filter(|text| !text.is_empty()).map(|text| view! { <Fact name><Visible text /></Fact> })
    });
    let (texts, status, time) = (texts.collect_view(), request.status, request.expires_at);
    let is_unused = matches!(status, ApprovalStatus::Pending | ApprovalStatus::Approved);
    let run = String::from(frame.href(Destination::Calls.path()).with("run", request.run_id));
    view! {
        <Facts>
            <Fact name="Status"><Badge status /></Fact>
            {texts}
            {is_unused.then(|| view! { <Fact name="Expires"><Moment time /></Fact> })}
            <Fact name="Run"><a href=run>"Show its steps"</a></Fact>
        </Facts>
    }
    .into_any()
}

fn form(frame: &Frame, request: &Approval, comment: String, fault: &Fault) -> AnyView {
    let objection = request.objection.as_deref().filter(|_| request.status == ApprovalStatus::Pending).map(sentence);
    let objection = objection.map(|text| view! { <p class="muted"><Visible text /></p> });
    if !request.can_reject {
        return objection.into_any();
    }
    let (action, token) = (frame.href(format!("/approvals/{}", request.id)), frame.token.clone());
    let (can_approve, error) = (request.can_approve, fault.at("comment"));
    view! {
        <Form action token>
            {objection}
            // Enter in a field presses the first button, and typing a comment must not decide anything.
            <button disabled hidden>"Decide"</button>
            <Field label="Comment" name="comment" value=comment hint="The agent sees it if you reject." error />
            <div class="pair">
                {can_approve.then(|| view! { <button class="primary" name="verdict" value="approve">"Approve"</button> })}
                <button name="verdict" value="reject">"Reject"</button>
            </div>
        </Form>
    }
    .into_any()
}
