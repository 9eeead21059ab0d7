//! The authorization endpoint: a person who is signed in lets a client act as an agent.

use std::sync::Arc;

use serde::Deserialize;
use url::Url;

use super::clients::document_url;
use super::{Audience, GrantTerms, SCOPE};
use crate::access::{Caller, Right, TokenScope};
use crate::ids::{AgentId, OrganizationId};
use crate::oauth::is_loopback;
use crate::snapshot::Snapshot;
use crate::upstream::Egress;
use crate::{Error, Gatehouse, Result};

/// The length of a SHA-256 digest in base64.
const CHALLENGE_LENGTH: usize = 43;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AuthorizationRequest {
    response_type: String,
    client_id: String,
    redirect_uri: Option<String>,
    state: Option<String>,
    scope: String,
    resource: Option<String>,
    code_challenge: String,
    code_challenge_method: String,
}

pub enum Review {
    Ask(Box<Consent>),
    /// The request is faulty, and its client is told why at this address.
    Return(Url),
}

/// What a person is asked.
pub struct Consent {
    /// The client's own word.
    pub client_name: String,
    /// The host that publishes the client's metadata document.
    pub publisher: Option<String>,
    /// Who gets the code: a host, or an app's scheme.
    pub recipient: String,
    pub is_on_this_computer: bool,
    pub agents: Vec<Choice>,
    terms: GrantTerms,
}

pub struct Choice {
    pub id: AgentId,
    pub name: String,
    /// `organization/environment`
    pub place: String,
    organization: OrganizationId,
}

impl Gatehouse {
    /// An error means that the client or its redirect is unknown, so that the browser must not be sent there.
    pub async fn review_authorization(&self, caller: &Caller, request: &AuthorizationRequest) -> Result<Review> {
        caller.whole_user()?;
        let audience = match &request.resource {
            Some(resource) => Audience::parse(&self.settings, resource),
            None => Some(Audience::default()),
        };
        let place = audience.as_ref().and_then(|audience| audience.place.as_ref());
        let snapshots = match place {
            Some((organization, _)) => vec![self.authorize(caller, *organization, Right::ActAsAgent).await?],
            None => self.snapshots_open_to(caller, Right::ActAsAgent).await?,
        };
        let opened = snapshots.iter().flat_map(|snapshot| snapshot.organization.private_networks.0.clone()).collect();
        let client = self.find_client(&request.client_id, &Egress { opened, ..Egress::default() }).await?;
        let redirect = client
            .redirect(request.redirect_uri.as_deref())
            .ok_or_else(|| Error::invalid("redirect_uri", "is not one that the client has registered"))?;
        let refuse = |error, why: &str| Ok(Review::Return(self.refusal(redirect.clone(), request, error, why)));
        if request.response_type != "code" {
            return refuse("unsupported_response_type", "response_type must be code");
        }
        if request.code_challenge_method != "S256" || request.code_challenge.len() != CHALLENGE_LENGTH {
            return refuse("invalid_request", "PKCE is required: send a code_challenge, by the method S256");
        }
        let Some(audience) = &audience else {
            return refuse(
                "invalid_target",
                &format!("the resource must be {}", Audience::default().url(&self.settings)),
            );
        };
        Ok(Review::Ask(Box::new(Consent {
            client_name: client.name.clone(),
            publisher: document_url(&request.client_id).map(|url| url.authority().into()),
            recipient: recipient(&redirect),
            is_on_this_computer: is_loopback(&redirect) || redirect.scheme() != "https",
            agents: choices(&snapshots, place.map(|(_, environment)| environment.as_str()))?,
            terms: GrantTerms {
                client_id: request.client_id.clone(),
                client_name: client.name,
                redirect_uri: redirect,
                resource: audience.url(&self.settings),
                code_challenge: request.code_challenge.clone(),
            },
        })))
    }

    /// Where the browser goes next. With no agent, the person has said no.
    pub async fn answer_authorization(
        &self,
        caller: &Caller,
        request: &AuthorizationRequest,
        agent: Option<AgentId>,
    ) -> Result<Url> {
        let Consent { agents, terms, .. } = match self.review_authorization(caller, request).await? {
            Review::Ask(consent) => *consent,
            Review::Return(url) => return Ok(url),
        };
        let redirect = terms.redirect_uri.clone();
        let Some(agent) = agent else {
            return Ok(self.refusal(redirect, request, "access_denied", "the person said no"));
        };
        let chosen = agents.iter().find(|choice| choice.id == agent).ok_or_else(|| Error::not_found("agent", agent))?;
        let code = self.create_grant(caller, chosen.organization, agent, scopes(&request.scope), terms).await?;
        Ok(self.response(redirect, request, &[("code", &code)]))
    }

    fn refusal(&self, redirect: Url, request: &AuthorizationRequest, error: &str, why: &str) -> Url {
        self.response(redirect, request, &[("error", error), ("error_description", why)])
    }

    fn response(&self, mut redirect: Url, request: &AuthorizationRequest, fields: &[(&str, &str)]) -> Url {
        redirect
            .query_pairs_mut()
            .extend_pairs(fields)
            .extend_pairs(request.state.iter().map(|state| ("state", state)))
            .append_pair("iss", &self.settings.public_url);
        redirect
    }
}

pub fn recipient(redirect: &Url) -> String {
    match redirect.scheme() {
        "http" | "https" => redirect.authority().into(),
        scheme => format!("{scheme}:"),
    }
}

/// Clients add scopes of their own, such as `offline_access`. Those are passed over.
fn scopes(asked: &str) -> Vec<TokenScope> {
    let named = TokenScope::known_in(asked);
    if named.is_empty() || asked.split(' ').any(|scope| scope == SCOPE) { TokenScope::all() } else { named }
}

fn choices(snapshots: &[Arc<Snapshot>], environment: Option<&str>) -> Result<Vec<Choice>> {
    let mut choices = Vec::new();
    for snapshot in snapshots {
        let only = environment.map(|wanted| snapshot.environment(Some(wanted)).map(|row| row.id)).transpose()?;
        let rows = snapshot.agents.values().filter(|agent| agent.is_enabled()).map(|agent| &agent.row);
        choices.extend(rows.filter(|row| only.is_none_or(|only| only == row.environment_id)).map(|row| Choice {
            id: row.id,
            name: row.name.clone(),
            place: format!("{}/{}", snapshot.organization.name, snapshot.environment_name(row.environment_id)),
            organization: snapshot.id(),
        }));
    }
    choices.sort_by(|one, other| (&one.place, &one.name).cmp(&(&other.place, &other.name)));
    Ok(choices)
}
