//! Pages that lead to another site, and what the browser carries there and back.

use axum::http::HeaderMap;
use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::{IntoResponse, Redirect, Response};
use gatehouse_services::Gatehouse;
use gatehouse_services::oauth::Departure;
use tower_cookies::cookie::{CookieBuilder, SameSite};
use tower_cookies::{Cookie, Cookies};

use super::{cookie_name, is_https};

/// Marks a page whose form ends in a redirect to another site.
#[derive(Clone, Copy)]
pub struct LeadsElsewhere;

impl LeadsElsewhere {
    pub fn mark(page: impl IntoResponse) -> Response {
        (axum::Extension(Self), page).into_response()
    }

    /// `form-action` governs every redirect after a post, also those that the other site makes, so no list would do.
    /// And a client that opened the page as a pop-up must still be its opener afterwards.
    pub(super) fn relax(headers: &mut HeaderMap) {
        let policy = headers.get(CONTENT_SECURITY_POLICY).and_then(|policy| policy.to_str().ok());
        if let Some(relaxed) = policy.and_then(|policy| policy.replace("form-action 'self'; ", "").parse().ok()) {
            headers.insert(CONTENT_SECURITY_POLICY, relaxed);
        }
        headers.remove("cross-origin-opener-policy");
    }
}

/// Sends the browser to an authorization server.
pub fn depart(house: &Gatehouse, cookies: &Cookies, departure: Departure) -> Response {
    cookies.add(ticket_cookie(house, departure.ticket).build());
    LeadsElsewhere::mark(Redirect::to(departure.url.as_str()))
}

/// Empty if the browser has none.
pub fn take_ticket(house: &Gatehouse, cookies: &Cookies) -> String {
    let spent = ticket_cookie(house, String::new()).build();
    let ticket = cookies.get(spent.name()).map(|cookie| cookie.value().to_owned());
    cookies.remove(spent);
    ticket.unwrap_or_default()
}

fn ticket_cookie(house: &Gatehouse, ticket: String) -> CookieBuilder<'static> {
    let cookie = Cookie::build((cookie_name(house, "ticket"), ticket));
    cookie.path("/").http_only(true).same_site(SameSite::Lax).secure(is_https(house))
}
