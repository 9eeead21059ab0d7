//! The control plane: the REST API, and who may use it.

mod accounts;
mod audit;
mod bad_input;
mod browser;
mod builtin;
mod calls;
mod connections;
mod credentials;
mod forms;
mod master_key;
mod objects;
mod pages;
mod policies;
mod routes;
mod secrets;
mod walk;

pub use browser::Browser;
use serde_json::{Value, json};

use crate::support::*;

const PASSWORD: &str = "correct horse battery";
const NO_SUCH_ID: &str = "00000000-0000-7000-8000-000000000000";
const OLD_KEY: &str = "b2xkLW9sZC1vbGQtb2xkLW9sZC1vbGQtb2xkLW9sZC0=";
const NEW_KEY: &str = "bmV3LW5ldy1uZXctbmV3LW5ldy1uZXctbmV3LW5ldy0=";

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).into()
}

/// One field of each object.
fn each<'a>(objects: impl IntoIterator<Item = &'a Value>, field: &str) -> Vec<String> {
    objects.into_iter().map(|object| text(&object[field])).collect()
}

#[track_caller]
fn assert_has_fields(object: &Value, fields: &str) {
    for field in fields.split_whitespace() {
        assert!(object.get(field).is_some(), "no {field} in {object}");
    }
}

fn registration(email: &str, invitation: &Value) -> Value {
    json!({"email": email, "password": PASSWORD, "password_confirm": PASSWORD, "invitation": invitation})
}

impl Reply {
    /// Asserts an error of the one shape, and gives its code.
    #[track_caller]
    fn error_code(self, status: u16) -> String {
        let error = self.expect(status);
        assert_has_fields(&error, "error detail code field");
        text(&error["code"])
    }

    /// Asserts that one field was at fault, and gives its path.
    #[track_caller]
    fn field_at_fault(self) -> String {
        let error = self.json.clone();
        assert_eq!(self.error_code(400), "invalid");
        let field = text(&error["field"]);
        assert!(error[&field][0].is_string(), "no messages under {field} in {error}");
        field
    }
}

impl Rest {
    /// Creates an object, and gives its id.
    async fn create(&self, path: &str, body: impl ToString) -> String {
        text(&self.post(path, body).await.expect(201)["id"])
    }
}

impl TestHouse {
    async fn organization_id(&self, name: &str) -> String {
        self.admin().id_of("/orgs", name).await
    }

    /// Invites and registers a user with `PASSWORD`, and gives their key.
    async fn enrol(&self, organization: &str, email: &str, role: &str) -> String {
        let invitations = format!("/orgs/{}/invitations", self.organization_id(organization).await);
        let invitation = self.admin().post(&invitations, json!({"email": email, "role": role})).await.expect(201);
        let registered = self.anonymous().post("/auth/register", registration(email, &invitation["token"])).await;
        text(&registered.expect(201)["token"])
    }

    /// `ROLE@example.test`, a new member of the first organization.
    async fn member(&self, role: &str) -> Rest {
        self.rest(&self.enrol("default", &format!("{role}@example.test"), role).await)
    }

    async fn log_in(&self, email: &str, password: &str) -> Reply {
        self.anonymous().post("/auth/login", json!({"email": email, "password": password})).await
    }

    /// Has the superuser call a tool as this agent.
    async fn execute(&self, agent: &str, tool: &str, input: Value) -> Reply {
        self.admin().post("/runs/execute", json!({"agent": agent, "tool": tool, "input": input})).await
    }
}
