//! Appends to the organizations' chains. A chain's head row is its lock, and carries the configuration's version.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::{
    ColumnTrait, ConnectionTrait, DatabaseTransaction, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder,
    QuerySelect,
};

use super::neighbours::Growth;
use super::{Entry, Party, Payload, action};
use crate::Result;
use crate::database::rows::audit_head;
use crate::database::{Cell, Database, DirectTransaction, Insert, Row, RowsToInsert};
use crate::ids::OrganizationId;
use crate::secrets::SigningKeys;
use crate::time::Time;

pub const GENESIS: [u8; 32] = [0; 32];

/// A chain whose head this transaction has locked.
pub struct Chain(audit_head::Model);

/// The chains that a group of entries goes to. One of an unknown organization is missing.
pub struct Chains {
    locked: BTreeMap<OrganizationId, Chain>,
    /// Entries that tell of a forged head.
    alarms: Vec<Entry>,
}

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

    /// Nearly every request asks.
    pub async fn current_version(database: &Database, organization: OrganizationId) -> Result<Option<i64>> {
        let sql = "SELECT configuration_version FROM audit_heads WHERE organization_id = $1";
        database.look_up(database.about(organization, sql), |row| row.get(0)).await
    }

    pub async fn read_version(database: &impl ConnectionTrait, organization: OrganizationId) -> Result<Option<i64>> {
        Ok(audit_head::Entity::find_by_id(organization).one(database).await?.map(|head| head.configuration_version))
    }

    pub fn configuration_version(&self) -> i64 {
        self.0.configuration_version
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
        let mut chains = Chains::of([self.0]);
        let (entries, _) = chains.link(keys, entries);
        for rows in chains.rows(&entries) {
            rows.write(transaction).await?;
        }
        Ok(())
    }

    fn link(&mut self, entry: &mut Entry) {
        let head = &mut self.0;
        head.sequence += 1;
        (entry.sequence, entry.time) = (head.sequence, head.time);
        entry.hash = entry.hash_after(&head.hash);
        head.hash.clone_from(&entry.hash);
    }
}

impl Chains {
    pub async fn lock(transaction: &DatabaseTransaction, organizations: BTreeSet<OrganizationId>) -> Result<Self> {
        // Repeating some keeps the prepared statements few.
        let padded = organizations.iter().copied().cycle().take(organizations.len().next_power_of_two());
        let heads = audit_head::Entity::find().filter(audit_head::Column::OrganizationId.is_in(padded));
        // In order, so that two replicas never wait for each other's locks.
        Ok(Self::of(heads.order_by_asc(audit_head::Column::OrganizationId).lock_exclusive().all(transaction).await?))
    }

    pub fn lock_directly(transaction: &DirectTransaction, organizations: BTreeSet<OrganizationId>) -> Result<Self> {
        const SQL: &str = "SELECT organization_id, sequence, hash, time, seal, configuration_version \
            FROM audit_heads WHERE organization_id = ?";
        let head = |row: Row| {
            Ok(audit_head::Model {
                organization_id: OrganizationId(row.get(0)?),
                sequence: row.get(1)?,
                hash: row.get(2)?,
                time: Time(row.get(3)?),
                seal: row.get(4)?,
                configuration_version: row.get(5)?,
            })
        };
        let heads = organizations.into_iter().map(|organization| transaction.read(SQL, organization.0, head));
        Ok(Self::of(heads.collect::<Result<Vec<_>>>()?.into_iter().flatten()))
    }

    fn of(heads: impl IntoIterator<Item = audit_head::Model>) -> Self {
        Self { locked: heads.into_iter().map(|head| (head.organization_id, Chain(head))).collect(), alarms: Vec::new() }
    }

    pub fn configuration_version(&self, organization: OrganizationId) -> Option<i64> {
        self.locked.get(&organization).map(Chain::configuration_version)
    }

    /// Gives each entry its sequence, time and hash, and seals the heads.
    pub fn link<'e>(&mut self, keys: &SigningKeys, entries: Vec<&'e mut Entry>) -> (Vec<&'e Entry>, Vec<Growth>) {
        let (now, mut grown) = (Time::now(), Vec::new());
        for (&organization, chain) in &mut self.locked {
            grown.push(Growth { organization, before: chain.0.sequence, after: 0 });
            // Time never runs backwards in a chain, so a search can find a moment by bisection.
            chain.0.time = chain.0.time.max(now);
            // Sealing a forged head would bless the forgery, so it goes on the record for good.
            if !chain.0.is_sealed(keys) {
                tracing::error!(%organization, "the audit chain's head was changed outside Gatehouse");
                let mut alarm =
                    Entry::draft(organization, &Party::system(), action::TAMPERING, "audit", Payload::new());
                chain.link(&mut alarm);
                self.alarms.push(alarm);
            }
        }
        let linked = entries.into_iter().filter_map(|entry| {
            self.locked.get_mut(&entry.organization_id)?.link(entry);
            Some(&*entry)
        });
        let linked = linked.collect();
        for (Chain(head), growth) in self.locked.values_mut().zip(&mut grown) {
            (head.seal, growth.after) = (head.sealed_parts(|parts| keys.seal(parts)), head.sequence);
        }
        (linked, grown)
    }

    /// What must be written, once the entries are linked.
    pub fn rows<'a>(&'a self, entries: &[&'a Entry]) -> [RowsToInsert<'a>; 3] {
        const COLUMNS: [&str; 6] = ["organization_id", "sequence", "hash", "time", "seal", "configuration_version"];
        static HEADS: Insert = Insert::new("audit_heads", &COLUMNS, || {
            let changes: Vec<_> =
                COLUMNS.iter().skip(1).map(|column| format!("{column} = excluded.{column}")).collect();
            format!("ON CONFLICT (organization_id) DO UPDATE SET {}", changes.join(", "))
        });
        let heads = self.locked.values().map(|Chain(head)| {
            let (hash, seal, version) = (Cell::Bytes(&head.hash), Cell::Bytes(&head.seal), head.configuration_version);
            [Cell::from(&head.organization_id.0), head.sequence.into(), hash, head.time.0.into(), seal, version.into()]
        });
        let all: Vec<_> = self.alarms.iter().chain(entries.iter().copied()).collect();
        [Entry::rows(&all), crate::costs::roll_up(entries), HEADS.rows(heads)]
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
