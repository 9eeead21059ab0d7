//! The authorization-code flow, as a client. What it must remember meanwhile travels sealed, with the browser.

use std::time::Duration;

use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use super::authority::{Client, Issued, Metadata, error_code};
use super::fetch::Reach;
use super::{challenge_of, is_secure};
use crate::secrets::{Owner, new_credential};
use crate::time::Time;
use crate::{Error, Gatehouse, Result, json};

const LIFE: Duration = Duration::from_secs(15 * 60);

/// Where to send the browser, and what it must bring back.
pub struct Departure {
    pub url: Url,
    pub ticket: String,
}

/// The query with which the browser returns.
#[derive(Deserialize)]
pub struct Callback {
    state: Option<String>,
    code: Option<String>,
    iss: Option<String>,
    error: Option<String>,
}

impl Callback {
    /// No authorization server sent the browser here.
    pub fn is_empty(&self) -> bool {
        self.code.is_none() && self.error.is_none()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Flow<T> {
    state: String,
    verifier: String,
    issuer: String,
    issuer_names_itself: bool,
    expires_at: Time,
    pub errand: T,
}

pub fn random() -> String {
    new_credential("").expose_secret().into()
}

impl<T: Serialize + DeserializeOwned> Flow<T> {
    /// Fields that are empty are left out.
    pub fn depart(
        house: &Gatehouse,
        server: &Metadata,
        redirect_uri: &str,
        fields: &[(&str, &str)],
        errand: T,
    ) -> Result<Departure> {
        let mut url = server.authorization_endpoint.clone().filter(is_secure).ok_or_else(|| {
            Error::Upstream(format!("{:.200} names no authorization endpoint that uses HTTPS", server.issuer))
        })?;
        let flow = Self {
            state: random(),
            verifier: random(),
            issuer: server.issuer.clone(),
            issuer_names_itself: server.authorization_response_iss_parameter_supported,
            expires_at: Time::now().after(LIFE),
            errand,
        };
        url.query_pairs_mut()
            .extend_pairs([("response_type", "code"), ("redirect_uri", redirect_uri), ("state", &flow.state)])
            .extend_pairs([("code_challenge_method", "S256"), ("code_challenge", &challenge_of(&flow.verifier))])
            .extend_pairs(fields.iter().filter(|(_, value)| !value.is_empty()));
        // The ticket opens only at the address that it was made for.
        let ticket = house.vault.load().seal(&Owner::Installation { purpose: redirect_uri }, &json::text(&flow));
        Ok(Departure { url, ticket })
    }

    /// The flow that this browser began, if this is its issuer's answer to it.
    pub fn resume(house: &Gatehouse, redirect_uri: &str, ticket: &str, callback: &Callback) -> Result<Self> {
        let opened = house.vault.load().open(&Owner::Installation { purpose: redirect_uri }, ticket);
        let flow = opened.and_then(|flow| serde_json::from_str::<Self>(flow.expose_secret()).ok());
        let flow = flow.filter(|flow| callback.state.as_ref() == Some(&flow.state) && flow.expires_at > Time::now());
        let flow = flow.ok_or_else(|| {
            Error::Upstream("this sign-in took too long, or began in another browser; start it again".into())
        })?;
        if callback.iss.as_ref().map_or(flow.issuer_names_itself, |issuer| *issuer != flow.issuer) {
            return Err(Error::Upstream(format!("the answer does not come from {:.200}", flow.issuer)));
        }
        match &callback.error {
            Some(error) => Err(Error::Upstream(format!("{:.200} said no ({})", flow.issuer, error_code(error)))),
            None => Ok(flow),
        }
    }

    pub async fn redeem(
        &self,
        reach: &dyn Reach,
        client: &Client,
        redirect_uri: &str,
        callback: &Callback,
        resource: &str,
    ) -> Result<Issued> {
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", callback.code.as_deref().unwrap_or_default()),
            ("code_verifier", &self.verifier),
            ("redirect_uri", redirect_uri),
            ("resource", resource),
        ];
        client.ask_for_token(reach, &fields).await.map_err(|why| Error::Upstream(why.to_string()))
    }
}
