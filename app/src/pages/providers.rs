//! The model APIs that plans and the agent may ask.

use gatehouse_services::access::Right;
use gatehouse_services::models::{Provider, ProviderKind, ProviderSpec};
use gatehouse_services::plan::Classification::{Confidential, Internal, Public, Restricted};
use leptos::prelude::*;

use crate::components::*;
use crate::web::{Acted, Next, Result, Visit, word};

const COLUMNS: &[Column] = &[
    Column("Name", "lead"),
    Column("API", ""),
    Column("Address", "optional"),
    Column("Key", "short"),
    Column("Cleared for", "short"),
];
const KINDS: [(ProviderKind, &str); 4] = [
    (ProviderKind::Anthropic, "Anthropic"),
    (ProviderKind::Openai, "OpenAI"),
    (ProviderKind::OpenaiCompatible, "OpenAI-compatible (Ollama, vLLM, llama.cpp)"),
    (ProviderKind::Simulated, "Simulated"),
];

pub async fn act(visit: Visit) -> Acted {
    match visit.verb() {
        "provider.save" => {
            let (sent, id) = (&visit.sent, visit.query.id("open")?);
            let spec = ProviderSpec {
                name: Some(sent.text("name")),
                environment_id: id.is_none().then_some(visit.environment()?.id),
                kind: sent.choice("type")?,
                url: sent.given("url"),
                key: sent.given("key"),
                clearance: sent.choice("clearance")?,
            };
            visit.saved(visit.save::<Provider>(id, spec).await?.id)
        }
        "provider.delete" => visit.delete_open::<Provider>().await,
        _ => Next::unknown(),
    }
}

pub async fn show(visit: Visit) -> Result {
    let (providers, may_edit) = (visit.in_environment::<Provider>().await?, visit.may(Right::ChangeConfiguration));
    let panel = match visit.open::<Provider>().await? {
        Some(provider) => {
            let delete = || {
                visit
                    .form("provider.delete")
                    .confirm("Delete", "Its key goes with it. A plan that names it fails at its next step.")
            };
            let controls = may_edit.then(|| (form(&visit, Some(&provider)), delete()));
            Some(visit.panel(
                &provider.name,
                views![FactList::default().with("Changed", moment(provider.updated_at)).show(), controls],
            ))
        }
        None => (may_edit && visit.query.has("new")).then(|| visit.panel("New provider", views![form(&visit, None)])),
    };
    let rows = providers.iter().map(|provider| {
        Row::opening(
            &visit,
            provider.id,
            views![
                text(&provider.name),
                KINDS.iter().find(|(kind, _)| *kind == provider.kind).map(|(_, words)| *words),
                text_or_dash(provider.url.as_ref()),
                if provider.has_key { "Key stored" } else { "No key" },
                provider.clearance.to_string(),
            ],
        )
    });
    let new = || may_edit.then(|| new_link(visit.creating("provider"), "New provider"));
    let content = match providers.is_empty() {
        true => empty(
            Glyph::Speech,
            "No providers yet",
            "A plan's step names the provider of its model. `simulated` needs none.",
            new(),
        ),
        false => table("Providers", COLUMNS, rows),
    };
    visit.page(Destination::Providers).tool(new()).panel(panel).show(content)
}

fn form(visit: &Visit, old: Option<&Provider>) -> AnyView {
    visit
        .form("provider.save")
        .text("Name", "name", old.map_or("", |old| &old.name))
        .example("anthropic")
        .required()
        .select("API", "type", variants(KINDS), old.map(|old| word(old.kind)).unwrap_or_default())
        .text("Base URL", "url", old.and_then(|old| old.url.as_deref()).unwrap_or_default())
        .hint("The vendor's own if none was ever given. For Ollama, `http://127.0.0.1:11434/v1`.")
        .secret("Key", "key")
        .when(old.is_some_and(|old| old.has_key), |form| form.example("Stored; leave empty to keep it"))
        .hint("Stored encrypted, and dropped if the address changes.")
        .select(
            "Cleared for data up to",
            "clearance",
            choices([Public, Internal, Confidential, Restricted].map(word)),
            word(old.map_or(Internal, |old| old.clearance)),
        )
        .submit("Save")
}
