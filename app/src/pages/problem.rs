//! The page for an address that leads nowhere, and for every other error.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use leptos::prelude::*;

use crate::components::{Card, Prose};
use crate::web::{render, sentence};

pub async fn not_found() -> Response {
    page(StatusCode::NOT_FOUND, "there is no page at this address")
}

pub async fn wrong_method() -> Response {
    page(StatusCode::METHOD_NOT_ALLOWED, "this address does not take that kind of request")
}

pub fn page(status: StatusCode, message: &str) -> Response {
    let title = match status {
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::FORBIDDEN => "Not allowed",
        _ if status.is_server_error() => "Something went wrong",
        _ => "That did not work",
    };
    let text = sentence(message);
    let page = view! {
        <Card title>
            <Prose text />
            <a class="button" href="/">"Go to the dashboard"</a>
        </Card>
    };
    (status, render(page)).into_response()
}
