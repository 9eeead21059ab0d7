//! The whole environment as `gatehouse.yaml`: to read, to keep in version control, and to apply.

use gatehouse_services::Error;
use gatehouse_services::access::Right;
use gatehouse_services::configuration::{Applied, ApplyOptions};
use gatehouse_services::files::{self, Document};
use leptos::prelude::*;

use crate::components::*;
use crate::web::{Acted, Next, Result, Visit};

pub async fn act(visit: Visit) -> Acted {
    let (Some(place), "configuration.apply") = (&visit.place, visit.verb()) else { return Next::unknown() };
    let source = visit.sent.document("source");
    let document: Document = files::read_yaml(&source).map_err(|error| Error::invalid("source", error))?;
    let places = [
        ("organization", &document.organization, &place.organization.name),
        ("environment", &document.environment, &visit.environment()?.name),
    ];
    for (key, written, here) in places {
        if let Some(written) = written.as_ref().filter(|written| *written != here) {
            return Err(located(&source, key, &format!("the file is for \"{written}\", and this page for \"{here}\"")));
        }
    }
    let Document { organization, environment, .. } = visit.document()?;
    let options =
        ApplyOptions { dry_run: visit.button() != "apply", prune: visit.sent.has("prune"), ..ApplyOptions::default() };
    match visit.house.apply(&visit.caller, Document { organization, environment, ..document }, options).await {
        // The stored text has references where the typed one had secrets.
        Ok(applied) if !options.dry_run => {
            Next::instead((changes(applied, false), button_link(visit.plain(), "Show it as it is now")).into_any())
        }
        Ok(applied) => Next::below(changes(applied, true)),
        Err(Error::Invalid { field, message }) => Err(located(&source, &field, &message)),
        Err(other) => Err(other),
    }
}

pub async fn show(visit: Visit) -> Result {
    let stored = visit.house.export(&visit.caller, visit.organization()?, Some(&visit.environment()?.name)).await?;
    let source = files::write_configuration(&stored)?;
    let content = if visit.may(Right::ChangeConfiguration) {
        visit
            .form("configuration.apply")
            .editor("gatehouse.yaml", "source", &source, (source.lines().count() + 2).clamp(12, 26))
            .hint("It holds references, never secrets. A `${VARIABLE}` in a connection becomes a secret to fill in.")
            .checkbox("Also delete what the file does not name", "prune", false)
            .also("Apply", "apply")
            .submit("Preview")
    } else {
        listing(&source)
    };
    visit.page(Destination::Configuration).show(group("sheet readable", views![content]))
}

/// Lays a complaint about `key` on the field `source`, with its line.
pub fn located(source: &str, key: &str, message: &str) -> Error {
    let line = files::locate(source, key).map(|line| format!("line {line}: ")).unwrap_or_default();
    Error::invalid("source", format!("{line}{key}: {message}"))
}

pub fn changes(applied: Applied, is_preview: bool) -> AnyView {
    let summary = match (applied.changes.len(), is_preview) {
        (0, _) => "It is valid, and changes nothing.".into(),
        (count, true) => format!("It is valid, and would make {}.", counted(count, ["change", "changes"])),
        (count, false) => format!("Made {}.", counted(count, ["change", "changes"])),
    };
    let steps = applied.changes.into_iter().map(|step| (text(step.target), code(step.action)).into_any());
    let remarks = applied.overrides.into_iter().chain(applied.notes).map(|remark| notice(Tone::Warning, remark));
    (notice(Tone::Good, summary), bullets(steps), remarks.collect_view()).into_any()
}
