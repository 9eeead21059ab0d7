//! Finding the master key, and changing it.

use std::sync::Arc;

use sea_orm::{DatabaseTransaction, EntityTrait, QueryOrder, QuerySelect};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;

use super::{DataFolder, Gatehouse};
use crate::access::Caller;
use crate::audit::{Chain, Entry, Payload};
use crate::database::rows::{
    approval_content, environment, organization, plan_run, provider, secret, signing_key, upstream_account,
};
use crate::database::{self, Database};
use crate::ids::{ApprovalId, OrganizationId};
use crate::secrets::Vault;
use crate::{Error, Result};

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
    /// otherwise the first of those in `SECRETSTORE_FERNET_KEY`.
    pub async fn rotate_master_key(&self, caller: &Caller) -> Result<Rotation> {
        caller.require_superuser("rotate the master key")?;
        let is_supplied = self.settings.master_key.is_some();
        if is_supplied && self.vault.load().master_keys().len() < 2 {
            return Err(Error::Conflict("restart every replica with SECRETSTORE_FERNET_KEY=NEW,OLD first".into()));
        }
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
            // The file holds both keys until the commit, so a crash at any point loses nothing.
            let old = self.vault.load();
            let both = [new_key]
                .into_iter()
                .chain(old.master_keys())
                .map(ExposeSecret::expose_secret)
                .collect::<Vec<_>>()
                .join(",");
            self.settings.data.save_master_key(&both)?;
            self.vault.store(Arc::new(Vault::new(&both.into())?));
        }
        let vault = self.vault.load_full();
        let reencrypted = reencrypt(&transaction, &vault).await?;
        for (organization, mut chain) in chains {
            // Each snapshot's redactor must learn the new key.
            chain.advance_configuration();
            let mut entry =
                Entry::draft(organization, &caller.party(), "master_key.rotate", "master key", Payload::new());
            chain.append(&transaction, &self.keys, vec![&mut entry]).await?;
        }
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

/// Every column that holds a ciphertext. One that no key opens is left as it is.
async fn reencrypt(transaction: &DatabaseTransaction, vault: &Vault) -> Result<usize> {
    let mut count = 0;
    let mut again = |sealed: &mut String| {
        if let Some(resealed) = vault.reseal(sealed) {
            (*sealed, count) = (resealed, count + 1);
        }
    };
    for mut row in signing_key::Entity::find().all(transaction).await? {
        again(&mut row.ciphertext);
        database::update(transaction, row).await?;
    }
    for mut row in secret::Entity::find().all(transaction).await? {
        again(&mut row.ciphertext);
        database::update(transaction, row).await?;
    }
    for mut row in environment::Entity::find().all(transaction).await? {
        let Some(webhook) = &mut row.safeguards.0.webhook else { continue };
        webhook.sealed_secret.iter_mut().chain([&mut webhook.sealed_url]).for_each(&mut again);
        database::update(transaction, row).await?;
    }
    for mut row in provider::Entity::find().all(transaction).await? {
        row.sealed_key.iter_mut().for_each(&mut again);
        database::update(transaction, row).await?;
    }
    // Locked, since a renewal does not wait for the chain.
    for mut row in upstream_account::Entity::find().lock_exclusive().all(transaction).await? {
        row.sealed.iter_mut().for_each(&mut again);
        database::update(transaction, row).await?;
    }
    // One at a time, since each may be large.
    let runs = plan_run::Entity::find().select_only().column(plan_run::Column::Id);
    for id in runs.into_tuple::<crate::ids::RunId>().all(transaction).await? {
        let Some(mut row) = plan_run::Entity::find_by_id(id).lock_exclusive().one(transaction).await? else { continue };
        row.call_state.iter_mut().chain([&mut row.sealed_progress]).for_each(&mut again);
        database::update(transaction, row).await?;
    }
    let approvals = approval_content::Entity::find().select_only().column(approval_content::Column::Id);
    for id in approvals.into_tuple::<ApprovalId>().all(transaction).await? {
        let Some(mut row) = approval_content::Entity::find_by_id(id).one(transaction).await? else { continue };
        row.outcome.iter_mut().chain([&mut row.arguments]).for_each(&mut again);
        database::update(transaction, row).await?;
    }
    Ok(count)
}
