//! Routes that act on the configuration, beyond changing one object.

use axum::Json;
use gatehouse_services::Error;
use gatehouse_services::catalog::{Connection, ConnectionReport, SecretInput, StoredSecret, Synced};
use gatehouse_services::configuration::{AddedAgent, Applied, ApplyOptions, NewAgent};
use gatehouse_services::files::Document;
use gatehouse_services::installation::Rotation;
use gatehouse_services::policies::{Evaluation, Policy, PolicyRule, Question, RuleInput};
use serde::Deserialize;

use super::Result;
use super::extract::{Asked, Body, Query, RawBody};
use super::objects::organization_for;
use super::respond::Created;

#[derive(Deserialize, utoipa::IntoParams)]
pub struct InEnvironment {
    /// A name or id; the first by default.
    environment: Option<String>,
}

pub async fn apply(
    asked: Asked,
    Query(options): Query<ApplyOptions>,
    Body(document): Body<Document>,
) -> Result<Json<Applied>> {
    Ok(Json(asked.house.apply(&asked.caller, document, options).await?))
}

pub async fn export(
    asked: Asked,
    Query(InEnvironment { environment }): Query<InEnvironment>,
) -> Result<Json<Document>> {
    Ok(Json(asked.house.export(&asked.caller, asked.organization().await?, environment.as_deref()).await?))
}

pub async fn rotate_master_key(asked: Asked) -> Result<Json<Rotation>> {
    Ok(Json(asked.house.rotate_master_key(&asked.caller).await?))
}

pub async fn store_secret(asked: Asked, body: RawBody<SecretInput>) -> Result<Created<StoredSecret>> {
    let organization = organization_for(&asked, &body.members()).await?;
    Ok(Created(asked.house.store_secret(&asked.caller, organization, body.value()?).await?))
}

pub async fn test_connection(asked: Asked) -> Result<Json<ConnectionReport>> {
    Ok(Json(
        asked
            .house
            .test_connection(&asked.caller, asked.organization_of::<Connection>().await?, asked.id.into())
            .await?,
    ))
}

pub async fn sync_connection(asked: Asked) -> Result<Json<Synced>> {
    Ok(Json(
        asked
            .house
            .sync_connection(&asked.caller, asked.organization_of::<Connection>().await?, asked.id.into())
            .await?,
    ))
}

pub async fn add_agent(asked: Asked, Body(new): Body<NewAgent>) -> Result<Created<AddedAgent>> {
    Ok(Created(asked.house.add_agent(&asked.caller, asked.organization().await?, new).await?))
}

pub async fn add_rule(asked: Asked, Body(mut rule): Body<RuleInput>) -> Result<Created<PolicyRule>> {
    let organization = asked.organization_of::<Policy>().await?;
    let policy: Policy = asked.house.get(&asked.caller, organization, asked.id).await?;
    if *rule.policy_id.get_or_insert(policy.id) != policy.id {
        return Err(Error::invalid("policy_id", "differs from the path").into());
    }
    Ok(Created(asked.house.save(&asked.caller, organization, None, rule).await?))
}

pub async fn evaluate(asked: Asked, body: RawBody<Question>) -> Result<Json<Evaluation>> {
    let organization = organization_for(&asked, &body.members()).await?;
    Ok(Json(asked.house.evaluate(&asked.caller, organization, body.value()?).await?))
}
