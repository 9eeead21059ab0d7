//! Finding the master key, and changing it.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, Condition, DatabaseTransaction, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use uuid::Uuid;

use super::{DataFolder, Gatehouse};
use crate::access::Caller;
use crate::audit::{Chain, Entry, Payload};
use crate::database::rows::{
    approval_content, environment, organization, plan_run, provider, secret, signing_key, upstream_account,
};
use crate::database::{self, Batches, Database};
use crate::ids::{ApprovalId, OrganizationId, RunId};
use crate::secrets::Vault;
use crate::{Error, Result};

/// Calls wait for a transaction that encrypts history again, so it takes on no further row after this long.
const LONGEST_TURN: Duration = Duration::from_millis(10);
/// A start must open every signing key. This one moves first and the others last, so that an unfinished rotation
/// lets neither master key pass alone.
const FIRST_TO_MOVE: &str = "tokens";
const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Rotation {
    /// Secrets and signing keys that were encrypted again.
    pub reencrypted: usize,
    /// What is left for the superuser to do.
    pub message: String,
}

pub async fn find(supplied: Option<&SecretString>, folder: &DataFolder, database: &Database) -> Result<SecretString> {
    if let Some(key) = supplied.cloned().or_else(|| folder.master_key()) {
        return Ok(key);
    }
    // A new key would open nothing, and would look like the real one.
    if signing_key::Entity::find().one(&database.reader).await?.is_some() {
        let file = folder.master_key_file();
        return Err(Error::Setup(format!(
            "the master key of this database is missing; restore {} or set SECRETSTORE_FERNET_KEY",
            file.display()
        )));
    }
    let key = Vault::new_master_key();
    folder.save_master_key(key.expose_secret()).map(|()| key)
}

/// Replicas share no folder in which it could live.
pub fn require_for_postgres(supplied: Option<&SecretString>, folder: &DataFolder) -> Result<()> {
    let advice = match (supplied, folder.master_key()) {
        (Some(_), _) => return Ok(()),
        (None, Some(_)) => format!("this folder's is in {}", folder.master_key_file().display()),
        (None, None) => "`openssl rand -base64 32 | tr +/ -_` makes one".into(),
    };
    Err(Error::Setup(format!("with DATABASE_URL, supply the master key in SECRETSTORE_FERNET_KEY; {advice}")))
}

impl Gatehouse {
    /// Encrypts everything again under a new key: one made here if the key lives in the data folder, and
    /// otherwise the first of those in `SECRETSTORE_FERNET_KEY`. The old keys stay until the end, so a rotation that
    /// is cut short loses nothing, and the next one does what it left.
    pub async fn rotate_master_key(&self, caller: &Caller) -> Result<Rotation> {
        caller.require_superuser("rotate the master key")?;
        let is_supplied = self.settings.master_key.is_some();
        if is_supplied && self.vault.load().master_keys().len() < 2 {
            return Err(Error::Conflict("restart every replica with SECRETSTORE_FERNET_KEY=NEW,OLD first".into()));
        }
        let mut replaced_vaults = self.rotating.lock().await;
        // With every chain locked, no secret is stored meanwhile.
        let transaction = self.database.begin_write().await?;
        let ids = organization::Entity::find()
            .select_only()
            .column(organization::Column::Id)
            .order_by_asc(organization::Column::Id);
        let mut chains = Vec::new();
        for id in ids.into_tuple::<OrganizationId>().all(&transaction).await? {
            chains.extend(Chain::lock(&transaction, id).await?.map(|chain| (id, chain)));
        }
        let new_key = (!is_supplied).then(Vault::new_master_key);
        if let Some(new_key) = &new_key {
            let old = self.vault.load();
            let both = [new_key]
                .into_iter()
                .chain(old.master_keys())
                .map(ExposeSecret::expose_secret)
                .collect::<Vec<_>>()
                .join(",");
            self.settings.data.save_master_key(&both)?;
            let replaced = self.vault.swap(Arc::new(Vault::new(&both.into())?));
            replaced_vaults.push(Arc::downgrade(&replaced));
        }
        let vault = self.vault.load_full();
        let mut reencrypted = reencrypt_configuration(&transaction, &vault).await?;
        for (organization, mut chain) in chains {
            // Each snapshot's redactor must learn the new key.
            chain.advance_configuration();
            let mut entry =
                Entry::draft(organization, &caller.party(), "master_key.rotate", "master key", Payload::new());
            chain.append(&transaction, &self.keys, vec![&mut entry]).await?;
        }
        transaction.commit().await?;

        // A plan's step goes on sealing with the vault that it began with, and a sealed row may still be queued.
        while replaced_vaults.iter().any(|replaced| Weak::strong_count(replaced) > 0) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        replaced_vaults.clear();
        self.audit.flush().await?;
        let runs = Batches::<plan_run::Entity>::new(plan_run::Column::Id, Condition::all());
        reencrypted += reencrypt_history(&self.database, &vault, History::Runs, runs).await?;
        let contents = Batches::<approval_content::Entity>::new(approval_content::Column::Id, Condition::all());
        reencrypted += reencrypt_history(&self.database, &vault, History::Approvals, contents).await?;
        let transaction = self.database.begin_write().await?;
        reencrypted +=
            reencrypt_signing_keys(&transaction, &vault, signing_key::Column::Purpose.ne(FIRST_TO_MOVE)).await?;
        transaction.commit().await?;

        let message = match new_key {
            Some(key) => {
                self.settings.data.save_master_key(key.expose_secret())?;
                format!(
                    "The new key is in {}. Older backups need the old one.",
                    self.settings.data.master_key_file().display()
                )
            }
            None => "Now remove the old key from SECRETSTORE_FERNET_KEY. Older backups need it.".into(),
        };
        Ok(Rotation { reencrypted, message })
    }
}

/// With [`History`] and the signing keys, every column that holds a ciphertext.
async fn reencrypt_configuration(transaction: &DatabaseTransaction, vault: &Vault) -> Result<usize> {
    let mut count = reencrypt_signing_keys(transaction, vault, signing_key::Column::Purpose.eq(FIRST_TO_MOVE)).await?;
    for mut row in secret::Entity::find().all(transaction).await? {
        count += reseal(vault, [&mut row.ciphertext]);
        database::update(transaction, row).await?;
    }
    for mut row in environment::Entity::find().all(transaction).await? {
        let Some(webhook) = &mut row.safeguards.0.webhook else { continue };
        count += reseal(vault, webhook.sealed_secret.iter_mut().chain([&mut webhook.sealed_url]));
        database::update(transaction, row).await?;
    }
    for mut row in provider::Entity::find().all(transaction).await? {
        count += reseal(vault, &mut row.sealed_key);
        database::update(transaction, row).await?;
    }
    // Locked, since a renewal does not wait for the chain.
    for mut row in upstream_account::Entity::find().lock_exclusive().all(transaction).await? {
        count += reseal(vault, &mut row.sealed);
        database::update(transaction, row).await?;
    }
    Ok(count)
}

async fn reencrypt_signing_keys(transaction: &DatabaseTransaction, vault: &Vault, which: Expr) -> Result<usize> {
    let mut count = 0;
    for mut row in signing_key::Entity::find().filter(which).all(transaction).await? {
        count += reseal(vault, [&mut row.ciphertext]);
        database::update(transaction, row).await?;
    }
    Ok(count)
}

async fn reencrypt_history<E: EntityTrait>(
    database: &Database,
    vault: &Vault,
    table: History,
    mut batches: Batches<E>,
) -> Result<usize> {
    let mut count = 0;
    while let Some(mut ids) = batches.next(database).await? {
        while !ids.is_empty() {
            let (transaction, began) = (database.begin_write().await?, Instant::now());
            while let Some(id) = ids.pop() {
                count += table.reencrypt_row(&transaction, vault, id).await?;
                // On PostgreSQL, holding one row while waiting for another could deadlock with a group of calls.
                if !database.is_sqlite() || began.elapsed() > LONGEST_TURN {
                    break;
                }
            }
            transaction.commit().await?;
        }
    }
    Ok(count)
}

/// The tables with ciphertexts that grow with use.
#[derive(Clone, Copy)]
enum History {
    Runs,
    Approvals,
}

impl History {
    async fn reencrypt_row(self, transaction: &DatabaseTransaction, vault: &Vault, id: Uuid) -> Result<usize> {
        match self {
            Self::Runs => {
                let found = plan_run::Entity::find_by_id(RunId(id)).lock_exclusive();
                let Some(mut row) = found.one(transaction).await? else { return Ok(0) };
                let count = reseal(vault, row.call_state.iter_mut().chain([&mut row.sealed_progress]));
                database::update(transaction, row).await.map(|()| count)
            }
            Self::Approvals => {
                let found = approval_content::Entity::find_by_id(ApprovalId(id)).lock_exclusive();
                let Some(mut row) = found.one(transaction).await? else { return Ok(0) };
                let count = reseal(vault, row.outcome.iter_mut().chain([&mut row.arguments]));
                database::update(transaction, row).await.map(|()| count)
            }
        }
    }
}

/// Gives how many it changed. One that no key opens is left as it is.
fn reseal<'a>(vault: &Vault, ciphertexts: impl IntoIterator<Item = &'a mut String>) -> usize {
    let mut count = 0;
    for sealed in ciphertexts {
        if let Some(resealed) = vault.reseal(sealed) {
            (*sealed, count) = (resealed, count + 1);
        }
    }
    count
}
