//! The installation's signing keys. They live in the database, encrypted, so that replicas share them.

use ed25519_dalek::{Signature, SigningKey, VerifyingKey};
use hmac::{Hmac, KeyInit, Mac};
use sea_orm::sea_query::OnConflict;
use sea_orm::{EntityTrait, IntoActiveModel};
use secrecy::ExposeSecret;
use sha2::Sha256;

use super::{Owner, Vault};
use crate::database::Database;
use crate::database::rows::signing_key;
use crate::{Error, Result};

pub struct SigningKeys {
    pub tokens: SigningKey,
    pub checkpoints: SigningKey,
    seals: Hmac<Sha256>,
}

impl SigningKeys {
    /// Makes the keys on a first start. Opening them is also what proves the master key right.
    pub async fn load(database: &Database, vault: &Vault) -> Result<Self> {
        Ok(Self {
            tokens: SigningKey::from_bytes(&seed(database, vault, "tokens").await?),
            checkpoints: SigningKey::from_bytes(&seed(database, vault, "checkpoints").await?),
            seals: Hmac::new_from_slice(&seed(database, vault, "seals").await?).map_err(Error::internal)?,
        })
    }

    /// A short proof that this installation made `parts`, for a use that the first part names.
    pub fn seal(&self, parts: &[&[u8]]) -> Vec<u8> {
        self.mac(parts).finalize().into_bytes().iter().take(SEAL_BYTES).copied().collect()
    }

    pub fn is_sealed(&self, parts: &[&[u8]], seal: &[u8]) -> bool {
        seal.len() == SEAL_BYTES && self.mac(parts).verify_truncated_left(seal).is_ok()
    }

    fn mac(&self, parts: &[&[u8]]) -> Hmac<Sha256> {
        parts.iter().fold(self.seals.clone(), |mac, part| {
            mac.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
        })
    }
}

pub fn is_signed(public_key: &[u8], text: &str, signature: &[u8]) -> bool {
    let verify =
        || VerifyingKey::try_from(public_key)?.verify_strict(text.as_bytes(), &Signature::from_slice(signature)?);
    verify().is_ok()
}

const SEAL_BYTES: usize = 16;

async fn seed(database: &Database, vault: &Vault, purpose: &str) -> Result<[u8; 32]> {
    let owner = Owner::Installation { purpose };
    let ciphertext = vault.seal(&owner, &hex::encode(rand::random::<[u8; 32]>()));
    signing_key::Entity::insert(signing_key::Model { purpose: purpose.into(), ciphertext }.into_active_model())
        .on_conflict(OnConflict::new().do_nothing().to_owned())
        .exec_without_returning(&database.writer)
        .await?;
    let stored = signing_key::Entity::find_by_id(purpose).one(&database.writer).await?;
    let seed = stored.and_then(|row| vault.open(&owner, &row.ciphertext)).ok_or_else(|| {
        Error::Setup(
            "the master key is wrong: it does not decrypt this database. Supply the key that the database was made \
             with, in SECRETSTORE_FERNET_KEY or as master.key in the data folder"
                .into(),
        )
    })?;
    hex::FromHex::from_hex(seed.expose_secret()).map_err(Error::internal)
}
