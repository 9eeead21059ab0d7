//! Model providers: where a model is, with which key, and what data it is cleared for.

use std::collections::BTreeMap;
use std::time::Duration;

use sea_orm::EntityTrait;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::wire::{Api, Endpoint};
use crate::change::Change;
use crate::database::AsJson;
use crate::database::rows::provider::{Entity, Model};
use crate::files::STORED_SECRET;
use crate::ids::{EnvironmentId, ProviderId};
use crate::plan::Classification;
use crate::resource::{Editable, Facets, Named, Resource, choose_name, find_named, required};
use crate::secrets::Owner;
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::upstream::Egress;
use crate::{Error, Gatehouse, Result};

const ANSWER_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProviderKind {
    Anthropic,
    /// OpenAI's Responses API.
    Openai,
    /// Chat completions, as Ollama, vLLM and llama.cpp serve them.
    #[serde(alias = "ollama", alias = "vllm", alias = "lmstudio", alias = "openrouter")]
    OpenaiCompatible,
    /// Plays a step's `simulation`.
    Simulated,
}

/// A key from Gatehouse's own environment. It serves only the first organization, which is the superuser's.
pub struct VendorKey {
    pub kind: ProviderKind,
    pub key: SecretString,
    pub base_url: Option<Url>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderSettings {
    kind: ProviderKind,
    url: Option<Url>,
    clearance: Classification,
    is_from_superuser: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSpec {
    /// Through the API only; in a file, the name is the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment_id: Option<EnvironmentId>,
    #[serde(rename = "type")]
    pub kind: Option<ProviderKind>,
    /// The API's base, such as `http://127.0.0.1:11434/v1`. The vendor's own by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Stored encrypted, and dropped if the URL's origin changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The highest classification of a plan that may use it: `internal` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clearance: Option<Classification>,
}

impl std::fmt::Debug for ProviderSpec {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ProviderSpec").field("kind", &self.kind).finish_non_exhaustive()
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Provider {
    pub id: ProviderId,
    pub created_at: Time,
    pub updated_at: Time,
    pub organization: Named,
    pub environment: Named,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ProviderKind,
    pub url: Option<String>,
    pub has_key: bool,
    pub clearance: Classification,
}

/// A provider that is ready to be asked.
pub struct Chosen {
    /// `None` if it is simulated.
    pub endpoint: Option<Endpoint>,
    pub clearance: Classification,
}

impl ProviderKind {
    /// Its API and its vendor's address.
    fn wire(self) -> Option<(Api, Option<Url>)> {
        match self {
            Self::Anthropic => Some((Api::Anthropic, "https://api.anthropic.com".parse().ok())),
            Self::Openai => Some((Api::OpenaiResponses, "https://api.openai.com/v1".parse().ok())),
            Self::OpenaiCompatible => Some((Api::OpenaiChat, None)),
            Self::Simulated => None,
        }
    }

    fn endpoint(self, url: Option<Url>, key: Option<SecretString>, egress: Egress) -> Option<Endpoint> {
        let (api, vendor) = self.wire()?;
        Some(Endpoint { api, base_url: url.or(vendor)?, key, egress, timeout: ANSWER_PATIENCE })
    }
}

impl Model {
    pub(crate) fn owner(&self) -> Owner<'static> {
        Owner::Organization { organization: self.organization_id, object: self.id.0 }
    }

    pub(crate) fn to_spec(&self) -> ProviderSpec {
        let ProviderSettings { kind, url, clearance, .. } = self.settings.0.clone();
        let key = self.sealed_key.as_ref().map(|_| STORED_SECRET.into());
        ProviderSpec {
            kind: Some(kind),
            url: url.map(Into::into),
            key,
            clearance: Some(clearance),
            ..ProviderSpec::default()
        }
    }
}

impl Gatehouse {
    /// One that the environment defines, or else `simulated`, or `anthropic` or `openai` with a key from our own environment.
    pub(crate) fn choose_provider(
        &self,
        snapshot: &Snapshot,
        environment: EnvironmentId,
        name: &str,
    ) -> Option<Chosen> {
        if let Some(row) = find_named::<Provider>(snapshot, Some(environment), name) {
            let ProviderSettings { kind, url, clearance, is_from_superuser } = row.settings.0.clone();
            let key = row.sealed_key.as_ref().and_then(|key| self.vault.load().open(&row.owner(), key));
            let egress = Egress {
                is_trusted: is_from_superuser,
                opened: snapshot.organization.private_networks.0.clone(),
                allowlist: Vec::new(),
            };
            return Some(Chosen { endpoint: kind.endpoint(url, key, egress), clearance });
        }
        let kind = serde_json::from_value(name.into()).ok()?;
        if kind == ProviderKind::Simulated {
            return Some(Chosen { endpoint: None, clearance: Classification::Restricted });
        }
        let is_superusers = self.first_organization().is_ok_and(|first| first == snapshot.id());
        let vendor = self.settings.vendor_keys.iter().find(|vendor| is_superusers && vendor.kind == kind)?;
        let endpoint = kind.endpoint(
            vendor.base_url.clone(),
            Some(vendor.key.clone()),
            Egress { is_trusted: true, ..Egress::default() },
        );
        Some(Chosen { endpoint, clearance: Classification::default() })
    }
}

impl Resource for Provider {
    const KIND: &'static str = "provider";
    type Id = ProviderId;
    type Row = Model;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<ProviderId, Model> {
        &snapshot.providers
    }

    fn facets(row: &Model) -> Facets<'_> {
        Facets { name: Some(&row.name), environment_id: Some(row.environment_id), ..Facets::default() }
    }

    fn view(row: &Model, snapshot: &Snapshot) -> Self {
        Self {
            id: row.id,
            created_at: row.created_at,
            updated_at: row.updated_at,
            organization: snapshot.named(),
            environment: snapshot.named_environment(row.environment_id),
            name: row.name.clone(),
            kind: row.settings.kind,
            url: row.settings.url.clone().map(Into::into),
            has_key: row.sealed_key.is_some(),
            clearance: row.settings.clearance,
        }
    }

    async fn delete(change: &mut Change<'_>, row: &Model) -> Result<()> {
        Entity::delete_by_id(row.id).exec(&change.transaction).await?;
        change.record("provider.delete", &row.name, Some(row.environment_id), &serde_json::json!({"id": row.id}));
        Ok(())
    }
}

impl Editable for Provider {
    type Input = ProviderSpec;

    async fn save(change: &mut Change<'_>, existing: Option<&Model>, input: ProviderSpec) -> Result<ProviderId> {
        let environment = change.before.home(existing.map(|row| row.environment_id), input.environment_id)?;
        let old = existing.map(Model::to_spec).unwrap_or_default();
        let (kind, url, key, clearance) =
            (input.kind.or(old.kind), input.url.or(old.url), input.key.or(old.key), input.clearance.or(old.clearance));
        Self::apply(change, existing, environment, ProviderSpec { kind, url, key, clearance, ..input }).await
    }
}

impl Provider {
    pub(crate) async fn apply(
        change: &mut Change<'_>,
        existing: Option<&Model>,
        environment_id: EnvironmentId,
        spec: ProviderSpec,
    ) -> Result<ProviderId> {
        let (name, kind) = (
            choose_name::<Self>(&change.before, existing, Some(environment_id), spec.name)?,
            required("type", spec.kind)?,
        );
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().or(url.query()).is_none()
        };
        let no_url = || Error::invalid("url", "must be an http or https URL, with no credential or query in it");
        let url = spec.url.map(|url| Url::parse(&url).ok().filter(is_plain).ok_or_else(no_url)).transpose()?;
        if kind == ProviderKind::OpenaiCompatible {
            required("url", url.as_ref())?;
        }
        // A key must not follow a provider to another address, and neither must the superuser's trust.
        let same_place = existing.filter(|old| {
            old.settings.kind == kind && old.settings.url.as_ref().map(Url::origin) == url.as_ref().map(Url::origin)
        });
        let is_from_superuser = same_place
            .filter(|old| old.settings.url == url)
            .map_or(change.by_superuser, |old| old.settings.is_from_superuser);
        let (id, created_at, updated_at) = existing
            .map_or((ProviderId::generate(), change.now, change.now), |old| (old.id, old.created_at, old.updated_at));
        let settings =
            AsJson(ProviderSettings { kind, url, clearance: spec.clearance.unwrap_or_default(), is_from_superuser });
        let mut row = Model {
            id,
            created_at,
            updated_at,
            organization_id: change.organization(),
            environment_id,
            name,
            settings,
            sealed_key: None,
        };
        let (vault, stored) = (change.house.vault.load_full(), same_place.and_then(|old| old.sealed_key.clone()));
        let is_stored = |key: &str| {
            key == STORED_SECRET
                || stored
                    .as_ref()
                    .and_then(|sealed| vault.open(&row.owner(), sealed))
                    .is_some_and(|old| old.expose_secret() == key)
        };
        let sealed_key = match spec.key.as_deref().map(str::trim).filter(|key| !key.is_empty()) {
            Some(key) if is_stored(key) => stored.clone(),
            Some(key) if key.contains("${") => {
                return Err(Error::invalid("key", "holds a variable, which only the CLI expands"));
            }
            key => key.map(|key| vault.seal(&row.owner(), key)),
        };
        row.sealed_key = sealed_key;
        if existing != Some(&row) {
            let verb = change.put(Model { updated_at: change.now, ..row.clone() }, existing.is_none()).await?;
            change.record(&format!("provider.{verb}"), &row.name, Some(environment_id), &row.to_spec());
        }
        Ok(id)
    }
}
