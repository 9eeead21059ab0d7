//! What a person has linked to their account: the clients that act for them, their accounts at upstream
//! servers, and the identity provider.

pub mod servers;

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use gatehouse_services::oauth::Grant;
use leptos::prelude::*;
use tower_cookies::Cookies;

use super::sign_in::provider_host;
use crate::components::{Destination, Form, Layout, Moment, Notice, Section, Tone, Visible, copyable};
use crate::web::{Fault, Frame, LeadsElsewhere, NoFields, PageError, Posted, Result, depart, render};

pub async fn show(frame: Frame) -> Result {
    page(frame, &Fault::default()).await
}

/// A refused connection leaves the form's address in the browser's history.
pub async fn return_to_list(frame: Frame) -> Response {
    back(&frame)
}

async fn page(frame: Frame, fault: &Fault) -> Result {
    let (house, caller) = (&frame.house, &frame.caller);
    let (grants, is_linked) = (house.grants(caller).await?, house.is_linked_to_provider(caller).await?);
    let accounts = match &frame.place {
        Some(place) => house.upstream_accounts(caller, place.organization.id).await?,
        None => Vec::new(),
    };
    let (clients, servers) = (clients(&frame, grants), servers::sections(&frame, accounts));
    let (provider, message) = (provider(&frame, is_linked), fault.apart_from(&[]));
    Ok(LeadsElsewhere::mark(fault.respond(render(view! {
        <Layout frame destination=Destination::Linked>
            <div class="settings"><Notice tone=Tone::Bad message />{servers}{clients}{provider}</div>
        </Layout>
    }))))
}

pub async fn revoke(frame: Frame, Path(id): Path<String>, _: Posted<NoFields>) -> Result {
    frame.house.revoke_grant(&frame.caller, parse_id(&id)?).await?;
    Ok(back(&frame))
}

pub async fn link_provider(frame: Frame, cookies: Cookies, _: Posted<NoFields>) -> Result {
    if provider_host(&frame.house).is_none() {
        return Ok(back(&frame));
    }
    let next = frame.href(Destination::Linked.path()).into();
    Ok(depart(&frame.house, &cookies, frame.house.begin_sign_in(Some(&frame.caller), Some(next)).await?))
}

fn parse_id<T: std::str::FromStr>(id: &str) -> Result<T> {
    id.parse().map_err(|_| PageError::not_found("there is no page at this address"))
}

fn back(frame: &Frame) -> Response {
    Redirect::from(frame.href(Destination::Linked.path())).into_response()
}

fn clients(frame: &Frame, grants: Vec<Grant>) -> AnyView {
    let url = format!("{}/mcp", frame.house.settings.public_url);
    let rows = grants.into_iter().map(|grant| client(frame, grant)).collect_view();
    view! {
        <Section title="Clients that act for you">
            <p class="muted">"To add one, give it this address. It then sends you here to choose its agent."</p>
            {copyable(url, "address")}
            <ul class="linked">{rows}</ul>
        </Section>
    }
    .into_any()
}

fn client(frame: &Frame, grant: Grant) -> AnyView {
    let Grant { id, client_name, recipient, agent, created_at, last_used_at, expires_at } = grant;
    let (action, token) = (frame.href(format!("/linked/clients/{id}/revoke")), frame.token.clone());
    let label = format!("Revoke {client_name}");
    let (what, time) = last_used_at.map_or(("Allowed ", created_at), |time| ("Last used ", time));
    view! {
        <li>
            <div>
                <p><strong><Visible text=client_name /></strong>" as "<Visible text=agent /></p>
                <p class="footnote">
                    <Visible text=recipient />" · "{what}<Moment time />" · Ends "<Moment time=expires_at />
                </p>
            </div>
            <Form action token><button aria-label=label>"Revoke"</button></Form>
        </li>
    }
    .into_any()
}

fn provider(frame: &Frame, is_linked: bool) -> Option<AnyView> {
    let (host, action, token) = (provider_host(&frame.house)?, frame.href("/linked/provider"), frame.token.clone());
    let state =
        if is_linked { "You sign in through it." } else { "Once it is linked, your groups there set your roles here." };
    let button = (!is_linked).then(|| view! { <Form action token><button>"Link"</button></Form> });
    let section = view! {
        <Section title="Identity provider">
            <ul class="linked">
                <li><div><p><strong>{host}</strong></p><p class="footnote">{state}</p></div>{button}</li>
            </ul>
        </Section>
    };
    Some(section.into_any())
}
