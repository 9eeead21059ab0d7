//! Organizations: the tenants.

use ipnet::IpNet;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::environments::add_first_environment;
use super::members::add_member;
use super::{Caller, Right, Role};
use crate::change::Change;
use crate::costs::Money;
use crate::database::rows::organization::{Column, Entity, Model};
use crate::database::{self, AsJson};
use crate::ids::OrganizationId;
use crate::paging::{Page, Paging};
use crate::resource::{check_name, nullable, required};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Organization {
    pub id: OrganizationId,
    pub created_at: Time,
    pub updated_at: Time,
    pub name: String,
    /// The private ranges that connections defined by this organization's admins may reach.
    #[schema(value_type = Vec<String>)]
    pub private_networks: Vec<IpNet>,
    /// For all its calls in a calendar month.
    pub monthly_budget_usd: Option<Money>,
    /// Its kill switch.
    pub halted: Option<crate::safeguards::Halt>,
    /// The caller's role here.
    pub role: Option<Role>,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OrganizationInput {
    pub name: Option<String>,
    /// Ranges such as `10.0.0.0/8`. Only the superuser may change them.
    #[schema(value_type = Option<Vec<String>>)]
    pub private_networks: Option<Vec<IpNet>>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<Money>)]
    pub monthly_budget_usd: Option<Option<Money>>,
}

impl Organization {
    pub(super) fn of(snapshot: &Snapshot, caller: &Caller) -> Self {
        let Model { id, created_at, updated_at, name, private_networks, monthly_budget } =
            snapshot.organization.clone();
        Self {
            id,
            created_at,
            updated_at,
            name,
            private_networks: private_networks.0,
            monthly_budget_usd: monthly_budget,
            halted: snapshot.halt_of(id.0),
            role: caller.role_in(snapshot),
        }
    }
}

impl Gatehouse {
    /// Oldest first, since the first is the default.
    pub async fn organizations(&self, caller: &Caller, paging: Paging) -> Result<Page<Organization>> {
        paging.cut(self.snapshots_open_to(caller, Right::ReadConfiguration).await?, |snapshot| {
            Organization::of(&snapshot, caller)
        })
    }

    pub async fn organization(&self, caller: &Caller, id: OrganizationId) -> Result<Organization> {
        Ok(Organization::of(&*self.authorize(caller, id, Right::ReadConfiguration).await?, caller))
    }

    /// It has no environment, since a client of the API goes on to make its own.
    pub async fn create_organization(&self, caller: &Caller, input: OrganizationInput) -> Result<Organization> {
        let mut change = self.found_organization(caller, &required("name", input.name.clone())?).await?;
        revise(&mut change, caller, input).await?;
        Ok(Organization::of(&*change.commit().await?, caller))
    }

    /// With the environment that a first start makes.
    pub async fn create_organization_with_environment(&self, caller: &Caller, name: &str) -> Result<Organization> {
        let mut change = self.found_organization(caller, name).await?;
        add_first_environment(&mut change).await?;
        Ok(Organization::of(&*change.commit().await?, caller))
    }

    /// Begins a new organization, with the caller as its admin.
    pub(crate) async fn found_organization(&self, caller: &Caller, name: &str) -> Result<Change<'_>> {
        let founder = caller.whole_user()?;
        if !self.settings.open_registration {
            caller.require_superuser("create an organization")?;
        }
        let mut change = self.begin_organization(caller.party(), name).await?;
        change.by_superuser = caller.is_superuser();
        add_member(&mut change, founder, Role::Admin).await?;
        Ok(change)
    }

    pub async fn update_organization(
        &self,
        caller: &Caller,
        id: OrganizationId,
        input: OrganizationInput,
    ) -> Result<Organization> {
        let mut change = self.begin_change(caller, id, Right::ChangeConfiguration).await?;
        revise(&mut change, caller, input).await?;
        Ok(Organization::of(&*change.commit().await?, caller))
    }

    /// Deletes all that it owns but its audit chain, which the superuser can still export and verify.
    pub async fn delete_organization(&self, caller: &Caller, id: OrganizationId) -> Result<()> {
        let mut change = self.begin_change(caller, id, Right::ChangeConfiguration).await?;
        if self.snapshots.all().first().is_some_and(|first| first.id() == id) {
            return Err(Error::Conflict(
                "the first organization holds the installation's own record; rename it instead".into(),
            ));
        }
        Entity::delete_by_id(id).exec(&change.transaction).await?;
        let name = change.before.organization.name.clone();
        change.record("organization.delete", &name, None, &json!({"id": id}));
        match change.commit().await {
            // There is no snapshot to return.
            Err(Error::NotFound(_)) => Ok(()),
            other => other.map(drop),
        }
    }
}

async fn revise(change: &mut Change<'_>, caller: &Caller, input: OrganizationInput) -> Result<()> {
    let before = change.before.organization.clone();
    let name = input.name.unwrap_or_else(|| before.name.clone());
    let private_networks = input.private_networks.map_or_else(|| before.private_networks.clone(), AsJson);
    let monthly_budget = input.monthly_budget_usd.unwrap_or(before.monthly_budget);
    if private_networks != before.private_networks {
        caller.require_superuser("open private addresses")?;
    } else if name == before.name && monthly_budget == before.monthly_budget {
        return Ok(());
    }
    check_organization_name(&change.transaction, before.id, &name).await?;
    change.record(
        "organization.update",
        &name,
        None,
        &json!({"was": before.name, "private_networks": *private_networks, "monthly_budget_usd": monthly_budget}),
    );
    database::update(
        &change.transaction,
        Model { name, private_networks, monthly_budget, updated_at: change.now, ..before },
    )
    .await
}

pub async fn check_organization_name(database: &impl ConnectionTrait, id: OrganizationId, name: &str) -> Result<()> {
    check_name(name)?;
    match Entity::find().filter(Column::Name.eq(name)).filter(Column::Id.ne(id)).one(database).await? {
        Some(_) => Err(Error::invalid("name", format!("another organization is called \"{name}\""))),
        None => Ok(()),
    }
}
