//! One policy as YAML, in the form that it has in `gatehouse.yaml`.

use gatehouse_services::access::Right;
use gatehouse_services::configuration::ApplyOptions;
use gatehouse_services::files::{self, Document, PolicySpec};
use gatehouse_services::policies::Policy;
use gatehouse_services::{Error, Result};
use leptos::prelude::*;

use super::{covered, replay, scope, spec_in};
use crate::components::*;
use crate::pages::configuration::{changes, located};
use crate::web::{Acted, Next, Visit};

const TEMPLATE: &str = "\
# Without agents, users or roles, it covers every agent.
agents: []
allow: []    # such as \"files/read_*\"
approve: []
deny: []
# rules:
#   - {effect: allow, tool: files/write_file, args: {path: {under: /srv/out}}}
#   - {effect: deny, tool: crm/refund, when: \"args.amount > 500\"}
";

pub async fn act(visit: &Visit) -> Acted {
    let (sent, old, source) = (&visit.sent, visit.open::<Policy>().await?, visit.sent.document("source"));
    let spec: PolicySpec = files::read_yaml(&source).map_err(|error| Error::invalid("source", error))?;
    let name = old.as_ref().map_or_else(|| sent.text("name"), |old| old.name.clone());
    let environment = match &old {
        Some(old) => old.environment.as_ref().map(|environment| environment.id),
        None => (!sent.has("everywhere")).then_some(visit.environment()?.id.0),
    };
    let (policies, here) = ([(name.clone(), spec)].into_iter().collect(), visit.document()?);
    let (section, document) = match environment {
        Some(id) => ("policies", Document { environment: Some(id.to_string()), policies, ..here }),
        None => ("organization_policies", Document { organization_policies: Some(policies), ..here }),
    };
    let in_source = |error| match error {
        Error::Invalid { field, message } => match field.strip_prefix(&format!("{section}.{name}.")) {
            Some(key) => located(&source, key, &message),
            None => Error::invalid("name", message),
        },
        other => other,
    };
    if visit.button() == "replay" {
        let seen = old.map(|old| (old.id, old.version));
        visit.house.check_edited_policy(&visit.caller, &document, seen).await.map_err(in_source)?;
        return Next::below(replay::run(visit, document).await.map_err(in_source)?);
    }
    let options = ApplyOptions { dry_run: visit.button() == "check", ..ApplyOptions::default() };
    // A check replaces nothing, so any version will do for it.
    let version = sent.number::<i32>("version")?.unwrap_or_default();
    let seen = old.map(|old| (old.id, if options.dry_run { old.version } else { version }));
    let applied = visit.house.apply_edited_policy(&visit.caller, document, seen, options).await.map_err(in_source)?;
    let stored = visit.in_organization::<Policy>().await?;
    match stored.iter().find(|it| it.name == name && it.environment.as_ref().map(|it| it.id) == environment) {
        Some(policy) if !options.dry_run => visit.saved(policy.id),
        _ => Next::below(changes(applied, true)),
    }
}

pub fn create(visit: &Visit) -> AnyView {
    let form = visit.form("policy.edit").text("Name", "name", "").required();
    let form = form.checkbox("Holds in every environment of the organization", "everywhere", false);
    visit.panel("New policy", views![finish(visit, form, TEMPLATE)])
}

pub async fn panel(visit: &Visit, policy: &Policy) -> Result<AnyView> {
    let environment = policy.environment.as_ref().map_or(visit.environment()?.id.0, |environment| environment.id);
    let stored = visit.house.export(&visit.caller, visit.organization()?, Some(&environment.to_string())).await?;
    let spec = spec_in(&stored, policy).cloned().unwrap_or_default();
    let source = files::write_yaml(&spec)?;
    let facts = FactList::default()
        .text("Covers", covered(&spec))
        .text("Holds in", scope(policy).to_owned())
        .with("Changed", (moment(policy.updated_at), format!(", version {}", policy.version)).into_any());
    let notes =
        visit.house.notes_on_policy(&visit.caller, visit.organization()?, environment.into(), &policy.name).await?;
    let editor = match visit.may(Right::ReadAudit) {
        true => finish(visit, visit.form("policy.edit").hidden("version", policy.version), &source),
        false => listing(&source),
    };
    let delete = visit
        .may(Right::ChangeConfiguration)
        .then(|| visit.form("policy.delete").confirm("Delete", "Its allows and its denies end with the next call."));
    Ok(visit.panel(
        &policy.name,
        views![
            notes.iter().map(|words| notice(Tone::Warning, words.clone())).collect_view(),
            facts.show(),
            editor,
            delete
        ],
    ))
}

/// Whoever may read the record may try a draft on it.
fn finish(visit: &Visit, form: FormBuilder, source: &str) -> AnyView {
    let form = form
        .editor("Rules", "source", source, (source.lines().count() + 3).clamp(10, 28))
        .hint("Replay judges the recorded calls by this draft, and changes nothing.");
    let form =
        form.when(visit.may(Right::ChangeConfiguration), |form| form.also("Check", "check")).also("Replay", "replay");
    group(
        "stack wide",
        views![if visit.may(Right::ChangeConfiguration) { form.submit("Save") } else { form.buttons_only() }],
    )
}
