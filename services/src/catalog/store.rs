//! Saves a connection. Every door's way of changing one ends here, and so do the rules on commands and secrets.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use secrecy::ExposeSecret;
use serde_json::json;

use super::endpoint::{self, Target};
use super::live::Secrets;
use super::names::Namer;
use super::{Connection, LiveConnection};
use crate::change::Change;
use crate::database::rows::{connection, secret, tool};
use crate::database::{self, AsJson};
use crate::files::ConnectionSpec;
use crate::ids::{ConnectionId, EnvironmentId, SecretId};
use crate::resource::choose_name;
use crate::{Error, Result};

const MAX_SECRET_BYTES: usize = 64 << 10;

impl Connection {
    /// Creates the connection or replaces its spec. Secrets in the spec move to the secret store.
    pub(crate) async fn apply(
        change: &mut Change<'_>,
        existing: Option<&std::sync::Arc<LiveConnection>>,
        environment_id: EnvironmentId,
        name: Option<String>,
        mut spec: ConnectionSpec,
    ) -> Result<ConnectionId> {
        let name = choose_name::<Self>(&change.before, existing, Some(environment_id), name)?;
        let existing = existing.map(AsRef::as_ref);
        let (secrets, target) = settle_secrets(change, existing, &mut spec)?;
        endpoint::check(&spec, &secrets, &target)?;
        let changed_secrets = differing(existing.map(|old| &old.secrets), &secrets);
        let now = change.now;
        let mut row = existing.map(|old| old.row.clone()).unwrap_or_else(|| connection::Model {
            id: ConnectionId::generate(),
            created_at: now,
            updated_at: now,
            organization_id: change.organization(),
            environment_id,
            name: String::new(),
            spec: AsJson::default(),
            defined_by_superuser: false,
            is_accepted: false,
        });
        let is_same_server =
            existing.is_some_and(|old| reaches_as_before(&old.row.spec, &spec) && changed_secrets.is_empty());
        if target == Target::Command && !change.by_superuser && !is_same_server {
            return Err(Error::Forbidden(
                "only the superuser may define, change or enable a connection that runs a command".into(),
            ));
        }
        // A new credential is no new address. Anything else that an admin redirects loses the superuser's trust.
        let is_same_address = existing.is_some_and(|old| {
            old.row.spec.url == spec.url
                && old.target == target
                && old.row.spec.authorities() == spec.authorities()
                && changed_secrets.iter().all(|name| !is_in_url(&spec, name))
        });
        if !is_same_server {
            row.defined_by_superuser = if is_same_address && target != Target::Command {
                row.defined_by_superuser
            } else {
                change.by_superuser
            };
        }
        (row.name, row.spec) = (name, AsJson(spec));
        if existing.is_some_and(|old| old.row == row) && changed_secrets.is_empty() {
            return Ok(row.id);
        }
        let verb = change.put(connection::Model { updated_at: now, ..row.clone() }, existing.is_none()).await?;
        store_secrets(change, &row, &secrets, &changed_secrets).await?;
        if !is_same_server {
            crate::oauth::settle_accounts(change, existing.map(|old| &old.row), &row, is_same_address).await?;
        }
        if existing.is_some_and(|old| (&old.row.name, old.row.spec.prefix) != (&row.name, row.spec.prefix)) {
            rename_tools(change, &row).await?;
        }
        let details = json!({"id": row.id, "spec": *row.spec, "secrets_changed": changed_secrets});
        change.record(&format!("connection.{verb}"), &row.name, Some(environment_id), &details);
        Ok(row.id)
    }
}

/// The secrets that the connection will have, and where they will go.
fn settle_secrets(
    change: &Change,
    existing: Option<&LiveConnection>,
    spec: &mut ConnectionSpec,
) -> Result<(Secrets, Target)> {
    let given: Secrets = spec.take_secrets().into_iter().map(|taken| (taken.name, taken.value)).collect();
    let wanted = spec.secret_names();
    if let Some(stray) = given.keys().find(|name| !wanted.contains(name)) {
        let known = if wanted.is_empty() { "none".into() } else { wanted.join(", ") };
        return Err(Error::invalid(
            format!("secrets.{stray}"),
            format!("the connection refers to no such secret; it refers to {known}"),
        ));
    }
    let mut secrets = existing.map(|old| old.secrets.clone()).unwrap_or_default();
    secrets.retain(|name, _| wanted.contains(name));
    secrets.extend(given.clone());
    let target = Target::of(change.house, spec, &secrets);
    // Otherwise whoever may edit a connection could read its secrets, by pointing it at a server of their own.
    let has_moved = |old: &LiveConnection| old.target != target || old.row.spec.authorities() != spec.authorities();
    if existing.is_some_and(|old| has_moved(old) && !(old.target == Target::Unknown && change.by_superuser)) {
        let target = Target::of(change.house, spec, &given);
        return Ok((given, target));
    }
    Ok((secrets, target))
}

/// Whether the two differ only in what never makes Gatehouse start or contact anything new.
fn reaches_as_before(old: &ConnectionSpec, new: &ConnectionSpec) -> bool {
    let enabled =
        if new.enabled == Some(false) { new.enabled } else { old.enabled.filter(|enabled| !enabled).or(new.enabled) };
    *new == ConnectionSpec {
        tools: new.tools.clone(),
        labels: new.labels.clone(),
        prefix: new.prefix,
        pin: new.pin,
        enabled,
        ..old.clone()
    }
}

fn is_in_url(spec: &ConnectionSpec, secret: &str) -> bool {
    ConnectionSpec { url: spec.url.clone(), ..ConnectionSpec::default() }
        .secret_names()
        .iter()
        .any(|name| name == secret)
}

/// The names that were added, changed or removed.
fn differing(old: Option<&Secrets>, new: &Secrets) -> Vec<String> {
    let value = |secrets: Option<&Secrets>, name: &str| Some(secrets?.get(name)?.expose_secret().to_owned());
    let names: std::collections::BTreeSet<_> = old.into_iter().chain([new]).flat_map(Secrets::keys).collect();
    names.into_iter().filter(|name| value(old, name) != value(Some(new), name)).cloned().collect()
}

async fn store_secrets(
    change: &Change<'_>,
    connection: &connection::Model,
    secrets: &Secrets,
    names: &[String],
) -> Result<()> {
    let own = secret::Entity::delete_many().filter(secret::Column::ConnectionId.eq(connection.id));
    own.filter(secret::Column::Name.is_in(names)).exec(&change.transaction).await?;
    for (name, value) in names.iter().filter_map(|name| secrets.get_key_value(name)) {
        store_secret(change, connection.environment_id, Some(connection.id), name, value.expose_secret()).await?;
    }
    Ok(())
}

pub(crate) async fn store_secret(
    change: &Change<'_>,
    environment_id: EnvironmentId,
    connection_id: Option<ConnectionId>,
    name: &str,
    value: &str,
) -> Result<SecretId> {
    if value.len() > MAX_SECRET_BYTES {
        return Err(Error::invalid(
            "value",
            format!("the secret {name} is longer than {} KiB", MAX_SECRET_BYTES >> 10),
        ));
    }
    let (id, now, organization_id) = (SecretId::generate(), change.now, change.organization());
    let mut row = secret::Model {
        id,
        created_at: now,
        updated_at: now,
        organization_id,
        environment_id,
        connection_id,
        name: name.into(),
        ciphertext: String::new(),
    };
    row.ciphertext = change.house.vault.load().seal(&row.owner(), value);
    database::insert(&change.transaction, row).await.map(|()| id)
}

async fn rename_tools(change: &Change<'_>, connection: &connection::Model) -> Result<()> {
    // From the transaction, since this change may have renamed another connection's tools already.
    let neighbours = tool::Entity::find()
        .filter(tool::Column::OrganizationId.eq(connection.organization_id))
        .filter(tool::Column::EnvironmentId.eq(connection.environment_id));
    let (own, others): (Vec<_>, Vec<_>) =
        neighbours.all(&change.transaction).await?.into_iter().partition(|tool| tool.connection_id == connection.id);
    let mut namer = Namer::new(connection, others.iter());
    for tool in own {
        database::update(&change.transaction, tool::Model { exposed_name: namer.name(tool.kind, &tool.name), ..tool })
            .await?;
    }
    Ok(())
}
