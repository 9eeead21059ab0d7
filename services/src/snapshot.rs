//! An organization's configuration, compiled and in memory, so that deciding reads no database.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QuerySelect};

use crate::access::{LiveAgent, LiveMember, Role};
use crate::approvals::Asked;
use crate::audit::Chain;
use crate::catalog::Catalog;
use crate::database::owned_by;
use crate::database::rows::{
    agent, agent_token, api_key, audit_head, environment, halt, invitation, membership, organization, price, provider,
    user,
};
use crate::ids::*;
use crate::plans::LivePlan;
use crate::policies::Policies;
use crate::resource::Named;
use crate::safeguards::Safeguards;
use crate::time::Time;
use crate::{Error, Gatehouse, Missing, Result};

/// Ids are time-ordered, so each map runs from the oldest to the newest.
pub struct Snapshot {
    /// The chain's head carries the current version. A decision made at another is made again.
    pub(crate) version: i64,
    pub(crate) organization: organization::Model,
    pub(crate) environments: BTreeMap<EnvironmentId, environment::Model>,
    pub(crate) members: BTreeMap<MembershipId, LiveMember>,
    pub(crate) roles: HashMap<UserId, Role>,
    pub(crate) invitations: BTreeMap<InvitationId, invitation::Model>,
    pub(crate) service_keys: BTreeMap<KeyId, api_key::Model>,
    pub(crate) agents: BTreeMap<AgentId, LiveAgent>,
    pub(crate) live_tokens: HashSet<TokenId>,
    /// By the id of what is halted.
    pub(crate) halts: BTreeMap<uuid::Uuid, halt::Model>,
    pub(crate) prices: BTreeMap<PriceId, price::Model>,
    pub(crate) providers: BTreeMap<ProviderId, provider::Model>,
    pub(crate) plans: BTreeMap<PlanVersionId, Arc<LivePlan>>,
    pub(crate) asked: Asked,
    pub(crate) catalog: Catalog,
    pub(crate) policies: Policies,
}

#[derive(Default)]
pub(crate) struct Snapshots {
    current: ArcSwap<BTreeMap<OrganizationId, Arc<Snapshot>>>,
    loading: tokio::sync::Mutex<()>,
}

impl Snapshots {
    pub fn get(&self, organization: OrganizationId) -> Option<Arc<Snapshot>> {
        self.current.load().get(&organization).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Snapshot>> {
        self.current.load().values().cloned().collect()
    }
}

impl Gatehouse {
    /// The snapshot of what is committed now, by any replica. Costs one query when nothing has changed.
    pub(crate) async fn fresh_snapshot(&self, organization: OrganizationId) -> Result<Arc<Snapshot>> {
        let version = Chain::current_version(&self.database, organization).await?;
        self.snapshot_at(organization, version.ok_or_else(|| Error::not_found("organization", organization))?).await
    }

    /// The snapshot at `version`, or a later one.
    pub(crate) async fn snapshot_at(&self, organization: OrganizationId, version: i64) -> Result<Arc<Snapshot>> {
        let recent = || self.snapshots.get(organization).filter(|snapshot| snapshot.version >= version);
        if let Some(snapshot) = recent() {
            return Ok(snapshot);
        }
        let _loading = self.snapshots.loading.lock().await;
        if let Some(snapshot) = recent() {
            return Ok(snapshot);
        }
        let previous = self.snapshots.get(organization);
        let loaded = self.load(&self.database.begin_read().await?, organization, previous.as_deref()).await?;
        self.swap_in(organization, loaded).ok_or_else(|| Error::not_found("organization", organization))
    }

    /// Takes a snapshot that a change made from `before`, unless another has been loaded since.
    pub(crate) async fn adopt(
        &self,
        before: &Snapshot,
        after: Option<Snapshot>,
        version: i64,
    ) -> Result<Arc<Snapshot>> {
        let loading = self.snapshots.loading.lock().await;
        if self.snapshots.get(before.id()).is_none_or(|current| std::ptr::eq(&*current, before)) {
            let after = self.swap_in(before.id(), after.map(|after| Snapshot { version, ..after }));
            return after.ok_or_else(|| Error::not_found("organization", before.id()));
        }
        drop(loading);
        self.snapshot_at(before.id(), version).await
    }

    fn swap_in(&self, organization: OrganizationId, snapshot: Option<Snapshot>) -> Option<Arc<Snapshot>> {
        let (mut all, snapshot) = (BTreeMap::clone(&self.snapshots.current.load()), snapshot.map(Arc::new));
        let previous = all.remove(&organization);
        all.extend(snapshot.clone().map(|snapshot| (organization, snapshot)));
        self.snapshots.current.store(Arc::new(all));
        self.hand_over_upstreams(previous.as_deref(), snapshot.as_deref());
        snapshot
    }

    /// Takes in what other replicas have changed. One organization that fails to load does not stop the rest.
    pub(crate) async fn refresh_snapshots(&self) -> Result<()> {
        let existing: HashSet<OrganizationId> = organization::Entity::find()
            .select_only()
            .column(organization::Column::Id)
            .into_tuple()
            .all(&self.database.reader)
            .await?
            .into_iter()
            .collect();
        for head in audit_head::Entity::find().all(&self.database.reader).await? {
            let organization = head.organization_id;
            if existing.contains(&organization) || self.snapshots.get(organization).is_some() {
                match self.snapshot_at(organization, head.configuration_version).await {
                    Ok(_) | Err(Error::NotFound(_)) => {}
                    Err(error) => {
                        tracing::error!(%organization, ?error, "cannot load the organization; its calls are refused")
                    }
                }
            }
        }
        Ok(())
    }

    /// `None` if the organization is gone. Starts no upstream.
    pub(crate) async fn load(
        &self,
        database: &impl ConnectionTrait,
        id: OrganizationId,
        previous: Option<&Snapshot>,
    ) -> Result<Option<Snapshot>> {
        let version = Chain::read_version(database, id).await?;
        let Some((version, organization)) = version.zip(organization::Entity::find_by_id(id).one(database).await?)
        else {
            return Ok(None);
        };
        let environments = by_id(owned_by::<environment::Entity>(database, id).await?, |row| row.id);
        let memberships = owned_by::<membership::Entity>(database, id).await?;
        let users = user::Entity::find().filter(user::Column::Id.is_in(memberships.iter().map(|row| row.user_id)));
        let mut users = by_id(users.all(database).await?, |user| user.id);
        let agents = owned_by::<agent::Entity>(database, id).await?.into_iter().filter_map(|row| {
            let environment = environments.get(&row.environment_id)?;
            Some(LiveAgent::new(row, &organization.name, &environment.name))
        });
        let live_tokens = agent_token::Entity::find()
            .filter(agent_token::Column::OrganizationId.eq(id))
            .filter(agent_token::Column::RevokedAt.is_null())
            .filter(agent_token::Column::ExpiresAt.gt(Time::now()))
            .select_only()
            .column(agent_token::Column::Id);
        let providers = by_id(owned_by::<provider::Entity>(database, id).await?, |row| row.id);
        let keys = providers
            .values()
            .filter_map(|row| self.vault.load().open(&row.owner(), row.sealed_key.as_ref()?))
            .collect();
        let catalog =
            Catalog::load(self, database, &organization, keys, previous.map(|previous| &previous.catalog)).await?;
        Ok(Some(Snapshot {
            version,
            roles: memberships.iter().map(|row| (row.user_id, row.role)).collect(),
            members: memberships
                .into_iter()
                .filter_map(|row| Some((row.id, LiveMember { user: users.remove(&row.user_id)?, row })))
                .collect(),
            invitations: by_id(owned_by::<invitation::Entity>(database, id).await?, |row| row.id),
            service_keys: by_id(owned_by::<api_key::Entity>(database, id).await?, |row| row.id),
            agents: by_id(agents, |agent| agent.row.id),
            halts: by_id(owned_by::<halt::Entity>(database, id).await?, |row| row.object_id),
            prices: by_id(owned_by::<price::Entity>(database, id).await?, |row| row.id),
            plans: LivePlan::load_all(database, id, previous).await?,
            asked: Asked::load(database, id).await?,
            providers,
            live_tokens: live_tokens.into_tuple().all(database).await?.into_iter().collect(),
            policies: Policies::load(database, id, &catalog, previous.map(|previous| &previous.policies)).await?,
            catalog,
            environments,
            organization,
        }))
    }
}

pub(crate) fn by_id<K: Ord, V>(rows: impl IntoIterator<Item = V>, id: impl Fn(&V) -> K) -> BTreeMap<K, V> {
    rows.into_iter().map(|row| (id(&row), row)).collect()
}

impl Snapshot {
    pub(crate) fn id(&self) -> OrganizationId {
        self.organization.id
    }

    pub(crate) fn named(&self) -> Named {
        Named { id: self.organization.id.0, name: self.organization.name.clone() }
    }

    pub(crate) fn named_environment(&self, id: EnvironmentId) -> Named {
        Named { id: id.0, name: self.environment_name(id).into() }
    }

    /// Empty for one that has been deleted.
    pub(crate) fn environment_name(&self, id: EnvironmentId) -> &str {
        self.environments.get(&id).map_or("", |environment| &environment.name)
    }

    pub(crate) fn safeguards(&self, id: EnvironmentId) -> &Safeguards {
        static DEFAULT: LazyLock<Safeguards> = LazyLock::new(Safeguards::default);
        self.environments.get(&id).map_or(&DEFAULT, |environment| &environment.safeguards)
    }

    /// By id or name, or else the first.
    pub(crate) fn environment(&self, wanted: Option<&str>) -> Result<&environment::Model> {
        let is_wanted =
            |row: &&environment::Model| wanted.is_none_or(|wanted| row.name == wanted || wanted.parse() == Ok(row.id));
        self.environments.values().find(is_wanted).ok_or_else(|| match wanted {
            Some(wanted) => Error::not_found("environment", wanted),
            None => Error::NotFound(Missing {
                kind: Some("environment"),
                message: "the organization has no environment yet".into(),
            }),
        })
    }

    /// Where an object belongs: where it is, else where the input says, else in the first environment.
    pub(crate) fn home(&self, current: Option<EnvironmentId>, asked: Option<EnvironmentId>) -> Result<EnvironmentId> {
        match (current, asked) {
            (Some(current), Some(asked)) if current != asked => {
                Err(Error::invalid("environment_id", "cannot be changed"))
            }
            (Some(current), _) => Ok(current),
            (None, asked) => {
                let environment = self.environment(asked.map(|id| id.to_string()).as_deref());
                environment.map(|row| row.id).map_err(|error| Error::invalid("environment_id", error))
            }
        }
    }
}
