//! What people have let clients do: making, listing and ending grants.

use std::time::Duration;

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::consent::recipient;
use crate::access::{Agent, Caller, Right, TokenScope};
use crate::audit::Party;
use crate::change::Change;
use crate::database::rows::agent_token::{Column, Entity, Model};
use crate::database::rows::{oauth_grant, user};
use crate::database::{self, AsJson};
use crate::ids::{AgentId, OrganizationId, TokenId};
use crate::resource::find;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

pub const CODE_LIFE: Duration = Duration::from_secs(5 * 60);

/// What the client asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GrantTerms {
    pub(super) client_id: String,
    pub(super) client_name: String,
    pub(super) redirect_uri: Url,
    pub(super) resource: String,
    pub(super) code_challenge: String,
}

/// A grant, as the person who gave it sees it.
pub struct Grant {
    pub id: TokenId,
    pub client_name: String,
    pub recipient: String,
    /// `name@organization/environment`
    pub agent: String,
    pub created_at: Time,
    pub last_used_at: Option<Time>,
    pub expires_at: Time,
}

impl Gatehouse {
    /// Gives the code.
    pub(super) async fn create_grant(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        agent: AgentId,
        scopes: Vec<TokenScope>,
        terms: GrantTerms,
    ) -> Result<String> {
        let mut change = self.begin_change(caller, organization, Right::ActAsAgent).await?;
        let agent = find::<Agent>(&change.before, agent.0)?.row.clone();
        let row = Model {
            id: TokenId::generate(),
            created_at: change.now,
            organization_id: organization,
            agent_id: agent.id,
            name: terms.client_name.clone(),
            purpose: "oauth".into(),
            scopes: AsJson(scopes),
            metadata: AsJson::default(),
            issued_to: Some(caller.whole_user()?),
            issued_by: change.party.subject.to_string(),
            // Exchanging the code extends it with no new snapshot, so none may have dropped it by then.
            expires_at: change.now.after(2 * CODE_LIFE),
            revoked_at: None,
            revoked_by: None,
            last_used_at: None,
            use_count: 0,
        };
        let (id, scope) = (row.id, row.scope());
        let details =
            json!({"jti": id, "client": terms.client_name, "redirect_uri": terms.redirect_uri, "scope": scope});
        database::insert(&change.transaction, row).await?;
        let grant = oauth_grant::Model { id, terms: AsJson(terms), turn: 0, overlap_ends_at: change.now };
        database::insert(&change.transaction, grant).await?;
        change.record("grant.create", &agent.name, Some(agent.environment_id), &details);
        change.commit().await.map(|_| self.voucher(id, 0))
    }

    /// The caller's own, newest first.
    pub async fn grants(&self, caller: &Caller) -> Result<Vec<Grant>> {
        self.save_token_uses().await?;
        let mut grants = Vec::new();
        for row in live_grants(&self.database.reader, Column::IssuedTo.eq(caller.user()?)).await? {
            let snapshot = self.fresh_snapshot(row.organization_id).await?;
            let grant = oauth_grant::Entity::find_by_id(row.id).one(&self.database.reader).await?;
            grants.extend(grant.zip(snapshot.agents.get(&row.agent_id)).map(|(grant, agent)| Grant {
                id: row.id,
                client_name: row.name,
                recipient: recipient(&grant.terms.redirect_uri),
                agent: agent.subject.trim_start_matches("agent:").into(),
                created_at: row.created_at,
                last_used_at: row.last_used_at,
                expires_at: row.expires_at,
            }));
        }
        Ok(grants)
    }

    pub async fn revoke_grant(&self, caller: &Caller, id: TokenId) -> Result<()> {
        let row =
            Entity::find_by_id(id).one(&self.database.reader).await?.ok_or_else(|| Error::not_found("grant", id))?;
        self.authorize(caller, row.organization_id, Right::ActAsAgent).await?;
        if row.issued_to != Some(caller.whole_user()?) {
            return Err(Error::not_found("grant", id));
        }
        self.end_grant(caller.party(), &row, "the person revoked it").await
    }

    pub(super) async fn end_grant(&self, party: Party, row: &Model, reason: &str) -> Result<()> {
        let mut change = self.begin_change_by(party, row.organization_id).await?;
        end_grants(&mut change, Column::Id.eq(row.id), reason).await?;
        change.commit().await.map(drop)
    }
}

/// In the change that takes the person's right away, so that the gate need not ask for it at each call.
pub async fn end_grants_of(change: &mut Change<'_>, person: &user::Model) -> Result<()> {
    match person.is_superuser {
        true => Ok(()),
        false => end_grants(change, Column::IssuedTo.eq(person.id), "the person may no longer act as an agent").await,
    }
}

async fn end_grants(change: &mut Change<'_>, which: Expr, reason: &str) -> Result<()> {
    let here = sea_orm::ExprTrait::and(which, Column::OrganizationId.eq(change.organization()));
    for row in live_grants(&change.transaction, here).await? {
        Entity::update_many()
            .col_expr(Column::RevokedAt, Expr::value(change.now))
            .col_expr(Column::RevokedBy, Expr::value(change.party.subject.to_string()))
            .filter(Column::Id.eq(row.id))
            .exec(&change.transaction)
            .await?;
        let agent = find::<Agent>(&change.before, row.agent_id.0)?.row.clone();
        let details = json!({"jti": row.id, "client": row.name, "person": row.issued_by, "reason": reason});
        change.record("grant.revoke", &agent.name, Some(agent.environment_id), &details);
    }
    Ok(())
}

async fn live_grants(database: &impl ConnectionTrait, which: Expr) -> Result<Vec<Model>> {
    let grants = oauth_grant::Entity::find().select_only().column(oauth_grant::Column::Id).into_query();
    let live = Entity::find().filter(Column::RevokedAt.is_null()).filter(Column::ExpiresAt.gt(Time::now()));
    Ok(live.filter(which).filter(Column::Id.in_subquery(grants)).order_by_desc(Column::Id).all(database).await?)
}
