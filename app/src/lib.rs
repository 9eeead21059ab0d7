//! The dashboard: Leptos components, rendered to HTML by plain Axum handlers. This file lists every page.
//!
//! Like every door it holds no rules: a handler parses, calls a service and renders.

// A view's type nests as deeply as its markup.
#![recursion_limit = "256"]

mod components;
mod pages;
mod web;

use std::sync::Arc;

use axum::Router;
use axum::middleware::map_response_with_state;
use axum::routing::{get, post};
use gatehouse_services::Gatehouse;
use pages::{account, approvals, calls, invitation, problem, sign_in};

pub fn router(house: Arc<Gatehouse>) -> Router {
    Router::new()
        .route("/", get(calls::show))
        .route("/account", get(account::show).post(account::save_profile))
        .route("/account/password", get(account::back).post(account::save_password))
        .route("/approvals", get(approvals::show))
        .route("/approvals/{id}", get(approvals::open).post(approvals::decide))
        .route("/invitations/{token}", get(invitation::show).post(invitation::join))
        .route("/sign-in", get(sign_in::show).post(sign_in::with_password))
        // A link checker's HEAD must not use the link up.
        .route("/sign-in/{token}", get(sign_in::with_link).head(async || ()))
        .route("/sign-out", post(sign_in::sign_out))
        .method_not_allowed_fallback(problem::wrong_method)
        .route_layer(web::session_layer(&house))
        .fallback(problem::not_found)
        .layer(map_response_with_state(house.clone(), web::add_security_headers))
        .with_state(house)
}
