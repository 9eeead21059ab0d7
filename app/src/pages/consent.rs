//! Asks a person whether a client may act as an agent for them, and as which.

use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};
use gatehouse_services::access::Caller;
use gatehouse_services::ids::AgentId;
use gatehouse_services::oauth::{AuthorizationRequest, Choice, Consent, Review};
use leptos::prelude::*;
use serde::Deserialize;

use crate::components::{Card, Fact, Facts, Form, Notice, Tone, Visible};
use crate::web::{FormToken, Href, LeadsElsewhere, PageError, Params, Posted, Result, Visitor, render};

pub const PATH: &str = "/oauth/authorize";

#[derive(Deserialize)]
pub struct Answer {
    verdict: Verdict,
    agent: Option<AgentId>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Allow,
    Deny,
}

pub async fn show(visitor: Visitor, uri: Uri, Params(request): Params<AuthorizationRequest>) -> impl IntoResponse {
    let page = async {
        let caller = signed_in(&visitor, &uri)?;
        let consent = match visitor.house.review_authorization(caller, &request).await? {
            Review::Ask(consent) => *consent,
            Review::Return(url) => return Ok(Redirect::to(url.as_str()).into_response()),
        };
        let email = visitor.house.account(caller).await?.user.email;
        Result::<_>::Ok(render(page(consent, email, here(&uri), visitor.token.clone())).into_response())
    };
    LeadsElsewhere::mark(page.await)
}

pub async fn answer(
    visitor: Visitor,
    uri: Uri,
    Params(request): Params<AuthorizationRequest>,
    form: Result<Posted<Answer>>,
) -> Result {
    let caller = signed_in(&visitor, &uri)?;
    let agent = match form?.0 {
        Answer { verdict: Verdict::Deny, .. } => None,
        Answer { agent: None, .. } => {
            return Err(PageError::new(StatusCode::BAD_REQUEST, "go back and choose an agent"));
        }
        Answer { agent, .. } => agent,
    };
    let onward = visitor.house.answer_authorization(caller, &request, agent).await?;
    Ok(LeadsElsewhere::mark(Redirect::to(onward.as_str())))
}

fn signed_in<'a>(visitor: &'a Visitor, uri: &Uri) -> Result<&'a Caller> {
    visitor.caller.as_ref().ok_or_else(|| PageError::SignInFirst { next: Some(here(uri)) })
}

fn here(uri: &Uri) -> String {
    format!("{PATH}?{}", uri.query().unwrap_or_default())
}

fn page(consent: Consent, email: String, here: String, token: FormToken) -> AnyView {
    let Consent { client_name, publisher, recipient, is_on_this_computer, agents, .. } = consent;
    let publisher = match publisher {
        Some(host) => view! { <Visible text=host /> }.into_any(),
        None => view! { <span class="muted">"Unknown: the client named itself"</span> }.into_any(),
    };
    let has_none = agents.is_empty();
    let advice =
        has_none.then(|| "There is no agent that you may act as. `gatehouse agent add NAME` makes one.".to_owned());
    let (sign_out, sign_out_token) = (Href::to("/sign-out").with("next", &here), token.clone());
    view! {
        <Card title="Allow access?">
            <p>
                <strong><Visible text=client_name /></strong>
                " wants to use tools, resources and prompts for you. Allow it only if you have just asked it to connect."
            </p>
            <Facts>
                <Fact name="Publisher">{publisher}</Fact>
                <Fact name="Returns to">
                    <Visible text=recipient />
                    {is_on_this_computer.then(|| view! { <span class="muted">", on this computer"</span> })}
                </Fact>
                <Fact name="You"><Visible text=email /></Fact>
            </Facts>
            <Notice tone=Tone::Warning message=advice />
            <Form action=here token>
                <fieldset class="agent-choices" hidden=has_none>
                    <legend>"It acts as the agent"</legend>
                    {agents.into_iter().map(choice).collect_view()}
                </fieldset>
                <p class="footnote">"It gets that agent's tools and limits for 30 days. Its calls are recorded under both names."</p>
                <div class="pair">
                    <button class="primary" name="verdict" value="allow" disabled=has_none>"Allow"</button>
                    <button name="verdict" value="deny" formnovalidate>"Deny"</button>
                </div>
            </Form>
            <Form action=sign_out token=sign_out_token><button>"Use another account"</button></Form>
        </Card>
    }
    .into_any()
}

/// None is chosen beforehand, even if there is only one.
fn choice(Choice { id, name, place, .. }: Choice) -> AnyView {
    view! {
        <label>
            <input type="radio" name="agent" value=id.to_string() required />
            <Visible text=name />
            <span class="footnote"><Visible text=place /></span>
        </label>
    }
    .into_any()
}
