//! Users' own accounts: registering, signing in and out, and the profile.

use sea_orm::{ColumnTrait, ConnectionTrait, DatabaseTransaction, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::environments::add_first_environment;
use super::invitations::redeem;
use super::members::add_member;
use super::{Caller, Identity, KeyInput, Right, Role};
use crate::audit::{Chain, Entry, Party, Payload};
use crate::change::Change;
use crate::database::rows::{api_key, membership, user};
use crate::database::{self};
use crate::ids::{OrganizationId, UserId};
use crate::resource::Named;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

const SIGN_IN_KEY: &str = "sign-in";
const PROFILE_CHANGE: &str = "user.update";

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct User {
    pub id: UserId,
    pub email: String,
    pub first_name: String,
    pub last_name: String,
    pub is_staff: bool,
    pub is_superuser: bool,
    pub date_joined: Time,
}

/// A user, as they see themselves.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Account {
    #[serde(flatten)]
    pub user: User,
    pub has_password: bool,
    /// The first of the user's organizations.
    pub organization: Option<Named>,
    pub organization_id: Option<OrganizationId>,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AccountInput {
    /// Only the superuser may change theirs.
    pub email: Option<String>,
    pub first_name: Option<String>,
    pub last_name: Option<String>,
    /// Changing it ends the user's browser sessions and the keys that signing in gave.
    #[schema(value_type = Option<String>)]
    pub password: Option<SecretString>,
    /// Required with `password`, if there is one.
    #[schema(value_type = Option<String>)]
    pub current_password: Option<SecretString>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Registration {
    pub email: String,
    #[schema(value_type = String)]
    pub password: SecretString,
    #[schema(value_type = String)]
    pub password_confirm: SecretString,
    pub first_name: Option<String>,
    pub last_name: Option<String>,
    /// An invitation's token. Required unless registration is open.
    pub invitation: Option<String>,
    /// A new organization to found, where registration is open.
    pub organization_name: Option<String>,
    /// Must be the invitation's organization: nobody joins one uninvited.
    pub organization_id: Option<OrganizationId>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SignedIn {
    pub user: Account,
    /// A personal API key, good until it signs out.
    #[serde(serialize_with = "super::reveal")]
    #[schema(value_type = String)]
    pub token: SecretString,
}

impl From<&user::Model> for User {
    fn from(row: &user::Model) -> Self {
        let user::Model { id, created_at, email, first_name, last_name, is_superuser, .. } = row.clone();
        Self { id, email, first_name, last_name, is_staff: is_superuser, is_superuser, date_joined: created_at }
    }
}

impl Gatehouse {
    /// The superuser, made on a first start together with `default` and `dev`.
    pub(crate) async fn superuser(&self) -> Result<Caller> {
        let first = user::Entity::find().filter(user::Column::IsSuperuser.eq(true)).order_by_asc(user::Column::Id);
        if let Some(user) = first.one(&self.database.reader).await? {
            return Ok(Caller::of_user(&user, None));
        }
        let user = user::Model { is_superuser: true, ..new_user("admin@localhost".into()) };
        let mut change = self.begin_organization(Party::system(), "default").await?;
        create_user(&mut change, &user).await?;
        add_member(&mut change, user.id, Role::Admin).await?;
        add_first_environment(&mut change).await?;
        change.commit().await?;
        Ok(Caller::of_user(&user, None))
    }

    pub async fn register(&self, form: Registration) -> Result<Caller> {
        let invitation = match &form.invitation {
            Some(token) => Some(self.invitation(token).await?),
            None if self.settings.open_registration => None,
            None => return Err(Error::Forbidden("registration is closed; ask an admin for an invitation".into())),
        };
        let joining = invitation.as_ref().map(|invitation| OrganizationId(invitation.organization.id));
        if form.organization_id.is_some() && form.organization_id != joining {
            return Err(Error::invalid("organization_id", "joining an organization needs an invitation to it"));
        }
        if form.organization_name.is_some() && joining.is_some() {
            return Err(Error::invalid("organization_name", "the invitation chooses the organization"));
        }
        if form.password.expose_secret() != form.password_confirm.expose_secret() {
            return Err(Error::invalid("password_confirm", "the two passwords differ"));
        }
        let user = user::Model {
            first_name: form.first_name.unwrap_or_default(),
            last_name: form.last_name.unwrap_or_default(),
            password_hash: Some(self.passwords.hash(form.password).await?),
            ..new_user(normal_email(&form.email)?)
        };
        let caller = Caller::of_user(&user, None);
        let mut change = match (joining, &form.organization_name) {
            (Some(organization), _) => self.begin_change_by(caller.party(), organization).await?,
            (None, Some(name)) => self
                .begin_organization(caller.party(), name)
                .await
                .map_err(|error| error.renamed("organization_name"))?,
            (None, None) => self.begin_change_by(caller.party(), self.first_organization()?).await?,
        };
        create_user(&mut change, &user).await?;
        match &invitation {
            Some(invitation) => redeem(&mut change, invitation, user.id, &user.email).await?,
            None if form.organization_name.is_some() => _ = add_member(&mut change, user.id, Role::Admin).await?,
            None => {}
        }
        change.commit().await?;
        Ok(caller)
    }

    pub async fn check_password(&self, email: &str, password: SecretString) -> Result<Caller> {
        let email = normal_email(email).unwrap_or_default();
        let user = user_by_email(&self.database.reader, &email).await?;
        let is_right =
            self.passwords.verify(&email, password, user.as_ref().and_then(|user| user.password_hash.clone())).await?;
        let user = user
            .filter(|_| is_right)
            .ok_or_else(|| Error::Unauthenticated("the email address or the password is wrong".into()))?;
        Ok(Caller::of_user(&user, None))
    }

    /// Gives a user who has just proved themselves a key for the API.
    pub async fn sign_in_with_key(&self, caller: &Caller) -> Result<SignedIn> {
        let issued = self.create_personal_key(caller, KeyInput { name: SIGN_IN_KEY.into(), role: None }).await?;
        Ok(SignedIn { user: self.account(caller).await?, token: issued.key })
    }

    /// Revokes the key that the caller used.
    pub async fn sign_out_key(&self, caller: &Caller) -> Result<()> {
        match caller.identity {
            Identity::User { key: Some(key), .. } => self.delete_personal_key(caller, key).await,
            _ => Err(Error::Forbidden("only a personal key signs out".into())),
        }
    }

    pub async fn account(&self, caller: &Caller) -> Result<Account> {
        let row = self.user_row(caller.user()?).await?;
        let first = self.snapshots_open_to(caller, Right::ReadConfiguration).await?.into_iter().next();
        Ok(Account {
            user: User::from(&row),
            has_password: row.password_hash.is_some(),
            organization: first.as_ref().map(|snapshot| snapshot.named()),
            organization_id: first.map(|snapshot| snapshot.id()),
        })
    }

    pub async fn update_account(&self, caller: &Caller, input: AccountInput) -> Result<Account> {
        let old = self.user_row(caller.whole_user()?).await?;
        let mut row = old.clone();
        row.first_name = input.first_name.unwrap_or(row.first_name);
        row.last_name = input.last_name.unwrap_or(row.last_name);
        row.email = input.email.as_deref().map_or(Ok(row.email), normal_email)?;
        // Nothing proves that an address is its holder's, and policies name users by it.
        if row.email != old.email && !caller.is_superuser() {
            return Err(Error::invalid("email", "cannot be changed"));
        }
        if let Some(password) = input.password {
            // A password would outlast the person's account at the provider.
            if old.password_hash.is_none() && !old.is_superuser && self.is_linked_to_provider(caller).await? {
                return Err(Error::invalid("password", "you sign in through the identity provider, and need none"));
            }
            let current = input.current_password.unwrap_or_default();
            if old.password_hash.is_some()
                && !self.passwords.verify(&old.email, current, old.password_hash.clone()).await?
            {
                return Err(Error::invalid("current_password", "is wrong"));
            }
            row.password_hash = Some(self.passwords.hash(password).await?);
        }
        if row != old {
            let transaction = self.database.begin_write().await?;
            if row.email != old.email {
                check_email_is_free(&transaction, &row.email).await?;
            }
            let is_new_password = row.password_hash != old.password_hash;
            if is_new_password {
                revoke_sign_in_keys(&transaction, row.id).await?;
            }
            let details = json!({"user": User::from(&row), "password_changed": is_new_password});
            database::update(&transaction, row).await?;
            self.commit_account_change(transaction, caller, PROFILE_CHANGE, &details).await?;
        }
        self.account(caller).await
    }

    /// Commits with an entry in each of the user's organizations, or in the first if they have none.
    pub(super) async fn commit_account_change(
        &self,
        transaction: DatabaseTransaction,
        caller: &Caller,
        action: &str,
        details: &impl Serialize,
    ) -> Result<()> {
        let own = membership::Entity::find().filter(membership::Column::UserId.eq(caller.user()?));
        let own = own
            .select_only()
            .column(membership::Column::OrganizationId)
            .order_by_asc(membership::Column::OrganizationId);
        let mut organizations: Vec<OrganizationId> = own.into_tuple().all(&transaction).await?;
        if organizations.is_empty() {
            organizations.push(self.first_organization()?);
        }
        let (party, details) = (caller.party(), crate::json::text(details));
        for organization in organizations {
            let Some(mut chain) = Chain::lock(&transaction, organization).await? else { continue };
            // Snapshots hold members' profiles.
            if action == PROFILE_CHANGE {
                chain.advance_configuration();
            }
            let mut entry = Entry::draft(
                organization,
                &party,
                action,
                &party.subject,
                Payload::new().with_excerpt("change", &details),
            );
            chain.append(&transaction, &self.keys, vec![&mut entry]).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub(super) async fn user_row(&self, id: UserId) -> Result<user::Model> {
        user::Entity::find_by_id(id).one(&self.database.reader).await?.ok_or_else(|| Error::not_found("user", id))
    }

    pub(crate) fn first_organization(&self) -> Result<OrganizationId> {
        self.snapshots
            .all()
            .first()
            .map(|snapshot| snapshot.id())
            .ok_or_else(|| Error::internal("there is no organization"))
    }
}

pub(super) fn new_user(email: String) -> user::Model {
    let (first_name, last_name) = Default::default();
    user::Model {
        id: UserId::generate(),
        created_at: Time::now(),
        email,
        first_name,
        last_name,
        password_hash: None,
        is_superuser: false,
    }
}

pub(super) async fn create_user(change: &mut Change<'_>, user: &user::Model) -> Result<()> {
    check_email_is_free(&change.transaction, &user.email).await?;
    change.record("user.create", &user.email, None, &User::from(user));
    database::insert(&change.transaction, user.clone()).await
}

/// The keys that a password gave end with it.
pub(super) async fn revoke_sign_in_keys(transaction: &DatabaseTransaction, user: UserId) -> Result<()> {
    let own_keys = api_key::Entity::delete_many().filter(api_key::Column::UserId.eq(user));
    own_keys.filter(api_key::Column::Name.eq(SIGN_IN_KEY)).exec(transaction).await?;
    Ok(())
}

async fn check_email_is_free(database: &impl ConnectionTrait, email: &str) -> Result<()> {
    match user_by_email(database, email).await? {
        Some(_) => Err(Error::invalid("email", "this address already has an account; sign in instead")),
        None => Ok(()),
    }
}

pub(super) async fn user_by_email(database: &impl ConnectionTrait, email: &str) -> Result<Option<user::Model>> {
    Ok(user::Entity::find().filter(user::Column::Email.eq(email.trim().to_lowercase())).one(database).await?)
}

pub(super) fn normal_email(email: &str) -> Result<String> {
    let email = email.trim().to_lowercase();
    let has_both_parts = email.split_once('@').is_some_and(|(name, domain)| !name.is_empty() && !domain.is_empty());
    if !has_both_parts || email.len() > 254 || email.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err(Error::invalid("email", "this is not an email address"));
    }
    Ok(email)
}
