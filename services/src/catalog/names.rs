//! The names that clients see. Each is stored with its tool and looked up, never split.

use std::collections::HashSet;

use super::{Catalog, OfferKind};
use crate::database::rows::{connection, tool};
use crate::protocol::uri;
use crate::secrets::hex_digest;

/// With the prefixes that clients add, a longer name would pass the models' limit of 64.
const MAX_LENGTH: usize = 48;
const HASH_LENGTH: usize = 6;
const SHORTEST_PREFIX: usize = 10;

pub struct Namer {
    connection: String,
    is_prefixed: bool,
    taken: HashSet<(OfferKind, String)>,
}

impl Namer {
    /// `neighbours` hold the names that are in use in the connection's environment.
    pub fn new<'a>(connection: &connection::Model, neighbours: impl Iterator<Item = &'a tool::Model>) -> Self {
        let is_system = connection.spec.url.as_deref() == Some(crate::builtin::SYSTEM_URL);
        Self {
            connection: connection.name.clone(),
            is_prefixed: connection.spec.prefix.unwrap_or(!is_system),
            taken: neighbours.map(|row| (row.kind, row.exposed_name.clone())).collect(),
        }
    }

    pub fn beside(connection: &connection::Model, catalog: &Catalog) -> Self {
        let offers = OfferKind::ALL.into_iter().flat_map(|kind| catalog.offers_in(connection.environment_id, kind));
        Self::new(connection, offers.map(|tool| &tool.row))
    }

    /// Whoever had a name first keeps it.
    pub fn name(&mut self, kind: OfferKind, tool: &str) -> String {
        if kind.has_uri() {
            return uri::qualified(&self.connection, tool);
        }
        let mut name = self.joined(&self.connection, tool);
        let mut attempt = 0;
        while name.len() > MAX_LENGTH || !name.chars().all(is_allowed) || self.taken.contains(&(kind, name.clone())) {
            name = self.shortened(tool, attempt);
            attempt += 1;
        }
        self.taken.insert((kind, name.clone()));
        name
    }

    fn shortened(&self, tool: &str, attempt: u32) -> String {
        let hash = hex_digest(format!("{attempt}/{}/{tool}", self.connection));
        let room = MAX_LENGTH - HASH_LENGTH - 1;
        // The tool's own name tells a model more, so the connection's gives way first.
        let connection: String =
            self.connection.chars().take(room.saturating_sub(tool.len() + 2).max(SHORTEST_PREFIX)).collect();
        let readable: String =
            self.joined(&connection, tool).chars().map(|c| if is_allowed(c) { c } else { '_' }).take(room).collect();
        format!("{readable}_{hash:.HASH_LENGTH$}")
    }

    fn joined(&self, connection: &str, tool: &str) -> String {
        if self.is_prefixed { format!("{connection}__{tool}") } else { tool.into() }
    }
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}
