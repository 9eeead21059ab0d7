//! What a running Gatehouse does by the clock.

use std::sync::Arc;
use std::time::Duration;

use super::Gatehouse;
use crate::Error;

/// A third of the lease, so that one late renewal does not lose it.
const TICK: Duration = Duration::from_secs(5);
const TICKS_PER_MINUTE: u64 = 12;

impl Gatehouse {
    pub(super) async fn keep_house(self: Arc<Self>) {
        for tick in 1.. {
            if self.stopping.run_until_cancelled(tokio::time::sleep(TICK)).await.is_none() {
                return;
            }
            let mut results = vec![
                self.audit.renew_lease().await,
                self.close_ended_leases().await,
                self.refresh_snapshots().await,
                self.expire_requests().await,
            ];
            self.close_idle_sessions();
            if tick % TICKS_PER_MINUTE == 0 {
                results.extend([
                    self.checkpoint_active_chains().await,
                    self.save_token_uses().await,
                    self.forget_expired_sign_ins().await,
                    self.forget_old_outcomes().await,
                    self.forget_old_exposures().await,
                ]);
            }
            results.iter().filter_map(|result| result.as_ref().err()).for_each(Error::log_cause);
        }
    }
}
