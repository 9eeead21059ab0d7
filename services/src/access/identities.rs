//! People whom the identity provider vouches for: their accounts, and the roles that their groups give.

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter};
use serde_json::json;

use super::accounts::{create_user, new_user, normal_email, user_by_email};
use super::members::add_member;
use super::{Caller, Member, MemberInput, Role};
use crate::audit::Party;
use crate::database;
use crate::database::rows::identity::{Column, Entity, Model};
use crate::database::rows::user;
use crate::ids::{OrganizationId, UserId};
use crate::resource::{Editable, Resource};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

/// What the provider says of a person.
pub struct Vouched<'a> {
    pub issuer: &'a str,
    pub subject: &'a str,
    /// `None` also for an address that the provider says is unverified.
    pub email: Option<&'a str>,
    pub first_name: &'a str,
    pub last_name: &'a str,
    /// For each organization whose roles the provider decides. Empty if it has said nothing of groups.
    pub roles: Vec<(OrganizationId, Option<Role>)>,
    pub as_of: Time,
}

impl Gatehouse {
    /// Finds or makes the person's account, and brings their roles up to date. An account that was made another way
    /// is linked only while it is signed in, since nothing has proved that its address is its holder's.
    pub(crate) async fn admit_vouched(&self, person: Vouched<'_>, signed_in: Option<&Caller>) -> Result<Caller> {
        let identity = match (person.identity(&self.database.reader).await?, signed_in) {
            (Some(identity), _) => identity,
            (None, Some(caller)) => self.link_account(&person, caller).await?,
            (None, None) => self.create_account(&person).await?,
        };
        let user = self.user_row(identity.user_id).await?;
        // An older token must not bring back a role that a newer one took away.
        if !person.roles.is_empty() && person.as_of > identity.roles_as_of && !user.is_superuser {
            for (organization, role) in person.roles {
                self.give_role(organization, user.id, role).await?;
            }
            Entity::update_many()
                .col_expr(Column::RolesAsOf, Expr::value(person.as_of))
                .filter(Column::UserId.eq(user.id))
                .filter(Column::RolesAsOf.lt(person.as_of))
                .exec(&self.database.writer)
                .await?;
        }
        Ok(Caller::of_user(&user, None))
    }

    pub async fn is_linked_to_provider(&self, caller: &Caller) -> Result<bool> {
        let Some(provider) = &self.settings.identity_provider else { return Ok(false) };
        let own = Entity::find().filter(Column::UserId.eq(caller.user()?)).filter(Column::Issuer.eq(&provider.issuer));
        Ok(own.one(&self.database.reader).await?.is_some())
    }

    async fn link_account(&self, person: &Vouched<'_>, caller: &Caller) -> Result<Model> {
        let user = self.user_row(caller.whole_user()?).await?;
        // The superuser's first address is made up.
        if !user.is_superuser && person.address()? != user.email {
            return Err(refused("the identity provider knows you by another address than this account's"));
        }
        if self.is_linked_to_provider(caller).await? {
            return Err(refused("this account is linked to someone else at the identity provider"));
        }
        let (transaction, identity) = (self.database.begin_write().await?, person.linked_to(user.id));
        database::insert(&transaction, identity.clone()).await?;
        self.commit_account_change(transaction, caller, "user.link", &person.details()).await.map(|()| identity)
    }

    async fn create_account(&self, person: &Vouched<'_>) -> Result<Model> {
        let Some((organization, _)) = person.roles.iter().find(|(_, role)| role.is_some()) else {
            return Err(refused("none of your groups gives you a role in Gatehouse"));
        };
        let (first_name, last_name) = (person.first_name.into(), person.last_name.into());
        let user = user::Model { first_name, last_name, ..new_user(person.address()?) };
        let mut change = self.begin_change_by(Party::system(), *organization).await?;
        // A parallel request may have made it.
        if let Some(identity) = person.identity(&change.transaction).await? {
            return Ok(identity);
        }
        if user_by_email(&change.transaction, &user.email).await?.is_some() {
            return Err(refused(
                "your address has an account already; sign in to it, and link it under Linked accounts",
            ));
        }
        create_user(&mut change, &user).await?;
        database::insert(&change.transaction, person.linked_to(user.id)).await?;
        change.record("user.link", &user.email, None, &person.details());
        change.commit().await.map(|_| person.linked_to(user.id))
    }

    async fn give_role(&self, organization: OrganizationId, user: UserId, role: Option<Role>) -> Result<()> {
        let is_done = |snapshot: &Snapshot| snapshot.roles.get(&user).copied() == role;
        if is_done(&*self.fresh_snapshot(organization).await?) {
            return Ok(());
        }
        let mut change = self.begin_change_by(Party::system(), organization).await?;
        let before = change.before.clone();
        let given = match (before.members.values().find(|member| member.user.id == user), role) {
            (None, None) => Ok(()),
            (None, Some(role)) => add_member(&mut change, user, role).await.map(drop),
            (Some(member), None) => Member::delete(&mut change, member).await,
            (member, role) => Member::save(&mut change, member, MemberInput { email: None, role }).await.map(drop),
        };
        match given {
            // The last admin stays one.
            Err(Error::Conflict(_)) => Ok(()),
            Err(error) => Err(error),
            Ok(()) => change.commit().await.map(drop),
        }
    }
}

impl Vouched<'_> {
    async fn identity(&self, database: &impl ConnectionTrait) -> Result<Option<Model>> {
        Ok(Entity::find_by_id((self.issuer.to_owned(), self.subject.to_owned())).one(database).await?)
    }

    fn linked_to(&self, user_id: UserId) -> Model {
        Model { issuer: self.issuer.into(), subject: self.subject.into(), user_id, roles_as_of: Time::default() }
    }

    fn address(&self) -> Result<String> {
        let address = self.email.and_then(|email| normal_email(email).ok());
        address.ok_or_else(|| refused("the identity provider gave no verified email address for you"))
    }

    fn details(&self) -> serde_json::Value {
        json!({"issuer": self.issuer, "subject": self.subject})
    }
}

fn refused(why: &str) -> Error {
    Error::Unauthenticated(why.into())
}
