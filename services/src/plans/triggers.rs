//! What starts a run with nobody there: a signed webhook, or the clock. Either starts each run once.

use hmac::{Hmac, KeyInit, Mac};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde_json::json;
use sha2::Sha256;
use utoipa::ToSchema;

use super::runs::event;
use super::{Cause, PlanVersion};
use crate::access::{Caller, Right};
use crate::catalog::store_secret;
use crate::change::Change;
use crate::database::rows::secret;
use crate::database::{self};
use crate::ids::{EnvironmentId, OrganizationId, PlanVersionId, RunId, SecretId};
use crate::plan::{Plan, Trigger};
use crate::resource::find;
use crate::secrets::{hex_digest, new_credential};
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

const SECRET_PREFIX: &str = "hook.";
const TOLERANCE_SECONDS: u64 = 300;

/// Where a webhook source delivers. It starts every plan of the environment that names the source.
#[derive(Debug, Serialize, ToSchema)]
pub struct Hook {
    pub source: String,
    pub url: String,
    /// Shown only when it is made.
    pub secret: Option<String>,
}

/// A request to a hook, with the headers that matter.
pub struct Delivery<'a> {
    pub body: &'a [u8],
    /// `x-oax-timestamp`
    pub timestamp: Option<&'a str>,
    /// `x-oax-signature`
    pub signature: Option<&'a str>,
    /// `x-hub-signature-256`
    pub github_signature: Option<&'a str>,
    /// `x-oax-delivery` or `x-github-delivery`
    pub id: Option<&'a str>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Triggered {
    pub runs: Vec<RunId>,
    /// It had been delivered before, and started nothing new.
    pub duplicate: bool,
}

impl Gatehouse {
    /// Gives each of the plan's hooks a new secret. The old ones stop working at once.
    pub async fn renew_hook_secrets(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        id: PlanVersionId,
    ) -> Result<Vec<Hook>> {
        let mut change = self.begin_change(caller, organization, Right::ManageAccess).await?;
        let live = find::<PlanVersion>(&change.before, id.0)?.clone();
        let hooks = self.open_hooks(&mut change, live.row.environment_id, &live.plan, true).await?;
        change.commit().await.map(|_| hooks)
    }

    pub(super) async fn open_hooks(
        &self,
        change: &mut Change<'_>,
        environment: EnvironmentId,
        plan: &Plan,
        renews: bool,
    ) -> Result<Vec<Hook>> {
        let mut hooks = Vec::new();
        for source in sources(plan) {
            let (name, fresh) = (format!("{SECRET_PREFIX}{source}"), new_credential("hook_"));
            let stored = secret::Entity::find()
                .filter(secret::Column::EnvironmentId.eq(environment))
                .filter(secret::Column::ConnectionId.is_null());
            let (id, is_fresh) = match stored.filter(secret::Column::Name.eq(&name)).one(&change.transaction).await? {
                None => (store_secret(change, environment, None, &name, fresh.expose_secret()).await?, true),
                Some(row) if renews => {
                    let (id, ciphertext) = (row.id, self.vault.load().seal(&row.owner(), fresh.expose_secret()));
                    database::update(&change.transaction, secret::Model { ciphertext, updated_at: change.now, ..row })
                        .await
                        .map(|()| (id, true))?
                }
                Some(row) => (row.id, false),
            };
            if is_fresh {
                change.record("hook.secret", source, Some(environment), &json!({}));
            }
            hooks.push(Hook {
                source: source.clone(),
                url: format!("{}/v1/hooks/{id}", self.settings.public_url),
                secret: is_fresh.then(|| fresh.expose_secret().into()),
            });
        }
        Ok(hooks)
    }

    /// The signature is the credential.
    pub async fn deliver(&self, hook: SecretId, delivery: Delivery<'_>) -> Result<Triggered> {
        let row = secret::Entity::find_by_id(hook)
            .filter(secret::Column::ConnectionId.is_null())
            .one(&self.database.reader)
            .await?;
        let opened = row.as_ref().and_then(|row| {
            Some((row, row.name.strip_prefix(SECRET_PREFIX)?, self.vault.load().open(&row.owner(), &row.ciphertext)?))
        });
        let (row, source, secret) = opened.ok_or_else(|| Error::not_found("hook", hook))?;
        let signature = delivery.verify(&secret)?;
        let text = str::from_utf8(delivery.body).map_err(|_| Error::invalid("body", "is not UTF-8"))?;
        let body = crate::json::read_data(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| Error::invalid("body", format!("is not JSON: {cause}")))?;
        // A CloudEvent's id is unique only within its source.
        let own_id = body.get("specversion").and(body.get("id")).map(|id| json!([body.get("source"), id]).to_string());
        // The delivery's id is not signed, so a replay under another id is known by its signature. With no
        // id at all, a retry is known by its body.
        let id = format!(
            "{source}/{}",
            delivery.id.map(String::from).or(own_id).unwrap_or_else(|| hex_digest(delivery.body))
        );
        let event = if body.get("specversion").is_some() { body } else { event("webhook", source, body) };
        let snapshot = self.fresh_snapshot(row.organization_id).await?;
        let mut triggered = Triggered { runs: Vec::new(), duplicate: true };
        let listening: Vec<_> = snapshot
            .latest_plans()
            .filter(|live| live.row.environment_id == row.environment_id && sources(&live.plan).any(|it| it == source))
            .collect();
        for plan in listening {
            let cause = Cause { actor: format!("webhook:{source}"), person: None };
            let (run, is_new) =
                self.queue_run(&snapshot, plan, cause, event.clone(), [Some(&id), Some(&signature)]).await?;
            triggered.runs.push(run);
            triggered.duplicate &= !is_new;
        }
        if triggered.runs.is_empty() {
            Err(Error::NotFound(format!("no plan's latest version listens to {source}").as_str().into()))
        } else {
            Ok(triggered)
        }
    }

    /// Each replica tries every tick, and the tick's key lets one through. Of several that are due, the last counts.
    pub(super) async fn start_scheduled_runs(&self, after: Time, until: Time) -> Result<()> {
        for snapshot in self.snapshots.all() {
            let due = snapshot
                .latest_plans()
                .flat_map(|live| live.plan.triggers.iter().map(move |trigger| (live, trigger)))
                .filter_map(|(live, trigger)| {
                    let Trigger::Cron(schedule) = trigger else { return None };
                    let first = schedule.next_after(after.max(live.row.created_at).into());
                    let ticks = std::iter::successors(first, |tick| schedule.next_after(*tick));
                    Some((live, ticks.take_while(|tick| Time::from(*tick) <= until).last()?))
                });
            for (plan, tick) in due.collect::<Vec<_>>() {
                let (cause, event) = (
                    Cause { actor: "cron".into(), person: None },
                    event("cron", "cron", json!({"scheduled_for": tick})),
                );
                match self.queue_run(&snapshot, plan, cause, event, [Some(&format!("cron {tick}")), None]).await {
                    // One organization's full queue must not hold up the others' ticks.
                    Err(Error::Throttled { message, .. }) => {
                        tracing::warn!(plan = plan.row.name, "a scheduled run is skipped: {message}");
                    }
                    queued => drop(queued?),
                }
            }
        }
        Ok(())
    }
}

impl Delivery<'_> {
    /// Gives the signature in one spelling.
    fn verify(&self, secret: &SecretString) -> Result<String> {
        let refuse = |problem: &str| Error::Unauthenticated(problem.into());
        let (prefix, signature) = match (self.signature, self.github_signature) {
            (Some(signature), _) => {
                let is_recent = |timestamp: &&str| {
                    timestamp
                        .parse()
                        .is_ok_and(|second: i64| second.abs_diff(Time::now().seconds()) <= TOLERANCE_SECONDS)
                };
                let timestamp = self
                    .timestamp
                    .filter(is_recent)
                    .ok_or_else(|| refuse("x-oax-timestamp must be the time in seconds, to within five minutes"))?;
                (format!("{timestamp}."), signature.strip_prefix("v1="))
            }
            (None, Some(signature)) => (String::new(), signature.strip_prefix("sha256=")),
            (None, None) => return Err(refuse("sign the request with x-oax-signature or x-hub-signature-256")),
        };
        let mac = Hmac::<Sha256>::new_from_slice(secret.expose_secret().as_bytes())
            .map_err(Error::internal)?
            .chain_update(prefix)
            .chain_update(self.body);
        let signature = signature
            .and_then(|signature| hex::decode(signature).ok())
            .filter(|signature| mac.verify_slice(signature).is_ok());
        signature.map(hex::encode).ok_or_else(|| refuse("the signature is wrong"))
    }
}

fn sources(plan: &Plan) -> impl Iterator<Item = &String> {
    plan.triggers
        .iter()
        .filter_map(|trigger| if let Trigger::Webhook { source } = trigger { Some(source) } else { None })
}
