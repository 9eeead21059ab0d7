//! Issuing, listing and revoking agents' tokens.

use std::time::Duration;

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, Condition, EntityTrait, ExprTrait, QueryFilter, QueryOrder};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::bearer::REVOKED;
use super::{Agent, Caller, Right};
use crate::change::Change;
use crate::database::rows::agent_token::{Column, Entity, Model};
use crate::database::{self, AsJson, Batches};
use crate::ids::{AgentId, OrganizationId, TokenId, UserId};
use crate::paging::{Page, Paging};
use crate::resource::find;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

const YEAR_IN_MINUTES: u32 = 365 * 24 * 60;
/// Long enough for someone to find out why a client has stopped working.
const LISTED_AFTER_EXPIRY: Duration = Duration::from_secs(90 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, sea_orm::EnumIter)]
pub enum TokenScope {
    #[serde(rename = "mcp:run")]
    Run,
    #[serde(rename = "mcp:tools")]
    Tools,
    #[serde(rename = "mcp:manifest")]
    Manifest,
    #[serde(rename = "mcp:connect")]
    Connect,
    #[serde(rename = "mcp:resources")]
    Resources,
    #[serde(rename = "mcp:resource:read")]
    ResourceRead,
    #[serde(rename = "mcp:prompts")]
    Prompts,
    #[serde(rename = "mcp:prompt:invoke")]
    PromptInvoke,
}

impl TokenScope {
    pub const DEFAULT: [Self; 7] = [
        Self::Run,
        Self::Tools,
        Self::Manifest,
        Self::Resources,
        Self::ResourceRead,
        Self::Prompts,
        Self::PromptInvoke,
    ];
}

impl std::fmt::Display for TokenScope {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenInput {
    pub name: Option<String>,
    /// A label, `api` by default.
    pub purpose: Option<String>,
    /// A year by default.
    #[schema(minimum = 1)]
    pub ttl_minutes: Option<u32>,
    /// All but `mcp:connect` by default.
    pub scopes: Option<Vec<TokenScope>>,
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Map<String, Value>>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct IssuedToken {
    /// Shown this once.
    #[serde(serialize_with = "super::reveal")]
    #[schema(value_type = String)]
    pub token: SecretString,
    pub token_info: TokenInfo,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct TokenInfo {
    pub id: TokenId,
    pub jti: TokenId,
    pub created_at: Time,
    pub name: String,
    pub purpose: String,
    pub scopes: Vec<TokenScope>,
    #[schema(value_type = Object)]
    pub metadata: Map<String, Value>,
    pub issued_to: Option<UserId>,
    pub issued_to_email: Option<String>,
    pub expires_at: Time,
    pub revoked_at: Option<Time>,
    pub revoked_by: Option<String>,
    /// `active`, `expired` or `revoked`.
    pub status: &'static str,
    pub is_revoked: bool,
    pub is_expired: bool,
    pub last_used_at: Option<Time>,
    pub use_count: i64,
}

impl TokenScope {
    /// Those that Gatehouse knows, of a list with spaces between its names.
    pub(crate) fn known_in(names: &str) -> Vec<Self> {
        names.split(' ').filter_map(|name| serde_json::from_value(name.into()).ok()).collect()
    }

    pub(crate) fn all() -> Vec<Self> {
        <Self as sea_orm::Iterable>::iter().collect()
    }
}

impl Model {
    pub fn scope(&self) -> String {
        self.scopes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    }
}

impl From<Model> for TokenInfo {
    fn from(row: Model) -> Self {
        let (is_revoked, is_expired) = (row.revoked_at.is_some(), row.expires_at <= Time::now());
        Self {
            id: row.id,
            jti: row.id,
            created_at: row.created_at,
            name: row.name,
            purpose: row.purpose,
            scopes: row.scopes.0,
            metadata: row.metadata.0,
            issued_to: row.issued_to,
            issued_to_email: row.issued_by.strip_prefix("user:").map(Into::into),
            expires_at: row.expires_at,
            revoked_at: row.revoked_at,
            revoked_by: row.revoked_by,
            status: if is_revoked {
                "revoked"
            } else if is_expired {
                "expired"
            } else {
                "active"
            },
            is_revoked,
            is_expired,
            last_used_at: row.last_used_at,
            use_count: row.use_count,
        }
    }
}

impl Gatehouse {
    pub(crate) async fn token_row(&self, id: TokenId) -> Result<Model> {
        Entity::find_by_id(id).one(&self.database.reader).await?.ok_or_else(|| Error::Unauthenticated(REVOKED.into()))
    }

    pub async fn issue_token(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        agent: AgentId,
        input: TokenInput,
    ) -> Result<IssuedToken> {
        let mut change = self.begin_change(caller, organization, Right::ManageAccess).await?;
        let agent = find::<Agent>(&change.before, agent.0)?.row.clone();
        let minutes = input.ttl_minutes.unwrap_or(YEAR_IN_MINUTES);
        if !(1..=10 * YEAR_IN_MINUTES).contains(&minutes) {
            return Err(Error::invalid("ttl_minutes", "must be from one minute to ten years"));
        }
        let row = Model {
            id: TokenId::generate(),
            created_at: change.now,
            organization_id: organization,
            agent_id: agent.id,
            name: input.name.unwrap_or_default(),
            purpose: input.purpose.unwrap_or_else(|| "api".into()),
            scopes: AsJson(input.scopes.unwrap_or_else(|| TokenScope::DEFAULT.into())),
            metadata: AsJson(input.metadata.unwrap_or_default()),
            issued_to: caller.user().ok(),
            issued_by: change.party.subject.to_string(),
            expires_at: change.now.after(Duration::from_secs(u64::from(minutes) * 60)),
            revoked_at: None,
            revoked_by: None,
            last_used_at: None,
            use_count: 0,
        };
        let token = self.tokens.sign(&row, agent.environment_id, None)?;
        database::insert(&change.transaction, row.clone()).await?;
        let details = json!({"jti": row.id, "name": row.name, "scope": row.scope(), "expires_at": row.expires_at});
        change.record("token.create", &agent.name, Some(agent.environment_id), &details);
        change.commit().await?;
        Ok(IssuedToken { token, token_info: row.into() })
    }

    pub async fn list_tokens(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        agent: AgentId,
        paging: Paging,
    ) -> Result<Page<TokenInfo>> {
        find::<Agent>(&*self.authorize(caller, organization, Right::ManageAccess).await?, agent.0)?;
        self.save_token_uses().await?;
        let rows = Entity::find().filter(Column::OrganizationId.eq(organization)).filter(Column::AgentId.eq(agent));
        paging.cut(rows.order_by_desc(Column::Id).all(&self.database.reader).await?, Into::into)
    }

    pub async fn revoke_token(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        agent: AgentId,
        token: TokenId,
    ) -> Result<TokenInfo> {
        let (change, mut row) = self.end_token(caller, organization, agent, token, "token.revoke").await?;
        if row.revoked_at.is_none() {
            (row.revoked_at, row.revoked_by) = (Some(change.now), Some(change.party.subject.to_string()));
            database::update(&change.transaction, row.clone()).await?;
            change.commit().await?;
        }
        Ok(row.into())
    }

    pub async fn delete_token(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        agent: AgentId,
        token: TokenId,
    ) -> Result<()> {
        let (change, row) = self.end_token(caller, organization, agent, token, "token.delete").await?;
        Entity::delete_by_id(row.id).exec(&change.transaction).await?;
        change.commit().await.map(drop)
    }

    async fn end_token(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        agent: AgentId,
        token: TokenId,
        action: &str,
    ) -> Result<(Change<'_>, Model)> {
        let mut change = self.begin_change(caller, organization, Right::ManageAccess).await?;
        let agent = find::<Agent>(&change.before, agent.0)?.row.clone();
        let row = Entity::find_by_id(token).filter(Column::AgentId.eq(agent.id)).one(&change.transaction).await?;
        change.record(action, &agent.name, Some(agent.environment_id), &json!({"jti": token}));
        Ok((change, row.ok_or_else(|| Error::not_found("token", token))?))
    }

    /// A grant goes with its token's row.
    pub(crate) async fn forget_long_expired_tokens(&self) -> Result<()> {
        let long_expired = Condition::all().add(Column::ExpiresAt.lt(Time::now().before(LISTED_AFTER_EXPIRY)));
        Batches::<Entity>::new(Column::Id, long_expired).delete(&self.database).await
    }

    /// Uses are counted in memory, so that a call writes nothing but its audit entries.
    pub(crate) async fn save_token_uses(&self) -> Result<()> {
        let used = self.tokens.take_uses();
        if used.is_empty() {
            return Ok(());
        }
        let transaction = self.database.begin_write().await?;
        for (id, uses) in used {
            Entity::update_many()
                .col_expr(Column::UseCount, Expr::col(Column::UseCount).add(uses))
                .col_expr(Column::LastUsedAt, Expr::value(Time::now()))
                .filter(Column::Id.eq(id))
                .exec(&transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }
}
