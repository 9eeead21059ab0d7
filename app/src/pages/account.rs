//! The user's own name and password.

use axum::response::{IntoResponse, Redirect, Response};
use gatehouse_services::Error;
use gatehouse_services::access::AccountInput;
use leptos::prelude::*;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::components::{Destination, Field, Form, Layout, Notice, Section, Tone};
use crate::web::{Fault, Frame, Params, Posted, Result, Visitor, render};

#[derive(Deserialize)]
pub struct Shown {
    saved: Option<Saved>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Saved {
    Profile,
    Password,
}

#[derive(Clone, Deserialize)]
pub struct Profile {
    email: String,
    first_name: String,
    last_name: String,
}

#[derive(Deserialize)]
pub struct Passwords {
    current_password: Option<SecretString>,
    password: SecretString,
    password_confirm: SecretString,
}

pub async fn show(frame: Frame, Params(Shown { saved }): Params<Shown>) -> Response {
    page(frame, None, saved, &Fault::default())
}

/// A refused password leaves the form's address in the browser's history.
pub async fn back(frame: Frame) -> Redirect {
    frame.href("/account").into()
}

pub async fn save_profile(frame: Frame, Posted(profile): Posted<Profile>) -> Result {
    let Profile { email, first_name, last_name } = profile.clone();
    let (email, first_name, last_name) = (Some(email), Some(first_name), Some(last_name));
    let input = AccountInput { email, first_name, last_name, ..AccountInput::default() };
    match frame.house.update_account(&frame.caller, input).await {
        Ok(_) => Ok(confirm(&frame, Saved::Profile)),
        Err(error) => Ok(page(frame, Some(profile), None, &Fault::of(error)?)),
    }
}

pub async fn save_password(frame: Frame, visitor: Visitor, Posted(passwords): Posted<Passwords>) -> Result {
    let Passwords { current_password, password, password_confirm } = passwords;
    let saved = if password.expose_secret() == password_confirm.expose_secret() {
        let input = AccountInput { password: Some(password), current_password, ..AccountInput::default() };
        frame.house.update_account(&frame.caller, input).await
    } else {
        Err(Error::invalid("password_confirm", "the two passwords differ"))
    };
    match saved {
        // A new password ends every session, this one too.
        Ok(_) => visitor.sign_in(&frame.caller).await.map(|()| confirm(&frame, Saved::Password)),
        Err(error) => Ok(page(frame, None, None, &Fault::of(error)?)),
    }
}

fn confirm(frame: &Frame, saved: Saved) -> Response {
    Redirect::from(frame.href("/account").with("saved", saved)).into_response()
}

fn page(frame: Frame, typed: Option<Profile>, saved: Option<Saved>, fault: &Fault) -> Response {
    let confirmation = saved.map(|saved| match saved {
        Saved::Profile => "Your profile is saved.".to_owned(),
        Saved::Password => "Your password is saved, and your other sessions have ended.".to_owned(),
    });
    let message = fault.apart_from(&["email", "current_password", "password", "password_confirm"]);
    let (profile, password) = (profile_form(&frame, typed, fault), password_form(&frame, fault.clone()));
    fault.respond(render(view! {
        <Layout frame destination=Destination::Account>
            <div class="settings">
                <Notice tone=Tone::Good message=confirmation />
                <Notice tone=Tone::Bad message />
                <Section title="Profile">{profile}</Section>
                <Section title="Password">{password}</Section>
            </div>
        </Layout>
    }))
}

fn profile_form(frame: &Frame, typed: Option<Profile>, fault: &Fault) -> AnyView {
    let user = frame.account.user.clone();
    let Profile { email, first_name, last_name } =
        typed.unwrap_or(Profile { email: user.email, first_name: user.first_name, last_name: user.last_name });
    let (error, readonly) = (fault.at("email"), !user.is_superuser);
    view! {
        <Form action=frame.href("/account") token=frame.token.clone()>
            <Field label="Email" name="email" kind="email" value=email autocomplete="username" readonly error />
            <div class="pair">
                <Field label="First name" name="first_name" value=first_name autocomplete="given-name" />
                <Field label="Last name" name="last_name" value=last_name autocomplete="family-name" />
            </div>
            <button>"Save profile"</button>
        </Form>
    }
    .into_any()
}

fn password_form(frame: &Frame, fault: Fault) -> AnyView {
    let (preface, action) = if frame.account.has_password {
        let current = view! {
            <Field
                label="Current password"
                name="current_password"
                kind="password"
                autocomplete="current-password"
                required=true
                error=fault.at("current_password").map(|_| "This is not your current password.".into())
            />
        };
        (current.into_any(), "Change password")
    } else {
        (
            view! { <p class="muted">"You have none yet. Set one to sign in without a link."</p> }.into_any(),
            "Set password",
        )
    };
    view! {
        <Form action=frame.href("/account/password") token=frame.token.clone()>
            {preface}
            <NewPassword label="New password" fault />
            <button>{action}</button>
        </Form>
    }
    .into_any()
}

/// The fields `password` and `password_confirm`.
#[component]
pub fn NewPassword(label: &'static str, fault: Fault) -> impl IntoView {
    view! {
        <Field
            label
            name="password"
            kind="password"
            autocomplete="new-password"
            hint="At least 8 characters."
            required=true
            error=fault.at("password")
        />
        <Field
            label="Repeat the password"
            name="password_confirm"
            kind="password"
            autocomplete="new-password"
            required=true
            error=fault.at("password_confirm")
        />
    }
    .into_any()
}
