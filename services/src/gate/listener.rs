//! Tells a client when one of its lists, or a resource that it has subscribed to, has changed.
//!
//! A notice is Gatehouse's own. It follows from what this caller may have, so it tells nothing of the rest.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use tokio::sync::watch;

use super::judge::Judge;
use super::{Requester, Subscriber};
use crate::access::CredentialId;
use crate::catalog::OfferKind;
use crate::protocol::Revision;
use crate::{Gatehouse, Result, json};

pub enum Notice {
    /// `Resource` stands for the templates too.
    ListChanged(OfferKind),
    /// The URI, as the client subscribed to it.
    Updated(String),
}

pub struct Listener {
    house: Arc<Gatehouse>,
    requester: Requester,
    subscriber: Arc<Subscriber>,
    changes: watch::Receiver<()>,
    /// The lists that it follows, each with the digest of what it last held.
    lists: Vec<(OfferKind, Option<u64>)>,
    untold: Vec<OfferKind>,
}

impl Gatehouse {
    /// Of `kinds`, it follows those that the caller's token may list.
    pub async fn listen(
        self: &Arc<Self>,
        requester: Requester,
        kinds: impl IntoIterator<Item = OfferKind>,
        subscriber: Arc<Subscriber>,
    ) -> Result<Listener> {
        let kinds = kinds.into_iter().filter(|kind| requester.require_scope(kind.scope_to_list()).is_ok());
        let lists = kinds.map(|kind| (kind, None)).collect();
        let changes = self.fresh_snapshot(requester.organization).await?.catalog.changes.subscribe();
        let mut listener = Listener { house: self.clone(), requester, subscriber, changes, lists, untold: Vec::new() };
        listener.compare_lists().await?;
        Ok(listener)
    }
}

impl Listener {
    pub fn lists(&self) -> impl Iterator<Item = OfferKind> {
        self.lists.iter().map(|(kind, _)| *kind)
    }

    /// `None` once Gatehouse is stopping, or the credential is no longer good.
    pub async fn next(&mut self) -> Option<Notice> {
        let notice = loop {
            if let Some(kind) = self.untold.pop() {
                break Notice::ListChanged(kind);
            }
            let updated = tokio::select! {
                () = self.house.draining.cancelled() => return None,
                changed = self.changes.changed() => changed.ok().map(|()| None)?,
                uri = self.subscriber.updated() => Some(uri),
            };
            match updated {
                Some(uri) if self.may_read(&uri).await.ok()? => break Notice::Updated(uri),
                Some(_) => {}
                None => self.compare_lists().await.ok()?,
            }
        };
        // A snapshot knows of a revoked token, but not of a revoked key.
        if let key @ CredentialId::Key(_) = self.requester.caller.credential() {
            self.house.holder_of(key).await.ok()?;
        }
        Some(notice)
    }

    async fn compare_lists(&mut self) -> Result<()> {
        let Self { house, requester, lists, untold, .. } = self;
        let snapshot = house.snapshot_for_calls(requester.organization).await?;
        let judge = Judge { house, snapshot: &snapshot, requester, who: &requester.in_snapshot(&snapshot)? };
        for (kind, last) in lists {
            let mut digest = DefaultHasher::new();
            for part in OfferKind::ALL.into_iter().filter(|part| part.capability() == kind.capability()) {
                judge.list(part, Revision::MODERN).hash(&mut digest);
            }
            if last.replace(digest.finish()).is_some_and(|last| last != digest.finish()) {
                untold.push(*kind);
            }
        }
        Ok(())
    }

    async fn may_read(&self, uri: &str) -> Result<bool> {
        let Self { house, requester, .. } = self;
        let snapshot = house.fresh_snapshot(requester.organization).await?;
        let judge = Judge { house, snapshot: &snapshot, requester, who: &requester.in_snapshot(&snapshot)? };
        let cleared =
            judge.find(OfferKind::Resource, uri).and_then(|it| judge.by_rules(&it, Some(json::empty_object())));
        Ok(cleared.is_ok_and(|cleared| !cleared.needs_approval()))
    }
}
