//! Routes for organizations.

use axum::Json;
use axum::response::NoContent;
use gatehouse_services::access::{Organization, OrganizationInput};

use super::Result;
use super::extract::{Asked, Body, Pages, RawBody};
use super::objects::without_read_only;
use super::respond::{Created, Paged};

pub async fn list(asked: Asked, pages: Pages) -> Result<Paged<Organization>> {
    Ok(pages.paged(asked.house.organizations(&asked.caller, pages.paging).await?))
}

pub async fn create(asked: Asked, Body(input): Body<OrganizationInput>) -> Result<Created<Organization>> {
    Ok(Created(asked.house.create_organization(&asked.caller, input).await?))
}

pub async fn get(asked: Asked) -> Result<Json<Organization>> {
    Ok(Json(asked.house.organization(&asked.caller, asked.organization().await?).await?))
}

pub async fn update(asked: Asked, body: RawBody<OrganizationInput>) -> Result<Json<Organization>> {
    let current = asked.house.organization(&asked.caller, asked.organization().await?).await?;
    Ok(Json(asked.house.update_organization(&asked.caller, current.id, without_read_only(&body, &current)?).await?))
}

pub async fn delete(asked: Asked) -> Result<NoContent> {
    asked.house.delete_organization(&asked.caller, asked.organization().await?).await?;
    Ok(NoContent)
}
