//! What stands between HTTP and a page: sessions, forms, addresses, headers and errors.

mod elsewhere;
mod error;
mod fields;
mod form;
mod frame;
mod headers;
mod href;
mod visit;
mod visitor;

use axum::response::Html;
pub use elsewhere::{LeadsElsewhere, depart, take_ticket};
pub use error::{PageError, Result, sentence};
pub use fields::{Fields, word};
pub use form::{Fault, FormToken, NoFields, Posted};
pub use frame::{Frame, Place, every_page};
use gatehouse_services::Gatehouse;
pub use headers::add_security_headers;
pub use href::{Href, Params};
use leptos::prelude::*;
pub use visit::{Acted, Done, Next, Reply, Visit, then};
pub use visitor::{Visitor, session_layer};

pub fn render(page: impl IntoView) -> Html<String> {
    Html(format!("<!DOCTYPE html>{}", page.to_html()))
}

fn is_https(house: &Gatehouse) -> bool {
    house.settings.public_url.starts_with("https:")
}

/// With the prefix, a neighbouring subdomain cannot plant the cookie. Browsers take it only over HTTPS.
fn cookie_name(house: &Gatehouse, name: &str) -> String {
    format!("{}gatehouse_{name}", if is_https(house) { "__Host-" } else { "" })
}
