//! A person's own accounts at upstream servers, and for an admin the connections' own.

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use gatehouse_services::Error;
use gatehouse_services::files::AuthMode;
use gatehouse_services::oauth::{AccountState, Callback, Slot, UpstreamAccount};
use leptos::prelude::*;
use secrecy::SecretString;
use serde::Deserialize;
use tower_cookies::Cookies;

use super::{back, page, parse_id};
use crate::components::{Badge, Destination, Form, Glyph, Moment, Section, Status, Tone, Visible, copyable};
use crate::web::{Fault, Frame, Href, PageError, Params, Posted, Result, depart, take_ticket};

#[derive(Deserialize)]
pub struct Chosen {
    #[serde(default)]
    shared: bool,
    key: Option<SecretString>,
}

pub async fn connect(frame: Frame, cookies: Cookies, Path(id): Path<String>, Posted(chosen): Posted<Chosen>) -> Result {
    let (house, slot) = (&frame.house, slot(&frame, &id, &chosen)?);
    let connected = match chosen.key {
        Some(key) => house.connect_with_key(&frame.caller, slot, key).await.map(|()| back(&frame)),
        None => house.begin_connecting(&frame.caller, slot).await.map(|departure| depart(house, &cookies, departure)),
    };
    match connected {
        Ok(response) => Ok(response),
        Err(error) => failed(frame, error).await,
    }
}

pub async fn arrive(
    frame: Frame,
    cookies: Cookies,
    Path(id): Path<String>,
    Params(callback): Params<Callback>,
) -> Result {
    let ticket = take_ticket(&frame.house, &cookies);
    if callback.is_empty() {
        return Ok(back(&frame));
    }
    match frame.house.finish_connecting(&frame.caller, parse_id(&id)?, &ticket, &callback).await {
        Ok(slot) => {
            Ok(Redirect::from(Href::to(Destination::Linked.path()).with("org", slot.organization)).into_response())
        }
        Err(error) => failed(frame, error).await,
    }
}

pub async fn disconnect(frame: Frame, Path(id): Path<String>, Posted(chosen): Posted<Chosen>) -> Result {
    frame.house.disconnect(&frame.caller, slot(&frame, &id, &chosen)?).await?;
    Ok(back(&frame))
}

fn slot(frame: &Frame, id: &str, chosen: &Chosen) -> Result<Slot> {
    let place = frame.place.as_ref().ok_or_else(|| PageError::not_found("you belong to no organization yet"))?;
    Ok(Slot { organization: place.organization.id, connection: parse_id(id)?, is_shared: chosen.shared })
}

async fn failed(frame: Frame, error: Error) -> Result {
    let error =
        if let Error::Upstream(why) = error { Error::Conflict(format!("nothing was connected: {why}")) } else { error };
    page(frame, &Fault::of(error)?).await
}

pub fn sections(frame: &Frame, accounts: Vec<UpstreamAccount>) -> AnyView {
    let (shared, own): (Vec<_>, Vec<_>) = accounts.into_iter().partition(|account| account.slot.is_shared);
    let preface = match own.is_empty() {
        true => "No server of this organization asks for one.",
        false => "Each serves your own calls, and those of the clients that act for you. It serves nobody else.",
    };
    let shared_preface = "Only admins see these. Each belongs to its connection, whoever signs in.";
    let shared = (!shared.is_empty()).then(|| section(frame, "Connections' own accounts", shared_preface, shared));
    view! { {section(frame, "Your accounts at servers", preface, own)}{shared} }.into_any()
}

fn section(frame: &Frame, title: &'static str, preface: &'static str, accounts: Vec<UpstreamAccount>) -> AnyView {
    let rows = accounts.into_iter().map(|account| row(frame, account)).collect_view();
    view! { <Section title><p class="muted">{preface}</p><ul class="linked">{rows}</ul></Section> }.into_any()
}

fn row(frame: &Frame, account: UpstreamAccount) -> AnyView {
    let UpstreamAccount { slot, connection_name, environment_name, mode, server, redirect_uri, state, connected } =
        account;
    let status = match state {
        AccountState::Absent => Status { word: "Not connected", glyph: Glyph::Minus, tone: Tone::Neutral },
        AccountState::Connected => Status { word: "Connected", glyph: Glyph::Check, tone: Tone::Good },
        AccountState::NeedsSignIn => Status { word: "Sign in again", glyph: Glyph::Alert, tone: Tone::Warning },
    };
    let purpose =
        slot.is_shared.then(|| if mode.is_personal() { " · Only lists the tools" } else { " · Serves every call" });
    let since = connected.map(|(who, time)| {
        let who = slot.is_shared.then(|| view! { <Visible text=who.trim_start_matches("user:").to_owned() />", " });
        view! { " · "{who}<Moment time /> }
    });
    let whose = if slot.is_shared {
        format!("the account of {connection_name}")
    } else {
        format!("your {connection_name} account")
    };
    let form = |verb: &str, controls: AnyView| {
        let (action, token) = (frame.href(format!("/linked/servers/{}/{verb}", slot.connection)), frame.token.clone());
        view! { <Form action token><input type="hidden" name="shared" value=slot.is_shared.to_string() />{controls}</Form> }
    };
    let (takes_key, is_absent) = (mode == AuthMode::PersonalKey, state == AccountState::Absent);
    let key = takes_key.then(|| {
        let (label, placeholder) = (format!("Key for {whose}"), if is_absent { "Key" } else { "New key" });
        view! {
            <span class="field">
                <input type="password" name="key" aria-label=label placeholder=placeholder autocomplete="off" required />
            </span>
        }
    });
    let word = if is_absent {
        "Connect"
    } else if takes_key {
        "Replace"
    } else {
        "Reconnect"
    };
    let (connect, disconnect) = (format!("{word} {whose}"), format!("Disconnect {whose}"));
    let connect = form("connect", view! { {key}<button aria-label=connect>{word}</button> }.into_any());
    let disconnect = (!is_absent)
        .then(|| form("disconnect", view! { <button aria-label=disconnect>"Disconnect"</button> }.into_any()));
    let redirect = redirect_uri.filter(|_| is_absent).map(|text| {
        view! { <p class="footnote">"Register this redirect for the client:"</p>{copyable(text, "redirect")} }
    });
    view! {
        <li>
            <div>
                <p class="linked-name"><strong><Visible text=connection_name /></strong><Badge status /></p>
                <p class="footnote">
                    <Visible text=environment_name />{server.map(|text| view! { " · "<Visible text /> })}{purpose}{since}
                </p>
                {redirect}
            </div>
            {connect}
            {disconnect}
        </li>
    }
    .into_any()
}
