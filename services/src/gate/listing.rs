//! The lists of what a caller may have. No upstream is asked.

use std::borrow::Cow;
use std::sync::Arc;

use super::Requester;
use super::judge::Judge;
use crate::access::TokenScope;
use crate::catalog::{LiveTool, OfferKind};
use crate::protocol::{Revision, uri};
use crate::{Gatehouse, Result};

impl Gatehouse {
    /// The definitions, as one JSON array.
    pub async fn list_offers(&self, requester: &Requester, kind: OfferKind, revision: Revision) -> Result<String> {
        requester.require_scope(kind.scope_to_list())?;
        let snapshot = self.fresh_snapshot(requester.organization).await?;
        let judge = Judge { house: self, snapshot: &snapshot, requester, who: &requester.in_snapshot(&snapshot)? };
        Ok(judge.list(kind, revision))
    }

    pub async fn list_tools(&self, requester: &Requester, revision: Revision) -> Result<String> {
        self.list_offers(requester, OfferKind::Tool, revision).await
    }

    pub(crate) async fn visible_tools(&self, requester: &Requester) -> Result<Vec<Arc<LiveTool>>> {
        requester.require_scope(TokenScope::Tools)?;
        let snapshot = self.fresh_snapshot(requester.organization).await?;
        let judge = Judge { house: self, snapshot: &snapshot, requester, who: &requester.in_snapshot(&snapshot)? };
        Ok(judge.visible(OfferKind::Tool))
    }
}

impl Judge<'_> {
    pub fn list(&self, kind: OfferKind, revision: Revision) -> String {
        let visible = self.visible(kind);
        let entries = visible.iter().map(|offer| match kind.has_uri() {
            true => Cow::Owned(offer.listing_as(&self.uri_of(offer, &visible), revision)),
            false => Cow::Borrowed(offer.listing(revision)),
        });
        format!("[{}]", entries.collect::<Vec<_>>().join(","))
    }

    fn visible(&self, kind: OfferKind) -> Vec<Arc<LiveTool>> {
        let (catalog, environment) = (&self.snapshot.catalog, self.requester.environment);
        let mut all = match kind {
            OfferKind::Resource => catalog.resources_in(environment),
            _ => catalog.offers_in(environment, kind).cloned().collect(),
        };
        // A step has few of them, and this spares the words of a refusal for the rest.
        let step = self.requester.step();
        all.retain(|offer| step.is_none_or(|step| step.has_grants_on(&offer.connection.row.name)));
        all.retain(|offer| self.listing(offer).is_ok());
        all
    }

    /// The server's own, unless this caller could have the same from another server.
    fn uri_of<'o>(&self, offer: &'o LiveTool, visible: &[Arc<LiveTool>]) -> Cow<'o, str> {
        let (catalog, row) = (&self.snapshot.catalog, &offer.row);
        let has_rival = match row.kind {
            OfferKind::Resource => catalog.claimants(row.environment_id, &row.name).any(|other| {
                other.row.id != row.connection_id && self.listing(&catalog.resource(other, &row.name)).is_ok()
            }),
            _ => visible.iter().any(|other| {
                other.row.connection_id != row.connection_id && uri::may_overlap(&other.row.name, &row.name)
            }),
        };
        let is_own = !has_rival && uri::split_qualified(&row.name).is_none();
        catalog.redactor.text(if is_own { &row.name } else { &row.exposed_name })
    }
}
