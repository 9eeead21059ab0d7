//! A running call belongs to its process's lease. Once a lease has ended, the calls that it left without
//! an outcome are recorded as "outcome unknown".

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use sea_orm::sea_query::OnConflict;
use sea_orm::{ColumnTrait, DatabaseTransaction, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect};

use super::{Chain, Entry, Payload, action, entry};
use crate::costs::{Money, Spend};
use crate::database::rows::{audit_head, instance};
use crate::database::{AsJson, Database};
use crate::ids::{OrganizationId, RunId};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Gatehouse, Result};

pub const LEASE: Duration = Duration::from_secs(15);
/// By how much another replica's clock may be ahead.
const CLOCK_SKEW: Duration = Duration::from_secs(5);

pub struct Lease {
    pub instance_id: i64,
    ends_at: Time,
    open: HashMap<RunId, OpenCall>,
}

/// A call that awaits its outcome.
struct OpenCall {
    organization: OrganizationId,
    sequence: i64,
    has_outlived_a_lease: bool,
}

impl Lease {
    pub fn new() -> Self {
        Self { instance_id: rand::random::<i32>().into(), ends_at: Time::default(), open: HashMap::new() }
    }

    pub fn track(&mut self, written: &Entry) {
        match (written.run_id, written.instance_id) {
            (Some(run), Some(_)) => {
                let (organization, sequence) = (written.organization_id, written.sequence);
                self.open.insert(run, OpenCall { organization, sequence, has_outlived_a_lease: false });
            }
            (Some(run), None) if action::OUTCOMES.contains(&written.action.as_str()) => _ = self.open.remove(&run),
            _ => {}
        }
    }

    /// While this process was cut off, another may have given up on the call whose outcome this is. Asked under the
    /// chain's lock, so that the call counts once.
    pub async fn already_charged(
        &self,
        transaction: &DatabaseTransaction,
        outcome: &Entry,
    ) -> Result<Option<(Time, Money)>> {
        let is_in_doubt = |run: &RunId| {
            self.open.get(run).is_some_and(|call| call.has_outlived_a_lease || self.may_have_ended())
                && action::OUTCOMES.contains(&outcome.action.as_str())
        };
        let Some(run) = outcome.run_id.filter(is_in_doubt) else { return Ok(None) };
        let unknown = entry::Entity::find()
            .filter(entry::Column::RunId.eq(run))
            .filter(entry::Column::Action.eq(action::RUN_UNKNOWN));
        let price = |unknown: &Entry| unknown.payload_field::<Spend>("usage").unwrap_or_default().call_cost;
        Ok(unknown.one(transaction).await?.map(|unknown| (unknown.time, price(&unknown))))
    }

    fn may_have_ended(&self) -> bool {
        Time::now().after(CLOCK_SKEW) > self.ends_at
    }

    /// Also notes up to where each chain holds no open call of ours, which bounds the search after a crash.
    pub async fn renew(&mut self, database: &Database) -> Result<()> {
        let heads = audit_head::Entity::find().all(&database.writer).await?;
        let mut settled: HashMap<_, _> = heads.iter().map(|head| (head.organization_id, head.sequence)).collect();
        for OpenCall { organization, sequence, .. } in self.open.values() {
            settled.entry(*organization).and_modify(|mark| *mark = (*mark).min(sequence - 1));
        }
        let lease_ends_at = Time::now().after(LEASE);
        let row = instance::Model { id: self.instance_id, lease_ends_at, settled: AsJson(settled) };
        let renewed = [instance::Column::LeaseEndsAt, instance::Column::Settled];
        instance::Entity::insert(row.into_active_model())
            .on_conflict(OnConflict::column(instance::Column::Id).update_columns(renewed).to_owned())
            .exec_without_returning(&database.writer)
            .await?;
        if self.may_have_ended() {
            self.open.values_mut().for_each(|call| call.has_outlived_a_lease = true);
        }
        self.ends_at = lease_ends_at;
        Ok(())
    }
}

impl Gatehouse {
    pub(crate) async fn close_ended_leases(&self) -> Result<()> {
        let others = instance::Entity::find().filter(instance::Column::Id.ne(self.audit.instance_id));
        for other in others.all(&self.database.reader).await? {
            if self.may_close(&other) {
                self.close_lease(other.id).await?;
            }
        }
        Ok(())
    }

    /// One process at a time opens a SQLite folder, so any other is gone.
    fn may_close(&self, lease: &instance::Model) -> bool {
        lease.id == self.audit.instance_id || self.database.is_sqlite() || lease.lease_ends_at < Time::now()
    }

    pub(crate) async fn close_lease(&self, instance_id: i64) -> Result<()> {
        let transaction = self.database.begin_write().await?;
        let lease = instance::Entity::find_by_id(instance_id).lock_exclusive().one(&transaction).await?;
        // It may have been renewed since it was found.
        let Some(ended) = lease.filter(|lease| self.may_close(lease)) else { return Ok(()) };
        for head in
            audit_head::Entity::find().order_by_asc(audit_head::Column::OrganizationId).all(&transaction).await?
        {
            let settled = ended.settled.get(&head.organization_id).copied().unwrap_or(0);
            if head.sequence == settled {
                continue;
            }
            let chain = Chain::lock(&transaction, head.organization_id).await?;
            let mut outcomes = Vec::new();
            let snapshot = self.snapshots.get(head.organization_id);
            for start in open_calls(&transaction, head.organization_id, instance_id, settled).await? {
                outcomes.push(unknown_outcome(snapshot.as_deref(), &start));
            }
            if let Some(chain) = chain.filter(|_| !outcomes.is_empty()) {
                chain.append(&transaction, &self.keys, outcomes.iter_mut().collect()).await?;
            }
        }
        Self::abandon_requests(&transaction, instance_id).await?;
        Self::requeue_runs(&transaction, instance_id).await?;
        instance::Entity::delete_by_id(instance_id).exec(&transaction).await?;
        Ok(transaction.commit().await?)
    }
}

/// The call may have run, so it is charged its price. Budgets have had that since its decision.
fn unknown_outcome(snapshot: Option<&Snapshot>, start: &Entry) -> Entry {
    let reason = "outcome unknown: Gatehouse stopped while the call was running, and will not send it again";
    let price = snapshot.map(|snapshot| snapshot.price_of_call(&start.target, start.time));
    let spend = price.filter(|price| *price > Money::ZERO).map(|call_cost| Spend { call_cost, ..Spend::default() });
    let payload = spend.iter().fold(Payload::new().with("reason", &reason), |it, spend| it.with("usage", spend));
    Entry { spend: spend.map(Box::new), ..start.header().followed_by(action::RUN_UNKNOWN, payload) }
}

/// The entries that sent them.
async fn open_calls(
    transaction: &DatabaseTransaction,
    organization: OrganizationId,
    instance_id: i64,
    settled: i64,
) -> Result<Vec<Entry>> {
    let tail = || {
        entry::Entity::find()
            .filter(entry::Column::OrganizationId.eq(organization))
            .filter(entry::Column::Sequence.gt(settled))
    };
    let runs = || tail().select_only().column(entry::Column::RunId);
    let ended =
        runs().filter(entry::Column::Action.is_in(action::OUTCOMES)).into_tuple::<RunId>().all(transaction).await?;
    let ended: HashSet<_> = ended.into_iter().collect();
    let begun = runs().filter(entry::Column::InstanceId.eq(instance_id)).into_tuple::<RunId>().all(transaction).await?;
    let mut starts = Vec::new();
    for run in begun.into_iter().filter(|run| !ended.contains(run)) {
        let start = entry::Entity::find()
            .filter(entry::Column::RunId.eq(run))
            .filter(entry::Column::InstanceId.eq(instance_id));
        starts.extend(start.one(transaction).await?);
    }
    Ok(starts)
}
