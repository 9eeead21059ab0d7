//! Reads a posted form, once it has proved to come from one of our pages, and tells what was wrong with it.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{AppendHeaders, IntoResponse, Response};
use gatehouse_services::{Error, Gatehouse};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::{PageError, Result, Visitor, sentence};

/// The secret that every form carries against cross-site request forgery.
#[derive(Clone, Serialize, Deserialize)]
pub struct FormToken(pub String);

impl FormToken {
    pub(super) fn generate() -> Self {
        Self(format!("{:032x}", rand::random::<u128>()))
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        (text.len() == 32).then(|| Self(text.into()))
    }
}

/// The fields of a form whose token is the visitor's. Every POST handler takes one.
pub struct Posted<T>(pub T);

/// For a form that is only a button.
#[derive(Deserialize)]
pub struct NoFields {}

#[derive(Deserialize)]
struct Proof {
    form_token: String,
}

impl<T: DeserializeOwned> FromRequest<Arc<Gatehouse>> for Posted<T> {
    type Rejection = PageError;

    async fn from_request(request: Request, house: &Arc<Gatehouse>) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let FormToken(expected) = Visitor::from_request_parts(&mut parts, house).await?.token;
        let body = Bytes::from_request(Request::from_parts(parts, body), house).await;
        let body = body.map_err(|refusal| PageError::new(refusal.status(), "the form is too large or incomplete"))?;
        let proof = serde_urlencoded::from_bytes::<Proof>(&body);
        if !proof.is_ok_and(|proof| proof.form_token.as_bytes().ct_eq(expected.as_bytes()).into()) {
            let message = "this form has expired or came from another site, so nothing was changed. \
                Go back, reload the page and try again";
            return Err(PageError::new(StatusCode::FORBIDDEN, message));
        }
        let fields = serde_urlencoded::from_bytes(&body);
        fields.map(Self).map_err(|_| PageError::new(StatusCode::BAD_REQUEST, "a field is missing or malformed"))
    }
}

/// What the person can mend in a form that they sent. The default is no fault.
#[derive(Clone, Default)]
pub struct Fault(Option<Error>);

impl Fault {
    /// Any other error becomes an error page.
    pub fn of(error: Error) -> Result<Self> {
        match error {
            Error::Invalid { .. }
            | Error::Unauthenticated(_)
            | Error::Forbidden(_)
            | Error::Conflict(_)
            | Error::Throttled { .. }
            | Error::Upstream(_) => Ok(Self(Some(error))),
            other => Err(other.into()),
        }
    }

    /// The message for one field, or for a part of it such as `headers.Accept`.
    pub fn at(&self, name: &str) -> Option<String> {
        let Some(Error::Invalid { field, message }) = &self.0 else { return None };
        match field.strip_prefix(name)? {
            "" => Some(sentence(message)),
            part if part.starts_with(['.', '[']) => Some(format!("{field}: {message}.")),
            _ => None,
        }
    }

    /// The message, unless one of these fields shows it.
    pub fn apart_from(&self, names: &[&str]) -> Option<String> {
        match self.0.as_ref()? {
            _ if names.iter().any(|name| self.at(name).is_some()) => None,
            Error::Invalid { field, message } if field.contains('.') => Some(format!("{field}: {message}.")),
            Error::Invalid { message, .. } => Some(sentence(message)),
            other => Some(sentence(&other.to_string())),
        }
    }

    /// The page, with the status that the fault calls for.
    pub fn respond(&self, page: impl IntoResponse) -> Response {
        let (status, wait) = match self.0 {
            None => (StatusCode::OK, None),
            Some(Error::Throttled { seconds, .. }) => (StatusCode::TOO_MANY_REQUESTS, Some((RETRY_AFTER, seconds))),
            Some(Error::Forbidden(_)) => (StatusCode::FORBIDDEN, None),
            Some(_) => (StatusCode::UNPROCESSABLE_ENTITY, None),
        };
        (status, AppendHeaders(wait), page).into_response()
    }
}
