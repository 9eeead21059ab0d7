//! What a tool's next call is likely to cost. A tool that reports its usage tells that only afterwards, so a
//! budget reserves what its last call cost, and under a budget its first call goes alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Money;

#[derive(Default)]
pub struct Forecast {
    is_known: AtomicBool,
    /// Beyond the price of a call.
    cost: AtomicI64,
    going_first: Arc<Mutex<()>>,
}

/// While a call has this, others that have a budget wait to learn what it cost.
pub type FirstCall = OwnedMutexGuard<()>;

impl Forecast {
    pub fn is_known(&self) -> bool {
        self.is_known.load(Ordering::Acquire)
    }

    pub fn cost(&self) -> Money {
        Money(self.cost.load(Ordering::Relaxed))
    }

    /// From a result, which may have reported no usage.
    pub fn learn(&self, reported: Option<Money>) {
        reported.iter().for_each(|cost| self.cost.store(cost.0, Ordering::Relaxed));
        self.is_known.store(true, Ordering::Release);
    }

    /// `None` if a call that went before has told.
    pub async fn take_turn(&self) -> Option<FirstCall> {
        Some(self.going_first.clone().lock_owned().await).filter(|_| !self.is_known())
    }
}
