//! The one task that writes calls down. It commits in groups: whatever queued during the last sync goes
//! into the next transaction.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sea_orm::{ConnectionTrait, DatabaseTransaction, DbBackend, DbErr, EntityTrait, Statement, TransactionTrait};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout, timeout_at};

use super::chain::Chains;
use super::lease::{LEASE, Lease};
use super::neighbours::{CallsElsewhere, Growth, Neighbours};
use super::{Chain, Entry, Payload, action, entry};
use crate::approvals::Abandoned;
use crate::database::{Database, PATIENCE, WritingTurn, within};
use crate::ids::OrganizationId;
use crate::secrets::SigningKeys;
use crate::telemetry::Metrics;
use crate::{Error, Result};

const MAX_GROUP: usize = 1024;
/// How long an outcome waits for a call's commit to ride, before it gets a sync of its own.
const OUTCOME_PATIENCE: Duration = Duration::from_millis(5);
const PATIENCE_AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recorded {
    /// Committed and synced.
    Durably,
    /// Not written: what the decision rested on has changed, and it must be made again.
    Stale,
}

/// A change that commits with an entry, under its chain's lock. It may be tried more than once.
#[async_trait::async_trait]
pub trait Companion: Send + Sync {
    /// If it is one statement, which holds if it changes a row. SQLite commits these faster.
    fn statement(&self, _: DbBackend) -> Option<Statement> {
        None
    }

    /// What takes it back, for a call that was recorded and then not sent.
    fn undoing(&self) -> Option<Arc<dyn Companion>> {
        None
    }

    /// `false` writes nothing, and makes the entry stale.
    async fn write(&self, transaction: &DatabaseTransaction) -> Result<bool> {
        let statement = self.statement(transaction.get_database_backend());
        let statement = statement.ok_or_else(|| Error::internal("a companion has nothing to write"))?;
        Ok(transaction.execute_raw(statement).await?.rows_affected() > 0)
    }
}

#[derive(Default)]
struct Job {
    entry: Option<Entry>,
    /// The version of the configuration that the entry's decision rests on.
    decided_at: Option<i64>,
    companions: Vec<Arc<dyn Companion>>,
    /// It tells of what has happened, so if its group fails it is tried again until it is written.
    is_fact: bool,
    is_stale: bool,
    /// Its commit was asked for and not confirmed, so it may be in the chain or not.
    is_in_doubt: bool,
    renews_lease: bool,
    waiter: Option<oneshot::Sender<Result<Recorded>>>,
}

#[derive(Default)]
struct Health {
    is_failing: bool,
    is_hung: bool,
    failed_at: Option<Instant>,
}

/// The queue has no bound of its own: each job belongs to a request in progress or to a call that was admitted.
pub struct AuditWriter {
    queue: mpsc::UnboundedSender<Box<Job>>,
    health: Arc<Mutex<Health>>,
    pub instance_id: i64,
}

impl AuditWriter {
    pub async fn start(
        database: Database,
        keys: Arc<SigningKeys>,
        metrics: Arc<Metrics>,
        calls_elsewhere: CallsElsewhere,
    ) -> Result<Self> {
        let mut lease = Lease::new();
        lease.renew(&database).await?;
        let ((queue, jobs), health) = (mpsc::unbounded_channel(), Arc::<Mutex<Health>>::default());
        let writer = Self { queue, health: health.clone(), instance_id: lease.instance_id };
        let neighbours = Neighbours::new(lease.instance_id, calls_elsewhere);
        tokio::spawn(Task { database, keys, lease, neighbours, metrics, health }.run(jobs));
        Ok(writer)
    }

    /// Whether its last write failed. The lease's renewal is one, so this mends without calls.
    pub fn is_failing(&self) -> bool {
        self.health.lock().is_failing
    }

    pub fn has_worked_for_a_lease(&self) -> bool {
        self.health.lock().failed_at.is_none_or(|failed_at| failed_at.elapsed() > LEASE)
    }

    /// Returns once the entry is on disk, unless the configuration is no longer at `decided_at`.
    pub async fn record(
        &self,
        entry: Entry,
        decided_at: Option<i64>,
        companions: Vec<Arc<dyn Companion>>,
    ) -> Result<Recorded> {
        self.wait_for(Job { entry: Some(entry), decided_at, companions, ..Job::default() }).await
    }

    pub async fn record_outcome(&self, entry: Entry, companions: Vec<Arc<dyn Companion>>) -> Result<Recorded> {
        self.wait_for(Job { entry: Some(entry), companions, is_fact: true, ..Job::default() }).await
    }

    /// Queues an outcome for the next group.
    pub fn record_soon(&self, entry: Entry) {
        _ = self.queue.send(Box::new(Job { entry: Some(entry), is_fact: true, ..Job::default() }));
    }

    /// Waits until all that is queued is written.
    pub async fn flush(&self) -> Result<()> {
        self.wait_for(Job::default()).await.map(drop)
    }

    /// For readers, who would rather see what is written than nothing while the disk is full.
    pub async fn catch_up(&self) {
        _ = self.flush().await;
    }

    pub async fn renew_lease(&self) -> Result<()> {
        self.wait_for(Job { renews_lease: true, ..Job::default() }).await.map(drop)
    }

    async fn wait_for(&self, job: Job) -> Result<Recorded> {
        if self.health.lock().is_hung {
            if job.is_fact {
                _ = self.queue.send(Box::new(job));
            }
            return Err(hung());
        }
        let (waiter, recorded) = oneshot::channel();
        _ = self.queue.send(Box::new(Job { waiter: Some(waiter), ..job }));
        recorded.await.map_err(Error::internal)?
    }
}

struct Task {
    database: Database,
    keys: Arc<SigningKeys>,
    lease: Lease,
    neighbours: Neighbours,
    metrics: Arc<Metrics>,
    health: Arc<Mutex<Health>>,
}

#[expect(clippy::vec_box, reason = "jobs arrive boxed, and are large to move")]
impl Task {
    async fn run(mut self, mut jobs: mpsc::UnboundedReceiver<Box<Job>>) {
        let mut group = Vec::new();
        loop {
            let patience = if group.is_empty() { OUTCOME_PATIENCE } else { PATIENCE_AFTER_FAILURE };
            if group.is_empty() && jobs.recv_many(&mut group, MAX_GROUP).await == 0 {
                return;
            }
            let deadline = Instant::now() + patience;
            while group.iter().all(|job| job.waiter.is_none()) {
                match timeout_at(deadline, jobs.recv_many(&mut group, MAX_GROUP)).await {
                    Ok(0) => return,
                    Ok(_) => {}
                    Err(_) => break,
                }
            }
            let written = self.write(&mut group, &mut jobs).await;
            if let Err(error) = &written {
                self.note_failure(error);
            }
            group.retain_mut(|job| {
                let recorded = if job.is_stale { Recorded::Stale } else { Recorded::Durably };
                _ = job.waiter.take().map(|waiter| waiter.send(written.clone().map(|()| recorded)));
                (job.is_fact || job.is_in_doubt) && written.is_err()
            });
        }
    }

    fn note_failure(&self, error: &Error) {
        error.log_cause();
        self.metrics.failed_commits.inc();
        *self.health.lock() = Health { is_failing: true, is_hung: false, failed_at: Some(Instant::now()) };
    }

    async fn write(&mut self, group: &mut Vec<Box<Job>>, jobs: &mut mpsc::UnboundedReceiver<Box<Job>>) -> Result<()> {
        if group.iter().any(|job| job.is_in_doubt) {
            within(PATIENCE, self.settle_doubt(group)).await?;
        }
        let mut grown = Vec::new();
        if group.iter().any(|job| job.entry.is_some()) {
            let began = Instant::now();
            let statements = if self.database.is_sqlite() { statements_of(group) } else { None };
            let direct = if statements.is_some() { self.database.turn_to_write_directly().await? } else { None };
            grown = match direct.zip(statements) {
                Some((direct, statements)) => self.commit_directly(direct, group, statements).await?,
                None => within(PATIENCE, self.commit(group, jobs)).await?,
            };
            for job in group.iter_mut().filter(|job| job.is_in_doubt) {
                job.is_in_doubt = false;
                job.entry.iter().for_each(|entry| self.lease.track(entry));
            }
            self.metrics.commits.observe(began.elapsed().as_secs_f64());
            self.health.lock().is_failing = false;
        }
        // A failure from here on must not undo the good news for the entries above.
        if !self.database.is_sqlite() {
            within(PATIENCE, self.neighbours.catch_up(&self.database, grown)).await.unwrap_or_else(|it| it.log_cause());
        }
        if group.iter().any(|job| job.renews_lease) {
            match within(PATIENCE, self.lease.renew(&self.database)).await {
                Ok(()) => self.health.lock().is_failing = false,
                Err(error) => self.note_failure(&error),
            }
        }
        Ok(())
    }

    async fn commit(
        &self,
        group: &mut Vec<Box<Job>>,
        jobs: &mut mpsc::UnboundedReceiver<Box<Job>>,
    ) -> Result<Vec<Growth>> {
        let transaction = self.database.begin_write().await?;
        // More came while the transaction began, and one sync serves them all.
        group.extend(std::iter::from_fn(|| jobs.try_recv().ok()).take(MAX_GROUP));
        let mut chains = Chains::lock(&transaction, organizations_of(group)).await?;
        mark_stale(group, &chains);
        for job in group.iter_mut().filter(|job| !job.is_stale && !job.companions.is_empty()) {
            job.is_stale = !accompany(&transaction, &job.companions, job.is_fact).await?;
        }
        for entry in entries_to_write(group) {
            entry.already_charged = self.lease.already_charged(&transaction, entry).await?;
        }
        let (entries, grown) = chains.link(&self.keys, entries_to_write(group));
        for rows in chains.rows(&entries) {
            rows.write(&transaction).await?;
        }
        mark_in_doubt(group);
        transaction.commit().await.map(|()| grown).map_err(Into::into)
    }

    /// The same for a group with no companions but `statements`, in one trip to another thread.
    async fn commit_directly(
        &self,
        direct: WritingTurn,
        group: &mut Vec<Box<Job>>,
        statements: Vec<Option<Statement>>,
    ) -> Result<Vec<Growth>> {
        let (keys, mut lent) = (self.keys.clone(), std::mem::take(group));
        let commit = move || {
            let grown = direct.write(|transaction| {
                let mut chains = Chains::lock_directly(&transaction, organizations_of(&lent))?;
                mark_stale(&mut lent, &chains);
                for (job, statement) in lent.iter_mut().zip(statements).filter(|(job, _)| !job.is_stale) {
                    let Some(statement) = statement else { continue };
                    job.is_stale = transaction.execute(&statement)? == 0 && !job.is_fact;
                }
                let (entries, grown) = chains.link(&keys, entries_to_write(&mut lent));
                chains.rows(&entries).iter().try_for_each(|rows| rows.write_directly(&transaction))?;
                mark_in_doubt(&mut lent);
                transaction.commit().map(|()| grown)
            });
            (lent, grown)
        };
        let mut committing = spawn_blocking(commit);
        let done = match timeout(PATIENCE, &mut committing).await {
            Ok(done) => done,
            // The thread cannot be stopped, so its calls wait for its word. Those that come now are refused.
            Err(_) => {
                self.note_failure(&hung());
                self.health.lock().is_hung = true;
                let done = committing.await;
                self.health.lock().is_hung = false;
                done
            }
        };
        let grown;
        (*group, grown) = done.map_err(Error::internal)?;
        grown
    }

    /// If the unconfirmed commit went through, its facts must not be written twice, and its calls, which were
    /// refused, need an outcome.
    async fn settle_doubt(&mut self, group: &mut Vec<Box<Job>>) -> Result<()> {
        let Some(witness) = group.iter().find(|job| job.is_in_doubt).and_then(|job| job.entry.as_ref()) else {
            return Ok(());
        };
        let transaction = self.database.begin_write().await?;
        // Waits for that commit, if it is still under way.
        Chain::lock(&transaction, witness.organization_id).await?;
        let stored = entry::Entity::find_by_id((witness.organization_id, witness.sequence)).one(&transaction).await?;
        let went_through = stored.is_some_and(|stored| stored.hash == witness.hash);
        transaction.rollback().await?;
        group.retain_mut(|job| {
            let (true, Some(entry)) = (std::mem::take(&mut job.is_in_doubt), &job.entry) else { return true };
            if !went_through {
                return job.is_fact;
            }
            self.lease.track(entry);
            let Some(run) = entry.run_id.filter(|_| entry.instance_id.is_some()) else { return false };
            let reason = "The database did not confirm the call's entry, so the call was not sent.";
            let payload = Payload::new().with("code", &"audit_unavailable").with("reason", &reason);
            let entry = Some(entry.header().followed_by(action::RUN_FAILED, payload));
            let undoings = job.companions.iter().filter_map(|companion| companion.undoing());
            let companions = undoings.chain([Arc::new(Abandoned(run)) as _]).collect();
            **job = Job { entry, companions, is_fact: true, ..Job::default() };
            true
        });
        Ok(())
    }
}

fn hung() -> Error {
    DbErr::Custom("the disk does not answer".into()).into()
}

/// Each job's companion, unless some job has several, or one that is more than a statement.
fn statements_of(group: &[Box<Job>]) -> Option<Vec<Option<Statement>>> {
    let statement = |companions: &[Arc<dyn Companion>]| match companions {
        [] => Some(None),
        [only] => only.statement(DbBackend::Sqlite).map(Some),
        _ => None,
    };
    group.iter().map(|job| statement(&job.companions)).collect()
}

fn organizations_of(group: &[Box<Job>]) -> BTreeSet<OrganizationId> {
    group.iter().flat_map(|job| &job.entry).map(|entry| entry.organization_id).collect()
}

fn mark_stale(group: &mut [Box<Job>], chains: &Chains) {
    for job in group {
        let version = job.entry.as_ref().and_then(|entry| chains.configuration_version(entry.organization_id));
        job.is_stale = job.decided_at.is_some() && job.decided_at != version;
    }
}

fn entries_to_write(group: &mut [Box<Job>]) -> Vec<&mut Entry> {
    group.iter_mut().filter(|job| !job.is_stale).filter_map(|job| job.entry.as_mut()).collect()
}

fn mark_in_doubt(group: &mut [Box<Job>]) {
    group.iter_mut().for_each(|job| job.is_in_doubt = job.entry.is_some() && !job.is_stale);
}

/// Whether the entry may be written. A decision's companions hold all together or not at all.
async fn accompany(
    transaction: &DatabaseTransaction,
    companions: &[Arc<dyn Companion>],
    is_fact: bool,
) -> Result<bool> {
    let savepoint = if companions.len() > 1 && !is_fact { Some(transaction.begin().await?) } else { None };
    let mut holds = true;
    for companion in companions {
        holds = holds && (companion.write(savepoint.as_ref().unwrap_or(transaction)).await? || is_fact);
    }
    match savepoint {
        Some(savepoint) if holds => savepoint.commit().await?,
        Some(savepoint) => savepoint.rollback().await?,
        None => {}
    }
    Ok(holds)
}
