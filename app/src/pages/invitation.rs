//! An invitation's link: a stranger makes an account, and a user accepts.

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use gatehouse_services::Error;
use gatehouse_services::access::{Invitation, Registration};
use leptos::prelude::*;
use secrecy::SecretString;
use serde::Deserialize;

use crate::components::{Card, Field, Form, Notice, Tone, Visible};
use crate::web::{Fault, FormToken, Href, PageError, Posted, Result, Visitor, render};

/// Accepting sends none of these.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Newcomer {
    first_name: String,
    last_name: String,
    password: SecretString,
    password_confirm: SecretString,
}

pub async fn show(visitor: Visitor, Path(secret): Path<String>) -> Result {
    page(visitor, &secret, Newcomer::default(), Fault::default()).await
}

pub async fn join(visitor: Visitor, Path(secret): Path<String>, Posted(newcomer): Posted<Newcomer>) -> Result {
    let Invitation { organization, email, .. } = find(&visitor, &secret).await?;
    let joined = match &visitor.caller {
        Some(caller) => visitor.house.accept_invitation(caller, &secret).await.map(|_| None),
        None => visitor.house.register(newcomer.clone().registration(email, &secret)).await.map(Some),
    };
    match joined {
        Ok(Some(new_user)) => visitor.sign_in(&new_user).await?,
        Ok(None) => {}
        Err(error) => return page(visitor, &secret, newcomer, Fault::of(error)?).await,
    }
    Ok(Redirect::from(Href::to("/").with("org", organization.name)).into_response())
}

impl Newcomer {
    fn registration(self, email: String, secret: &str) -> Registration {
        Registration {
            email,
            password: self.password,
            password_confirm: self.password_confirm,
            first_name: Some(self.first_name),
            last_name: Some(self.last_name),
            invitation: Some(secret.into()),
            organization_name: None,
            organization_id: None,
        }
    }
}

async fn find(visitor: &Visitor, secret: &str) -> Result<Invitation> {
    visitor.house.invitation(secret).await.map_err(|error| match error {
        Error::Invalid { message, .. } => PageError::not_found(message),
        other => other.into(),
    })
}

async fn page(visitor: Visitor, secret: &str, newcomer: Newcomer, fault: Fault) -> Result {
    let Invitation { organization, email, role, .. } = find(&visitor, secret).await?;
    let signed_in_as = match &visitor.caller {
        Some(caller) => Some(visitor.house.account(caller).await?.user.email),
        None => None,
    };
    let (here, token) = (format!("/invitations/{secret}"), visitor.token);
    let form = match signed_in_as {
        None => register(here, token, email, newcomer, fault.clone()),
        Some(own) if own == email => {
            view! { <Form action=here token><button class="primary">"Accept the invitation"</button></Form> }.into_any()
        }
        Some(own) => view! {
            <Notice tone=Tone::Warning message=format!("It is for {email}, and you are signed in as {own}.") />
            <Form action=Href::to("/sign-out").with("next", here) token><button>"Sign out"</button></Form>
        }
        .into_any(),
    };
    let message = fault.apart_from(&["password", "password_confirm"]);
    Ok(fault.respond(render(view! {
        <Card title="You are invited">
            <p>"Join " <strong><Visible text=organization.name /></strong> {format!(" with the {role} role.")}</p>
            <Notice tone=Tone::Bad message />
            {form}
        </Card>
    })))
}

fn register(here: String, token: FormToken, email: String, newcomer: Newcomer, fault: Fault) -> AnyView {
    let sign_in = String::from(Href::to("/sign-in").with("next", &here));
    view! {
        <Form action=here token>
            <Field label="Email" name="email" value=email autocomplete="username" readonly=true />
            <div class="pair">
                <Field label="First name" name="first_name" value=newcomer.first_name autocomplete="given-name" />
                <Field label="Last name" name="last_name" value=newcomer.last_name autocomplete="family-name" />
            </div>
            <super::account::NewPassword label="Password" fault />
            <button class="primary">"Create account"</button>
        </Form>
        <p class="footnote">"Already have an account? " <a href=sign_in>"Sign in"</a> " to accept."</p>
    }
    .into_any()
}
