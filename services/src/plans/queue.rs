//! The queue of runs is the table itself. A process claims a run for as long as it has work to do on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sea_orm::{
    ColumnTrait, Condition, ConnectionTrait, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect,
    QueryTrait, Set,
};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::PlanStatus;
use super::engine::Engine;
use crate::approvals::ApprovalStatus;
use crate::audit::Payload;
use crate::database::rows::approval;
use crate::database::rows::plan_run::{ActiveModel, Column, Entity};
use crate::database::{PATIENCE, within};
use crate::ids::{OrganizationId, RunId};
use crate::room::Room;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

/// Of which one organization gets half at most.
const MAX_RUNNING: usize = 64;
const MAX_QUEUED: u64 = 1000;
/// For what other replicas queue or approve, and for the clock.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A scheduled run is still started this late, so that a restart does not cost a daily plan its day.
const CATCH_UP: Duration = Duration::from_secs(3600);

pub struct Workers {
    pub(crate) wake: Notify,
    running: Mutex<HashMap<RunId, CancellationToken>>,
    room: Room,
}

impl Default for Workers {
    fn default() -> Self {
        Self { wake: Notify::new(), running: Mutex::default(), room: Room::new(MAX_RUNNING) }
    }
}

impl Workers {
    pub(super) fn stop(&self, run: RunId) {
        self.running.lock().get(&run).inspect(|running| running.cancel());
    }
}

impl Gatehouse {
    /// Ticks from before `restored_at` may have run in the history that the backup lacks.
    pub(crate) async fn work_on_plans(self: Arc<Self>, restored_at: Time) {
        let mut looked_at = Time::now().before(CATCH_UP).max(restored_at);
        while self
            .draining
            .run_until_cancelled(tokio::time::timeout(LOOK_EVERY, self.workers.wake.notified()))
            .await
            .is_some()
        {
            if self.snapshots.all().iter().all(|snapshot| snapshot.plans.is_empty()) {
                looked_at = Time::now();
                continue;
            }
            let now = Time::now();
            match within(PATIENCE, self.start_scheduled_runs(looked_at, now)).await {
                Ok(()) => looked_at = now,
                Err(error) => error.log_cause(),
            }
            within(PATIENCE, self.claim_runs()).await.unwrap_or_else(|error| error.log_cause());
        }
    }

    async fn claim_runs(self: &Arc<Self>) -> Result<()> {
        let (ours, instance_id): (Vec<RunId>, _) =
            (self.workers.running.lock().keys().copied().collect(), self.audit.instance_id);
        let undecided = approval::Entity::find()
            .filter(approval::Column::Status.eq(ApprovalStatus::Pending))
            .select_only()
            .column(approval::Column::Id);
        let decided = Condition::all()
            .add(Column::Status.eq(PlanStatus::AwaitingApproval))
            .add(Column::WaitingOn.not_in_subquery(undecided.into_query()));
        // One of ours that no task has was interrupted.
        let dropped =
            Condition::all().add(Column::Status.eq(PlanStatus::Running)).add(Column::InstanceId.eq(instance_id));
        let is_ready = Condition::any().add(Column::Status.eq(PlanStatus::Queued)).add(decided).add(dropped);
        let ready = Entity::find()
            .filter(is_ready.clone())
            .filter(Column::Id.is_not_in(ours))
            .order_by_asc(Column::Id)
            .select_only()
            .columns([Column::Id, Column::OrganizationId]);
        let (mut busy, mut after) = (Vec::new(), RunId(uuid::Uuid::nil()));
        while self.workers.room.free() > 0 {
            let next =
                ready.clone().filter(Column::Id.gt(after)).filter(Column::OrganizationId.is_not_in(busy.clone()));
            let next = next.into_tuple::<(RunId, OrganizationId)>().one(&self.database.reader).await?;
            let Some((id, organization)) = next else { break };
            after = id;
            let Some(share) = self.workers.room.take(organization.0, 1) else {
                busy.push(organization);
                continue;
            };
            let claimed = ActiveModel {
                status: Set(PlanStatus::Running),
                instance_id: Set(Some(instance_id)),
                ..Default::default()
            };
            let claim = Entity::update_many().set(claimed).filter(Column::Id.eq(id)).filter(is_ready.clone());
            let Some(row) = claim.exec_with_returning(&self.database.writer).await?.pop() else { continue };
            let (house, cancel) = (self.clone(), CancellationToken::new());
            self.workers.running.lock().insert(id, cancel.clone());
            self.calls.spawn(async move {
                let ran = async { within(PATIENCE, Engine::take_up(house.clone(), row, cancel)).await?.run().await };
                if let Err(error) = Box::pin(ran).await {
                    error.log_cause();
                    house.draining.run_until_cancelled(tokio::time::sleep(LOOK_EVERY)).await;
                }
                house.workers.running.lock().remove(&id);
                house.meters.forget(id.0);
                drop(share);
                house.workers.wake.notify_one();
            });
        }
        Ok(())
    }

    pub(super) async fn require_room_in_queue(&self, organization: OrganizationId) -> Result<()> {
        let queued = Entity::find().filter(Column::Status.eq(PlanStatus::Queued));
        if queued.filter(Column::OrganizationId.eq(organization)).count(&self.database.reader).await? < MAX_QUEUED {
            return Ok(());
        }
        Err(Error::Throttled { message: format!("the organization has {MAX_QUEUED} runs in its queue"), seconds: 10 })
    }

    /// For a restored backup: each of them may have gone on since.
    pub(crate) async fn cancel_open_runs(&self, reason: &str) -> Result<()> {
        let open = Entity::find().filter(Column::Status.is_in(PlanStatus::OPEN));
        let open = open.select_only().columns([Column::OrganizationId, Column::Id]).into_tuple();
        for (organization, id) in open.all(&self.database.reader).await? {
            let (row, snapshot) = (self.run_row(organization, id).await?, self.fresh_snapshot(organization).await?);
            self.cancel_run(&row, &snapshot, "system", Payload::new().with("reason", &reason)).await?;
        }
        Ok(())
    }

    /// Queues again the runs of a process that has ended.
    pub(crate) async fn requeue_runs(database: &impl ConnectionTrait, instance_id: i64) -> Result<(), Error> {
        let queued = Entity::update_many().set(ActiveModel {
            status: Set(PlanStatus::Queued),
            instance_id: Set(None),
            ..Default::default()
        });
        queued
            .filter(Column::Status.eq(PlanStatus::Running))
            .filter(Column::InstanceId.eq(instance_id))
            .exec(database)
            .await?;
        Ok(())
    }
}
