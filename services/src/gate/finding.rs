//! Finds what a call names.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::judge::Judge;
use super::{Call, Refusal, RefusalCode, Requester};
use crate::catalog::{LiveConnection, LiveTool, OfferKind};
use crate::protocol::uri;
use crate::snapshot::Snapshot;
use crate::{Gatehouse, Result};

/// A call that comes just after a start waits this long for its server's first listing.
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(5);

impl<'a> Judge<'a> {
    pub fn find(&self, kind: OfferKind, name: &str) -> Result<Cow<'a, Arc<LiveTool>>, Refusal> {
        let (catalog, environment) = (&self.snapshot.catalog, self.requester.environment);
        if let Some(tool) = catalog.listed_as(environment, kind, name) {
            return Ok(Cow::Borrowed(tool));
        }
        let unknown = |reason: String| {
            Refusal::new(RefusalCode::UnknownTool, format!("Unknown {kind} \"{name:.128}\". {reason}"))
        };
        let mut named = match kind {
            OfferKind::Resource => {
                uri::check(name)
                    .map_err(|problem| Refusal::new(RefusalCode::InvalidArguments, format!("The URI {problem}.")))?;
                catalog.resources_named(environment, name)
            }
            _ => catalog.named(environment, kind, name).into_iter().cloned().collect(),
        };
        // A URI is listed as it is to a caller who may have it from only one server. One who may have it from none
        // is told why by the first.
        if kind.has_uri() && named.len() > 1 {
            let (allowed, mut denied): (Vec<_>, Vec<_>) = named.into_iter().partition(|it| self.listing(it).is_ok());
            denied.truncate(1);
            named = if allowed.is_empty() { denied } else { allowed };
        }
        match named.as_slice() {
            [tool] => Ok(Cow::Owned(tool.clone())),
            [] => Err(unknown(format!("No {kind} has this name. List the {kind}s to see those that you may call."))),
            several if kind.has_uri() => {
                let names: Vec<_> = several.iter().map(|it| format!("{:.200}", it.row.exposed_name)).collect();
                Err(unknown(format!("Several servers may have it. Use one of {}.", names.join(", "))))
            }
            _ => Err(unknown(format!(
                "Several servers offer a {kind} of this name. Use its full name from the list of {kind}s."
            ))),
        }
    }
}

impl Gatehouse {
    pub(super) async fn snapshot_knowing(&self, requester: &Requester, call: &Call) -> Result<Arc<Snapshot>> {
        let snapshot = self.snapshot_for_calls(requester.organization).await?;
        let (catalog, environment, name) = (&snapshot.catalog, requester.environment, &call.tool);
        let kind = call.action.kind();
        let known = match kind {
            OfferKind::Resource => catalog.claimants(environment, name).next(),
            _ => catalog.listed_as(environment, kind, name).map(|tool| &tool.connection),
        };
        if known.is_some_and(|connection| connection.is_known()) {
            return Ok(snapshot);
        }
        let may_be_its_server = |connection: &&Arc<LiveConnection>| match uri::split_qualified(name) {
            Some((named, _)) => named == connection.row.name,
            None if kind == OfferKind::Resource => known.is_none(),
            None => name.strip_prefix(&connection.row.name).is_some_and(|rest| rest.starts_with(['/', '_'])),
        };
        // Also for a stored tool: the server may have changed it while Gatehouse was not running.
        let connections = known.into_iter().chain(catalog.connections_in(environment).filter(may_be_its_server));
        Box::pin(Self::until_discovered(connections.collect::<Vec<_>>().into_iter(), DISCOVERY_PATIENCE)).await;
        self.snapshot_for_calls(requester.organization).await
    }
}
