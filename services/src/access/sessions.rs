//! Browser sign-in: one-time links, and the store behind the session cookie.

use std::time::Duration;

use sea_orm::sea_query::OnConflict;
use sea_orm::{ColumnTrait, Condition, EntityTrait, IntoActiveModel, QueryFilter};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_sessions::session::{Id, Record};
use tower_sessions::session_store;

use super::Caller;
use super::accounts::{revoke_sign_in_keys, user_by_email};
use crate::database::rows::{session, sign_in_link, user};
use crate::database::{self, Database};
use crate::ids::UserId;
use crate::secrets::{digest, new_credential};
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

const LINK_LIFE: Duration = Duration::from_secs(15 * 60);

/// What a session remembers of its user.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionUser {
    id: UserId,
    /// A new password ends the sessions that began under the old one.
    password_stamp: Vec<u8>,
}

impl From<&user::Model> for SessionUser {
    fn from(user: &user::Model) -> Self {
        Self { id: user.id, password_stamp: digest(user.password_hash.as_deref().unwrap_or_default()) }
    }
}

impl Gatehouse {
    /// A link that signs the caller in, once, within 15 minutes. The superuser may ask for another user's,
    /// which also clears that user's password: it is how a forgotten one is replaced.
    pub async fn sign_in_link(&self, caller: &Caller, email: Option<&str>) -> Result<SecretString> {
        let own_id = caller.whole_user()?;
        let transaction = self.database.begin_write().await?;
        let mut user_id = own_id;
        if let Some(email) = email {
            caller.require_superuser("make a link for another user")?;
            let user = user_by_email(&transaction, email)
                .await?
                .ok_or_else(|| Error::invalid("email", "no user has this address"))?;
            user_id = user.id;
            revoke_sign_in_keys(&transaction, user_id).await?;
            database::update(&transaction, user::Model { password_hash: None, ..user }).await?;
        }
        let token = new_credential("");
        let link = sign_in_link::Model {
            digest: digest(token.expose_secret()),
            user_id,
            expires_at: Time::now().after(LINK_LIFE),
        };
        database::insert(&transaction, link).await?;
        let details = json!({"user_id": user_id, "password_cleared": email.is_some()});
        self.commit_account_change(transaction, caller, "sign_in_link.create", &details).await?;
        Ok(format!("{}/sign-in/{}", self.settings.public_url, token.expose_secret()).into())
    }

    /// Refuses as `redeem_sign_in_link` would, and spends nothing.
    pub async fn check_sign_in_link(&self, token: &str) -> Result<()> {
        let link = sign_in_link::Entity::find().filter(is_good_link(token)).one(&self.database.reader).await?;
        link.map(drop).ok_or_else(spent_link)
    }

    pub async fn redeem_sign_in_link(&self, token: &str) -> Result<Caller> {
        let link = sign_in_link::Entity::delete_many().filter(is_good_link(token));
        let link = link.exec_with_returning(&self.database.writer).await?;
        Ok(Caller::of_user(&self.user_row(link.first().ok_or_else(spent_link)?.user_id).await?, None))
    }

    /// Records that a user who has just proved themselves signed in, and gives what their session should hold.
    pub async fn begin_session(&self, caller: &Caller) -> Result<SessionUser> {
        let user = self.user_row(caller.whole_user()?).await?;
        self.commit_account_change(self.database.begin_write().await?, caller, "user.sign_in", &json!({})).await?;
        Ok(SessionUser::from(&user))
    }

    pub async fn resume_session(&self, remembered: &SessionUser) -> Result<Caller> {
        let user = user::Entity::find_by_id(remembered.id).one(&self.database.reader).await?;
        let user = user.filter(|user| SessionUser::from(user).password_stamp == remembered.password_stamp);
        user.map(|user| Caller::of_user(&user, None))
            .ok_or_else(|| Error::Unauthenticated("the session has ended".into()))
    }

    pub fn session_store(&self) -> SessionStore {
        SessionStore(self.database.clone())
    }

    pub(crate) async fn forget_expired_sign_ins(&self) -> Result<()> {
        let (now, writer) = (Time::now(), &self.database.writer);
        session::Entity::delete_many().filter(session::Column::ExpiresAt.lt(now)).exec(writer).await?;
        sign_in_link::Entity::delete_many().filter(sign_in_link::Column::ExpiresAt.lt(now)).exec(writer).await?;
        Ok(())
    }
}

fn is_good_link(token: &str) -> Condition {
    Condition::all()
        .add(sign_in_link::Column::Digest.eq(digest(token)))
        .add(sign_in_link::Column::ExpiresAt.gt(Time::now()))
}

fn spent_link() -> Error {
    Error::Unauthenticated("this link is used or expired; `gatehouse login-link` prints a new one".into())
}

/// Keeps only a digest of each session's id, so a copy of the database signs nobody in.
#[derive(Clone)]
pub struct SessionStore(Database);

impl std::fmt::Debug for SessionStore {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("SessionStore")
    }
}

#[async_trait::async_trait]
impl tower_sessions::SessionStore for SessionStore {
    async fn create(&self, record: &mut Record) -> session_store::Result<()> {
        self.save(record).await
    }

    async fn save(&self, record: &Record) -> session_store::Result<()> {
        let data = serde_json::to_string(&Record { id: Id(0), ..record.clone() }).map_err(backend)?;
        let expires_at = Time(record.expiry_date.unix_timestamp().saturating_mul(1_000_000));
        let replace = OnConflict::column(session::Column::Digest)
            .update_columns([session::Column::Data, session::Column::ExpiresAt])
            .to_owned();
        let row = session::Model { digest: key(&record.id), data, expires_at }.into_active_model();
        session::Entity::insert(row)
            .on_conflict(replace)
            .exec_without_returning(&self.0.writer)
            .await
            .map(drop)
            .map_err(backend)
    }

    async fn load(&self, id: &Id) -> session_store::Result<Option<Record>> {
        let row = session::Entity::find_by_id(key(id))
            .filter(session::Column::ExpiresAt.gt(Time::now()))
            .one(&self.0.reader)
            .await;
        let record = row.map_err(backend)?.map(|row| serde_json::from_str(&row.data)).transpose().map_err(backend)?;
        Ok(record.map(|record| Record { id: *id, ..record }))
    }

    async fn delete(&self, id: &Id) -> session_store::Result<()> {
        session::Entity::delete_by_id(key(id)).exec(&self.0.writer).await.map(drop).map_err(backend)
    }
}

fn key(id: &Id) -> Vec<u8> {
    digest(id.0.to_be_bytes())
}

fn backend(cause: impl ToString) -> session_store::Error {
    session_store::Error::Backend(cause.to_string())
}
