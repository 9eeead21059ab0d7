//! Why a page was not shown.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use gatehouse_services::Error;

use super::Href;
use crate::pages::problem;

pub type Result<T = Response> = std::result::Result<T, PageError>;

pub enum PageError {
    /// Nobody is signed in. `next` is where to return afterwards.
    SignInFirst {
        next: Option<String>,
    },
    Problem {
        status: StatusCode,
        message: String,
    },
}

impl PageError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self::Problem { status, message: message.into() }
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        match self {
            Self::SignInFirst { next } => Redirect::from(Href::to("/sign-in").maybe("next", next)).into_response(),
            Self::Problem { status, message } => problem::page(status, &message),
        }
    }
}

impl From<Error> for PageError {
    fn from(error: Error) -> Self {
        error.log_cause();
        let status = match &error {
            Error::Unauthenticated(_) => return Self::SignInFirst { next: None },
            Error::Forbidden(_) | Error::Refused { .. } | Error::InsufficientScope(_) => StatusCode::FORBIDDEN,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Invalid { .. } | Error::Upstream(_) => StatusCode::BAD_REQUEST,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::Throttled { .. } => StatusCode::TOO_MANY_REQUESTS,
            Error::Database(_) | Error::Setup(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}

impl From<tower_sessions::session::Error> for PageError {
    fn from(cause: tower_sessions::session::Error) -> Self {
        Error::internal(cause).into()
    }
}

/// Services word their errors as clauses, with no capital and no full stop.
pub fn sentence(clause: &str) -> String {
    let mut characters = clause.trim_end_matches('.').chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).chain(['.']).collect()
}
