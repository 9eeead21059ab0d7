//! Subscriptions to a server's resources. The server has one for each URI, however many callers want it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, watch};

use super::Answer;
use crate::protocol::code;

const MAX_SUBSCRIPTIONS: usize = 100;

/// One connection's. They outlast its links, and changes to its settings.
#[derive(Default)]
pub struct Watches {
    pub(super) wanted: watch::Sender<BTreeMap<String, Vec<Arc<Watcher>>>>,
    /// What the server has been told, and whether it agreed.
    pub(super) in_force: watch::Sender<BTreeMap<String, bool>>,
}

pub(super) struct Watcher {
    inbox: Arc<Inbox>,
    /// The URI as the client wrote it.
    name: String,
}

#[derive(Default)]
struct Inbox {
    updated: Mutex<BTreeSet<String>>,
    bell: Notify,
}

/// One client's subscriptions. They end when it is dropped.
#[derive(Default)]
pub struct Subscriber {
    inbox: Arc<Inbox>,
    watches: Mutex<HashMap<String, Watch>>,
}

struct Watch {
    watches: Arc<Watches>,
    uri: String,
    watcher: Arc<Watcher>,
}

impl Watches {
    /// Returns once the server has been told.
    pub(super) async fn subscribe(self: &Arc<Self>, subscriber: &Subscriber, uri: &str, name: &str) -> Answer {
        let refuse = |code: i32, message: &str| Answer::Error(json!({"code": code, "message": message}).to_string());
        let watcher = Arc::new(Watcher { inbox: subscriber.inbox.clone(), name: name.into() });
        self.wanted.send_if_modified(|wanted| {
            let watchers = wanted.entry(uri.into()).or_default();
            watchers.push(watcher.clone());
            watchers.len() == 1
        });
        let watch = Watch { watches: self.clone(), uri: uri.into(), watcher };
        let mut in_force = self.in_force.subscribe();
        if !in_force.wait_for(|told| told.contains_key(uri)).await.is_ok_and(|told| told.get(uri) == Some(&true)) {
            return refuse(code::METHOD_NOT_FOUND, "the resource's server takes no subscription to it");
        }
        let mut watches = subscriber.watches.lock();
        if watches.len() >= MAX_SUBSCRIPTIONS && !watches.contains_key(name) {
            return refuse(code::REFUSED, &format!("a client may have {MAX_SUBSCRIPTIONS} subscriptions"));
        }
        watches.insert(name.into(), watch);
        Answer::Result("{}".into())
    }

    /// A server may name a part of what was subscribed to. Only the client's own words are passed on.
    pub(super) fn announce(&self, updated: &str) {
        let covers = |uri: &str| {
            updated.strip_prefix(uri).is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || uri.ends_with('/'))
        };
        for watcher in self.wanted.borrow().iter().filter(|(uri, _)| covers(uri)).flat_map(|(_, watchers)| watchers) {
            watcher.inbox.updated.lock().insert(watcher.name.clone());
            watcher.inbox.bell.notify_one();
        }
    }
}

impl Subscriber {
    pub const LIMIT: usize = MAX_SUBSCRIPTIONS;

    pub fn unsubscribe(&self, uri: &str) {
        self.watches.lock().remove(uri);
        self.inbox.updated.lock().remove(uri);
    }

    /// The URI of a resource that has changed. Changes that nobody has fetched yet count as one.
    pub(crate) async fn updated(&self) -> String {
        loop {
            let next = self.inbox.updated.lock().pop_first();
            match next {
                Some(uri) => return uri,
                None => self.inbox.bell.notified().await,
            }
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.watches.wanted.send_if_modified(|wanted| {
            let Some(watchers) = wanted.get_mut(&self.uri) else { return false };
            watchers.retain(|other| !Arc::ptr_eq(other, &self.watcher));
            watchers.is_empty() && wanted.remove(&self.uri).is_some()
        });
    }
}
