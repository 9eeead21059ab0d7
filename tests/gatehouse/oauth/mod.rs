//! OAuth: for clients, with an identity provider, and with upstream servers.

mod accounts;
mod clients;
mod grants;
mod identity;
mod person;
mod protected;
mod provider;
mod renewal;
mod server;
mod upstream_setup;

pub use person::{Client, Person};
use serde_json::{Value, json};
use url::Url;

use crate::support::*;

const PASSWORD: &str = "correct horse battery";

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).into()
}

/// A parameter of the URL's query. Empty if it is absent.
pub fn param(url: &Url, name: &str) -> String {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into()).unwrap_or_default()
}

fn encoded(fields: &[(&str, &str)]) -> String {
    serde_urlencoded::to_string(fields).unwrap()
}

/// The personal key of a new member.
async fn enrol(house: &TestHouse, email: &str, role: &str) -> Rest {
    let invitation = house.admin().post("/invitations", json!({"email": email, "role": role})).await.expect(201);
    let form =
        json!({"email": email, "password": PASSWORD, "password_confirm": PASSWORD, "invitation": invitation["token"]});
    house.rest(&text(&house.anonymous().post("/auth/register", form).await.expect(201)["token"]))
}

async fn member(house: &TestHouse, email: &str) -> Option<Value> {
    house.admin().list("/members").await.into_iter().find(|member| member["user"]["email"] == email)
}

async fn call_with(house: &TestHouse, token: &Value) -> Reply {
    house.mcp(&text(token), MODERN).await.call("crm__echo", "{}").await
}

/// The subject and the actor of the latest call.
async fn last_caller(house: &TestHouse) -> [String; 2] {
    let entry = house.entries("tool.run").await.pop().unwrap();
    [text(&entry["subject"]), text(&entry["actor"])]
}
