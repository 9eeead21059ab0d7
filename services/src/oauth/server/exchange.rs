//! The token and revocation endpoints. A code and a refresh token are both vouchers: a grant's id and a turn, sealed.
//! The grant counts its turns, so each voucher works once, and one that comes again is known to be a copy.

use std::time::Duration;

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use url::Url;

use super::grants::CODE_LIFE;
use super::{Audience, GrantTerms, OAuthError, SCOPE};
use crate::access::{Access, TokenScope};
use crate::audit::Party;
use crate::database::rows::agent_token;
use crate::database::rows::oauth_grant::{Column, Entity, Model};
use crate::ids::TokenId;
use crate::oauth::challenge_of;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

const PREFIX: &str = "ghr_";
const ACCESS_LIFE: Duration = Duration::from_secs(3600);
const GRANT_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
/// A client with parallel calls refreshes once for each. The first answer is held back this long, and those who ask
/// meanwhile get the same one. So a refresh token is dead by the time that anyone has seen its successor.
const OVERLAP: Duration = Duration::from_millis(500);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenRequest {
    pub client_id: String,
    pub client_secret: Option<String>,
    grant_type: String,
    code: String,
    code_verifier: String,
    redirect_uri: Option<String>,
    refresh_token: String,
    resource: Option<String>,
    /// To revoke.
    token: String,
}

#[derive(Serialize)]
pub struct TokenReply {
    #[serde(serialize_with = "crate::access::reveal")]
    access_token: SecretString,
    token_type: &'static str,
    expires_in: i64,
    refresh_token: String,
    scope: String,
}

impl Gatehouse {
    pub async fn exchange_token(&self, request: TokenRequest) -> Result<TokenReply, OAuthError> {
        let arrived_at = Time::now();
        let (field, voucher, is_code) = match request.grant_type.as_str() {
            "authorization_code" => ("code", &request.code, true),
            "refresh_token" => ("refresh_token", &request.refresh_token, false),
            "" => return Err(OAuthError::new("invalid_request", "send a form with a grant_type")),
            _ => return Err(OAuthError::new("unsupported_grant_type", "use authorization_code or refresh_token")),
        };
        self.check_client(&request.client_id, request.client_secret.as_deref())?;
        let opened = self.open_voucher(voucher).filter(|(_, turn)| (*turn == 0) == is_code);
        let (id, turn) = opened.ok_or_else(|| invalid_grant(&format!("this is no {field} of this Gatehouse")))?;
        let (mut row, grant) = (self.token_row(id).await?, self.grant_row(id).await?);
        self.check_terms(&grant.terms, &request, is_code)?;
        let token = self.stored_token(id).await?;
        token.agent_in(&*self.fresh_snapshot(row.organization_id).await?)?;
        if is_code && grant.turn == 0 && row.created_at.after(CODE_LIFE) <= arrived_at {
            return Err(invalid_grant("the code has expired"));
        }

        let Some(answer_at) = self.take_turn(&mut row, turn, arrived_at).await? else {
            self.end_grant(Party::system(), &row, &format!("its {field} was used twice")).await?;
            return Err(invalid_grant(&format!("this {field} has been used before, so the grant has ended")));
        };
        let wait = Duration::from_millis(answer_at.millis_since(Time::now()).saturating_add(1).try_into().unwrap_or(0));
        tokio::time::sleep(wait.min(OVERLAP)).await;

        let now = Time::now();
        let expires_at = row.expires_at.min(now.after(ACCESS_LIFE));
        let access = Access { issuer: &self.settings.public_url, audience: &grant.terms.resource, expires_at };
        Ok(TokenReply {
            access_token: self.tokens.sign(&row, token.environment, Some(access))?,
            token_type: "Bearer",
            expires_in: expires_at.seconds() - now.seconds(),
            refresh_token: self.voucher(id, turn + 1),
            scope: if *row.scopes == TokenScope::all() { SCOPE.into() } else { row.scope() },
        })
    }

    /// RFC 7009. Holding either of a grant's tokens is enough to end it, and an unknown token is no error.
    pub async fn revoke_by_token(&self, request: TokenRequest) -> Result<(), OAuthError> {
        if request.token.is_empty() {
            return Err(OAuthError::new("invalid_request", "send a form with the token to revoke"));
        }
        let of_access = || self.tokens.check_signature(&request.token, &self.settings).map(|token| token.id);
        let Some(id) = self.open_voucher(&request.token).map(|(id, _)| id).or_else(of_access) else { return Ok(()) };
        match self.token_row(id).await {
            Err(Error::Unauthenticated(_)) => Ok(()),
            row => Ok(self.end_grant(Party::system(), &row?, "the client revoked it").await?),
        }
    }

    fn check_terms(&self, terms: &GrantTerms, request: &TokenRequest, is_code: bool) -> Result<(), OAuthError> {
        let audience = |resource: &str| Audience::parse(&self.settings, resource);
        let granted = audience(&terms.resource).ok_or_else(|| invalid_grant("the gateway's address has changed"))?;
        let is_other_redirect = |given: &String| Url::parse(given).ok().as_ref() != Some(&terms.redirect_uri);
        if request.client_id != terms.client_id {
            Err(invalid_grant("the grant is another client's"))
        } else if is_code && challenge_of(&request.code_verifier) != terms.code_challenge {
            Err(invalid_grant("the code_verifier does not match the code_challenge"))
        } else if is_code && request.redirect_uri.as_ref().is_some_and(is_other_redirect) {
            Err(invalid_grant("the redirect_uri is not the one that the code was sent to"))
        } else if request.resource.as_deref().is_some_and(|asked| audience(asked).as_ref() != Some(&granted)) {
            Err(OAuthError::new("invalid_target", format!("the grant is for {}", terms.resource)))
        } else {
            Ok(())
        }
    }

    /// When to answer, or `None` if the turn has been taken before.
    async fn take_turn(&self, row: &mut agent_token::Model, turn: i64, arrived_at: Time) -> Result<Option<Time>> {
        let (transaction, is_code) = (self.database.begin_write().await?, turn == 0);
        let overlap_ends_at = if is_code { Time::default() } else { Time::now().after(OVERLAP) };
        let taken = Entity::update_many()
            .col_expr(Column::Turn, Expr::value(turn + 1))
            .col_expr(Column::OverlapEndsAt, Expr::value(overlap_ends_at))
            .filter(Column::Id.eq(row.id))
            .filter(Column::Turn.eq(turn));
        if taken.exec(&transaction).await?.rows_affected == 0 {
            let grant = Entity::find_by_id(row.id).one(&transaction).await?.filter(|grant| grant.turn == turn + 1);
            return Ok(grant.map(|grant| grant.overlap_ends_at).filter(|ends_at| arrived_at < *ends_at));
        }
        if is_code {
            row.expires_at = arrived_at.after(GRANT_LIFE);
            agent_token::Entity::update_many()
                .col_expr(agent_token::Column::ExpiresAt, Expr::value(row.expires_at))
                .filter(agent_token::Column::Id.eq(row.id))
                .exec(&transaction)
                .await?;
        }
        transaction.commit().await?;
        Ok(Some(overlap_ends_at))
    }

    async fn grant_row(&self, id: TokenId) -> Result<Model> {
        Entity::find_by_id(id).one(&self.database.reader).await?.ok_or_else(|| Error::not_found("grant", id))
    }

    pub(super) fn voucher(&self, grant: TokenId, turn: i64) -> String {
        let contents = format!("{}.{turn}", grant.0.simple());
        format!("{PREFIX}{contents}.{}", hex::encode(self.keys.seal(&[b"voucher", contents.as_bytes()])))
    }

    fn open_voucher(&self, voucher: &str) -> Option<(TokenId, i64)> {
        let (contents, seal) = voucher.strip_prefix(PREFIX)?.rsplit_once('.')?;
        let is_ours = self.keys.is_sealed(&[b"voucher", contents.as_bytes()], &hex::decode(seal).ok()?);
        let (grant, turn) = contents.split_once('.').filter(|_| is_ours)?;
        Some((grant.parse().ok()?, turn.parse().ok()?))
    }
}

fn invalid_grant(why: &str) -> OAuthError {
    OAuthError::new("invalid_grant", why)
}
