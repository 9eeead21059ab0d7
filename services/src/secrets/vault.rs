//! Fernet encryption under the master key.

use fernet::{Fernet, MultiFernet};
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use crate::ids::OrganizationId;
use crate::{Error, Result};

/// Whose secret it is. The owner is encrypted with the value, so a row copied elsewhere does not open.
pub enum Owner<'a> {
    Installation { purpose: &'a str },
    Organization { organization: OrganizationId, object: Uuid },
}

impl Owner<'_> {
    fn prefix(&self) -> String {
        match self {
            Self::Installation { purpose } => format!("installation/{purpose}:"),
            Self::Organization { organization, object } => format!("{organization}/{object}:"),
        }
    }
}

pub struct Vault {
    fernet: MultiFernet,
    keys: Vec<SecretString>,
}

impl Vault {
    pub fn new_master_key() -> SecretString {
        Fernet::generate_key().into()
    }

    /// Takes one key, or several with commas between them: the first encrypts, and any decrypts.
    pub fn new(master_keys: &SecretString) -> Result<Self> {
        let keys: Vec<SecretString> = master_keys.expose_secret().split(',').map(|key| key.trim().into()).collect();
        let fernets =
            keys.iter().map(|key| Fernet::new(key.expose_secret())).collect::<Option<_>>().ok_or_else(|| {
                Error::Setup(
                    "the master key is not a Fernet key (32 bytes in URL-safe base64); \
                 `openssl rand -base64 32 | tr +/ -_` makes one"
                        .into(),
                )
            })?;
        Ok(Self { fernet: MultiFernet::new(fernets), keys })
    }

    pub fn master_keys(&self) -> &[SecretString] {
        &self.keys
    }

    pub fn seal(&self, owner: &Owner, secret: &str) -> String {
        self.fernet.encrypt((owner.prefix() + secret).as_bytes())
    }

    /// The same secret and owner, under the first key.
    pub fn reseal(&self, ciphertext: &str) -> Option<String> {
        self.fernet.decrypt(ciphertext).ok().map(|plain| self.fernet.encrypt(&plain))
    }

    /// `None` if another key encrypted it, or it is another owner's.
    pub fn open(&self, owner: &Owner, ciphertext: &str) -> Option<SecretString> {
        let plain = String::from_utf8(self.fernet.decrypt(ciphertext).ok()?).ok()?;
        plain.strip_prefix(&owner.prefix()).map(Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_opens_only_for_its_owner_and_key() {
        let vault = Vault::new(&Vault::new_master_key()).unwrap();
        let object = Uuid::now_v7();
        let [ours, theirs] = [(); 2].map(|()| Owner::Organization { organization: OrganizationId::generate(), object });
        let sealed = vault.seal(&ours, "hunter2");

        assert_eq!(vault.open(&ours, &sealed).unwrap().expose_secret(), "hunter2");
        assert!(vault.open(&theirs, &sealed).is_none());
        assert!(Vault::new(&Vault::new_master_key()).unwrap().open(&ours, &sealed).is_none());
    }
}
