//! What a running Gatehouse does by the clock. Each kind of chore has a task of its own, so that none delays the lease.

use std::sync::Arc;
use std::time::Duration;

use super::Gatehouse;
use crate::database::{PATIENCE, within};
use crate::{Error, Result};

/// A third of the lease, so that one late renewal does not lose it.
const TICK: Duration = Duration::from_secs(5);
const MINUTE: Duration = Duration::from_secs(60);
/// A round that is cut short goes on where it was.
const LONG_PATIENCE: Duration = Duration::from_secs(3600);
/// Filters read whatever has been written since.
const INDEX_EVERY: Duration = Duration::from_secs(1);

impl Gatehouse {
    pub(super) fn start_housekeeping(self: &Arc<Self>) {
        self.every(TICK, PATIENCE, |house| async move { house.audit.renew_lease().await });
        self.every(TICK, MINUTE, |house| async move {
            house.close_idle_sessions();
            log_failures([house.refresh_snapshots().await, house.expire_requests().await]);
            // While the database was away, nobody could renew a lease.
            if house.audit.has_worked_for_a_lease() { house.close_ended_leases().await } else { Ok(()) }
        });
        self.every(MINUTE, MINUTE, |house| async move {
            log_failures([
                house.checkpoint_active_chains().await,
                house.save_token_uses().await,
                house.forget_expired_sign_ins().await,
                house.forget_old_outcomes().await,
            ]);
            house.forget_old_exposures().await
        });
        self.every(INDEX_EVERY, LONG_PATIENCE, |house| async move { house.index_full_blocks().await });
        self.repeat([INDEX_EVERY, MINUTE], LONG_PATIENCE, |house| async move {
            log_failures([house.summarize_past_days().await]);
            house.forget_long_expired_tokens().await
        });
        if let Some(retention) = self.settings.retention {
            let expire = move |house: Arc<Self>| async move { house.expire_payloads(retention).await };
            self.repeat([Duration::ZERO, crate::audit::time_between_rounds(retention)], LONG_PATIENCE, expire);
        }
    }

    fn every<F>(self: &Arc<Self>, pause: Duration, patience: Duration, chore: fn(Arc<Self>) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.repeat([pause; 2], patience, chore);
    }

    fn repeat<F: Future<Output = Result<()>> + Send>(
        self: &Arc<Self>,
        [first_pause, pause]: [Duration; 2],
        patience: Duration,
        chore: impl Fn(Arc<Self>) -> F + Send + 'static,
    ) {
        let house = self.clone();
        self.background.spawn(self.stopping.clone().run_until_cancelled_owned(async move {
            tokio::time::sleep(first_pause).await;
            loop {
                log_failures([within(patience, chore(house.clone())).await]);
                tokio::time::sleep(pause).await;
            }
        }));
    }
}

fn log_failures<const N: usize>(results: [Result<()>; N]) {
    results.iter().filter_map(|result| result.as_ref().err()).for_each(Error::log_cause);
}
