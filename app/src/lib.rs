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
use pages::*;
use web::then;

pub fn router(house: Arc<Gatehouse>) -> Router {
    Router::new()
        .route("/", get(overview::show))
        .route("/account", get(account::show).post(account::save_profile))
        .route("/account/password", get(account::back).post(account::save_password))
        .route("/agents", get(agents::show).post(then(agents::act, agents::show)))
        .route("/approvals", get(approvals::show).post(then(approvals::act, approvals::show)))
        .route("/approvals/{id}", get(approvals::open))
        .route("/ask", get(ask::show).post(then(ask::act, ask::show)))
        .route("/audit", get(audit::show).post(then(audit::act, audit::show)))
        .route("/audit/export", get(audit::export))
        .route("/budgets", get(budgets::show).post(then(budgets::act, budgets::show)))
        .route("/calls", get(calls::show))
        .route("/configuration", get(configuration::show).post(then(configuration::act, configuration::show)))
        .route("/connections", get(connections::show).post(then(connections::act, connections::show)))
        .route("/costs", get(costs::show))
        .route("/designer", get(designer::show).post(designer::post))
        .route("/designer/plans/{id}", get(designer::show).post(designer::post))
        .route("/environments", get(environments::show).post(then(environments::act, environments::show)))
        .route("/keys", get(keys::show).post(then(keys::act, keys::show)))
        .route("/members", get(members::show).post(then(members::act, members::show)))
        .route("/organizations", get(organizations::show).post(then(organizations::act, organizations::show)))
        .route("/plans", get(plans::show).post(then(plans::act, plans::show)))
        .route("/policies", get(policies::show).post(then(policies::act, policies::show)))
        .route("/prices", get(prices::show).post(then(prices::act, prices::show)))
        .route("/providers", get(providers::show).post(then(providers::act, providers::show)))
        .route("/pulse", get(pulse::show))
        .route("/runs", get(runs::show).post(then(runs::act, runs::show)))
        .route("/safeguards", get(safeguards::show).post(then(safeguards::act, safeguards::show)))
        .route("/start", get(start::show).post(then(start::act, start::show)))
        .route("/tools", get(tools::show).post(then(tools::act, tools::show)))
        .route("/invitations/{token}", get(invitation::show).post(invitation::join))
        .route("/sign-in", get(sign_in::show).post(sign_in::with_password))
        .route("/sign-in/{token}", get(sign_in::show_link).post(sign_in::with_link))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/linked", get(linked::show))
        .route("/linked/clients/{id}/revoke", post(linked::revoke))
        .route("/linked/provider", post(linked::link_provider))
        .route("/linked/servers/{id}/connect", get(linked::return_to_list).post(linked::servers::connect))
        .route("/linked/servers/{id}/callback", get(linked::servers::arrive))
        .route("/linked/servers/{id}/disconnect", post(linked::servers::disconnect))
        .route("/oauth/authorize", get(consent::show).post(consent::answer))
        .route("/oidc/sign-in", get(sign_in::to_provider))
        .route("/oidc/callback", get(sign_in::from_provider))
        .method_not_allowed_fallback(problem::wrong_method)
        .route_layer(web::session_layer(&house))
        .fallback(problem::not_found)
        .layer(map_response_with_state(house.clone(), web::add_security_headers))
        .with_state(house)
}
