//! List, show, create, change and delete, for every kind of object.

use axum::Json;
use axum::response::NoContent;
use gatehouse_services::access::Environment;
use gatehouse_services::catalog::Connection;
use gatehouse_services::ids::OrganizationId;
use gatehouse_services::json::Object;
use gatehouse_services::policies::Policy;
use gatehouse_services::resource::{Editable, Filter, Resource};
use gatehouse_services::{Error, json};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa::openapi::{RefOr, Schema};

use super::Result;
use super::extract::{Asked, Pages, Query, RawBody};
use super::openapi::Api;
use super::respond::{Bare, Created, Paged};

impl Api {
    pub fn listed<R: Resource>(&mut self, path: &str) -> &mut Self {
        self.get(path, &format!("List {}", path.trim_start_matches('/').replace('-', " ")), list::<R>)
    }

    pub fn removable<R: Resource>(&mut self, path: &str) -> &mut Self {
        let one = format!("{path}/{{id}}");
        self.get(&one, &format!("Show the {}", R::KIND), get::<R>).delete(
            &one,
            &format!("Delete the {}", R::KIND),
            delete::<R>,
        )
    }

    pub fn editable<R: Editable>(&mut self, path: &str) -> &mut Self {
        self.post(path, &format!("Create one {}", R::KIND), create::<R>)
            .update(&format!("{path}/{{id}}"), &format!("Change the fields given of the {}", R::KIND), update::<R>)
            .removable::<R>(path)
    }
}

async fn list<R: Resource>(asked: Asked, Query(filter): Query<Filter>, pages: Pages) -> Result<Paged<R>> {
    Ok(pages.paged(asked.house.list(&asked.caller, asked.path_organization, &filter, pages.paging).await?))
}

pub async fn list_bare<R: Resource>(asked: Asked, Query(filter): Query<Filter>, pages: Pages) -> Result<Bare<R>> {
    Ok(pages.bare(asked.house.list(&asked.caller, asked.path_organization, &filter, pages.paging).await?))
}

pub async fn get<R: Resource>(asked: Asked) -> Result<Json<R>> {
    Ok(Json(asked.house.get(&asked.caller, asked.organization_of::<R>().await?, asked.id).await?))
}

async fn create<R: Editable>(asked: Asked, body: RawBody<R::Input>) -> Result<Created<R>> {
    let mut members = body.members();
    let organization = organization_for(&asked, &members).await?;
    members.remove("organization_id");
    Ok(Created(asked.house.save(&asked.caller, organization, None, RawBody::parse(&members.to_json())?).await?))
}

async fn update<R: Editable>(asked: Asked, body: RawBody<R::Input>) -> Result<Json<R>> {
    let organization = asked.organization_of::<R>().await?;
    let current: R = asked.house.get(&asked.caller, organization, asked.id).await?;
    Ok(Json(asked.house.save(&asked.caller, organization, Some(asked.id), without_read_only(&body, &current)?).await?))
}

async fn delete<R: Resource>(asked: Asked) -> Result<NoContent> {
    asked.house.delete::<R>(&asked.caller, asked.organization_of::<R>().await?, asked.id).await?;
    Ok(NoContent)
}

/// Clients send back what they fetched, with a field changed. Fields that are only shown are dropped, and
/// any other unknown one is still an error. A body with no `id` was not fetched, so it means each of its fields.
pub fn without_read_only<I: DeserializeOwned + ToSchema>(body: &RawBody<I>, current: &impl Serialize) -> Result<I> {
    let shown = json::text(current);
    let (shown, mut members, input) = (Object::parse(&shown).unwrap_or_default(), body.members(), I::schema());
    let is_taken =
        |name: &str| matches!(&input, RefOr::T(Schema::Object(input)) if input.properties.contains_key(name));
    let is_changed = |name| shown.get(name).is_some() && shown.read::<Value>(name) != members.read(name);
    if members.get("id").is_none()
        && let Some((name, _)) = members.iter().find(|(name, _)| !is_taken(name) && is_changed(name))
    {
        return Err(Error::invalid(name, "is read-only").into());
    }
    members.retain(|name| is_taken(name) || (shown.get(name).is_none() && name != "organization_id"));
    RawBody::parse(&members.to_json())
}

/// The path's, or else the body's, or else that of what the body refers to.
pub async fn organization_for(asked: &Asked, body: &Object<'_>) -> Result<OrganizationId> {
    let (house, caller) = (&asked.house, &asked.caller);
    let named = body.get("organization_id").map(|id| serde_json::from_str::<Option<OrganizationId>>(id.get()));
    let named = named.transpose().map_err(|_| Error::invalid("organization_id", "is no id"))?.flatten();
    if named.zip(asked.path_organization).is_some_and(|(named, in_path)| named != in_path) {
        return Err(Error::invalid("organization_id", "differs from the path").into());
    }
    if let Some(organization) = asked.path_organization.or(named) {
        return Ok(organization);
    }
    match ["environment_id", "connection_id", "policy_id"].map(|field| body.read(field)) {
        [Some(id), ..] => Ok(house.owner_of::<Environment>(caller, id).await?),
        [_, Some(id), _] => Ok(house.owner_of::<Connection>(caller, id).await?),
        [.., Some(id)] => Ok(house.owner_of::<Policy>(caller, id).await?),
        _ => asked.organization().await,
    }
}
