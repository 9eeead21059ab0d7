//! Keeps a server's notices coming for as long as its link lasts: of changed lists, and of watched resources.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::{FutureExt, future};
use serde_json::{Map, json};
use tokio::time::{Instant, sleep, timeout};

use super::Answer;
use super::link::Link;
use super::watches::Watches;
use crate::catalog::OfferKind;
use crate::json::Object;

const PATIENCE: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The wait before a stream that has ended is opened again. It grows while streams keep ending at once.
pub struct Pause(Duration, Instant);

impl Pause {
    pub fn new() -> Self {
        Self(FIRST_PAUSE, Instant::now())
    }

    pub async fn take(&mut self, at_least: Option<Duration>) {
        let pause = if self.1.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { self.0 };
        sleep(pause.max(at_least.unwrap_or_default())).await;
        *self = Self(LONGEST_PAUSE.min(pause * 2), Instant::now());
    }
}

/// Never returns.
pub async fn follow(link: Arc<Link>, watches: Arc<Watches>) {
    watches.in_force.send_replace(BTreeMap::new());
    _ = link.signals.watches.set(watches.clone());
    if link.revision.is_modern() {
        listen(&link, &watches).await;
    } else {
        future::join(link.read_standing_stream(), subscribe_one_by_one(&link, &watches)).await;
    }
}

async fn subscribe_one_by_one(link: &Link, watches: &Watches) {
    let mut wanted = watches.wanted.subscribe();
    let tell = async |method, uri: &str| {
        let mut params = Object::default();
        params.write("uri", &uri);
        link.declares("resources", Some("subscribe"))
            && matches!(timeout(PATIENCE, link.ask(method, params)).await, Ok(Ok(Answer::Result(_))))
    };
    loop {
        let uris: Vec<_> = wanted.borrow_and_update().keys().cloned().collect();
        let told = watches.in_force.borrow().clone();
        for (uri, is_agreed) in told.iter().filter(|(uri, _)| uris.binary_search(uri).is_err()) {
            watches.in_force.send_modify(|told| _ = told.remove(uri));
            if *is_agreed {
                tell("resources/unsubscribe", uri).await;
            }
        }
        for uri in uris.into_iter().filter(|uri| !told.contains_key(uri)) {
            let is_agreed = tell("resources/subscribe", &uri).await;
            watches.in_force.send_modify(|told| _ = told.insert(uri, is_agreed));
        }
        _ = wanted.changed().await;
    }
}

/// One stream carries all. Its filter cannot change, so a new one is opened before the old one is closed.
async fn listen(link: &Link, watches: &Watches) {
    let (mut wanted, mut pause) = (watches.wanted.subscribe(), Pause::new());
    let takes_subscriptions = link.declares("resources", Some("subscribe"));
    let mut current: Option<BoxFuture<()>> = None;
    loop {
        let uris: Vec<_> = wanted.borrow_and_update().keys().cloned().collect();
        let mut filter: Map<_, _> = (OfferKind::ALL.map(OfferKind::capability).into_iter())
            .filter(|capability| link.declares(capability, Some("listChanged")))
            .map(|capability| (format!("{capability}ListChanged"), json!(true)))
            .collect();
        if takes_subscriptions && !uris.is_empty() {
            filter.insert("resourceSubscriptions".into(), json!(uris));
        }
        let is_needed = !filter.is_empty();
        current = if is_needed { open(link, filter, current.take()).await } else { None };
        let is_agreed = takes_subscriptions && current.is_some();
        watches.in_force.send_replace(uris.into_iter().map(|uri| (uri, is_agreed)).collect());
        link.signals.listening.cancel();
        let broken = async {
            OptionFuture::from(current.as_mut()).await;
            current = None;
            if is_needed { pause.take(None).await } else { pending().await }
        };
        tokio::select! {
            _ = wanted.changed() => {}
            () = broken => {}
        }
    }
}

/// `None` if the server refuses. `previous` is read until then.
async fn open<'a>(
    link: &'a Link,
    filter: Map<String, serde_json::Value>,
    previous: Option<BoxFuture<'a, ()>>,
) -> Option<BoxFuture<'a, ()>> {
    let acknowledged = link.signals.acknowledged.notified();
    let mut stream = link.listen(filter).boxed();
    let is_open = tokio::select! {
        () = &mut stream => false,
        _ = timeout(PATIENCE, acknowledged) => true,
        () = OptionFuture::from(previous).then(|_| pending()) => false,
    };
    is_open.then_some(stream)
}
