//! Bounds how much is in progress at once, and shares it out: nobody may hold more than is left free. So one tenant
//! gets at most half, a second half of the rest, and there is room for one that has been quiet.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use crate::access::Caller;
use crate::{Error, Gatehouse, Result};

/// A call takes one place, and one more for each such part of its message.
const BYTES_PER_PLACE: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Room(Arc<Mutex<Places>>);

struct Places {
    free: usize,
    by_tenant: HashMap<Uuid, usize>,
}

/// Gives its places back when it is dropped.
pub struct Share {
    room: Room,
    tenant: Uuid,
    places: usize,
}

impl Room {
    pub fn new(places: usize) -> Self {
        Self(Arc::new(Mutex::new(Places { free: places, by_tenant: HashMap::new() })))
    }

    pub fn take(&self, tenant: Uuid, places: usize) -> Option<Share> {
        let mut share = Share { room: self.clone(), tenant, places: 0 };
        share.grow_to(places).then_some(share)
    }

    pub fn free(&self) -> usize {
        self.0.lock().free
    }
}

impl Share {
    fn grow_to(&mut self, places: usize) -> bool {
        let more = places.saturating_sub(self.places);
        if more > 0 {
            let mut room = self.room.0.lock();
            if room.by_tenant.get(&self.tenant).unwrap_or(&0) + more > room.free {
                return false;
            }
            *room.by_tenant.entry(self.tenant).or_default() += more;
            (room.free, self.places) = (room.free - more, places);
        }
        true
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.places > 0 {
            let mut room = self.room.0.lock();
            room.free += self.places;
            if let Some(rest) = room.by_tenant.remove(&self.tenant).map(|held| held - self.places)
                && rest > 0
            {
                room.by_tenant.insert(self.tenant, rest);
            }
        }
    }
}

impl Gatehouse {
    /// For a message that is about to be read. Those who have shown no credential count as one tenant.
    pub fn share_for_message(&self, caller: Option<&Caller>) -> Share {
        let tenant = caller.map(|caller| caller.sole_organization().map_or_else(|| caller.id(), |id| id.0));
        Share { room: self.room.clone(), tenant: tenant.unwrap_or_default(), places: 0 }
    }

    pub fn make_room_for(&self, share: &mut Share, message_bytes: usize) -> Result<()> {
        if share.grow_to(message_bytes / BYTES_PER_PLACE) { Ok(()) } else { Err(self.overloaded()) }
    }

    pub(crate) fn share_for_call(&self, organization: Uuid, message_bytes: usize) -> Result<Share> {
        self.room.take(organization, 1 + message_bytes / BYTES_PER_PLACE).ok_or_else(|| self.overloaded())
    }

    fn overloaded(&self) -> Error {
        self.metrics.overloads.inc();
        let message = "Gatehouse has as much in progress for this organization as it has room for. Nothing ran; try again shortly";
        Error::Throttled { message: message.into(), seconds: 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_busy_tenant_leaves_half_of_what_it_found() {
        let room = Room::new(64);
        let fill = |tenant| std::iter::from_fn(|| room.take(Uuid::from_u128(tenant), 1)).collect::<Vec<_>>();
        let shares = [1, 2, 3].map(fill);
        assert_eq!(shares.each_ref().map(Vec::len), [32, 16, 8]);

        drop(shares);
        assert_eq!((room.free(), room.0.lock().by_tenant.len()), (64, 0));
    }
}
