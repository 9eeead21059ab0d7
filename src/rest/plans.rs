//! Routes for plans, their runs and their hooks, and for asking the agent.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::HeaderMap;
use gatehouse_services::Error;
use gatehouse_services::Gatehouse;
use gatehouse_services::access::Record;
use gatehouse_services::assistant::{AgentAnswer, AgentRequest};
use gatehouse_services::gate::Place;
use gatehouse_services::ids::OrganizationId;
use gatehouse_services::plans::{
    Checked, Delivery, Hook, PlanRun, PlanRunFilter, PlanRunInput, PlanSource, PlanVersion, Published, Triggered,
};
use serde::Serialize;

use super::extract::{Asked, Body, Pages, Query};
use super::openapi::{Describe, Description};
use super::respond::{Created, Paged};
use super::{ApiError, House, Result};
use crate::server::request::read_body;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Hooks {
    hooks: Vec<Hook>,
}

pub async fn check(asked: Asked, Body(source): Body<PlanSource>) -> Result<Json<Checked>> {
    Ok(Json(asked.house.check_plan(&asked.caller, asked.organization().await?, source).await?))
}

pub async fn publish(asked: Asked, Body(source): Body<PlanSource>) -> Result<Created<Published>> {
    Ok(Created(asked.house.publish_plan(&asked.caller, asked.organization().await?, source).await?))
}

pub async fn renew_hooks(asked: Asked) -> Result<Json<Hooks>> {
    Ok(Json(Hooks {
        hooks: asked
            .house
            .renew_hook_secrets(&asked.caller, asked.organization_of::<PlanVersion>().await?, asked.id.into())
            .await?,
    }))
}

pub async fn start(asked: Asked, Body(input): Body<PlanRunInput>) -> Result<Created<PlanRun>> {
    Ok(Created(asked.house.start_plan(&asked.caller, asked.organization().await?, input).await?))
}

pub async fn runs(asked: Asked, Query(filter): Query<PlanRunFilter>, pages: Pages) -> Result<Paged<PlanRun>> {
    Ok(pages.paged(asked.house.plan_runs(&asked.caller, asked.organization().await?, filter, pages.paging).await?))
}

async fn organization_of_run(asked: &Asked) -> Result<OrganizationId> {
    asked.organization_of_record(Record::PlanRun(asked.id.into())).await
}

pub async fn run(asked: Asked) -> Result<Json<PlanRun>> {
    Ok(Json(asked.house.plan_run(&asked.caller, organization_of_run(&asked).await?, asked.id.into()).await?))
}

pub async fn cancel(asked: Asked) -> Result<Json<PlanRun>> {
    Ok(Json(asked.house.cancel_plan_run(&asked.caller, organization_of_run(&asked).await?, asked.id.into()).await?))
}

pub async fn ask_agent(
    Asked { house, caller, .. }: Asked,
    Body(asked): Body<AgentRequest>,
) -> Result<Json<AgentAnswer>> {
    let requester = house
        .requester(
            caller,
            Place { organization: None, environment: asked.environment.as_deref(), agent: asked.agent.as_deref() },
        )
        .await?;
    Ok(Json(house.answer_request(requester, asked.request).await?))
}

/// The very bytes that were signed.
pub struct Delivered {
    hook: uuid::Uuid,
    headers: HeaderMap,
    body: axum::body::Bytes,
}

pub async fn deliver(house: House, Delivered { hook, headers, body }: Delivered) -> Result<Json<Triggered>> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let delivery = Delivery {
        body: &body,
        timestamp: header("x-oax-timestamp"),
        signature: header("x-oax-signature"),
        github_signature: header("x-hub-signature-256"),
        id: header("x-oax-delivery").or(header("x-github-delivery")),
    };
    Ok(Json(house.deliver(hook.into(), delivery).await?))
}

impl FromRequest<Arc<Gatehouse>> for Delivered {
    type Rejection = ApiError;

    async fn from_request(request: Request, house: &Arc<Gatehouse>) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let hook = Path::from_request_parts(&mut parts, house).await;
        let Path(hook) = hook.map_err(|_| Error::NotFound("there is no such hook".into()))?;
        Ok(Self { hook, headers: parts.headers, body: read_body(house, None, body).await? })
    }
}

impl Describe for Delivered {
    fn describe(description: &mut Description) {
        description.operation.description =
            Some("Any JSON body, signed in `x-oax-signature` or `x-hub-signature-256`.".into());
    }
}
