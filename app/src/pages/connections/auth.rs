//! The fields for how a connection signs in to its server.

use gatehouse_services::files::{AuthMode, AuthSpec};
use gatehouse_services::{Error, Result};

use super::forms::KEPT_SECRET;
use crate::components::*;
use crate::web::{Fields, word};

const MODES: [(AuthMode, &str); 4] = [
    (AuthMode::ClientCredentials, "Gatehouse, with client credentials"),
    (AuthMode::Shared, "An admin, once for every caller"),
    (AuthMode::Personal, "Each person, by OAuth"),
    (AuthMode::PersonalKey, "Each person, with their own key"),
];

pub fn fields<'a>(form: FormBuilder<'a>, old: Option<&AuthSpec>) -> FormBuilder<'a> {
    let value = |read: fn(&AuthSpec) -> Option<String>| old.and_then(read).unwrap_or_default();
    let modes = [(String::new(), "Nobody".into())].into_iter().chain(variants(MODES));
    form.select("Who signs in", "auth.mode", modes, value(|old| Some(word(old.mode))))
        .text("Client id", "auth.client_id", value(|old| old.client_id.clone()))
        .hint("Without one, Gatehouse registers itself.")
        .text("Client secret", "auth.client_secret", value(|old| old.client_secret.clone()))
        .hint(KEPT_SECRET)
        .text("Scopes", "auth.scopes", value(|old| Some(old.scopes.join(" "))))
        .text("Issuer", "auth.issuer", value(|old| old.issuer.clone()))
        .hint("Set it with a client secret, or the server chooses where that is sent.")
        .text("Token endpoint", "auth.token_url", value(|old| old.token_url.clone()))
        .text("Header of a personal key", "auth.header", value(|old| old.header.clone()))
}

pub fn read(sent: &Fields) -> Result<Option<AuthSpec>> {
    let mode = sent.choice("auth.mode")?;
    if mode.is_none() && sent.0.iter().any(|(name, value)| name.starts_with("auth.") && !value.is_empty()) {
        return Err(Error::invalid("auth.mode", "choose who signs in, or clear the fields below"));
    }
    Ok(mode.map(|mode| AuthSpec {
        mode,
        client_id: sent.given("auth.client_id"),
        client_secret: sent.given("auth.client_secret"),
        scopes: sent.split("auth.scopes", ' '),
        issuer: sent.given("auth.issuer"),
        token_url: sent.given("auth.token_url"),
        header: sent.given("auth.header"),
    }))
}
