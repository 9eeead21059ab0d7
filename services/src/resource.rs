//! List, read, create, update and delete, written once for every kind of object in an organization.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::access::{Caller, Right};
use crate::change::Change;
use crate::ids::{ConnectionId, EnvironmentId, OrganizationId, PolicyId};
use crate::paging::{Page, Paging};
use crate::snapshot::Snapshot;
use crate::{Error, Gatehouse, Result};

const MAX_NAME_CHARS: usize = 128;

/// A reference to another object.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Named {
    pub id: Uuid,
    pub name: String,
}

/// An object that lacks a given field does not match it.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub name: Option<String>,
    pub environment_id: Option<EnvironmentId>,
    pub connection_id: Option<ConnectionId>,
    pub policy_id: Option<PolicyId>,
    pub is_active: Option<bool>,
}

/// What a [`Filter`] sees of an object.
#[derive(Default)]
pub struct Facets<'a> {
    pub name: Option<&'a str>,
    pub environment_id: Option<EnvironmentId>,
    pub connection_id: Option<ConnectionId>,
    pub policy_id: Option<PolicyId>,
    pub is_active: Option<bool>,
}

/// The implementing type is the object as callers see it. Doors cannot call the methods: they have no
/// `Snapshot` and no `Change`.
pub trait Resource: Serialize + ToSchema + Send + Sized + 'static {
    const KIND: &'static str;
    const READ: Right = Right::ReadConfiguration;
    const WRITE: Right = Right::ChangeConfiguration;
    type Id: From<Uuid> + Ord + Send + Sync;
    type Row: Send + Sync;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<Self::Id, Self::Row>;
    fn facets(row: &Self::Row) -> Facets<'_>;
    fn is_listed(_: &Self::Row, _: &Snapshot) -> bool {
        true
    }
    fn view(row: &Self::Row, snapshot: &Snapshot) -> Self;
    fn delete(change: &mut Change, row: &Self::Row) -> impl Future<Output = Result<()>> + Send;
}

pub trait Editable: Resource {
    /// A field that is left out keeps its value, or gets its default.
    type Input: DeserializeOwned + ToSchema + Send;

    fn save(
        change: &mut Change,
        existing: Option<&Self::Row>,
        input: Self::Input,
    ) -> impl Future<Output = Result<Self::Id>> + Send;
}

impl Gatehouse {
    /// Newest first, across the caller's organizations if none is given.
    pub async fn list<R: Resource>(
        &self,
        caller: &Caller,
        organization: Option<OrganizationId>,
        filter: &Filter,
        paging: Paging,
    ) -> Result<Page<R>> {
        let snapshots = match organization {
            Some(organization) => vec![self.authorize(caller, organization, R::READ).await?],
            None => self.snapshots_open_to(caller, R::READ).await?,
        };
        let rows =
            snapshots.iter().flat_map(|snapshot| R::rows(snapshot).values().rev().map(move |row| (row, snapshot)));
        let rows = rows.filter(|(row, snapshot)| R::is_listed(row, snapshot) && filter.matches(&R::facets(row)));
        paging.cut(rows, |(row, snapshot)| R::view(row, snapshot))
    }

    /// The caller's organization that holds the object, for routes that name none.
    pub async fn owner_of<R: Resource>(&self, caller: &Caller, id: Uuid) -> Result<OrganizationId> {
        let snapshots = self.snapshots_open_to(caller, Right::ReadConfiguration).await?;
        let owner = snapshots.iter().find(|snapshot| R::rows(snapshot).contains_key(&id.into()));
        owner.map(|snapshot| snapshot.id()).ok_or_else(|| Error::not_found(R::KIND, id))
    }

    pub async fn get<R: Resource>(&self, caller: &Caller, organization: OrganizationId, id: Uuid) -> Result<R> {
        let snapshot = self.authorize(caller, organization, R::READ).await?;
        Ok(R::view(find::<R>(&snapshot, id)?, &snapshot))
    }

    /// Updates the object with this id, or creates one.
    pub async fn save<R: Editable>(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        id: Option<Uuid>,
        input: R::Input,
    ) -> Result<R> {
        let mut change = self.begin_change(caller, organization, R::WRITE).await?;
        let before = change.before.clone();
        let id = R::save(&mut change, id.map(|id| find::<R>(&before, id)).transpose()?, input).await?;
        let after = change.commit().await?;
        let row = R::rows(&after)
            .get(&id)
            .ok_or_else(|| Error::Conflict(format!("the {} was deleted meanwhile", R::KIND)))?;
        Ok(R::view(row, &after))
    }

    pub async fn delete<R: Resource>(&self, caller: &Caller, organization: OrganizationId, id: Uuid) -> Result<()> {
        let mut change = self.begin_change(caller, organization, R::WRITE).await?;
        let before = change.before.clone();
        R::delete(&mut change, find::<R>(&before, id)?).await?;
        change.commit().await.map(drop)
    }
}

pub(crate) fn find<R: Resource>(snapshot: &Snapshot, id: Uuid) -> Result<&R::Row> {
    R::rows(snapshot).get(&id.into()).ok_or_else(|| Error::not_found(R::KIND, id))
}

/// The object that an input's `field` refers to.
pub(crate) fn referred<'a, R: Resource>(snapshot: &'a Snapshot, field: &str, id: Option<Uuid>) -> Result<&'a R::Row> {
    find::<R>(snapshot, required(field, id)?).map_err(|error| Error::invalid(field, error))
}

pub(crate) fn find_named<'a, R: Resource>(
    snapshot: &'a Snapshot,
    environment: Option<EnvironmentId>,
    name: &str,
) -> Option<&'a R::Row> {
    R::rows(snapshot).values().find(|row| {
        let facets = R::facets(row);
        facets.name == Some(name) && facets.environment_id == environment
    })
}

/// The name that an object gets: the one asked for, if it is valid and free, or else the one that it has.
pub(crate) fn choose_name<R: Resource>(
    snapshot: &Snapshot,
    existing: Option<&R::Row>,
    environment: Option<EnvironmentId>,
    asked: Option<String>,
) -> Result<String> {
    let name = required("name", asked.or_else(|| R::facets(existing?).name.map(Into::into)))?;
    check_name(&name)?;
    match find_named::<R>(snapshot, environment, &name) {
        Some(other) if existing.is_none_or(|existing| !std::ptr::eq(existing, other)) => {
            Err(Error::invalid("name", format!("another {} is called \"{name}\"", R::KIND)))
        }
        _ => Ok(name),
    }
}

/// A slash would make `connection/tool` and `organization/environment` ambiguous.
pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.is_empty()
        || name.chars().count() > MAX_NAME_CHARS
        || name.trim() != name
        || name.contains(|c: char| c == '/' || c.is_control())
    {
        let rule = format!(
            "a name has 1 to {MAX_NAME_CHARS} characters, with no slash, control character or space at either end"
        );
        return Err(Error::invalid("name", rule));
    }
    Ok(())
}

pub(crate) fn required<T>(field: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::invalid(field, "this field is required"))
}

pub(crate) fn overwrite<T>(field: &mut T, given: Option<T>) {
    if let Some(given) = given {
        *field = given;
    }
}

/// For a field where `null` differs from leaving it out.
pub(crate) fn nullable<'de, T: Deserialize<'de>, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

impl Filter {
    fn matches(&self, facets: &Facets) -> bool {
        fn agrees<T: PartialEq>(wanted: Option<T>, found: Option<T>) -> bool {
            wanted.is_none() || wanted == found
        }
        agrees(self.name.as_deref(), facets.name)
            && agrees(self.environment_id, facets.environment_id)
            && agrees(self.connection_id, facets.connection_id)
            && agrees(self.policy_id, facets.policy_id)
            && agrees(self.is_active, facets.is_active)
    }
}
