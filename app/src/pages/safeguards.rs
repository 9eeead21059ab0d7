//! What screening does in this environment, and where approvers are told of requests.

use gatehouse_services::access::Right;
use gatehouse_services::approvals::{WebhookFormat, WebhookSpec};
use gatehouse_services::configuration::ApplyOptions;
use gatehouse_services::files::{Document, STORED_SECRET};
use gatehouse_services::safeguards::{Screening, ScreeningMode};
use leptos::prelude::*;

use crate::components::*;
use crate::web::{Acted, Done, Next, Result, Visit, word};

const MODES: [(ScreeningMode, &str); 4] = [
    (ScreeningMode::Flag, "Flag"),
    (ScreeningMode::Approve, "Ask for approval"),
    (ScreeningMode::Block, "Block"),
    (ScreeningMode::Off, "Do not screen"),
];

pub async fn act(visit: Visit) -> Acted {
    let (sent, here) = (&visit.sent, visit.document()?);
    let document = match visit.verb() {
        "screening.save" => {
            let mode = |name| sent.choice(name).map(Option::unwrap_or_default);
            let screening = Screening {
                descriptions: mode("descriptions")?,
                requests: mode("requests")?,
                results: mode("results")?,
            };
            Document { screening: Some(screening), ..here }
        }
        "webhook.save" => {
            let old = stored(&visit).await?.webhook;
            let url = sent.given("webhook.url").unwrap_or(STORED_SECRET.into());
            let secret = sent.given("webhook.secret").or(old.and_then(|old| old.secret));
            Document {
                webhook: Some(WebhookSpec { url, secret, format: sent.choice("format")?.unwrap_or_default() }),
                ..here
            }
        }
        "webhook.delete" => {
            visit.house.remove_webhook(&visit.caller, visit.organization()?, visit.environment()?.id).await?;
            return visit.done(Done::Deleted);
        }
        _ => return Next::unknown(),
    };
    visit.house.apply(&visit.caller, document, ApplyOptions::default()).await?;
    visit.done(Done::Saved)
}

async fn stored(visit: &Visit) -> gatehouse_services::Result<Document> {
    visit.house.export(&visit.caller, visit.organization()?, Some(&visit.environment()?.name)).await
}

pub async fn show(visit: Visit) -> Result {
    let Document { screening, webhook, .. } = stored(&visit).await?;
    let Screening { descriptions, requests, results } = screening.unwrap_or_default();
    let kinds = [
        ("Tool descriptions", "descriptions", descriptions),
        ("Arguments", "requests", requests),
        ("Results", "results", results),
    ];
    let state = aside(match &webhook {
        Some(_) => "A signed message with a link goes out for each request.",
        None => "None is set. With one, approvers get a signed message with a link for each request.",
    });
    let (screening, webhook) = if visit.may(Right::ChangeConfiguration) {
        let form = kinds.into_iter().fold(visit.form("screening.save"), |form, (label, name, mode)| {
            form.select(label, name, variants(MODES), word(mode))
        });
        let hint = "Under “Ask for approval” a flagged result is delivered, and for an hour its caller needs approval for all but reads.";
        (form.hint(hint).submit("Save screening"), webhook_forms(&visit, webhook))
    } else {
        (
            kinds.into_iter().fold(FactList::default(), |facts, (label, _, mode)| facts.text(label, word(mode))).show(),
            Vec::new(),
        )
    };
    let warning = "Screening looks for injected instructions and hidden characters. It is a warning, and no guarantee.";
    visit.page(Destination::Safeguards).show(group(
        "settings",
        views![
            section("Screening", views![aside(warning), screening]),
            section("Webhook for approvers", views![state, webhook]),
        ],
    ))
}

fn webhook_forms(visit: &Visit, old: Option<WebhookSpec>) -> Vec<AnyView> {
    let formats = variants([(WebhookFormat::Json, "Plain JSON"), (WebhookFormat::Slack, "Slack message")]);
    let form = visit.form("webhook.save").secret("URL", "webhook.url");
    let form = if old.is_some() { form.example("Stored; leave empty to keep it") } else { form.required() };
    let form = form
        .select("Format", "format", formats, word(old.as_ref().map(|old| old.format).unwrap_or_default()))
        .secret("HMAC secret", "webhook.secret")
        .hint("Optional. Every message also carries an Ed25519 signature.");
    views![
        form.submit("Save the webhook"),
        old.map(|_| visit.form("webhook.delete").confirm("Remove", "Requests still appear in the queue."))
    ]
}
