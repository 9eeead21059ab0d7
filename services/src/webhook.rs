//! Sends a message, signed as Standard Webhooks specifies.

use std::time::Duration;

use base64::prelude::*;
use ed25519_dalek::Signer;
use hmac::{Hmac, KeyInit, Mac};
use http::header::CONTENT_TYPE;
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;
use url::Url;

use crate::Gatehouse;
use crate::protocol::headers;
use crate::time::Time;
use crate::upstream::Egress;

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Delivery {
    pub id: String,
    pub url: Url,
    pub body: String,
    pub secret: Option<SecretString>,
    pub egress: Egress,
}

impl Delivery {
    pub async fn attempt(&self, house: &Gatehouse) -> Result<(), String> {
        tokio::time::timeout(PATIENCE, self.send(house)).await.unwrap_or_else(|_| Err("no answer".into()))
    }

    async fn send(&self, house: &Gatehouse) -> Result<(), String> {
        let timestamp = Time::now().seconds();
        let signed = format!("{}.{timestamp}.{}", self.id, self.body);
        let mut signatures =
            vec![format!("v1a,{}", BASE64_STANDARD.encode(house.keys.checkpoints.sign(signed.as_bytes()).to_bytes()))];
        if let Some(secret) = self.secret.as_ref().map(ExposeSecret::expose_secret) {
            let key = secret
                .strip_prefix("whsec_")
                .and_then(|key| BASE64_STANDARD.decode(key).ok())
                .unwrap_or_else(|| secret.into());
            let mac = Hmac::<Sha256>::new_from_slice(&key).map_err(|cause| cause.to_string())?.chain_update(&signed);
            signatures.insert(0, format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())));
        }
        let request = http::Request::post(self.url.as_str())
            .header(CONTENT_TYPE, headers::JSON)
            .header("webhook-id", &self.id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signatures.join(" "))
            .body(self.body.clone().into());
        let response = self.egress.client(&self.url)?.request(request.map_err(|cause| cause.to_string())?).await;
        let status = response.map_err(|cause| crate::upstream::innermost_cause(&cause))?.status();
        if status.is_success() { Ok(()) } else { Err(format!("HTTP {status}")) }
    }
}
