//! Keeps the catalog in step with what each server offers.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::endpoint::Target;
use super::names::Namer;
use super::outline::Outline;
use super::pins::say_the_same;
use super::{Connection, LiveConnection, OfferKind, RESERVED_PREFIX, Resources, ToolClass};
use crate::access::{Caller, Right};
use crate::audit::Party;
use crate::database::rows::{connection, tool};
use crate::ids::{ConnectionId, OrganizationId, ToolId};
use crate::json::Object;
use crate::resource::{Resource, find};
use crate::safeguards::screen;
use crate::secrets::hex_digest;
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::upstream::{Listings, ToolStore, Upstream};
use crate::{Error, Gatehouse, Result};

const LOG_LINES: usize = 20;
const MAX_SKIPS_LISTED: usize = 20;

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Synced {
    pub tools_created: usize,
    pub tools_updated: usize,
    /// Every tool that the server offers.
    pub tool_ids: Vec<ToolId>,
    pub skipped: Vec<String>,
    pub message: String,
}

/// A connection with what only those who operate it may see.
#[derive(Debug, Serialize, ToSchema)]
pub struct ConnectionReport {
    #[serde(flatten)]
    pub connection: Connection,
    /// The last lines that a stdio server wrote to its standard error.
    pub log: Vec<String>,
}

impl ConnectionReport {
    pub(crate) fn of(connection: &Arc<LiveConnection>, snapshot: &Snapshot) -> Self {
        let log = connection.upstream.as_ref().map(|upstream| upstream.log.text()).unwrap_or_default();
        let log = snapshot.catalog.redactor.text(&log);
        let mut log: Vec<_> = log.lines().rev().take(LOG_LINES).map(|line| format!("{line:.500}")).collect();
        log.reverse();
        Self { connection: Connection::view(connection, snapshot), log }
    }
}

impl Gatehouse {
    /// Contacts the server now, and tells how it is.
    pub async fn test_connection(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        id: ConnectionId,
    ) -> Result<ConnectionReport> {
        let snapshot = self.authorize(caller, organization, Right::OperateConnections).await?;
        if let Ok(upstream) = &find::<Connection>(&snapshot, id.0)?.upstream {
            _ = upstream.check().await;
        }
        self.connection_report(caller, organization, id).await
    }

    /// How the server was when Gatehouse last heard of it.
    pub async fn connection_report(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        id: ConnectionId,
    ) -> Result<ConnectionReport> {
        let snapshot = self.authorize(caller, organization, Right::OperateConnections).await?;
        Ok(ConnectionReport::of(find::<Connection>(&snapshot, id.0)?, &snapshot))
    }

    /// Lists the server's tools now. What was created and updated is counted since the last sync by request,
    /// because Gatehouse also lists them by itself.
    pub async fn sync_connection(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        id: ConnectionId,
    ) -> Result<Synced> {
        let snapshot = self.authorize(caller, organization, Right::OperateConnections).await?;
        let connection = find::<Connection>(&snapshot, id.0)?;
        let checked = match &connection.upstream {
            Ok(upstream) => upstream.check().await.map(|synced| {
                let (tools_created, tools_updated) = std::mem::take(&mut *upstream.unreported.lock());
                Synced { tools_created, tools_updated, ..synced }
            }),
            Err(problem) => Err(problem.clone()),
        };
        let failed = |problem| format!("the {} server {problem}", connection.row.name);
        let synced =
            checked.map_err(|problem| Error::Upstream(snapshot.catalog.redactor.text(&failed(problem)).into()))?;
        Ok(Synced { message: format!("{} offers {} tools", connection.row.name, synced.tool_ids.len()), ..synced })
    }

    /// Waits, at most this long, until each connection's first attempt has ended.
    pub(crate) async fn until_discovered<'a>(
        connections: impl Iterator<Item = &'a Arc<LiveConnection>>,
        patience: Duration,
    ) {
        let waits: Vec<_> =
            connections.flat_map(|connection| &connection.upstream).map(|upstream| upstream.until_known()).collect();
        _ = tokio::time::timeout(patience, futures_util::future::join_all(waits)).await;
    }

    /// Retires the upstreams that only `previous` has, and starts those that only `current` has.
    pub(crate) fn hand_over_upstreams(&self, previous: Option<&Snapshot>, current: Option<&Snapshot>) {
        for (_, upstream) in upstreams_only_in(previous, current) {
            upstream.retire();
        }
        for (connection, upstream) in upstreams_only_in(current, previous) {
            let store = Discovery {
                house: self.me.clone(),
                organization: connection.organization_id,
                connection: connection.id,
                upstream: Arc::downgrade(upstream),
            };
            self.background.spawn(upstream.clone().supervise(store, self.background.clone()));
        }
        // What such a connection offers follows from the configuration.
        let connections = current.into_iter().flat_map(|current| current.catalog.connections.values());
        connections
            .filter(|it| it.target == Target::ThisGateway)
            .flat_map(|it| &it.upstream)
            .for_each(|upstream| upstream.recheck());
        current.or(previous).iter().for_each(|snapshot| snapshot.catalog.changes.send_replace(()));
    }
}

fn upstreams_only_in<'a>(
    one: Option<&'a Snapshot>,
    other: Option<&'a Snapshot>,
) -> impl Iterator<Item = (&'a connection::Model, &'a Arc<Upstream>)> {
    one.into_iter().flat_map(|one| one.catalog.connections.values()).filter_map(move |connection| {
        let upstream = connection.upstream.as_ref().ok()?;
        let counterpart =
            other.and_then(|other| other.catalog.connections.get(&connection.row.id)?.upstream.as_ref().ok());
        counterpart.is_none_or(|counterpart| !Arc::ptr_eq(counterpart, upstream)).then_some((&connection.row, upstream))
    })
}

struct Discovery {
    house: Weak<Gatehouse>,
    organization: OrganizationId,
    connection: ConnectionId,
    upstream: Weak<Upstream>,
}

/// What must be written to bring a connection's tools up to date.
#[derive(Default)]
struct Difference {
    created: Vec<tool::Model>,
    updated: Vec<tool::Model>,
    synced: Synced,
}

impl ToolStore for Discovery {
    async fn store(&self, listings: Listings) -> Result<Synced> {
        let house = self.house.upgrade().ok_or_else(|| Error::internal("Gatehouse has stopped"))?;
        let snapshot = house.snapshots.get(self.organization).ok_or_else(superseded)?;
        let mut skipped = self.keep_resources(&snapshot, &listings);
        skipped.extend(
            listings.iter().filter_map(|(kind, list)| Some(format!("its {kind}s: it {}", list.as_ref().err()?))),
        );
        let mut synced = self.store_definitions(&house, &snapshot, &listings).await?;
        synced.skipped.extend(skipped.iter().map(|note| format!("{:.300}", snapshot.catalog.redactor.text(note))));
        synced.skipped.truncate(MAX_SKIPS_LISTED);
        Ok(synced)
    }
}

impl Discovery {
    /// Gives those that it skipped.
    fn keep_resources(&self, snapshot: &Snapshot, listings: &Listings) -> Vec<String> {
        let Some(upstream) = self.upstream.upgrade() else { return Vec::new() };
        let known = upstream.resources.load_full();
        let (resources, skipped) = match listings.get(&OfferKind::Resource) {
            // They are the listing account's own data, which is nobody else's to see.
            Some(_) if self.connection_in(snapshot).is_ok_and(|it| it.is_personal()) => {
                (Some(Arc::default()), Vec::new())
            }
            Some(Ok(definitions)) => {
                let (resources, skipped) = Resources::read(definitions);
                (Some(Arc::new(resources)), skipped)
            }
            // A server that cannot list them may still serve them.
            Some(Err(_)) => (Some(known.clone().unwrap_or_default()), Vec::new()),
            None => (None, Vec::new()),
        };
        if resources != known {
            upstream.resources.store(resources);
            snapshot.catalog.changes.send_replace(());
        }
        skipped
    }

    async fn store_definitions(&self, house: &Gatehouse, snapshot: &Snapshot, listings: &Listings) -> Result<Synced> {
        // Nearly always nothing has changed, and then the chain's lock is not needed.
        let Difference { created, updated, synced } = compare(snapshot, self.connection_in(snapshot)?, listings);
        if created.is_empty() && updated.is_empty() && self.connection_in(snapshot)?.row.is_accepted {
            return Ok(synced);
        }
        let mut change = house.begin_change_by(Party::system(), self.organization).await?;
        let connection = self.connection_in(&change.before)?.clone();
        let Difference { created, updated, synced } = compare(&change.before, &connection, listings);
        let (home, screening) =
            (Some(connection.row.environment_id), change.before.safeguards(connection.row.environment_id).screening);
        if !connection.row.is_accepted {
            change.put(connection::Model { is_accepted: true, ..connection.row.clone() }, false).await?;
            change.record(
                "connection.accept",
                &connection.row.name,
                home,
                &json!({"id": connection.row.id, "tools": synced.tool_ids.len()}),
            );
        }
        for (row, is_new) in
            created.into_iter().map(|row| (row, true)).chain(updated.into_iter().map(|row| (row, false)))
        {
            let offered = row.held_definition.as_ref().unwrap_or(&row.definition);
            let details = json!({
                "id": row.id, "class": row.proposed_class, "is_offered": row.is_offered,
                "sha256": hex_digest(offered), "findings": screen(offered, screening.descriptions),
            });
            let target = format!("{}{}/{}", row.kind.prefix(), connection.row.name, row.name);
            let is_held = row.is_offered && row.held_definition.is_some();
            let verb = change.put(row, is_new).await?;
            change.record(&format!("tool.{}", if is_held { "hold" } else { verb }), &target, home, &details);
        }
        change.commit().await?;
        if let Ok(upstream) = &connection.upstream {
            let (created, updated) = &mut *upstream.unreported.lock();
            (*created, *updated) = (*created + synced.tools_created, *updated + synced.tools_updated);
        }
        Ok(synced)
    }

    fn connection_in<'a>(&self, snapshot: &'a Snapshot) -> Result<&'a Arc<LiveConnection>> {
        let is_ours = |upstream: &Arc<Upstream>| std::ptr::eq(Arc::as_ptr(upstream), self.upstream.as_ptr());
        let connection = snapshot.catalog.connections.get(&self.connection);
        connection.filter(|connection| connection.upstream.as_ref().is_ok_and(is_ours)).ok_or_else(superseded)
    }
}

fn superseded() -> Error {
    Error::Conflict("the connection was changed meanwhile".into())
}

fn compare(snapshot: &Snapshot, connection: &LiveConnection, listings: &Listings) -> Difference {
    let mut namer = Namer::beside(&connection.row, &snapshot.catalog);
    let mut compare = |kind| match listings.get(&kind) {
        Some(Ok(definitions)) => compare_kind(snapshot, connection, kind, definitions, &mut namer),
        // What could not be listed stays as it was.
        Some(Err(_)) => Difference::default(),
        None => compare_kind(snapshot, connection, kind, &[], &mut namer),
    };
    let mut difference = compare(OfferKind::Tool);
    for other in [OfferKind::Prompt, OfferKind::ResourceTemplate].map(compare) {
        difference.created.extend(other.created);
        difference.updated.extend(other.updated);
        difference.synced.skipped.extend(other.synced.skipped);
    }
    difference
}

fn compare_kind(
    snapshot: &Snapshot,
    connection: &LiveConnection,
    kind: OfferKind,
    definitions: &[String],
    namer: &mut Namer,
) -> Difference {
    let mut stored: HashMap<_, _> =
        snapshot.catalog.offers_of(&connection.row, kind).map(|tool| (tool.row.name.as_str(), &tool.row)).collect();
    let (mut difference, mut seen, now) = (Difference::default(), HashSet::new(), Time::now());
    let is_external = matches!(connection.target, Target::Command | Target::Server(_));
    let is_pinned = is_external && connection.row.is_accepted && connection.row.spec.pin != Some(false);
    for definition in definitions {
        let definition = snapshot.catalog.redactor.json(definition).into_owned();
        let outline = Outline::read(kind, &definition).and_then(|outline| match () {
            () if is_external && outline.name.starts_with(RESERVED_PREFIX) => {
                Err(format!("names that begin with {RESERVED_PREFIX} are reserved"))
            }
            () if !seen.insert(outline.name.clone()) => Err("it is listed twice, and the first counts".into()),
            () => Ok(outline),
        });
        let outline = match outline {
            Ok(outline) => outline,
            Err(problem) => {
                let name = Object::parse(&definition).and_then(|tool| tool.read::<String>("name")).unwrap_or_default();
                difference.synced.skipped.push(format!("{}{name:.64}: {problem:.200}", kind.prefix()));
                continue;
            }
        };
        let Some(old) = stored.remove(outline.name.as_str()) else {
            let row = new_tool(&connection.row, &outline, definition.clone(), namer);
            let held = || tool::Model {
                definition: String::new(),
                held_definition: Some(definition),
                proposed_class: if kind == OfferKind::Tool { ToolClass::Write } else { ToolClass::Read },
                ..row.clone()
            };
            difference.created.push(if is_pinned { held() } else { row });
            continue;
        };
        difference.synced.tool_ids.push(old.id);
        let mut row = tool::Model { is_offered: true, held_definition: None, ..old.clone() };
        // What is held stays held when pinning is turned off, or `apply` could accept it unseen.
        if is_pinned || old.held_definition.is_some() {
            let is_same = |stored: &str| say_the_same(stored, &definition);
            let held =
                || old.held_definition.clone().filter(|held| is_same(held)).unwrap_or_else(|| definition.clone());
            row.held_definition = (!is_same(&old.definition)).then(held);
        } else if old.definition != definition {
            (row.definition, row.proposed_class, row.is_reviewed) = (definition, outline.proposed_class, false);
        }
        if row != *old {
            difference.updated.push(tool::Model { updated_at: now, ..row });
        }
    }
    // A tool that has gone keeps its row, so that no other takes its name.
    let withdrawn = stored.into_values().filter(|old| old.is_offered);
    difference.updated.extend(withdrawn.map(|old| tool::Model { is_offered: false, updated_at: now, ..old.clone() }));
    let synced = &mut difference.synced;
    synced.tool_ids.extend(difference.created.iter().map(|tool| tool.id));
    (synced.tools_created, synced.tools_updated) = (difference.created.len(), difference.updated.len());
    difference
}

pub(super) fn new_tool(
    connection: &connection::Model,
    outline: &Outline,
    definition: String,
    namer: &mut Namer,
) -> tool::Model {
    tool::Model {
        id: ToolId::generate(),
        created_at: Time::now(),
        updated_at: Time::now(),
        organization_id: connection.organization_id,
        environment_id: connection.environment_id,
        connection_id: connection.id,
        kind: outline.kind,
        name: outline.name.clone(),
        exposed_name: namer.name(outline.kind, &outline.name),
        definition,
        held_definition: None,
        is_reviewed: false,
        proposed_class: outline.proposed_class,
        is_offered: true,
    }
}
