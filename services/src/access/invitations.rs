//! Invitation links: each lets one person join one organization, once.

use std::collections::BTreeMap;
use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::accounts::normal_email;
use super::members::add_member;
use super::{Caller, Identity, Organization, Right, Role};
use crate::change::Change;
use crate::database::rows::invitation::{Column, Entity, Model};
use crate::database::{self};
use crate::ids::{InvitationId, OrganizationId, UserId};
use crate::resource::{Facets, Named, Resource};
use crate::secrets::{digest, new_credential};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

const LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Debug, Serialize, ToSchema)]
pub struct Invitation {
    pub id: InvitationId,
    pub created_at: Time,
    pub organization: Named,
    pub email: String,
    pub role: Role,
    pub expires_at: Time,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct InvitationInput {
    pub email: String,
    pub role: Role,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct IssuedInvitation {
    /// Shown this once. Gatehouse sends no mail: pass it on yourself.
    #[serde(serialize_with = "super::reveal")]
    #[schema(value_type = String)]
    pub url: SecretString,
    /// The link's secret, for `invitation` in the registration and join routes.
    #[serde(serialize_with = "super::reveal")]
    #[schema(value_type = String)]
    pub token: SecretString,
    #[serde(flatten)]
    pub info: Invitation,
}

impl Resource for Invitation {
    const KIND: &'static str = "invitation";
    const READ: Right = Right::ManageAccess;
    const WRITE: Right = Right::ManageAccess;
    type Id = InvitationId;
    type Row = Model;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<InvitationId, Model> {
        &snapshot.invitations
    }

    fn facets(row: &Model) -> Facets<'_> {
        Facets { name: Some(&row.email), is_active: Some(row.expires_at > Time::now()), ..Facets::default() }
    }

    fn view(row: &Model, snapshot: &Snapshot) -> Self {
        let Model { id, created_at, email, role, expires_at, .. } = row.clone();
        Self { id, created_at, organization: snapshot.named(), email, role, expires_at }
    }

    async fn delete(change: &mut Change<'_>, row: &Model) -> Result<()> {
        Entity::delete_by_id(row.id).exec(&change.transaction).await?;
        change.record("invitation.delete", &row.email, None, &json!({"id": row.id}));
        Ok(())
    }
}

impl Gatehouse {
    pub async fn invite(
        &self,
        caller: &Caller,
        organization_id: OrganizationId,
        input: InvitationInput,
    ) -> Result<IssuedInvitation> {
        let mut change = self.begin_change(caller, organization_id, Right::ManageAccess).await?;
        let token = new_credential("");
        let row = Model {
            id: InvitationId::generate(),
            created_at: change.now,
            organization_id,
            email: normal_email(&input.email)?,
            role: input.role,
            digest: digest(token.expose_secret()),
            expires_at: change.now.after(LIFE),
        };
        let info = Invitation::view(&row, &change.before);
        database::insert(&change.transaction, row).await?;
        change.record("invitation.create", &info.email, None, &info);
        change.commit().await?;
        let url = format!("{}/invitations/{}", self.settings.public_url, token.expose_secret()).into();
        Ok(IssuedInvitation { url, token, info })
    }

    /// What the holder of a link is invited to.
    pub async fn invitation(&self, token: &str) -> Result<Invitation> {
        let row = Entity::find().filter(Column::Digest.eq(digest(token))).filter(Column::ExpiresAt.gt(Time::now()));
        let row = row.one(&self.database.reader).await?.ok_or_else(spent)?;
        Ok(Invitation::view(&row, &*self.fresh_snapshot(row.organization_id).await?))
    }

    /// Joins as the user who is signed in.
    pub async fn accept_invitation(&self, caller: &Caller, token: &str) -> Result<Organization> {
        let user = caller.whole_user()?;
        let invitation = self.invitation(token).await?;
        let mut change = self.begin_change_by(caller.party(), invitation.organization.id.into()).await?;
        let email = if let Identity::User { email, .. } = &caller.identity { email.as_ref() } else { "" };
        redeem(&mut change, &invitation, user, email).await?;
        Ok(Organization::of(&*change.commit().await?, caller))
    }
}

pub(super) async fn redeem(change: &mut Change<'_>, invitation: &Invitation, user: UserId, email: &str) -> Result<()> {
    if email != invitation.email {
        return Err(Error::invalid("invitation", format!("this invitation is for {}", invitation.email)));
    }
    if Entity::delete_by_id(invitation.id).exec(&change.transaction).await?.rows_affected == 0 {
        return Err(spent());
    }
    change.record("invitation.accept", email, None, &json!({"id": invitation.id}));
    add_member(change, user, invitation.role).await.map(drop)
}

fn spent() -> Error {
    Error::invalid("invitation", "this invitation is unknown, used or expired; ask for a new one")
}
