//! A change to an organization's configuration. It commits together with its audit entries, or not at all.

use std::sync::Arc;

use sea_orm::{DatabaseTransaction, EntityTrait, IntoActiveModel, ModelTrait};
use serde::Serialize;

use crate::access::{Caller, Right};
use crate::audit::{Chain, Entry, Party, Payload};
use crate::database::rows::organization;
use crate::database::{self, AsJson};
use crate::ids::{EnvironmentId, OrganizationId};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result, json};

/// Holds the chain's lock, so `before` is exactly what is committed and nothing else changes meanwhile.
pub struct Change<'a> {
    pub(crate) house: &'a Gatehouse,
    pub(crate) transaction: DatabaseTransaction,
    pub(crate) before: Arc<Snapshot>,
    pub(crate) by_superuser: bool,
    pub(crate) now: Time,
    pub(crate) party: Party,
    chain: Chain,
    entries: Vec<Entry>,
}

impl Gatehouse {
    pub(crate) async fn begin_change(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        right: Right,
    ) -> Result<Change<'_>> {
        // Checked first too, so that a stranger cannot make the organization's calls wait for the lock.
        self.authorize(caller, organization, right).await?;
        let change = self.begin_change_by(caller.party(), organization).await?;
        caller.require(&change.before, right)?;
        Ok(Change { by_superuser: caller.is_superuser(), ..change })
    }

    /// For what needs no right: Gatehouse's own changes, and those that the gate or a link has allowed.
    pub(crate) async fn begin_change_by(&self, party: Party, organization: OrganizationId) -> Result<Change<'_>> {
        let transaction = self.database.begin_write().await?;
        let chain = Chain::lock(&transaction, organization)
            .await?
            .ok_or_else(|| Error::not_found("organization", organization))?;
        let before = self.snapshot_at(organization, chain.configuration_version()).await?;
        Ok(Change {
            house: self,
            transaction,
            before,
            by_superuser: false,
            now: Time::now(),
            party,
            chain,
            entries: Vec::new(),
        })
    }

    /// A change whose first step is to create the organization.
    pub(crate) async fn begin_organization(&self, party: Party, name: &str) -> Result<Change<'_>> {
        let (transaction, now, id) = (self.database.begin_write().await?, Time::now(), OrganizationId::generate());
        crate::access::check_organization_name(&transaction, id, name).await?;
        let row = organization::Model {
            id,
            created_at: now,
            updated_at: now,
            name: name.into(),
            monthly_budget: None,
            private_networks: AsJson(Vec::new()),
        };
        database::insert(&transaction, row).await?;
        let chain = Chain::create(&transaction, &self.keys, id).await?;
        let before =
            self.load(&transaction, id, None).await?.ok_or_else(|| Error::not_found("organization", id))?.into();
        let mut change =
            Change { house: self, transaction, before, by_superuser: false, now, party, chain, entries: Vec::new() };
        change.record("organization.create", name, None, &serde_json::json!({"id": id}));
        Ok(change)
    }
}

impl Change<'_> {
    pub(crate) fn organization(&self) -> OrganizationId {
        self.before.id()
    }

    /// `details` must hold no secret that this change stores: those are not known to the redactor yet.
    pub(crate) fn record(
        &mut self,
        action: &str,
        target: &str,
        environment_id: Option<EnvironmentId>,
        details: &impl Serialize,
    ) {
        let payload = Payload::new().with_redacted("change", &json::text(details), &self.before.catalog.redactor);
        self.entries
            .push(Entry { environment_id, ..Entry::draft(self.organization(), &self.party, action, target, payload) });
    }

    /// Inserts or updates the row, and tells which it did, as an action's verb.
    pub(crate) async fn put<M>(&self, row: M, is_new: bool) -> Result<&'static str>
    where
        M: ModelTrait + IntoActiveModel<<M::Entity as EntityTrait>::ActiveModel>,
        M::Entity: EntityTrait<Model = M>,
    {
        if is_new {
            database::insert(&self.transaction, row).await.map(|()| "create")
        } else {
            database::update(&self.transaction, row).await.map(|()| "update")
        }
    }

    /// The actions and targets so far.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|entry| (entry.action.as_str(), entry.target.as_str()))
    }

    /// The configuration as this change would leave it.
    pub(crate) async fn preview(&self) -> Result<Snapshot> {
        let after = self.house.load(&self.transaction, self.organization(), Some(&self.before)).await?;
        after.ok_or_else(|| Error::not_found("organization", self.organization()))
    }

    /// Returns the new snapshot. A change that recorded nothing is rolled back, so none can go unrecorded.
    pub(crate) async fn commit(self) -> Result<Arc<Snapshot>> {
        let Self { house, transaction, before, mut chain, mut entries, .. } = self;
        if entries.is_empty() {
            return Ok(before);
        }
        // Before the commit, so that nothing is ever stored which cannot be loaded.
        let after = house.load(&transaction, before.id(), Some(&before)).await?;
        chain.advance_configuration();
        let version = chain.configuration_version();
        chain.append(&transaction, &house.keys, entries.iter_mut().collect()).await?;
        transaction.commit().await?;
        house.adopt(&before, after, version).await
    }
}
