//! Environments: the stages within an organization.

use std::collections::BTreeMap;

use sea_orm::{DeriveActiveEnum, EntityTrait, EnumIter};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::Result;
use crate::change::Change;
use crate::database::rows::environment::{Entity, Model};
use crate::ids::{EnvironmentId, OrganizationId};
use crate::resource::{Editable, Facets, Named, Resource, choose_name};
use crate::snapshot::Snapshot;
use crate::time::Time;

pub(crate) const FIRST_ENVIRONMENT: &str = "dev";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, EnumIter, DeriveActiveEnum)]
#[serde(rename_all = "lowercase")]
#[sea_orm(rs_type = "String", db_type = "Text", rename_all = "lowercase")]
pub enum Stage {
    #[default]
    Dev,
    #[serde(rename = "stage")]
    Staging,
    Prod,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Environment {
    pub id: EnvironmentId,
    pub created_at: Time,
    pub updated_at: Time,
    pub organization: Named,
    pub name: String,
    #[serde(rename = "type")]
    pub stage: Stage,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EnvironmentInput {
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub stage: Option<Stage>,
}

impl Resource for Environment {
    const KIND: &'static str = "environment";
    type Id = EnvironmentId;
    type Row = Model;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<EnvironmentId, Model> {
        &snapshot.environments
    }

    fn facets(row: &Model) -> Facets<'_> {
        Facets { name: Some(&row.name), ..Facets::default() }
    }

    fn view(row: &Model, snapshot: &Snapshot) -> Self {
        let Model { id, created_at, updated_at, name, stage, .. } = row.clone();
        Self { id, created_at, updated_at, organization: snapshot.named(), name, stage }
    }

    /// Its connections, agents and policies go with it.
    async fn delete(change: &mut Change<'_>, row: &Model) -> Result<()> {
        Entity::delete_by_id(row.id).exec(&change.transaction).await?;
        change.record("environment.delete", &row.name, Some(row.id), &json!({"id": row.id}));
        Ok(())
    }
}

impl Editable for Environment {
    type Input = EnvironmentInput;

    async fn save(change: &mut Change<'_>, existing: Option<&Model>, input: EnvironmentInput) -> Result<EnvironmentId> {
        let name = choose_name::<Self>(&change.before, existing, None, input.name)?;
        let old = existing.cloned().unwrap_or_else(|| blank(change.organization(), change.now));
        let row = Model { name, stage: input.stage.unwrap_or(old.stage), ..old };
        if existing != Some(&row) {
            let verb = change.put(Model { updated_at: change.now, ..row.clone() }, existing.is_none()).await?;
            change.record(
                &format!("environment.{verb}"),
                &row.name,
                Some(row.id),
                &json!({"id": row.id, "type": row.stage}),
            );
        }
        Ok(row.id)
    }
}

pub(super) async fn add_first_environment(change: &mut Change<'_>) -> Result<()> {
    let input = EnvironmentInput { name: Some(FIRST_ENVIRONMENT.into()), stage: None };
    Environment::save(change, None, input).await.map(drop)
}

fn blank(organization_id: OrganizationId, now: Time) -> Model {
    Model {
        id: EnvironmentId::generate(),
        created_at: now,
        updated_at: now,
        organization_id,
        name: String::new(),
        stage: Stage::Dev,
        safeguards: Default::default(),
    }
}
