//! Importing, creating and editing connections.

use std::path::Path;

use gatehouse_services::Error;
use gatehouse_services::catalog::{Connection, ConnectionInput};
use gatehouse_services::configuration::ApplyOptions;
use gatehouse_services::files::{self, Document};
use leptos::prelude::*;

use super::auth;
use crate::components::*;
use crate::web::{Acted, Done, Next, Visit};

const SECRET_FIELD: &str = "secret:";
pub const KEPT_SECRET: &str = "Values are stored encrypted, and shown from then on as `${secret:NAME}`.";

pub fn import_form(visit: &Visit) -> AnyView {
    let commands =
        if visit.caller.is_superuser() { "" } else { " Only the superuser may add a server that runs a command." };
    visit
        .form("connection.import")
        .editor("MCP file", "file", "", 7)
        .example("{\n  \"mcpServers\": {\n    \"files\": {\"command\": \"npx\", \"args\": [\"-y\", \"@modelcontextprotocol/server-filesystem\", \"/srv/work\"]}\n  }\n}")
        .hint(format!("`claude_desktop_config.json`, `.mcp.json`, `.cursor/mcp.json` or `.vscode/mcp.json`. Its credentials are stored encrypted.{commands}"))
        .required()
        .submit("Import servers")
}

/// This process's variables are not the person's, so each one in the file becomes a secret to fill in.
pub async fn import(visit: &Visit) -> Acted {
    let imported = files::read_client_file(&visit.sent.document("file"), &|_| None, Path::new(""));
    let imported = imported.map_err(|error| Error::invalid("file", error))?;
    let document = Document { connections: imported.connections, ..visit.document()? };
    let options = ApplyOptions { keep_connections: true, ..ApplyOptions::default() };
    let applied = visit.house.apply(&visit.caller, document, options).await?;
    let added = applied.changes.iter().filter(|change| change.action == "connection.create").count();
    let notes = imported.notes.into_iter().chain(applied.notes).map(aside);
    Next::instead(
        (notice(Tone::Good, format!("Imported {}.", counted(added, ["server", "servers"]))), bullets(notes)).into_any(),
    )
}

pub fn create(visit: &Visit, is_stdio: bool) -> Vec<AnyView> {
    let kinds = [("http", "Over HTTP", !is_stdio), ("stdio", "A command", is_stdio)].map(|(kind, words, is_chosen)| {
        view! { <a href=String::from(visit.creating(kind)) aria-current=is_chosen.then_some("true")>{words}</a> }
    });
    let kinds = visit.caller.is_superuser().then(|| view! { <nav class="segments" aria-label="Kind">{kinds}</nav> });
    views![kinds, form(visit, None, is_stdio)]
}

pub fn edit(visit: &Visit, connection: &Connection) -> AnyView {
    form(visit, Some(connection), connection.command.is_some())
}

fn form(visit: &Visit, old: Option<&Connection>, is_stdio: bool) -> AnyView {
    let value = |read: fn(&Connection) -> Option<String>| old.and_then(read).unwrap_or_default();
    let form = visit.form("connection.save").text("Name", "name", value(|old| Some(old.name.clone()))).required();
    let form = if is_stdio {
        form.text("Command", "command", value(|old| old.command.clone()))
            .example("npx")
            .required()
            .area("Arguments, one a line", "args", value(|old| Some(old.args.join("\n"))), 3)
            .area("Environment variables, one a line", "env", value(|old| Some(lines(old.env.iter(), "="))), 2)
            .example("API_KEY=…")
            .hint(KEPT_SECRET)
            .text("Working folder", "cwd", value(|old| old.cwd.clone()))
    } else {
        form.text("URL", "endpoint", value(|old| old.endpoint.clone()))
            .example("https://crm.example.com/mcp")
            .hint("Or `agentxsuite://system`, for Gatehouse's own tools.")
            .required()
            .area("Headers, one a line", "headers", value(|old| Some(lines(old.headers.iter(), ": "))), 2)
            .example("Authorization: Bearer …")
            .hint(KEPT_SECRET)
            .folded("OAuth or personal keys", |form| auth::fields(form, old.and_then(|old| old.auth.as_ref())))
    };
    form.typed("number", "Timeout in seconds", "timeout_seconds", value(|old| Some(old.timeout_seconds.to_string())))
        .example("30")
        .checkbox("Hold new and changed tools until an admin accepts them", "pin", old.is_none_or(|old| old.pin))
        .checkbox("Enabled", "enabled", old.is_none_or(|old| old.enabled))
        .submit(if old.is_some() { "Save" } else { "Connect" })
}

fn lines<'a>(pairs: impl Iterator<Item = (&'a String, &'a String)>, separator: &str) -> String {
    pairs.map(|(name, value)| format!("{name}{separator}{value}")).collect::<Vec<_>>().join("\n")
}

pub async fn save(visit: &Visit) -> Acted {
    let (sent, id) = (&visit.sent, visit.query.id("open")?);
    let common = ConnectionInput {
        name: Some(sent.text("name")),
        environment_id: id.is_none().then_some(visit.environment()?.id),
        timeout_seconds: sent.number("timeout_seconds")?,
        pin: Some(sent.has("pin")),
        enabled: Some(sent.has("enabled")),
        ..ConnectionInput::default()
    };
    let input = if sent.has("command") {
        let (old, typed) = (visit.open::<Connection>().await?, sent.document("args"));
        // The field cannot tell two arguments from one that has two lines, such as a script.
        let is_edited = old.is_none_or(|old| old.args.join("\n") != typed);
        // Line by line as they stand, since an argument may be empty or end in a space.
        let args = is_edited.then(|| typed.lines().map(Into::into).collect());
        ConnectionInput {
            command: Some(sent.text("command")),
            args,
            env: Some(sent.pairs("env", '=')?),
            cwd: Some(sent.text("cwd")),
            ..common
        }
    } else {
        ConnectionInput {
            endpoint: Some(sent.text("endpoint")),
            headers: Some(sent.pairs("headers", ':')?),
            auth: Some(auth::read(sent)?),
            ..common
        }
    };
    visit.saved(visit.save::<Connection>(id, input).await?.id)
}

/// For the secrets that it refers to and that are not set.
pub fn secrets(visit: &Visit, connection: &Connection) -> Option<AnyView> {
    let fields = connection.missing_secrets.iter();
    let form =
        fields.fold(visit.form("connection.secrets"), |form, name| form.secret(name, &format!("{SECRET_FIELD}{name}")));
    (!connection.missing_secrets.is_empty())
        .then(|| section("Secrets to fill in", views![form.submit("Store the secrets")]))
}

pub async fn save_secrets(visit: &Visit) -> Acted {
    let filled = visit.sent.0.iter().filter(|(_, value)| !value.is_empty());
    let secrets =
        filled.filter_map(|(field, value)| Some((field.strip_prefix(SECRET_FIELD)?.to_owned(), value.clone())));
    let input = ConnectionInput { secrets: Some(secrets.collect()), ..ConnectionInput::default() };
    visit.save::<Connection>(Some(visit.open_id()?), input).await?;
    visit.done(Done::Saved)
}
