//! Appends to one organization's chain. Its head row is the lock, and carries the configuration's version.

use sea_orm::{ActiveModelTrait, ColumnTrait, QueryFilter};
use sea_orm::{ConnectionTrait, DatabaseTransaction, EntityTrait, IntoActiveModel, QuerySelect};

use super::insert::insert_entries;
use super::{Entry, Party, Payload, action};
use crate::Result;
use crate::database::rows::audit_head;
use crate::ids::OrganizationId;
use crate::secrets::SigningKeys;
use crate::time::Time;

pub const GENESIS: [u8; 32] = [0; 32];

/// A chain whose head this transaction has locked.
pub struct Chain(audit_head::Model);

impl Chain {
    pub async fn create(
        transaction: &DatabaseTransaction,
        keys: &SigningKeys,
        organization_id: OrganizationId,
    ) -> Result<Self> {
        let mut head = audit_head::Model {
            organization_id,
            sequence: 0,
            hash: GENESIS.into(),
            time: Time::default(),
            seal: Vec::new(),
            configuration_version: 0,
        };
        head.seal = head.sealed_parts(|parts| keys.seal(parts));
        audit_head::Entity::insert(head.clone().into_active_model()).exec_without_returning(transaction).await?;
        Ok(Self(head))
    }

    pub async fn lock(transaction: &DatabaseTransaction, organization: OrganizationId) -> Result<Option<Self>> {
        Ok(audit_head::Entity::find_by_id(organization).lock_exclusive().one(transaction).await?.map(Self))
    }

    pub async fn read_version(database: &impl ConnectionTrait, organization: OrganizationId) -> Result<Option<i64>> {
        Ok(audit_head::Entity::find_by_id(organization).one(database).await?.map(|head| head.configuration_version))
    }

    pub fn configuration_version(&self) -> i64 {
        self.0.configuration_version
    }

    pub fn sequence(&self) -> i64 {
        self.0.sequence
    }

    pub fn advance_configuration(&mut self) {
        self.0.configuration_version += 1;
    }

    /// Gives each entry its sequence, time and hash, and writes it.
    pub async fn append(
        self,
        transaction: &DatabaseTransaction,
        keys: &SigningKeys,
        entries: Vec<&mut Entry>,
    ) -> Result<()> {
        let Self(mut head) = self;
        // Sealing a forged head would bless the forgery, so it goes on the record for good.
        let mut alarm = (!head.is_sealed(keys)).then(|| {
            tracing::error!(organization = %head.organization_id, "the audit chain's head was changed outside Gatehouse");
            Entry::draft(head.organization_id, &Party::system(), action::TAMPERING, "audit", Payload::new())
        });
        // Time never runs backwards in a chain, so a search can find a moment by bisection.
        head.time = head.time.max(Time::now());
        let mut rows = Vec::with_capacity(entries.len());
        for entry in alarm.iter_mut().chain(entries.into_iter().map(|entry| &mut *entry)) {
            head.sequence += 1;
            (entry.sequence, entry.time) = (head.sequence, head.time);
            entry.hash = entry.hash_after(&head.hash);
            head.hash.clone_from(&entry.hash);
            rows.push(&*entry);
        }
        insert_entries(transaction, &rows).await?;
        crate::costs::roll_up(transaction, &rows).await?;
        head.seal = head.sealed_parts(|parts| keys.seal(parts));
        let this_head = audit_head::Column::OrganizationId.eq(head.organization_id);
        audit_head::Entity::update_many()
            .set(head.into_active_model().reset_all())
            .filter(this_head)
            .exec(transaction)
            .await?;
        Ok(())
    }
}

impl audit_head::Model {
    /// Without the master key nobody can seal a head, so a rebuilt or shortened chain shows even before its
    /// next checkpoint.
    pub(super) fn is_sealed(&self, keys: &SigningKeys) -> bool {
        self.sealed_parts(|parts| keys.is_sealed(parts, &self.seal))
    }

    fn sealed_parts<T>(&self, with: impl FnOnce(&[&[u8]]) -> T) -> T {
        with(&[b"audit head", self.organization_id.0.as_bytes(), &self.sequence.to_be_bytes(), &self.hash])
    }
}
