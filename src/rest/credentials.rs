//! Routes that issue and revoke keys, tokens and invitations.

use axum::Json;
use axum::response::NoContent;
use gatehouse_services::access::{
    Agent, ApiKey, InvitationInput, IssuedInvitation, IssuedKey, IssuedToken, KeyInput, TokenInfo, TokenInput,
};

use super::Result;
use super::extract::{Asked, Body, Pages};
use super::respond::{Bare, Created, Paged};

pub async fn personal_keys(asked: Asked, pages: Pages) -> Result<Paged<ApiKey>> {
    Ok(pages.paged(asked.house.list_personal_keys(&asked.caller, pages.paging).await?))
}

pub async fn create_personal_key(asked: Asked, Body(input): Body<KeyInput>) -> Result<Created<IssuedKey>> {
    Ok(Created(asked.house.create_personal_key(&asked.caller, input).await?))
}

pub async fn delete_personal_key(asked: Asked) -> Result<NoContent> {
    asked.house.delete_personal_key(&asked.caller, asked.id.into()).await?;
    Ok(NoContent)
}

pub async fn create_service_key(asked: Asked, Body(input): Body<KeyInput>) -> Result<Created<IssuedKey>> {
    Ok(Created(asked.house.create_service_key(&asked.caller, asked.organization().await?, input).await?))
}

pub async fn invite(asked: Asked, Body(input): Body<InvitationInput>) -> Result<Created<IssuedInvitation>> {
    Ok(Created(asked.house.invite(&asked.caller, asked.organization().await?, input).await?))
}

pub async fn tokens(asked: Asked, pages: Pages) -> Result<Bare<TokenInfo>> {
    Ok(pages.bare(
        asked
            .house
            .list_tokens(&asked.caller, asked.organization_of::<Agent>().await?, asked.id.into(), pages.paging)
            .await?,
    ))
}

pub async fn issue_token(asked: Asked, Body(input): Body<TokenInput>) -> Result<Created<IssuedToken>> {
    Ok(Created(
        asked.house.issue_token(&asked.caller, asked.organization_of::<Agent>().await?, asked.id.into(), input).await?,
    ))
}

pub async fn revoke_token(asked: Asked) -> Result<Json<TokenInfo>> {
    Ok(Json(
        asked
            .house
            .revoke_token(&asked.caller, asked.organization_of::<Agent>().await?, asked.id.into(), asked.jti.into())
            .await?,
    ))
}

pub async fn delete_token(asked: Asked) -> Result<NoContent> {
    asked
        .house
        .delete_token(&asked.caller, asked.organization_of::<Agent>().await?, asked.id.into(), asked.jti.into())
        .await?;
    Ok(NoContent)
}
