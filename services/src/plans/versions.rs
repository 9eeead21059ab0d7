//! Checking and publishing plans. A published version never changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QuerySelect};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Hook;
use crate::access::{Caller, Right};
use crate::change::Change;
use crate::database::rows::plan_version::{Column, Entity, Model};
use crate::database::{self, AsJson};
use crate::ids::{EnvironmentId, OrganizationId, PlanVersionId};
use crate::plan::{Classification, Plan, Problem, ToolInfo};
use crate::resource::{Facets, Named, Resource, find};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

pub struct LivePlan {
    pub(crate) row: Model,
    pub(crate) plan: Plan,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanSource {
    /// The text of an `agents.md` file.
    pub source: String,
    /// A name or id; the first by default.
    pub environment: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Checked {
    /// Any of these keeps it from being published.
    pub errors: Vec<Problem>,
    pub advice: Vec<Problem>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PlanVersion {
    pub id: PlanVersionId,
    pub created_at: Time,
    pub organization: Named,
    pub environment: Named,
    pub name: String,
    pub version: String,
    /// Only the latest version is triggered.
    pub is_latest: bool,
    pub owner: String,
    pub description: Option<String>,
    pub classification: Classification,
    pub digest: String,
    pub steps: Vec<String>,
    pub published_by: String,
    pub source: String,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Published {
    #[serde(flatten)]
    pub plan: PlanVersion,
    /// False if this very file was published already.
    pub is_new: bool,
    pub advice: Vec<Problem>,
    pub hooks: Vec<Hook>,
}

impl LivePlan {
    /// Reads only the versions that `previous` lacks.
    pub(crate) async fn load_all(
        database: &impl ConnectionTrait,
        organization: OrganizationId,
        previous: Option<&Snapshot>,
    ) -> Result<BTreeMap<PlanVersionId, Arc<Self>>> {
        let ids = Entity::find().filter(Column::OrganizationId.eq(organization)).select_only().column(Column::Id);
        let mut all = BTreeMap::new();
        for id in ids.into_tuple::<PlanVersionId>().all(database).await? {
            let live = match previous.and_then(|previous| previous.plans.get(&id)) {
                Some(known) => Some(known.clone()),
                // One that this release cannot read stops only itself.
                None => Entity::find_by_id(id)
                    .one(database)
                    .await?
                    .and_then(|row| Some(Arc::new(Self { plan: Plan::read(&row.source).ok()?, row }))),
            };
            all.extend(live.map(|live| (id, live)));
        }
        Ok(all)
    }
}

impl Snapshot {
    /// Newest first.
    pub(crate) fn versions_of<'a>(
        &'a self,
        environment: EnvironmentId,
        name: &str,
    ) -> impl Iterator<Item = &'a Arc<LivePlan>> {
        self.plans.values().rev().filter(move |live| live.row.environment_id == environment && live.row.name == name)
    }

    pub(crate) fn latest_plans(&self) -> impl Iterator<Item = &Arc<LivePlan>> {
        let mut seen = std::collections::HashSet::new();
        self.plans.values().rev().filter(move |live| seen.insert((live.row.environment_id, &live.row.name)))
    }

    fn tool_infos(&self, environment: EnvironmentId) -> Vec<ToolInfo> {
        let usable = self.catalog.tools_in(environment).filter(|tool| tool.row.is_offered && !tool.is_new());
        let describe = |tool: &Arc<crate::catalog::LiveTool>| ToolInfo {
            connection: tool.connection.row.name.clone(),
            name: tool.row.name.clone(),
            class: tool.class(),
            labels: tool.labels().into(),
            parameters: crate::json::Object::parse(&tool.row.definition)
                .and_then(|tool| tool.read("inputSchema"))
                .unwrap_or_default(),
        };
        usable.map(describe).collect()
    }
}

impl Resource for PlanVersion {
    const KIND: &'static str = "plan";
    type Id = PlanVersionId;
    type Row = Arc<LivePlan>;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<PlanVersionId, Self::Row> {
        &snapshot.plans
    }

    fn facets(live: &Self::Row) -> Facets<'_> {
        Facets { name: Some(&live.row.name), environment_id: Some(live.row.environment_id), ..Facets::default() }
    }

    fn view(live: &Self::Row, snapshot: &Snapshot) -> Self {
        let LivePlan { row, plan } = &**live;
        Self {
            id: row.id,
            created_at: row.created_at,
            organization: snapshot.named(),
            environment: snapshot.named_environment(row.environment_id),
            name: row.name.clone(),
            version: plan.version.to_string(),
            is_latest: snapshot
                .versions_of(row.environment_id, &row.name)
                .next()
                .is_some_and(|latest| latest.row.id == row.id),
            owner: plan.owner.clone(),
            description: plan.description.clone(),
            classification: plan.classification,
            digest: plan.digest.clone(),
            steps: plan.steps.iter().map(|step| step.id.clone()).collect(),
            published_by: row.published_by.clone(),
            source: snapshot.catalog.redactor.text(&row.source).into(),
        }
    }

    async fn delete(_: &mut Change<'_>, _: &Self::Row) -> Result<()> {
        Err(Error::Conflict("a published version stays; publish one with no triggers to retire a plan".into()))
    }
}

impl Gatehouse {
    /// Checks the file, and its tools and providers against the environment.
    pub async fn check_plan(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        input: PlanSource,
    ) -> Result<Checked> {
        let snapshot = self.authorize(caller, organization, Right::ReadConfiguration).await?;
        let environment = snapshot.environment(input.environment.as_deref())?.id;
        Ok(Plan::read(&input.source).map_or_else(
            |errors| Checked { errors, advice: Vec::new() },
            |plan| self.check_in(&snapshot, environment, &plan),
        ))
    }

    pub async fn publish_plan(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        input: PlanSource,
    ) -> Result<Published> {
        let refuse = |errors: Vec<Problem>| {
            Error::invalid("source", errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
        };
        self.authorize(caller, organization, Right::ChangeConfiguration).await?;
        let plan = Plan::read(&input.source).map_err(refuse)?;
        let mut change = self.begin_change(caller, organization, Right::ChangeConfiguration).await?;
        let before = change.before.clone();
        let environment_id = before.environment(input.environment.as_deref())?.id;
        let Checked { errors, advice } = self.check_in(&before, environment_id, &plan);
        let same = before
            .versions_of(environment_id, &plan.name)
            .find(|old| old.plan.digest == plan.digest)
            .map(|old| old.row.id);
        let id = same.unwrap_or_else(PlanVersionId::generate);
        if same.is_none() {
            if let Some(latest) = before
                .versions_of(environment_id, &plan.name)
                .next()
                .filter(|latest| latest.plan.version.cmp_precedence(&plan.version).is_ge())
            {
                return Err(Error::Conflict(format!(
                    "{} {} is published, and never changes; give this file a higher version",
                    plan.name, latest.plan.version
                )));
            }
            if !errors.is_empty() {
                return Err(refuse(errors));
            }
            let pinned_tools = AsJson(plan.pin_tools(&before.tool_infos(environment_id)));
            change.record(
                "plan.publish",
                &plan.name,
                Some(environment_id),
                &json!({"id": id, "version": plan.version.to_string(), "digest": plan.digest, "tools": *pinned_tools}),
            );
            let (name, published_by) = (plan.name.clone(), change.party.subject.to_string());
            let row = Model {
                id,
                created_at: change.now,
                organization_id: organization,
                environment_id,
                name,
                source: input.source,
                pinned_tools,
                published_by,
            };
            database::insert(&change.transaction, row).await?;
        }
        let hooks = self.open_hooks(&mut change, environment_id, &plan, false).await?;
        let after = change.commit().await?;
        Ok(Published {
            plan: PlanVersion::view(find::<PlanVersion>(&after, id.0)?, &after),
            is_new: same.is_none(),
            advice,
            hooks,
        })
    }

    pub(crate) fn check_in(&self, snapshot: &Snapshot, environment: EnvironmentId, plan: &Plan) -> Checked {
        let tools = snapshot.tool_infos(environment);
        let mut checked = Checked { errors: plan.check_tools(&tools), advice: plan.advice(&tools) };
        checked.errors.extend(plan.check_conditions());
        for step in &plan.steps {
            match self.provider_for(snapshot, environment, plan, step) {
                Err(message) => checked.errors.push(plan.problem_at(step, "provider", message)),
                Ok(chosen) if chosen.endpoint.is_some() && !snapshot.is_priced(&step.model) => {
                    checked.advice.push(plan.problem_at(
                        step,
                        "model",
                        format!("{} has no price, so no budget in dollars can stop it. Add one on the dashboard, under Costs and Prices", step.model),
                    ));
                }
                Ok(_) => {}
            }
        }
        checked
    }

    pub(super) fn provider_for(
        &self,
        snapshot: &Snapshot,
        environment: EnvironmentId,
        plan: &Plan,
        step: &crate::plan::Step,
    ) -> Result<crate::models::Chosen, String> {
        let name = &step.provider;
        match self.choose_provider(snapshot, environment, name) {
            None => Err(format!(
                "this environment has no provider \"{name}\"; add it under `providers` in the configuration"
            )),
            Some(chosen) if chosen.clearance < plan.classification => Err(format!(
                "the plan is {}, and {name} is cleared only for {} data",
                plan.classification, chosen.clearance
            )),
            Some(chosen) => Ok(chosen),
        }
    }
}
