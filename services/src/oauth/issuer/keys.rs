//! The provider's published keys, and the check of a JWT against them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;

use super::claims::Claims;
use super::{IdentityProvider, egress};
use crate::access::EXPIRED;
use crate::oauth::authority::Metadata;
use crate::oauth::fetch::{self, Fetched};
use crate::time::Time;
use crate::{Error, Result};

/// A key that the provider withdraws is trusted for at most this long.
const KEYS_LIFE: Duration = Duration::from_secs(10 * 60);
/// Anyone can present a token with an unknown key, and must not make Gatehouse flood the provider.
const FETCH_AT_MOST_EVERY: Duration = Duration::from_secs(2);
const REMEMBERED_TOKENS: usize = 10_000;

#[derive(Default)]
pub struct IssuerKeys {
    current: ArcSwapOption<KeySet>,
    last_attempt: tokio::sync::Mutex<Option<Instant>>,
}

struct KeySet {
    fetched_at: Instant,
    keys: Vec<(Option<String>, DecodingKey)>,
    /// With the audience for which each was checked.
    verified: quick_cache::sync::Cache<String, (String, Arc<Claims>)>,
}

impl IssuerKeys {
    pub(super) async fn verify(&self, provider: &IdentityProvider, jwt: &str, audience: &str) -> Result<Arc<Claims>> {
        let remembered = self.recent().and_then(|set| set.verified.get(jwt)).filter(|(checked, _)| checked == audience);
        let claims = match remembered {
            Some((_, claims)) => claims,
            None => self.check_signature(provider, jwt, audience).await?,
        };
        if claims.seconds("exp") <= Time::now().seconds() { Err(refused(EXPIRED)) } else { Ok(claims) }
    }

    async fn check_signature(&self, provider: &IdentityProvider, jwt: &str, audience: &str) -> Result<Arc<Claims>> {
        let unsigned = || refused("this is no token or API key of this Gatehouse, nor signed by its identity provider");
        let header = jsonwebtoken::decode_header(jwt).map_err(|_| unsigned())?;
        // With a shared secret, whoever can check a token could also make one.
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(unsigned());
        }
        let mut validation = Validation::new(header.alg);
        let issuer = provider.issuer.trim_end_matches('/');
        validation.set_issuer(&[issuer, &format!("{issuer}/")]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["iss", "aud", "sub", "exp"]);
        (validation.validate_exp, validation.validate_nbf) = (false, true);

        let fits = |(id, key): &&(Option<String>, DecodingKey)| {
            key.family() == header.alg.family() && (header.kid.is_none() || *id == header.kid)
        };
        let set = match self.recent().filter(|set| set.keys.iter().any(|key| fits(&key))) {
            Some(set) => set,
            None => self.fetch_again(provider).await?,
        };
        for (_, key) in set.keys.iter().filter(fits) {
            let problem = match jsonwebtoken::decode::<Claims>(jwt, key, &validation).map_err(|error| error.into_kind())
            {
                Ok(token) if token.claims.subject().is_empty() => "the token names no subject".into(),
                Ok(token) => {
                    let claims = Arc::new(token.claims);
                    set.verified.insert(jwt.into(), (audience.into(), claims.clone()));
                    return Ok(claims);
                }
                Err(ErrorKind::InvalidIssuer) => "the token is from another issuer".into(),
                Err(ErrorKind::InvalidAudience) => "the token is for another audience".into(),
                Err(ErrorKind::ImmatureSignature) => "the token is not valid yet".into(),
                Err(ErrorKind::MissingRequiredClaim(claim)) => format!("the token lacks the claim {claim}"),
                Err(_) => continue,
            };
            return Err(Error::Unauthenticated(problem));
        }
        Err(unsigned())
    }

    fn recent(&self) -> Option<Arc<KeySet>> {
        self.current.load_full().filter(|set| set.fetched_at.elapsed() < KEYS_LIFE)
    }

    async fn fetch_again(&self, provider: &IdentityProvider) -> Result<Arc<KeySet>> {
        let mut last_attempt = self.last_attempt.lock().await;
        if last_attempt.is_none_or(|last| last.elapsed() >= FETCH_AT_MOST_EVERY) {
            match fetch_keys(provider).await {
                Ok(set) => self.current.store(Some(set.into())),
                Err(cause) => tracing::warn!(cause, "cannot fetch the identity provider's keys"),
            }
            *last_attempt = Some(Instant::now());
        }
        self.recent()
            .ok_or_else(|| refused("Gatehouse cannot fetch the identity provider's keys; its log has the cause"))
    }
}

async fn fetch_keys(provider: &IdentityProvider) -> Fetched<KeySet> {
    #[derive(Deserialize)]
    struct Published {
        keys: Vec<Value>,
    }

    let url = match &provider.jwks_uri {
        Some(url) => url.clone(),
        None => {
            Metadata::of_openid_provider(&egress(), &provider.issuer).await?.jwks_uri.ok_or("it names no jwks_uri")?
        }
    };
    let published: Published = fetch::document(&egress(), &url).await?.ok_or_else(|| format!("{url} is no key set"))?;
    // One key of a kind that is unknown here must not spoil the rest.
    let keys = published.keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
    let keys = keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption));
    Ok(KeySet {
        fetched_at: Instant::now(),
        keys: keys.filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?))).collect(),
        verified: quick_cache::sync::Cache::new(REMEMBERED_TOKENS),
    })
}

fn refused(why: &str) -> Error {
    Error::Unauthenticated(why.into())
}
