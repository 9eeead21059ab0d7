//! An agent's tokens, and the snippets that carry a new one to a client.

use gatehouse_services::access::{Agent, Right, TokenInfo, TokenInput};
use gatehouse_services::files::client_snippets;
use gatehouse_services::ids::AgentId;
use gatehouse_services::{Error, Result};
use leptos::prelude::*;
use secrecy::ExposeSecret;

use crate::components::*;
use crate::web::{Acted, Done, Next, Visit, every_page};

const MINUTES_A_DAY: u32 = 1440;
/// Of the tokens that work, and of those that do not.
const LISTED: usize = 100;

pub async fn act(visit: &Visit) -> Acted {
    let (sent, agent) = (&visit.sent, visit.open_id()?);
    match (visit.verb(), sent.id("token")?) {
        ("token.issue", _) => {
            let ttl_minutes = sent.number::<u32>("days")?.map(|days| days.saturating_mul(MINUTES_A_DAY));
            issue(visit, agent, TokenInput { name: sent.given("label"), ttl_minutes, ..TokenInput::default() }).await
        }
        ("token.revoke", Some(token)) => {
            visit.house.revoke_token(&visit.caller, visit.organization()?, agent, token).await?;
            visit.done(Done::Revoked)
        }
        _ => Next::unknown(),
    }
}

pub async fn issue(visit: &Visit, agent: AgentId, input: TokenInput) -> Acted {
    let token = visit.house.issue_token(&visit.caller, visit.organization()?, agent, input).await?.token;
    // A desktop client has no PATH of the user's, and only the superuser may learn where the program is.
    let program = match visit.caller.is_superuser() {
        true => std::env::current_exe().map_err(Error::internal)?.to_string_lossy().into_owned(),
        false => "gatehouse".into(),
    };
    let snippets = client_snippets(&visit.house.settings.public_url, token.expose_secret(), &program);
    let snippets = snippets.into_iter().enumerate().map(|(place, (client, content))| {
        let content = content.to_string();
        folded(
            client,
            place == 0,
            views![group("snippet", views![json_block(content.clone()), copy_button(content, "snippet")])],
        )
    });
    Next::instead((shown_once(&token, "token"), snippets.collect_view()).into_any())
}

pub async fn section_for(visit: &Visit, agent: &Agent) -> Result<Option<AnyView>> {
    if !visit.may(Right::ManageAccess) {
        return Ok(None);
    }
    let organization = visit.organization()?;
    // One that still works may be older than many that have ended.
    let tokens = every_page(|paging| visit.house.list_tokens(&visit.caller, organization, agent.id, paging)).await?;
    let (active, ended): (Vec<_>, Vec<_>) =
        tokens.into_iter().partition(|token| !token.is_revoked && !token.is_expired);
    let lives = [("1", "A day"), ("30", "30 days"), ("90", "90 days"), ("", "A year")]
        .map(|(days, words)| (days.into(), words.into()));
    let form = visit
        .form("token.issue")
        .text("Label", "label", "")
        .example("laptop")
        .select("Good for", "days", lives, "")
        .submit("Issue a token");
    Ok(Some(section(
        "Tokens",
        views![
            if active.is_empty() { aside("It has no token that works.") } else { list(visit, active) },
            (!ended.is_empty()).then(|| folded("Revoked and expired", false, views![list(visit, ended)])),
            folded("New token", visit.verb() == "token.issue", views![form]),
        ],
    )))
}

fn list(visit: &Visit, tokens: Vec<TokenInfo>) -> AnyView {
    let older = tokens.len().saturating_sub(LISTED);
    let more = (older > 0).then(|| aside(format!("And {} older.", thousands(older))));
    (bullets(tokens.into_iter().take(LISTED).map(|token| line(visit, token))), more).into_any()
}

fn line(visit: &Visit, token: TokenInfo) -> AnyView {
    let used = match token.last_used_at {
        Some(time) => ("Last used ", moment(time)).into_any(),
        None => "Not used yet".into_any(),
    };
    let until =
        format!(" · {} {:.10}", if token.is_expired { "expired" } else { "expires" }, token.expires_at.to_string());
    let action = match token.is_revoked || token.is_expired {
        true => aside(token.status),
        false => visit.form("token.revoke").hidden("token", token.id).button("Revoke"),
    };
    view! { <div>{text(token.name)}<p class="footnote">{used}{until}</p></div>{action} }.into_any()
}
