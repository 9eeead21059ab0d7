//! Tells approvers that a request waits.

use std::time::Duration;

use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;
use utoipa::ToSchema;

use crate::change::Change;
use crate::database::rows::approval::Model;
use crate::files::STORED_SECRET;
use crate::ids::EnvironmentId;
use crate::secrets::Owner;
use crate::snapshot::Snapshot;
use crate::upstream::Egress;
use crate::webhook::Delivery;
use crate::{Error, Gatehouse, Result};

const SECONDS_BEFORE_EACH_ATTEMPT: [u64; 4] = [0, 2, 15, 120];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    #[default]
    Json,
    Slack,
}

/// Both `url` and `secret` are stored encrypted. `${secret:stored}` keeps the stored one.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookSpec {
    pub url: String,
    #[serde(default)]
    pub format: WebhookFormat,
    /// Adds an HMAC signature to the Ed25519 one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

impl std::fmt::Debug for WebhookSpec {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("WebhookSpec").field("format", &self.format).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    format: WebhookFormat,
    is_from_superuser: bool,
    pub sealed_url: String,
    pub sealed_secret: Option<String>,
}

impl Webhook {
    /// Gives back `old` itself if the spec changes nothing.
    pub fn from_spec(
        change: &Change,
        environment: EnvironmentId,
        old: Option<&Self>,
        spec: WebhookSpec,
    ) -> Result<Self> {
        let (vault, owner) = (
            change.house.vault.load(),
            Owner::Organization { organization: change.organization(), object: environment.0 },
        );
        let seal = |field, given: &str, stored: Option<&String>| match stored {
            Some(stored)
                if given == STORED_SECRET
                    || vault.open(&owner, stored).is_some_and(|old| old.expose_secret() == given) =>
            {
                Ok(stored.clone())
            }
            None if given == STORED_SECRET => Err(Error::invalid(field, "none is stored here; give the value")),
            _ if field == "url" && !Url::parse(given).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) => {
                Err(Error::invalid(field, "is not an http or https URL"))
            }
            _ => Ok(vault.seal(&owner, given)),
        };
        let sealed_url = seal("url", &spec.url, old.map(|old| &old.sealed_url))?;
        let sealed_secret = spec
            .secret
            .map(|secret| seal("secret", &secret, old.and_then(|old| old.sealed_secret.as_ref())))
            .transpose()?;
        let is_from_superuser =
            old.filter(|old| old.sealed_url == sealed_url).map_or(change.by_superuser, |old| old.is_from_superuser);
        Ok(Self { format: spec.format, is_from_superuser, sealed_url, sealed_secret })
    }

    pub fn to_spec(&self) -> WebhookSpec {
        WebhookSpec {
            url: STORED_SECRET.into(),
            format: self.format,
            secret: self.sealed_secret.as_ref().map(|_| STORED_SECRET.into()),
        }
    }
}

impl Gatehouse {
    /// In the background, and with a few retries. The request stands whether or not anyone hears of it.
    pub(crate) fn notify_approvers(&self, row: &Model, snapshot: &Snapshot) {
        let Some(webhook) = snapshot.safeguards(row.environment_id).webhook.clone() else { return };
        let (vault, owner) = (
            self.vault.load(),
            Owner::Organization { organization: row.organization_id, object: row.environment_id.0 },
        );
        let url = vault.open(&owner, &webhook.sealed_url).and_then(|url| Url::parse(url.expose_secret()).ok());
        let (Some(url), Some(house)) = (url, self.me.upgrade()) else { return };
        let secret = webhook.sealed_secret.and_then(|secret| vault.open(&owner, &secret));
        let egress = Egress {
            is_trusted: webhook.is_from_superuser,
            opened: snapshot.organization.private_networks.0.clone(),
            allowlist: Vec::new(),
        };
        let delivery =
            Delivery { id: row.id.to_string(), body: self.message(row, webhook.format), url, secret, egress };
        self.background.spawn(async move { house.stopping.run_until_cancelled(deliver(delivery, &house)).await });
    }

    /// Without the arguments: a chat channel has more readers than the queue does.
    fn message(&self, row: &Model, format: WebhookFormat) -> String {
        let (request, url) = (&row.request, self.approval_url(row.id));
        match format {
            WebhookFormat::Json => json!({
                "type": "approval.requested", "timestamp": row.created_at,
                "data": {
                    "id": row.id, "organization_id": row.organization_id, "run_id": row.run_id, "requested_by": request.subject,
                    "tool": request.tool, "rule": request.rule, "why": request.why, "expires_at": row.expires_at, "url": url,
                },
            }),
            WebhookFormat::Slack => {
                let said = format!("{} wants to call {}. {}", request.subject, request.tool, request.why);
                let escaped = said.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                // As plain text, a tool's name cannot format itself, become a link or ping the channel.
                json!({
                    "text": format!("{escaped} {url}"),
                    "blocks": [
                        {"type": "section", "text": {"type": "plain_text", "text": format!("{escaped:.2900}"), "emoji": false}},
                        {"type": "section", "text": {"type": "mrkdwn", "text": format!("<{url}|Review the call>")}},
                    ],
                })
            }
        }
        .to_string()
    }
}

async fn deliver(delivery: Delivery, house: &Gatehouse) {
    for seconds in SECONDS_BEFORE_EACH_ATTEMPT {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        match delivery.attempt(house).await {
            Ok(()) => return,
            Err(cause) => tracing::warn!(approval = delivery.id, cause, "the approvals webhook failed"),
        }
    }
}
