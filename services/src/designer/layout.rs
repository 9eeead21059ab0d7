//! Where the cards stand, and their groups. A layout grants nothing, so it is neither audited nor exported.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use sea_orm::sea_query::OnConflict;
use sea_orm::{ConnectionTrait, EntityTrait, IntoActiveModel};
use serde::{Deserialize, Serialize};

use super::arrange::GAP;
use super::{Graph, Node, NodeKind, overview};
use crate::access::{Caller, Right};
use crate::database::AsJson;
use crate::database::rows::canvas::{Column, Entity, Model};
use crate::ids::{OrganizationId, PlanVersionId};
use crate::plans::{LivePlan, PlanVersion};
use crate::resource::{check_name, find};
use crate::{Error, Gatehouse, Result};

pub(super) const OVERVIEW: &str = "overview";
const FARTHEST: u32 = 1_000_000;
const MAX_GROUPS: usize = 200;
/// A draft's steps exist nowhere else, so a plan's layout keeps keys that it does not know, up to this many.
const MAX_DRAFT_POSITIONS: usize = 500;
const MAX_DRAFT_KEY_BYTES: usize = 80;

/// By the nodes' keys. It is stored by their ids, so that renaming moves nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    pub positions: IndexMap<String, Point>,
    pub groups: Vec<Group>,
}

/// A card's top left corner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Point {
    pub x: i32,
    pub y: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: String,
    pub members: Vec<String>,
}

impl Gatehouse {
    /// Replaces the groups and the given positions, of the overview or of all versions of a plan.
    pub async fn save_layout(
        &self,
        caller: &Caller,
        organization_id: OrganizationId,
        plan: Option<PlanVersionId>,
        given: Layout,
    ) -> Result<()> {
        let snapshot = self.authorize(caller, organization_id, Right::ChangeConfiguration).await?;
        given.check()?;
        let name = match plan {
            Some(id) => canvas_of(find::<PlanVersion>(&snapshot, id.0)?),
            None => OVERVIEW.into(),
        };
        let anchors: Option<HashMap<_, _>> = plan
            .is_none()
            .then(|| overview::draw(&snapshot).nodes.iter().map(|node| (node.key.clone(), node.anchor())).collect());
        let mut layout = given.renamed(|key| match &anchors {
            Some(anchors) => anchors.get(key).cloned(),
            None => (key.len() <= MAX_DRAFT_KEY_BYTES).then(|| key.into()),
        });
        let transaction = self.database.begin_write().await?;
        let living: Option<HashSet<_>> = anchors.as_ref().map(|anchors| anchors.values().collect());
        for (anchor, point) in Layout::load(&transaction, organization_id, &name).await?.positions {
            if living.as_ref().is_none_or(|living| living.contains(&anchor)) {
                layout.positions.entry(anchor).or_insert(point);
            }
        }
        if plan.is_some() {
            layout.positions.truncate(MAX_DRAFT_POSITIONS);
            layout.groups.iter_mut().for_each(|group| group.members.truncate(MAX_DRAFT_POSITIONS));
        }
        let replace =
            OnConflict::columns([Column::OrganizationId, Column::Name]).update_column(Column::Layout).to_owned();
        let row = Model { organization_id, name, layout: AsJson(layout) };
        Entity::insert(row.into_active_model()).on_conflict(replace).exec_without_returning(&transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// Gives each card its stored position, or else a free one near where arranging would put it.
    pub(super) async fn lay_out(&self, graph: &mut Graph, organization: OrganizationId, canvas: &str) -> Result<()> {
        let stored = Layout::load(&self.database.reader, organization, canvas).await?;
        let keys: HashMap<_, _> = graph.nodes.iter().map(|node| (node.anchor(), &node.key)).collect();
        graph.layout = stored.renamed(|anchor| keys.get(anchor).map(|key| (*key).clone()));
        graph.is_pinned = graph.layout.positions.len() == graph.nodes.len();
        if graph.layout.positions.is_empty() {
            graph.layout.positions = graph.arranged();
        } else if !graph.is_pinned {
            graph.place_newcomers();
        }
        Ok(())
    }
}

pub(super) fn canvas_of(plan: &LivePlan) -> String {
    NodeKind::Plan.key(Some(&plan.row.environment_id.to_string()), &plan.row.name)
}

impl Graph {
    fn place_newcomers(&mut self) {
        let (arranged, positions) = (self.arranged(), &mut self.layout.positions);
        let mut taken: Vec<_> = self.nodes.iter().filter_map(|node| Some((*positions.get(&node.key)?, node))).collect();
        for node in &self.nodes {
            let Some(mut at) = arranged.get(&node.key).copied().filter(|_| !positions.contains_key(&node.key)) else {
                continue;
            };
            taken.sort_by_key(|(point, _)| point.y);
            for (point, other) in &taken {
                let shares_width = at.x < point.x + other.width() + GAP && point.x < at.x + node.width() + GAP;
                if shares_width && at.y < point.y + other.height() + GAP && point.y < at.y + node.height() + GAP {
                    at.y = point.y + other.height() + GAP;
                }
            }
            taken.push((at, node));
            positions.insert(node.key.clone(), at);
        }
    }
}

impl Node {
    /// A plan's id changes with each version.
    fn anchor(&self) -> String {
        self.id.filter(|_| self.kind != NodeKind::Plan).map_or_else(|| self.key.clone(), |id| id.to_string())
    }
}

impl Layout {
    async fn load(database: &impl ConnectionTrait, organization: OrganizationId, canvas: &str) -> Result<Self> {
        let row = Entity::find_by_id((organization, canvas.to_owned())).one(database).await?;
        Ok(row.map(|row| row.layout.0).unwrap_or_default())
    }

    fn check(&self) -> Result<()> {
        if self.positions.values().any(|point| point.x.unsigned_abs().max(point.y.unsigned_abs()) > FARTHEST) {
            return Err(Error::invalid("positions", format!("a node stands at most {FARTHEST} from the origin")));
        }
        if self.groups.len() > MAX_GROUPS {
            return Err(Error::invalid("groups", format!("a canvas has at most {MAX_GROUPS} groups")));
        }
        self.groups.iter().try_for_each(|group| check_name(&group.name))
    }

    /// Drops what has no new name. A card stays in the first group that lists it, and an empty group goes.
    fn renamed(self, rename: impl Fn(&str) -> Option<String>) -> Self {
        let positions = self.positions.into_iter().filter_map(|(name, point)| Some((rename(&name)?, point))).collect();
        let mut grouped = HashSet::new();
        let groups = self.groups.into_iter().filter_map(|Group { name, members }| {
            let members = members.iter().filter_map(|member| rename(member));
            let members: Vec<_> = members.filter(|member| grouped.insert(member.clone())).collect();
            (!members.is_empty()).then_some(Group { name, members })
        });
        Self { positions, groups: groups.collect() }
    }
}
