//! Members: the users of an organization, each with a role.

use std::collections::BTreeMap;

use sea_orm::EntityTrait;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::accounts::user_by_email;
use super::{Right, Role, User};
use crate::change::Change;
use crate::database::rows::{membership, user};
use crate::database::{self};
use crate::ids::{MembershipId, UserId};
use crate::oauth::{end_grants_of, forget_accounts_of};
use crate::resource::{Editable, Facets, Resource, required};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Result};

pub struct LiveMember {
    pub(crate) row: membership::Model,
    pub(crate) user: user::Model,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Member {
    pub id: MembershipId,
    pub created_at: Time,
    pub updated_at: Time,
    pub user: User,
    pub role: Role,
    pub is_active: bool,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberInput {
    /// An existing user's. Only the superuser adds members this way; admins invite.
    pub email: Option<String>,
    pub role: Option<Role>,
}

impl Resource for Member {
    const KIND: &'static str = "member";
    const WRITE: Right = Right::ManageAccess;
    type Id = MembershipId;
    type Row = LiveMember;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<MembershipId, LiveMember> {
        &snapshot.members
    }

    fn facets(member: &LiveMember) -> Facets<'_> {
        Facets { name: Some(&member.user.email), is_active: Some(true), ..Facets::default() }
    }

    fn view(LiveMember { row, user }: &LiveMember, _: &Snapshot) -> Self {
        Self {
            id: row.id,
            created_at: row.created_at,
            updated_at: row.updated_at,
            user: user.into(),
            role: row.role,
            is_active: true,
        }
    }

    async fn delete(change: &mut Change<'_>, member: &LiveMember) -> Result<()> {
        keep_an_admin(&change.before, member)?;
        membership::Entity::delete_by_id(member.row.id).exec(&change.transaction).await?;
        change.record("member.delete", &member.user.email, None, &json!({"user_id": member.user.id}));
        forget_accounts_of(change, member.user.id).await?;
        end_grants_of(change, &member.user).await
    }
}

impl Editable for Member {
    type Input = MemberInput;

    async fn save(change: &mut Change<'_>, existing: Option<&LiveMember>, input: MemberInput) -> Result<MembershipId> {
        let Some(member) = existing else {
            // Otherwise an admin could learn who has an account, and enrol people who never agreed.
            if !change.by_superuser {
                return Err(Error::Forbidden("only the superuser may add a user directly; send an invitation".into()));
            }
            let user = user_by_email(&change.transaction, &required("email", input.email)?).await?;
            let user = user.ok_or_else(|| Error::invalid("email", "no user has this address; send an invitation"))?;
            return add_member(change, user.id, required("role", input.role)?).await;
        };
        if input.email.is_some_and(|email| email != member.user.email) {
            return Err(Error::invalid("email", "cannot be changed"));
        }
        if let Some(role) = input.role.filter(|role| *role != member.row.role) {
            keep_an_admin(&change.before, member)?;
            database::update(
                &change.transaction,
                membership::Model { role, updated_at: change.now, ..member.row.clone() },
            )
            .await?;
            change.record(
                "member.update",
                &member.user.email,
                None,
                &json!({"user_id": member.user.id, "role": role, "was": member.row.role}),
            );
            if !role.holds(Right::ActAsAgent) {
                end_grants_of(change, &member.user).await?;
            }
        }
        Ok(member.row.id)
    }
}

pub(crate) async fn add_member(change: &mut Change<'_>, user_id: UserId, role: Role) -> Result<MembershipId> {
    let user = user::Entity::find_by_id(user_id)
        .one(&change.transaction)
        .await?
        .ok_or_else(|| Error::not_found("user", user_id))?;
    if change.before.roles.contains_key(&user_id) {
        return Err(Error::Conflict(format!("{} is already a member", user.email)));
    }
    let (id, now) = (MembershipId::generate(), change.now);
    let row = membership::Model {
        id,
        created_at: now,
        updated_at: now,
        organization_id: change.organization(),
        user_id,
        role,
    };
    database::insert(&change.transaction, row).await?;
    change.record("member.create", &user.email, None, &json!({"user_id": user_id, "role": role}));
    Ok(id)
}

fn keep_an_admin(snapshot: &Snapshot, leaving: &LiveMember) -> Result<()> {
    if leaving.row.role == Role::Admin && snapshot.roles.values().filter(|role| **role == Role::Admin).count() == 1 {
        return Err(Error::Conflict("this is the organization's last admin; make another first".into()));
    }
    Ok(())
}
