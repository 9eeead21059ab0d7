//! API keys, stored as digests. A service key has a role in one organization; a personal key acts as its user.

use std::collections::BTreeMap;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::{Caller, Right, Role};
use crate::change::Change;
use crate::database::rows::api_key::{Column, Entity, Model};
use crate::database::{self, Database};
use crate::ids::{KeyId, OrganizationId};
use crate::paging::{Page, Paging};
use crate::resource::{Facets, Resource, check_name, choose_name, required};
use crate::secrets::{digest, new_credential};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

pub const KEY_PREFIX: &str = "ghk_";

#[derive(Debug, Serialize, ToSchema)]
pub struct ApiKey {
    pub id: KeyId,
    pub created_at: Time,
    pub name: String,
    /// A personal key has its user's roles.
    pub role: Option<Role>,
    /// The first characters, to tell keys apart.
    pub hint: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyInput {
    pub name: String,
    /// Required of a service key, and refused of a personal one.
    pub role: Option<Role>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct IssuedKey {
    /// Shown this once.
    #[serde(serialize_with = "super::reveal")]
    #[schema(value_type = String)]
    pub key: SecretString,
    #[serde(flatten)]
    pub info: ApiKey,
}

impl From<&Model> for ApiKey {
    fn from(row: &Model) -> Self {
        Self { id: row.id, created_at: row.created_at, name: row.name.clone(), role: row.role, hint: row.hint.clone() }
    }
}

impl Resource for ApiKey {
    const KIND: &'static str = "key";
    const READ: Right = Right::ManageAccess;
    const WRITE: Right = Right::ManageAccess;
    type Id = KeyId;
    type Row = Model;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<KeyId, Model> {
        &snapshot.service_keys
    }

    fn facets(row: &Model) -> Facets<'_> {
        Facets { name: Some(&row.name), ..Facets::default() }
    }

    fn view(row: &Model, _: &Snapshot) -> Self {
        row.into()
    }

    async fn delete(change: &mut Change<'_>, row: &Model) -> Result<()> {
        Entity::delete_by_id(row.id).exec(&change.transaction).await?;
        change.record("key.delete", &row.name, None, &json!({"id": row.id}));
        Ok(())
    }
}

impl Gatehouse {
    pub async fn create_service_key(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        input: KeyInput,
    ) -> Result<IssuedKey> {
        let mut change = self.begin_change(caller, organization, Right::ManageAccess).await?;
        let key = new_credential(KEY_PREFIX);
        let row = key_row(choose_name::<ApiKey>(&change.before, None, None, Some(input.name))?, &key);
        let row = Model { organization_id: Some(organization), role: Some(required("role", input.role)?), ..row };
        let info = ApiKey::from(&row);
        database::insert(&change.transaction, row).await?;
        change.record("key.create", &info.name, None, &info);
        change.commit().await?;
        Ok(IssuedKey { key, info })
    }

    pub async fn create_personal_key(&self, caller: &Caller, input: KeyInput) -> Result<IssuedKey> {
        check_name(&input.name)?;
        if input.role.is_some() {
            return Err(Error::invalid("role", "a personal key has its user's roles; make a service key for another"));
        }
        self.adopt_personal_key(caller, input.name, new_credential(KEY_PREFIX)).await
    }

    pub(crate) async fn adopt_personal_key(
        &self,
        caller: &Caller,
        name: String,
        key: SecretString,
    ) -> Result<IssuedKey> {
        let (user, row) = (caller.whole_user()?, key_row(name, &key));
        let info = ApiKey::from(&row);
        let transaction = self.database.begin_write().await?;
        database::insert(&transaction, Model { user_id: Some(user), ..row }).await?;
        self.commit_account_change(transaction, caller, "key.create", &info).await?;
        Ok(IssuedKey { key, info })
    }

    pub async fn list_personal_keys(&self, caller: &Caller, paging: Paging) -> Result<Page<ApiKey>> {
        let rows = Entity::find().filter(Column::UserId.eq(caller.user()?)).order_by_desc(Column::Id);
        paging.cut(&rows.all(&self.database.reader).await?, Into::into)
    }

    pub async fn delete_personal_key(&self, caller: &Caller, id: KeyId) -> Result<()> {
        let own = Entity::delete_many().filter(Column::Id.eq(id)).filter(Column::UserId.eq(caller.whole_user()?));
        let transaction = self.database.begin_write().await?;
        if own.exec(&transaction).await?.rows_affected == 0 {
            return Err(Error::not_found("key", id));
        }
        self.commit_account_change(transaction, caller, "key.delete", &json!({"id": id})).await
    }
}

/// The key if it is still good, or else a new one that is yet to be stored, and which of the two it is.
pub async fn keep_or_replace_key(database: &Database, key: Option<SecretString>) -> Result<(SecretString, bool)> {
    Ok(match key {
        Some(key) if find_key(database, key.expose_secret()).await?.is_some() => (key, false),
        _ => (new_credential(KEY_PREFIX), true),
    })
}

pub async fn find_key(database: &Database, key: &str) -> Result<Option<Model>> {
    Ok(Entity::find().filter(Column::Digest.eq(digest(key))).one(&database.reader).await?)
}

/// It has no owner yet.
fn key_row(name: String, key: &SecretString) -> Model {
    let (digest, hint) =
        (digest(key.expose_secret()), key.expose_secret().chars().take(KEY_PREFIX.len() + 4).collect());
    Model {
        id: KeyId::generate(),
        created_at: Time::now(),
        user_id: None,
        organization_id: None,
        role: None,
        name,
        digest,
        hint,
    }
}
