//! Routes for a user's own account.

use axum::Json;
use gatehouse_services::Error;
use gatehouse_services::access::{
    Account, AccountInput, Organization, OrganizationInput, Registration, Role, SignedIn,
};
use gatehouse_services::ids::OrganizationId;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::{Asked, Body, Pages, RawBody};
use super::objects::without_read_only;
use super::respond::Created;
use super::{House, Result};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LogIn {
    email: String,
    #[schema(value_type = String)]
    password: SecretString,
}

#[derive(Serialize, ToSchema)]
pub struct LoggedOut {
    message: &'static str,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LinkRequest {
    /// For the superuser: the user whose password is to be cleared, and who gets the link.
    email: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Link {
    url: String,
}

#[derive(Serialize, ToSchema)]
pub struct MyOrganizations {
    organizations: Vec<Organization>,
    count: u64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// An invitation's token.
    invitation: Option<String>,
    /// An organization to found.
    organization_name: Option<String>,
    /// Not enough by itself: nobody joins uninvited.
    organization_id: Option<OrganizationId>,
}

#[derive(Serialize, ToSchema)]
pub struct Joined {
    organization: Organization,
    membership: Membership,
}

#[derive(Serialize, ToSchema)]
pub struct Membership {
    role: Option<Role>,
    is_active: bool,
}

pub async fn register(house: House, Body(form): Body<Registration>) -> Result<Created<SignedIn>> {
    Ok(Created(house.sign_in_with_key(&house.register(form).await?).await?))
}

pub async fn log_in(house: House, Body(LogIn { email, password }): Body<LogIn>) -> Result<Json<SignedIn>> {
    Ok(Json(house.sign_in_with_key(&house.check_password(&email, password).await?).await?))
}

pub async fn log_out(asked: Asked) -> Result<Json<LoggedOut>> {
    asked.house.sign_out_key(&asked.caller).await?;
    Ok(Json(LoggedOut { message: "The key is revoked." }))
}

pub async fn sign_in_link(asked: Asked, Body(LinkRequest { email }): Body<LinkRequest>) -> Result<Created<Link>> {
    Ok(Created(Link { url: asked.house.sign_in_link(&asked.caller, email.as_deref()).await?.expose_secret().into() }))
}

pub async fn me(asked: Asked) -> Result<Json<Account>> {
    Ok(Json(asked.house.account(&asked.caller).await?))
}

pub async fn update_me(asked: Asked, body: RawBody<AccountInput>) -> Result<Json<Account>> {
    let input = without_read_only(&body, &asked.house.account(&asked.caller).await?)?;
    Ok(Json(asked.house.update_account(&asked.caller, input).await?))
}

pub async fn my_organizations(asked: Asked, pages: Pages) -> Result<Json<MyOrganizations>> {
    let page = asked.house.organizations(&asked.caller, pages.paging).await?;
    Ok(Json(MyOrganizations { organizations: page.results, count: page.count }))
}

pub async fn join(Asked { house, caller, .. }: Asked, Body(join): Body<Join>) -> Result<Created<Joined>> {
    let organization = match join {
        Join { invitation: Some(token), organization_name: None, .. } => {
            house.accept_invitation(&caller, &token).await?
        }
        Join { invitation: None, organization_name: name @ Some(_), organization_id: None } => {
            house.create_organization(&caller, OrganizationInput { name, ..OrganizationInput::default() }).await?
        }
        _ => {
            return Err(Error::invalid(
                "invitation",
                "give an invitation to join an organization, or organization_name to found one",
            )
            .into());
        }
    };
    Ok(Created(Joined { membership: Membership { role: organization.role, is_active: true }, organization }))
}
