//! Signing in, by password or by a one-time link, and signing out.

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use leptos::prelude::*;
use secrecy::SecretString;
use serde::Deserialize;

use crate::components::{Card, Field, Form, Notice, Tone};
use crate::web::{Fault, Href, NoFields, Params, Posted, Result, Visitor, render};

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
        Redirect::from(self.next.as_deref().and_then(Href::local).unwrap_or_else(|| Href::to("/"))).into_response()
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

pub async fn with_link(visitor: Visitor, Path(token): Path<String>) -> Result {
    let onward = Onward::default();
    match visitor.house.redeem_sign_in_link(&token).await {
        Ok(caller) => visitor.sign_in(&caller).await.map(|()| onward.redirect()),
        Err(error) => Ok(page(visitor, onward, String::new(), &Fault::of(error)?)),
    }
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
    fault.respond(render(view! {
        <Card title="Sign in">
            <Notice tone=Tone::Bad message />
            <Form action=Href::to("/sign-in").maybe("next", onward.next) token=visitor.token>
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
    }))
}
