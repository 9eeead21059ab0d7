//! Resources. A server's list of them is kept in memory, and a URI is matched to its server on each read.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;
use uuid::Uuid;

use super::outline::Outline;
use super::{Catalog, LiveConnection, LiveTool, OfferKind, ToolClass};
use crate::database::rows::tool;
use crate::ids::EnvironmentId;
use crate::json::Object;
use crate::protocol::uri;

/// What one server lists, by URI. Not yet redacted.
#[derive(Default, PartialEq)]
pub struct Resources(BTreeMap<String, Listed>);

#[derive(PartialEq)]
struct Listed {
    name: String,
    definition: String,
}

impl Resources {
    /// Also gives those that cannot be offered, each with the reason.
    pub(super) fn read(definitions: &[String]) -> (Self, Vec<String>) {
        let (mut resources, mut skipped) = (Self::default(), Vec::new());
        for definition in definitions {
            let name: String = Object::parse(definition).and_then(|it| it.read("name")).unwrap_or_default();
            match Outline::read(OfferKind::Resource, definition) {
                Ok(outline) => _ = resources.0.insert(outline.name, Listed { name, definition: definition.clone() }),
                Err(problem) => skipped.push(format!("resource:{name}: {problem}")),
            }
        }
        (resources, skipped)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

impl LiveConnection {
    /// `None` unless its server has said that it has resources.
    pub(crate) fn resources(&self) -> Option<Arc<Resources>> {
        self.upstream.as_ref().ok()?.resources.load_full()
    }
}

impl Catalog {
    /// Every resource that the environment's servers list.
    pub fn resources_in(&self, environment: EnvironmentId) -> Vec<Arc<LiveTool>> {
        let mut all = Vec::new();
        for connection in self.connections_in(environment) {
            for (uri, listed) in &connection.resources().unwrap_or_default().0 {
                let definition = self.redactor.json(&listed.definition).into();
                let row = tool::Model { definition, is_reviewed: false, ..resource_row(connection, uri) };
                all.push(LiveTool::new(row, connection.clone(), Arc::default(), &self.redactor));
            }
        }
        all
    }

    /// One that a server may or may not have. Its definition is what a read of it sends.
    pub fn resource(&self, connection: &Arc<LiveConnection>, uri: &str) -> Arc<LiveTool> {
        LiveTool::new(resource_row(connection, uri), connection.clone(), Arc::default(), &self.redactor)
    }

    /// The resources that a URI, `connection/URI` or a listed name may mean.
    pub fn resources_named(&self, environment: EnvironmentId, name: &str) -> Vec<Arc<LiveTool>> {
        let servers: Vec<_> = self.connections_in(environment).filter_map(|it| Some((it, it.resources()?))).collect();
        let on = |wanted: &str, uri: &str| -> Vec<_> {
            let named = servers.iter().filter(|(connection, _)| connection.row.name == wanted);
            named.map(|(connection, _)| self.resource(connection, uri)).collect()
        };
        if let Some((connection, own)) = uri::split_qualified(name) {
            return on(&connection, own);
        }
        let claimed: Vec<_> =
            self.claimants(environment, name).map(|connection| self.resource(connection, name)).collect();
        if !claimed.is_empty() {
            return claimed;
        }
        let Some((scheme, _)) = name.split_once(':').filter(|(scheme, _)| !scheme.contains('/')) else {
            let listed = servers.iter().flat_map(|(connection, resources)| {
                let namesakes = resources.0.iter().filter(|(_, listed)| listed.name == name);
                namesakes.map(|(uri, _)| self.resource(connection, uri))
            });
            let in_full = name.split_once('/').map(|(connection, own)| on(connection, own)).unwrap_or_default();
            return if in_full.is_empty() { listed.collect() } else { in_full };
        };
        // A tool may link to a resource that no list has.
        let has_scheme = |uri: &String| uri.split_once(':').is_some_and(|(own, _)| own == scheme);
        let (alike, others): (Vec<_>, Vec<_>) = servers.iter().partition(|(connection, resources)| {
            resources.0.keys().any(has_scheme) || self.templates_of(connection).any(|it| has_scheme(&it.row.name))
        });
        // What each person has is never listed, so it may be of any scheme.
        let others = others.into_iter().filter(|(connection, _)| alike.is_empty() || connection.is_personal());
        let candidates: Vec<_> = alike.iter().copied().chain(others).collect();
        candidates.into_iter().map(|(connection, _)| self.resource(connection, name)).collect()
    }

    /// The servers that list this URI, or have a template for it.
    pub fn claimants(&self, environment: EnvironmentId, uri: &str) -> impl Iterator<Item = &Arc<LiveConnection>> {
        self.connections_in(environment).filter(move |connection| {
            connection.resources().is_some_and(|resources| resources.0.contains_key(uri))
                || self.templates_of(connection).any(|template| uri::fits(&template.row.name, uri))
        })
    }

    fn templates_of(&self, connection: &LiveConnection) -> impl Iterator<Item = &Arc<LiveTool>> {
        let all = self.offers_of(&connection.row, OfferKind::ResourceTemplate);
        all.filter(|template| template.row.is_offered && !template.is_new())
    }
}

fn resource_row(connection: &LiveConnection, uri: &str) -> tool::Model {
    let home = &connection.row;
    tool::Model {
        id: Uuid::new_v5(&home.id.0, uri.as_bytes()).into(),
        created_at: home.created_at,
        updated_at: home.created_at,
        organization_id: home.organization_id,
        environment_id: home.environment_id,
        connection_id: home.id,
        kind: OfferKind::Resource,
        name: uri.into(),
        exposed_name: uri::qualified(&home.name, uri),
        definition: json!({"uri": uri}).to_string(),
        held_definition: None,
        is_reviewed: true,
        proposed_class: ToolClass::Read,
        is_offered: true,
    }
}
