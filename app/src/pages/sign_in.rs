//! Signing in, by password, through the identity provider or by a one-time link, and signing out.

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use gatehouse_services::oauth::Callback;
use gatehouse_services::{Error, Gatehouse};
use leptos::prelude::*;
use secrecy::SecretString;
use serde::Deserialize;
use tower_cookies::Cookies;

use crate::components::{Card, Field, Form, Notice, Tone};
use crate::web::{Fault, Href, LeadsElsewhere, NoFields, Params, Posted, Result, Visitor, depart, render, take_ticket};

#[derive(Default, Deserialize)]
pub struct Onward {
    next: Option<String>,
}

#[derive(Deserialize)]
pub struct Credentials {
    email: String,
    password: SecretString,
}

impl Onward {
    fn redirect(&self) -> Response {
        self.mark(Redirect::from(self.next.as_deref().and_then(Href::local).unwrap_or_else(|| Href::to("/"))))
    }

    /// The consent page may send the browser straight on to its client.
    fn mark(&self, page: impl IntoResponse) -> Response {
        let is_for_a_client = self.next.as_ref().is_some_and(|next| next.starts_with(super::consent::PATH));
        if is_for_a_client { LeadsElsewhere::mark(page) } else { page.into_response() }
    }
}

pub async fn show(visitor: Visitor, Params(onward): Params<Onward>) -> Response {
    match visitor.caller {
        Some(_) => onward.redirect(),
        None => page(visitor, onward, String::new(), &Fault::default()),
    }
}

pub async fn with_password(
    visitor: Visitor,
    Params(onward): Params<Onward>,
    Posted(Credentials { email, password }): Posted<Credentials>,
) -> Result {
    match visitor.house.check_password(&email, password).await {
        Ok(caller) => visitor.sign_in(&caller).await.map(|()| onward.redirect()),
        Err(error) => Ok(page(visitor, onward, email, &Fault::of(error)?)),
    }
}

/// Only the button uses the link up, since chat programs open a link to preview it.
pub async fn show_link(visitor: Visitor, Path(token): Path<String>) -> Result {
    if let Err(error) = visitor.house.check_sign_in_link(&token).await {
        return Ok(page(visitor, Onward::default(), String::new(), &Fault::of(error)?));
    }
    let action = format!("/sign-in/{token}");
    let card = render(view! {
        <Card title="Sign in">
            <p>"This link signs you in once."</p>
            <Form action token=visitor.token><button class="primary">"Sign in"</button></Form>
        </Card>
    });
    Ok(card.into_response())
}

pub async fn with_link(visitor: Visitor, Path(token): Path<String>, _: Posted<NoFields>) -> Result {
    let onward = Onward::default();
    match visitor.house.redeem_sign_in_link(&token).await {
        Ok(caller) => visitor.sign_in(&caller).await.map(|()| onward.redirect()),
        Err(error) => Ok(page(visitor, onward, String::new(), &Fault::of(error)?)),
    }
}

pub async fn to_provider(visitor: Visitor, cookies: Cookies, Params(onward): Params<Onward>) -> Result {
    match visitor.house.begin_sign_in(None, onward.next.clone()).await {
        Ok(departure) => Ok(depart(&visitor.house, &cookies, departure)),
        Err(error) => failed_at_provider(visitor, onward, error),
    }
}

pub async fn from_provider(visitor: Visitor, cookies: Cookies, Params(callback): Params<Callback>) -> Result {
    let ticket = take_ticket(&visitor.house, &cookies);
    match visitor.house.finish_sign_in(visitor.caller.as_ref(), &ticket, &callback).await {
        Ok((caller, next)) => visitor.sign_in(&caller).await.map(|()| Onward { next }.redirect()),
        Err(error) => failed_at_provider(visitor, Onward::default(), error),
    }
}

fn failed_at_provider(visitor: Visitor, onward: Onward, error: Error) -> Result {
    if provider_host(&visitor.house).is_none() {
        return Ok(Redirect::from(Href::to("/sign-in").maybe("next", onward.next)).into_response());
    }
    let error = if let Error::Upstream(why) = error { Error::Unauthenticated(why) } else { error };
    Ok(page(visitor, onward, String::new(), &Fault::of(error)?))
}

/// `None` unless people may sign in through an identity provider.
pub fn provider_host(house: &Gatehouse) -> Option<String> {
    house.settings.identity_provider.as_ref()?.sign_in_host()
}

pub async fn sign_out(visitor: Visitor, Params(onward): Params<Onward>, form: Result<Posted<NoFields>>) -> Result {
    // A session that has ended took its token with it, and there is nothing left to protect.
    if visitor.caller.is_some() {
        form?;
        visitor.sign_out().await?;
    }
    Ok(Redirect::from(Href::to("/sign-in").maybe("next", onward.next)).into_response())
}

fn page(visitor: Visitor, onward: Onward, email: String, fault: &Fault) -> Response {
    let (message, has_email) = (fault.apart_from(&[]), !email.is_empty());
    let is_signed_in = visitor.caller.is_some();
    let by_provider = provider_host(&visitor.house).map(|host| {
        let href = String::from(Href::to("/oidc/sign-in").maybe("next", onward.next.as_ref()));
        view! { <a class="button" href=href>{format!("Continue with {host}")}</a> }
    });
    let action = Href::to("/sign-in").maybe("next", onward.next.as_ref());
    onward.mark(fault.respond(render(view! {
        <Card title="Sign in">
            <Notice tone=Tone::Bad message />
            {by_provider}
            <Form action token=visitor.token>
                <Field
                    label="Email"
                    name="email"
                    kind="email"
                    value=email
                    autocomplete="username"
                    required=true
                    autofocus=!has_email
                />
                <Field
                    label="Password"
                    name="password"
                    kind="password"
                    autocomplete="current-password"
                    required=true
                    autofocus=has_email
                />
                <button class="primary">"Sign in"</button>
            </Form>
            {is_signed_in.then(|| view! { <a class="button" href="/">"Stay signed in as before"</a> })}
            <p class="footnote">
                "No password? On the server, " <code>"gatehouse login-link"</code> " prints a link that signs you in."
            </p>
        </Card>
    })))
}
