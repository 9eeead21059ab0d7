//! The queue of runs is the table itself. A process claims a run for as long as it has work to do on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sea_orm::{
    ColumnTrait, Condition, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Set,
};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::PlanStatus;
use super::engine::Engine;
use crate::approvals::ApprovalStatus;
use crate::database::rows::approval;
use crate::database::rows::plan_run::{ActiveModel, Column, Entity};
use crate::ids::RunId;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

const MAX_RUNNING: usize = 32;
/// For what other replicas queue or approve, and for the clock.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A scheduled run is still started this late, so that a restart does not cost a daily plan its day.
const CATCH_UP: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Workers {
    pub(crate) wake: Notify,
    running: Mutex<HashMap<RunId, CancellationToken>>,
}

impl Workers {
    pub(super) fn stop(&self, run: RunId) {
        self.running.lock().get(&run).inspect(|running| running.cancel());
    }
}

impl Gatehouse {
    pub(crate) async fn work_on_plans(self: Arc<Self>) {
        let mut looked_at = Time::now().before(CATCH_UP);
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
            match self.start_scheduled_runs(looked_at, now).await {
                Ok(()) => looked_at = now,
                Err(error) => error.log_cause(),
            }
            self.claim_runs().await.unwrap_or_else(|error| error.log_cause());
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
            .filter(Column::Id.is_not_in(ours.clone()))
            .select_only()
            .column(Column::Id);
        let room = MAX_RUNNING.saturating_sub(ours.len()) as u64;
        for id in ready.order_by_asc(Column::Id).limit(room).into_tuple::<RunId>().all(&self.database.reader).await? {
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
                let ran = async { Engine::take_up(house.clone(), row, cancel).await?.run().await };
                if let Err(error) = Box::pin(ran).await {
                    error.log_cause();
                    house.draining.run_until_cancelled(tokio::time::sleep(LOOK_EVERY)).await;
                }
                house.workers.running.lock().remove(&id);
                house.meters.forget(id.0);
                house.workers.wake.notify_one();
            });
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
