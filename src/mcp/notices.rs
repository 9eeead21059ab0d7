//! Notices of changed lists and resources: on a modern client's `subscriptions/listen`, or an older one's GET stream.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use gatehouse_services::catalog::OfferKind;
use gatehouse_services::gate::{Action, Call, Listener, Notice, Outcome, Subscriber};
use gatehouse_services::json::{self, Object};
use gatehouse_services::protocol::{self, ACKNOWLEDGED, meta};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::call::invalid;
use super::{Door, Exchange, Reply, RpcError, Session};

const LISTS: [OfferKind; 3] = [OfferKind::Tool, OfferKind::Prompt, OfferKind::Resource];
/// An older client's subscriptions outlast its stream by at least this.
const KEPT_FOR: Duration = Duration::from_secs(120);

/// By session.
#[derive(Default)]
pub struct Standings(Mutex<HashMap<Uuid, Weak<Standing>>>);

/// What an older client has open. Its stream holds it, and so does a timer once it has subscribed.
struct Standing {
    door: Arc<Door>,
    session: Uuid,
    subscriber: Arc<Subscriber>,
    /// Ends the stream, when another takes its place.
    stream: Mutex<CancellationToken>,
    has_timer: AtomicBool,
    is_in_use: AtomicBool,
}

impl Drop for Standing {
    fn drop(&mut self) {
        let mut all = self.door.standings.0.lock();
        if all.get(&self.session).is_some_and(|standing| standing.strong_count() == 0) {
            all.remove(&self.session);
        }
    }
}

impl Exchange {
    pub async fn listen(&self, id: &RawValue, params: &Object<'_>) -> Result<Reply, RpcError> {
        let wanted: Object =
            params.read("notifications").ok_or_else(|| invalid("params.notifications must be an object".into()))?;
        let mut uris: Vec<String> = wanted.read("resourceSubscriptions").unwrap_or_default();
        if uris.len() > Subscriber::LIMIT {
            return Err(invalid(format!("a stream may have {} resourceSubscriptions", Subscriber::LIMIT)));
        }
        let flags = LISTS.map(|kind| (kind, format!("{}ListChanged", kind.capability())));
        let kinds: Vec<_> = flags.iter().filter(|(_, flag)| wanted.read(flag) == Some(true)).map(|it| it.0).collect();
        let subscriber = Arc::<Subscriber>::default();
        let listener = self.house.listen(self.requester.clone(), kinds, subscriber.clone()).await?;
        for uri in std::mem::take(&mut uris) {
            let call = Call::of_resource(Action::Subscribe(subscriber.clone()), uri.clone());
            if let Outcome::Result { .. } = self.house.call(self.requester.clone(), call).await?.outcome {
                uris.push(uri);
            }
        }

        let (mut agreed, mut tag, mut first, mut last) = <(Object, Object, Object, Object)>::default();
        for (_, flag) in flags.iter().filter(|(kind, _)| listener.lists().any(|followed| followed == *kind)) {
            agreed.write(flag, &true);
        }
        if !uris.is_empty() {
            agreed.write("resourceSubscriptions", &uris);
        }
        tag.write(meta::SUBSCRIPTION, &id);
        first.write("notifications", &agreed);
        first.write("_meta", &tag);
        last.write("resultType", &"complete");
        last.write("_meta", &tag);
        let messages = stream::iter([protocol::notification(ACKNOWLEDGED, &first)])
            .chain(notifications(listener, Some(json::raw(&tag))))
            .chain(stream::iter([protocol::reply(id, &last.to_json())]));
        Ok(Reply::Events(messages.boxed()))
    }

    pub async fn open_stream(&self, session: Session) -> Result<Reply, RpcError> {
        let (standing, replaced) = (self.standing(session), CancellationToken::new());
        let listener = self.house.listen(self.requester.clone(), LISTS, standing.subscriber.clone()).await?;
        std::mem::replace(&mut *standing.stream.lock(), replaced.clone()).cancel();
        let until_replaced = async move {
            replaced.cancelled().await;
            drop(standing);
        };
        Ok(Reply::Events(notifications(listener, None).take_until(until_replaced).boxed()))
    }

    pub fn subscription(&self, session: Session) -> Action {
        let standing = self.standing(session);
        let action = Action::Subscribe(standing.subscriber.clone());
        if !standing.has_timer.swap(true, Ordering::Relaxed) {
            tokio::spawn(async move {
                loop {
                    tokio::time::sleep(KEPT_FOR).await;
                    let has_stream = Arc::strong_count(&standing) > 1;
                    if !standing.is_in_use.swap(has_stream, Ordering::Relaxed) && !has_stream {
                        return;
                    }
                }
            });
        }
        action
    }

    pub fn unsubscribe(&self, session: Session, params: &Object) -> Result<(), RpcError> {
        let uri: String = params.read("uri").ok_or_else(|| invalid("params.uri must name a resource".into()))?;
        self.standing(session).subscriber.unsubscribe(&uri);
        Ok(())
    }

    fn standing(&self, session: Session) -> Arc<Standing> {
        let mut all = self.door.standings.0.lock();
        let standing = all.get(&session.id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (subscriber, stream, has_timer, is_in_use) = Default::default();
            Arc::new(Standing {
                door: self.door.clone(),
                session: session.id,
                subscriber,
                stream,
                has_timer,
                is_in_use,
            })
        });
        all.insert(session.id, Arc::downgrade(&standing));
        standing.is_in_use.store(true, Ordering::Relaxed);
        standing
    }
}

/// `tag` is the `_meta` of each.
fn notifications(listener: Listener, tag: Option<Box<RawValue>>) -> impl Stream<Item = String> {
    let notices = stream::unfold(listener, async |mut listener| Some((listener.next().await?, listener)));
    notices.map(move |notice| {
        let mut params = Object::default();
        tag.iter().for_each(|tag| params.write("_meta", tag));
        match notice {
            Notice::ListChanged(kind) => {
                protocol::notification(&format!("notifications/{}/list_changed", kind.capability()), &params)
            }
            Notice::Updated(uri) => {
                params.write("uri", &uri);
                protocol::notification("notifications/resources/updated", &params)
            }
        }
    })
}
