//! The catalog's part of a snapshot.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use sea_orm::ConnectionTrait;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::watch;

use super::definition::Definition;
use super::endpoint::{self, Target};
use super::{OfferKind, ToolClass};
use crate::database::owned_by;
use crate::database::rows::{connection, organization, secret, tool};
use crate::files::{ToolSpec, texts_to_redact};
use crate::ids::{ConnectionId, EnvironmentId, ToolId};
use crate::oauth::Keyring;
use crate::policy::{ToolFacts, ToolRules};
use crate::resource::Named;
use crate::safeguards::{Finding, Label, ScreeningMode};
use crate::secrets::{Owner, Redactor};
use crate::snapshot::{Snapshot, by_id};
use crate::upstream::{Endpoint, Upstream};
use crate::{Gatehouse, Result};

pub type Secrets = HashMap<String, SecretString>;

pub struct Catalog {
    pub connections: BTreeMap<ConnectionId, Arc<LiveConnection>>,
    /// With the prompts and the resource templates.
    pub tools: BTreeMap<ToolId, Arc<LiveTool>>,
    /// Rings when what some caller would list may have changed. It outlasts the snapshot.
    pub changes: watch::Sender<()>,
    /// By the name that clients see.
    exposed: HashMap<(EnvironmentId, OfferKind), BTreeMap<String, Arc<LiveTool>>>,
    /// Knows this organization's secrets and the installation's.
    pub redactor: Arc<Redactor>,
    pub keyring: Keyring,
}

pub struct LiveConnection {
    pub(crate) row: connection::Model,
    pub(super) secrets: Secrets,
    pub(crate) target: Target,
    /// Or why nothing is started, as words that complete "the NAME server ...".
    pub(crate) upstream: Result<Arc<Upstream>, String>,
}

/// A tool, or anything else that a server offers.
pub struct LiveTool {
    pub(crate) row: tool::Model,
    pub(crate) connection: Arc<LiveConnection>,
    /// `connection/tool`, after the prefix of its kind.
    pub(crate) full_name: Arc<str>,
    pub(crate) definition: Arc<Definition>,
    rules: OnceLock<ToolRules>,
}

impl Catalog {
    /// Takes over from `previous` the upstreams and compiled schemas that have not changed.
    pub async fn load(
        house: &Gatehouse,
        database: &impl ConnectionTrait,
        organization: &organization::Model,
        model_keys: Vec<SecretString>,
        previous: Option<&Self>,
    ) -> Result<Self> {
        let vault = house.vault.load_full();
        let mut redacted: Vec<String> = vault
            .master_keys()
            .iter()
            .chain([&house.cli_credential])
            .map(|secret| secret.expose_secret().into())
            .collect();
        let model_keys = model_keys.iter().chain(house.settings.vendor_keys.iter().map(|vendor| &vendor.key));
        redacted.extend(model_keys.flat_map(|key| texts_to_redact("key", key.expose_secret())));
        let mut secrets = HashMap::<_, Secrets>::new();
        for row in owned_by::<secret::Entity>(database, organization.id).await? {
            // One that does not open counts as missing, which stops only its own connection.
            if let Some(value) = vault.open(&row.owner(), &row.ciphertext) {
                redacted.extend(texts_to_redact(&row.name, value.expose_secret()));
                secrets.entry(row.connection_id).or_default().insert(row.name, value);
            }
        }
        let keyring =
            Keyring::load(&vault, database, organization.id, previous.map(|it| &it.keyring), &mut redacted).await?;
        let connections = owned_by::<connection::Entity>(database, organization.id).await?.into_iter().map(|row| {
            let secrets = secrets.remove(&Some(row.id)).unwrap_or_default();
            let running = previous.and_then(|previous| previous.connections.get(&row.id)?.upstream.as_ref().ok());
            let upstream =
                endpoint::build(house, organization, &row, &secrets, &keyring).map(
                    |(endpoint, timeout)| match running {
                        Some(running) if running.endpoint == endpoint && running.timeout == timeout => running.clone(),
                        _ => Arc::new(Upstream::new(endpoint, timeout, running.map(AsRef::as_ref), &house.stopping)),
                    },
                );
            // A login in a URL is sent in another spelling.
            if let Ok(Endpoint::Http(endpoint)) = upstream.as_ref().map(|upstream| &upstream.endpoint) {
                let sent = endpoint.headers.get(http::header::AUTHORIZATION).and_then(|value| value.to_str().ok());
                redacted.extend(sent.into_iter().flat_map(|sent| texts_to_redact("header.Authorization", sent)));
            }
            Arc::new(LiveConnection { target: Target::of(house, &row.spec, &secrets), row, secrets, upstream })
        });
        let connections = by_id(connections, |connection| connection.row.id);
        let redactor = Arc::new(Redactor::new(redacted)?.with_late(keyring.renewed.clone()));
        let tools = owned_by::<tool::Entity>(database, organization.id).await?.into_iter().filter_map(|row| {
            let connection = connections.get(&row.connection_id)?.clone();
            let unchanged = previous
                .and_then(|previous| previous.tools.get(&row.id))
                .filter(|old| old.row.definition == row.definition && old.row.exposed_name == row.exposed_name);
            let definition = unchanged.map_or_else(Arc::default, |old| old.definition.clone());
            Some(LiveTool::new(row, connection, definition, &redactor))
        });
        let tools = by_id(tools, |tool| tool.row.id);
        let mut exposed = HashMap::<_, BTreeMap<_, _>>::new();
        for tool in tools.values() {
            let list = exposed.entry((tool.row.environment_id, tool.row.kind)).or_default();
            list.insert(tool.row.exposed_name.clone(), tool.clone());
        }
        let changes = previous.map(|previous| previous.changes.clone()).unwrap_or_default();
        Ok(Self { connections, tools, changes, exposed, redactor, keyring })
    }

    pub fn connections_in(&self, environment: EnvironmentId) -> impl Iterator<Item = &Arc<LiveConnection>> {
        self.connections.values().filter(move |connection| connection.row.environment_id == environment)
    }

    /// The stored ones, in the order of the names that clients see.
    pub fn offers_in(&self, environment: EnvironmentId, kind: OfferKind) -> impl Iterator<Item = &Arc<LiveTool>> {
        self.exposed.get(&(environment, kind)).into_iter().flat_map(BTreeMap::values)
    }

    pub fn offers_of(&self, connection: &connection::Model, kind: OfferKind) -> impl Iterator<Item = &Arc<LiveTool>> {
        self.offers_in(connection.environment_id, kind).filter(|tool| tool.row.connection_id == connection.id)
    }

    pub fn tools_in(&self, environment: EnvironmentId) -> impl Iterator<Item = &Arc<LiveTool>> {
        self.offers_in(environment, OfferKind::Tool)
    }

    pub fn tools_of(&self, connection: &connection::Model) -> impl Iterator<Item = &Arc<LiveTool>> {
        self.offers_of(connection, OfferKind::Tool)
    }

    pub fn listed_as(&self, environment: EnvironmentId, kind: OfferKind, name: &str) -> Option<&Arc<LiveTool>> {
        self.exposed.get(&(environment, kind))?.get(name)
    }

    /// The stored offers that a name of any form may mean.
    pub fn named(&self, environment: EnvironmentId, kind: OfferKind, name: &str) -> Vec<&Arc<LiveTool>> {
        let (id, all) = (name.parse().ok(), || self.offers_in(environment, kind));
        let is_exact =
            |tool: &&Arc<LiveTool>| tool.full_name.strip_prefix(kind.prefix()) == Some(name) || Some(tool.row.id) == id;
        match self.listed_as(environment, kind, name).or_else(|| all().find(is_exact)) {
            Some(tool) => vec![tool],
            None => all().filter(|tool| tool.row.name == name && tool.row.is_offered).collect(),
        }
    }
}

impl secret::Model {
    pub fn owner(&self) -> Owner<'static> {
        Owner::Organization {
            organization: self.organization_id,
            object: self.connection_id.map_or(self.id.0, |id| id.0),
        }
    }
}

impl LiveConnection {
    /// Whether the first attempt to list its tools has ended.
    pub(crate) fn is_known(&self) -> bool {
        self.upstream.as_ref().map_or(true, |upstream| upstream.is_known())
    }

    pub(crate) fn named(&self) -> Named {
        Named { id: self.row.id.0, name: self.row.name.clone() }
    }
}

impl LiveTool {
    pub(super) fn new(
        row: tool::Model,
        connection: Arc<LiveConnection>,
        definition: Arc<Definition>,
        redactor: &Redactor,
    ) -> Arc<Self> {
        // A resource's name is the caller's text, and goes on the record.
        let name = if row.kind == OfferKind::Resource { redactor.text(&row.name) } else { row.name.as_str().into() };
        let full_name = format!("{}{}/{name}", row.kind.prefix(), connection.row.name).into();
        Arc::new(Self { row, connection, full_name, definition, rules: OnceLock::new() })
    }

    pub(crate) fn is_tool(&self) -> bool {
        self.row.kind == OfferKind::Tool
    }

    /// What flow control remembers a reading by. A server's resources count as one.
    pub(crate) fn source(&self) -> Cow<'_, Arc<str>> {
        match self.row.kind.has_uri() {
            true => Cow::Owned(format!("{}{}/*", self.row.kind.prefix(), self.connection.row.name).into()),
            false => Cow::Borrowed(&self.full_name),
        }
    }

    pub(crate) fn named(&self) -> Named {
        Named { id: self.row.id.0, name: self.row.name.clone() }
    }

    pub(super) fn settings(&self) -> Option<&ToolSpec> {
        self.connection.row.spec.tools.get(&self.row.name).filter(|_| self.is_tool())
    }

    /// An admin's word overrides what the upstream proposes.
    pub(crate) fn class(&self) -> ToolClass {
        self.settings().and_then(|settings| settings.class).unwrap_or(self.row.proposed_class)
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.settings().is_none_or(|settings| settings.enabled != Some(false))
    }

    /// The tool's own if an admin has set them, else its connection's, else those that its definition proposes.
    pub(crate) fn labels(&self) -> &[Label] {
        let chosen =
            self.settings().and_then(|settings| settings.labels.as_ref()).or(self.connection.row.spec.labels.as_ref());
        chosen.map_or_else(|| self.proposed_labels(), Vec::as_slice)
    }

    /// Nobody has accepted any version of it.
    pub(crate) fn is_new(&self) -> bool {
        self.row.definition.is_empty()
    }

    /// The definition that waits for an admin.
    pub(crate) fn held_version(&self, screening: ScreeningMode) -> Option<&str> {
        let needs_review = screening == ScreeningMode::Approve && !self.row.is_reviewed && !self.findings().is_empty();
        self.row.held_definition.as_ref().or(needs_review.then_some(&self.row.definition)).map(String::as_str)
    }

    /// Its server, or why nobody can call it. A server that is merely down keeps its tools.
    pub(crate) fn upstream(&self, screening: ScreeningMode) -> Result<&Arc<Upstream>, String> {
        const HELD: &str = "and is held until an admin accepts it (`gatehouse tool diff`)";
        let server = &self.connection.row.name;
        let upstream = self.connection.upstream.as_ref().map_err(|problem| format!("the {server} server {problem}"))?;
        Err(match self.held_version(screening) {
            _ if !self.is_enabled() => "an admin has disabled it".into(),
            _ if !self.row.is_offered => format!("the {server} server does not offer it"),
            Some(_) if self.is_new() => format!("it appeared after its connection was accepted, {HELD}"),
            Some(_) if self.row.held_definition.is_some() => format!("its definition has changed, {HELD}"),
            Some(_) => format!("it has {} in its definition, {HELD}", Finding::list(self.findings())),
            None if screening == ScreeningMode::Block && !self.findings().is_empty() => {
                format!("screening found {} in its definition", Finding::list(self.findings()))
            }
            None => return Ok(upstream),
        })
    }

    pub(crate) fn rules(&self, snapshot: &Snapshot) -> &ToolRules {
        self.rules.get_or_init(|| snapshot.rules_for(self.row.kind, self.row.environment_id, self.facts()))
    }

    pub(crate) fn facts(&self) -> ToolFacts<'_> {
        let (connection, row) = (&self.connection.row.name, &self.row);
        ToolFacts { connection, name: &row.name, exposed_name: &row.exposed_name, class: self.class() }
    }
}
