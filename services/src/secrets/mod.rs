//! Keeping secrets: encrypted at rest, and scrubbed from whatever leaves.

mod redactor;
mod signing;
mod vault;

use base64::prelude::*;
pub use redactor::{LateSecrets, Redactor};
use secrecy::SecretString;
use sha2::{Digest, Sha256};
pub use signing::{SigningKeys, is_signed};
pub use vault::{Owner, Vault};

/// A new bearer credential. Only its digest is stored.
pub fn new_credential(prefix: &str) -> SecretString {
    format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())).into()
}

pub fn digest(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    Sha256::digest(bytes).to_vec()
}

pub fn hex_digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(digest(bytes))
}
