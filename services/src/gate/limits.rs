//! Each caller's rate and concurrency, counted in memory. The rate also counts what other replicas have recorded.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use uuid::Uuid;

use super::{Refusal, RefusalCode};
use crate::Gatehouse;
use crate::audit::Entry;

/// One more than a minute has, so that no sixty seconds ever hold more calls than the limit.
const WINDOW_SECONDS: u64 = 61;
const FOLD_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Limits {
    pub calls_per_minute: u32,
    pub concurrent_calls: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { calls_per_minute: 600, concurrent_calls: 64 }
    }
}

pub struct Meters {
    epoch: Instant,
    by_caller: Mutex<HashMap<Uuid, Arc<Mutex<Meter>>>>,
}

#[derive(Default)]
struct Meter {
    calls: Window,
    /// Counted apart, so that denials use up no calls and still cannot flood the log.
    denials: Window,
    running: u32,
    /// `Some` during a second in which a refusal for a limit is already on the record.
    folding: Option<Folded>,
}

/// The refusals that wait to be recorded as one.
#[derive(Default)]
struct Folded {
    count: u64,
    last: Option<Entry>,
}

/// A place among the caller's concurrent calls.
pub struct Slot(Arc<Mutex<Meter>>);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.lock().running -= 1;
    }
}

impl Default for Meters {
    fn default() -> Self {
        Self { epoch: Instant::now(), by_caller: Mutex::default() }
    }
}

impl Meters {
    fn of(&self, caller: Uuid) -> Arc<Mutex<Meter>> {
        self.by_caller.lock().entry(caller).or_default().clone()
    }

    /// Begins a whole window late, so that no call which still counts lies before zero.
    fn second(&self) -> u64 {
        self.epoch.elapsed().as_secs() + WINDOW_SECONDS
    }

    pub fn count_calls_elsewhere(&self, caller: Uuid, seconds_ago: u64, calls: u32) {
        let (meter, now) = (self.of(caller), self.second());
        let window = &mut meter.lock().calls;
        window.slide_to(now);
        window.add(now.saturating_sub(seconds_ago), calls);
    }

    pub fn forget(&self, caller: Uuid) {
        self.by_caller.lock().remove(&caller);
    }

    pub fn take_slot(&self, caller: Uuid, limits: Limits) -> Result<Slot, Refusal> {
        let shared = self.of(caller);
        let mut meter = shared.lock();
        if meter.running >= limits.concurrent_calls {
            let message = format!(
                "The limit of {} calls at once is reached. Wait for one to finish, then call again.",
                limits.concurrent_calls
            );
            return Err(Refusal { retry_after_seconds: Some(1), ..Refusal::new(RefusalCode::TooManyCalls, message) });
        }
        meter.running += 1;
        drop(meter);
        Ok(Slot(shared))
    }

    pub fn count_call(&self, caller: Uuid, limits: Limits) -> Result<(), Refusal> {
        self.of(caller).lock().calls.count(self.second(), limits.calls_per_minute, "calls")
    }

    pub fn count_denial(&self, caller: Uuid, limits: Limits) -> Result<(), Refusal> {
        let limit = limits.calls_per_minute.max(Limits::default().calls_per_minute);
        self.of(caller).lock().denials.count(self.second(), limit, "refused calls")
    }
}

impl Gatehouse {
    /// The first refusal for a limit is recorded at once, and those that follow as one counted entry a second.
    pub(super) fn record_folded(&self, caller: Uuid, entry: Entry) {
        let meter = self.meters.of(caller);
        match &mut meter.lock().folding {
            Some(folded) => return *folded = Folded { count: folded.count + 1, last: Some(entry) },
            idle => *idle = Some(Folded::default()),
        }
        self.audit.record_soon(entry.counted(1));
        let Some(house) = self.me.upgrade() else { return };
        self.background.spawn(async move {
            loop {
                house.stopping.run_until_cancelled(tokio::time::sleep(FOLD_PERIOD)).await;
                let folding = &mut meter.lock().folding;
                let Some(Folded { count, last: Some(last) }) = folding.take() else { return };
                *folding = Some(Folded::default());
                house.audit.record_soon(last.counted(count));
            }
        });
    }
}

/// How many events each recent second had.
#[derive(Default)]
struct Window {
    seconds: VecDeque<(u64, u32)>,
    total: u32,
}

impl Window {
    fn count(&mut self, now: u64, limit: u32, what: &str) -> Result<(), Refusal> {
        self.slide_to(now);
        if self.total >= limit {
            let wait = self.seconds.front().map_or(1, |(second, _)| second + WINDOW_SECONDS - now);
            let message = format!("The limit of {limit} {what} a minute is reached. Call again in {wait} s.");
            return Err(Refusal { retry_after_seconds: Some(wait), ..Refusal::new(RefusalCode::RateLimited, message) });
        }
        self.add(now, 1);
        Ok(())
    }

    fn slide_to(&mut self, now: u64) {
        while let Some((_, count)) = self.seconds.pop_front_if(|(second, _)| *second + WINDOW_SECONDS <= now) {
            self.total -= count;
        }
    }

    fn add(&mut self, at: u64, events: u32) {
        let place = self.seconds.partition_point(|(second, _)| *second < at);
        match self.seconds.get_mut(place) {
            Some((second, count)) if *second == at => *count += events,
            _ => self.seconds.insert(place, (at, events)),
        }
        self.total += events;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_slides() {
        let mut window = Window::default();
        let waits = [0, 30, 30, 59, 60, 61, 62, 91]
            .map(|now| window.count(now, 3, "calls").err().and_then(|refusal| refusal.retry_after_seconds));
        assert_eq!(waits, [None, None, None, Some(2), Some(1), None, Some(29), None]);
    }
}
