//! An agent's token as it is presented: a signed JWT that the snapshot can revoke at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::EncodePrivateKey;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use sea_orm::EntityTrait;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{Agent, LiveAgent, TokenScope};
use crate::database::rows::{agent_token, oauth_grant};
use crate::ids::{AgentId, EnvironmentId, KeyId, OrganizationId, TokenId, UserId};
use crate::installation::Settings;
use crate::oauth::Audience;
use crate::resource::find;
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

/// Also the audience of a token that an admin issues, which is good at whatever address the gateway has.
const ISSUER: &str = "gatehouse";
const REMEMBERED_TOKENS: usize = 10_000;
const REMEMBERED_KEYS: usize = 1000;
pub(crate) const EXPIRED: &str = "the token has expired";
pub(super) const REVOKED: &str = "the token was revoked";

#[derive(Serialize, Deserialize)]
struct TokenClaims {
    iss: String,
    aud: String,
    sub: String,
    jti: TokenId,
    iat: i64,
    exp: i64,
    org_id: OrganizationId,
    env_id: EnvironmentId,
    agent_id: AgentId,
    scope: String,
    /// The person who consented (RFC 8693).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    act: Option<Actor>,
}

#[derive(Serialize, Deserialize)]
struct Actor {
    sub: UserId,
    name: Arc<str>,
}

/// How an OAuth access token differs from the grant that it stands for.
pub struct Access<'a> {
    pub issuer: &'a str,
    pub audience: &'a str,
    pub expires_at: Time,
}

/// Who presents a token.
pub enum Bearer {
    Agent,
    /// A client, for the person who consented. With the person's name in the audit log.
    Person(UserId, Arc<str>),
    /// A subject of the identity provider. No row stands behind its token.
    Subject(Arc<str>),
}

pub struct VerifiedToken {
    pub id: TokenId,
    pub organization: OrganizationId,
    pub environment: EnvironmentId,
    pub agent: AgentId,
    pub bearer: Bearer,
    scopes: Vec<TokenScope>,
    expires_at_second: i64,
    unsaved_uses: AtomicI64,
}

impl VerifiedToken {
    pub fn of_subject(agent: &LiveAgent, subject: &str, expires_at_second: i64) -> Self {
        Self {
            id: TokenId(uuid::Uuid::nil()),
            organization: agent.row.organization_id,
            environment: agent.row.environment_id,
            agent: agent.row.id,
            bearer: Bearer::Subject(format!("jwt:{subject}").into()),
            scopes: TokenScope::all(),
            expires_at_second,
            unsaved_uses: AtomicI64::new(0),
        }
    }

    pub fn has(&self, scope: TokenScope) -> bool {
        self.scopes.contains(&scope)
    }

    /// Whom the audit log names beside the agent.
    pub fn actor(&self) -> Option<&Arc<str>> {
        match &self.bearer {
            Bearer::Agent => None,
            Bearer::Person(_, name) | Bearer::Subject(name) => Some(name),
        }
    }

    /// The token's agent, if the token is still good.
    pub fn agent_in<'a>(&self, snapshot: &'a Snapshot) -> Result<&'a LiveAgent> {
        let is_live = snapshot.live_tokens.contains(&self.id) || matches!(self.bearer, Bearer::Subject(_));
        let problem = match snapshot.agents.get(&self.agent).filter(|_| is_live) {
            _ if Time::now().seconds() >= self.expires_at_second => EXPIRED,
            None => REVOKED,
            Some(agent) if !agent.is_enabled() => "the token's agent is disabled",
            Some(agent) => return Ok(agent),
        };
        Err(Error::Unauthenticated(problem.into()))
    }
}

pub struct Tokens {
    encoding: EncodingKey,
    decoding: DecodingKey,
    /// Checking a signature costs more than all the rest of a call, and its answer never changes.
    verified: quick_cache::sync::Cache<String, Arc<VerifiedToken>>,
    /// Where the service keys that have been presented are, by their digest.
    pub(super) service_keys: quick_cache::sync::Cache<Vec<u8>, (OrganizationId, KeyId)>,
}

impl Tokens {
    pub fn new(key: &SigningKey) -> Result<Self> {
        Ok(Self {
            encoding: EncodingKey::from_ed_der(key.to_pkcs8_der().map_err(Error::internal)?.as_bytes()),
            decoding: DecodingKey::from_ed_der(key.verifying_key().as_bytes()),
            verified: quick_cache::sync::Cache::new(REMEMBERED_TOKENS),
            service_keys: quick_cache::sync::Cache::new(REMEMBERED_KEYS),
        })
    }

    pub fn sign(
        &self,
        row: &agent_token::Model,
        environment: EnvironmentId,
        access: Option<Access>,
    ) -> Result<SecretString> {
        let person = row.issued_to.filter(|_| access.is_some());
        let access = access.unwrap_or(Access { issuer: ISSUER, audience: ISSUER, expires_at: row.expires_at });
        let claims = TokenClaims {
            iss: access.issuer.into(),
            aud: access.audience.into(),
            sub: format!("agent:{}", row.agent_id),
            jti: row.id,
            iat: Time::now().seconds(),
            exp: access.expires_at.seconds(),
            org_id: row.organization_id,
            env_id: environment,
            agent_id: row.agent_id,
            scope: row.scope(),
            act: person.map(|sub| Actor { sub, name: row.issued_by.as_str().into() }),
        };
        let token = jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &claims, &self.encoding);
        token.map(Into::into).map_err(Error::internal)
    }

    /// `None` if this installation did not sign it for this address.
    pub fn check_signature(&self, text: &str, settings: &Settings) -> Option<Arc<VerifiedToken>> {
        if let Some(token) = self.verified.get(text) {
            return Some(token);
        }
        let mut validation = Validation::new(Algorithm::EdDSA);
        // `agent_in` checks the expiry, at every use.
        (validation.validate_exp, validation.validate_aud) = (false, false);
        let claims = jsonwebtoken::decode::<TokenClaims>(text, &self.decoding, &validation).ok()?.claims;
        let is_for_us = match claims.act {
            None => claims.iss == ISSUER && claims.aud == ISSUER,
            Some(_) => claims.iss == settings.public_url && Audience::parse(settings, &claims.aud).is_some(),
        };
        if !is_for_us {
            return None;
        }
        let token = Arc::new(VerifiedToken {
            id: claims.jti,
            organization: claims.org_id,
            environment: claims.env_id,
            agent: claims.agent_id,
            bearer: claims.act.map_or(Bearer::Agent, |person| Bearer::Person(person.sub, person.name)),
            scopes: TokenScope::known_in(&claims.scope),
            expires_at_second: claims.exp,
            unsaved_uses: AtomicI64::new(0),
        });
        self.verified.insert(text.into(), token.clone());
        Some(token)
    }

    /// How often each token has been used since this was last asked.
    pub(super) fn take_uses(&self) -> Vec<(TokenId, i64)> {
        let used = self.verified.iter().map(|(_, token)| (token.id, token.unsaved_uses.swap(0, Ordering::Relaxed)));
        used.filter(|(_, uses)| *uses > 0).collect()
    }
}

impl Gatehouse {
    pub(super) async fn admit_token(&self, token: &VerifiedToken) -> Result<()> {
        if self.snapshots.get(token.organization).is_none_or(|snapshot| token.agent_in(&snapshot).is_err()) {
            // Another replica may have issued it a moment ago.
            match self.fresh_snapshot(token.organization).await {
                Err(Error::NotFound(_)) => return Err(Error::Unauthenticated(REVOKED.into())),
                snapshot => token.agent_in(snapshot?.as_ref()).map(drop)?,
            }
        }
        token.unsaved_uses.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    pub(crate) async fn stored_token(&self, id: TokenId) -> Result<VerifiedToken> {
        let row = self.token_row(id).await?;
        let is_grant = oauth_grant::Entity::find_by_id(id).one(&self.database.reader).await?.is_some();
        let snapshot = self.fresh_snapshot(row.organization_id).await?;
        Ok(VerifiedToken {
            id,
            organization: row.organization_id,
            environment: find::<Agent>(&snapshot, row.agent_id.0)?.row.environment_id,
            agent: row.agent_id,
            bearer: match row.issued_to {
                Some(person) if is_grant => Bearer::Person(person, row.issued_by.into()),
                _ => Bearer::Agent,
            },
            scopes: row.scopes.0,
            expires_at_second: row.expires_at.seconds(),
            unsaved_uses: AtomicI64::new(0),
        })
    }
}
