//! What a running Gatehouse does by the clock. Slow chores have tasks of their own, so that none delays the lease.

use std::sync::Arc;
use std::time::Duration;

use super::Gatehouse;
use crate::Error;

/// A third of the lease, so that one late renewal does not lose it.
const TICK: Duration = Duration::from_secs(5);
const TICKS_PER_LEASE: u64 = 3;
const MINUTE: Duration = Duration::from_secs(60);

impl Gatehouse {
    pub(super) fn start_housekeeping(self: &Arc<Self>) {
        self.background.spawn(self.clone().keep_in_touch());
        self.background.spawn(self.clone().tidy_up());
        if let Some(retention) = self.settings.retention {
            let house = self.clone();
            self.background.spawn(async move { house.stopping.run_until_cancelled(house.expire(retention)).await });
        }
    }

    async fn keep_in_touch(self: Arc<Self>) {
        let mut ticks_in_touch = TICKS_PER_LEASE;
        while self.pause(TICK).await {
            let renewed = self.audit.renew_lease().await;
            ticks_in_touch = if renewed.is_ok() && !self.audit.is_failing() { ticks_in_touch + 1 } else { 0 };
            // While the database was away, nobody could renew a lease.
            let closed = if ticks_in_touch > TICKS_PER_LEASE { self.close_ended_leases().await } else { Ok(()) };
            self.close_idle_sessions();
            log_failures([closed, self.refresh_snapshots().await, self.expire_requests().await]);
        }
    }

    async fn tidy_up(self: Arc<Self>) {
        while self.pause(MINUTE).await {
            log_failures([
                self.checkpoint_active_chains().await,
                self.save_token_uses().await,
                self.forget_expired_sign_ins().await,
                self.forget_old_outcomes().await,
                self.forget_old_exposures().await,
            ]);
        }
    }

    async fn expire(&self, retention: Duration) {
        loop {
            log_failures([self.expire_payloads(retention).await]);
            tokio::time::sleep(crate::audit::time_between_rounds(retention)).await;
        }
    }

    /// Whether to go on.
    async fn pause(&self, duration: Duration) -> bool {
        self.stopping.run_until_cancelled(tokio::time::sleep(duration)).await.is_some()
    }
}

fn log_failures<const N: usize>(results: [crate::Result<()>; N]) {
    results.iter().filter_map(|result| result.as_ref().err()).for_each(Error::log_cause);
}
