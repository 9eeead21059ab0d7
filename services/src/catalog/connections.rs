//! Connections as the API shows and takes them.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::*;
use indexmap::IndexMap;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::endpoint::DEFAULT_TIMEOUT_SECONDS;
use super::store::store_secret;
use super::{LiveConnection, OfferKind};
use crate::access::{Caller, Right};
use crate::change::Change;
use crate::database::rows::{connection, secret};
use crate::files::{AuthSpec, ConnectionSpec};
use crate::ids::{ConnectionId, EnvironmentId, OrganizationId, SecretId};
use crate::resource::{Editable, Facets, Named, Resource, check_name, overwrite};
use crate::safeguards::Halt;
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Gatehouse, Result};

const AUTHORIZATION: &str = "Authorization";
/// Begins the name of a secret from `store-secret`.
const STORED_PREFIX: &str = "stored.";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Stdio,
    StreamableHttp,
    /// The older HTTP+SSE. Whichever of the two is given, Gatehouse finds out which one the server speaks.
    #[serde(alias = "legacy_http")]
    Sse,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AuthMethod {
    None,
    Bearer,
    Basic,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ConnectionStatus {
    /// Disabled, or still starting.
    Unknown,
    Ok,
    Fail,
}

/// `${secret:NAME}` stands where a secret was.
#[derive(Debug, Serialize, ToSchema)]
pub struct Connection {
    pub id: ConnectionId,
    pub created_at: Time,
    pub updated_at: Time,
    pub organization: Named,
    pub environment: Named,
    pub name: String,
    pub transport: Transport,
    pub endpoint: Option<String>,
    pub egress_allowlist: Vec<String>,
    pub auth_method: AuthMethod,
    pub auth: Option<AuthSpec>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub headers: IndexMap<String, String>,
    pub command: Option<String>,
    pub args: Vec<String>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub env: IndexMap<String, String>,
    pub cwd: Option<String>,
    pub timeout_seconds: u32,
    pub prefix: Option<bool>,
    pub pin: bool,
    pub enabled: bool,
    /// Its kill switch.
    pub halted: Option<Halt>,
    pub status: ConnectionStatus,
    /// Why it is not `ok`.
    pub problem: Option<String>,
    pub last_seen_at: Option<Time>,
    /// The MCP revision that it speaks with Gatehouse.
    pub protocol: Option<&'static str>,
    /// Secrets that it refers to and that are not set.
    pub missing_secrets: Vec<String>,
    pub tool_count: usize,
    /// The names that its server gives its prompts.
    pub prompts: Vec<String>,
    pub resource_templates: Vec<String>,
    /// How many resources its server lists.
    pub resource_count: usize,
    /// How many tools, prompts and templates wait for an admin to accept them.
    pub held_tool_count: usize,
    /// Tools that it offers and Gatehouse cannot, each with the reason.
    pub skipped_tools: Vec<String>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ConnectionInput {
    pub name: Option<String>,
    pub environment_id: Option<EnvironmentId>,
    /// Follows from `command` or `endpoint` if left out.
    pub transport: Option<Transport>,
    /// The URL, or `agentxsuite://system`.
    pub endpoint: Option<String>,
    pub egress_allowlist: Option<Vec<String>>,
    /// How `secret_ref` is sent. `none` removes the `Authorization` header.
    pub auth_method: Option<AuthMethod>,
    /// OAuth, or each person's own key. Null removes it.
    #[serde(default, deserialize_with = "crate::resource::nullable")]
    #[schema(value_type = Option<AuthSpec>)]
    pub auth: Option<Option<AuthSpec>>,
    /// From `store-secret`: a token, or `user:password`.
    pub secret_ref: Option<String>,
    /// From `store-secret`: a JSON object of environment variables.
    pub env_ref: Option<String>,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub headers: Option<IndexMap<String, String>>,
    pub command: Option<String>,
    pub args: Option<Vec<String>>,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub env: Option<IndexMap<String, String>>,
    pub cwd: Option<String>,
    /// Values for `${secret:NAME}`.
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub secrets: Option<IndexMap<String, String>>,
    pub timeout_seconds: Option<u32>,
    pub prefix: Option<bool>,
    pub pin: Option<bool>,
    pub enabled: Option<bool>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretInput {
    pub environment_id: Option<EnvironmentId>,
    pub key: String,
    #[schema(value_type = String)]
    pub value: SecretString,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct StoredSecret {
    /// Shown this once. Whoever knows it can give the secret to a connection in its environment.
    pub secret_ref: SecretId,
    pub created_at: Time,
    pub expires_at: Option<Time>,
}

impl Resource for Connection {
    const KIND: &'static str = "connection";
    type Id = ConnectionId;
    type Row = Arc<LiveConnection>;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<ConnectionId, Self::Row> {
        &snapshot.catalog.connections
    }

    fn facets(connection: &Self::Row) -> Facets<'_> {
        let row = &connection.row;
        let is_active = Some(row.spec.enabled != Some(false));
        Facets { name: Some(&row.name), environment_id: Some(row.environment_id), is_active, ..Facets::default() }
    }

    fn view(connection: &Self::Row, snapshot: &Snapshot) -> Self {
        let (row, spec) = (&connection.row, connection.row.spec.0.clone());
        let health = connection.upstream.as_ref().map(|upstream| upstream.health()).unwrap_or_default();
        let problem = connection.upstream.as_ref().err().or(health.problem.as_ref());
        let redact = |text: &String| snapshot.catalog.redactor.text(text).into_owned();
        let enabled = spec.enabled != Some(false);
        let offered = |kind| snapshot.catalog.offers_of(row, kind).filter(|tool| tool.row.is_offered);
        let screening = snapshot.safeguards(row.environment_id).screening.descriptions;
        Self {
            id: row.id,
            created_at: row.created_at,
            updated_at: row.updated_at,
            organization: snapshot.named(),
            environment: snapshot.named_environment(row.environment_id),
            name: row.name.clone(),
            transport: match spec.command {
                Some(_) => Transport::Stdio,
                None if health.is_sse() => Transport::Sse,
                None => Transport::StreamableHttp,
            },
            auth_method: auth_method(&spec),
            status: match problem {
                Some(_) if enabled => ConnectionStatus::Fail,
                None if health.is_known() => ConnectionStatus::Ok,
                _ => ConnectionStatus::Unknown,
            },
            problem: problem.map(redact),
            last_seen_at: health.last_seen,
            protocol: health.protocol(),
            missing_secrets: spec
                .secret_names()
                .into_iter()
                .filter(|name| !connection.secrets.contains_key(name))
                .collect(),
            tool_count: offered(OfferKind::Tool).count(),
            prompts: offered(OfferKind::Prompt).map(|prompt| prompt.row.name.clone()).collect(),
            resource_templates: offered(OfferKind::ResourceTemplate).map(|it| it.row.name.clone()).collect(),
            resource_count: connection.resources().map_or(0, |resources| resources.count()),
            held_tool_count: OfferKind::ALL
                .into_iter()
                .flat_map(offered)
                .filter(|tool| tool.held_version(screening).is_some())
                .count(),
            skipped_tools: health.skipped_tools.iter().map(redact).collect(),
            endpoint: spec.url,
            egress_allowlist: spec.egress_allowlist,
            headers: spec.headers,
            auth: spec.auth,
            command: spec.command,
            args: spec.args,
            env: spec.env,
            cwd: spec.cwd,
            timeout_seconds: spec.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
            prefix: spec.prefix,
            pin: spec.pin != Some(false),
            halted: snapshot.halt_of(row.id.0),
            enabled,
        }
    }

    /// Its tools and secrets go with it.
    async fn delete(change: &mut Change<'_>, connection: &Self::Row) -> Result<()> {
        let row = &connection.row;
        connection::Entity::delete_by_id(row.id).exec(&change.transaction).await?;
        change.record("connection.delete", &row.name, Some(row.environment_id), &json!({"id": row.id}));
        Ok(())
    }
}

impl Editable for Connection {
    type Input = ConnectionInput;

    async fn save(
        change: &mut Change<'_>,
        existing: Option<&Self::Row>,
        input: ConnectionInput,
    ) -> Result<ConnectionId> {
        let environment = change.before.home(existing.map(|old| old.row.environment_id), input.environment_id)?;
        let mut spec = existing.map(|old| old.row.spec.0.clone()).unwrap_or_default();
        let (was_sending, had_timeout) = (auth_method(&spec), spec.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS));
        let unless_blank = |text: Option<String>| text.map(|text| Some(text).filter(|text| !text.is_empty()));
        let unless_default = |flag: Option<bool>| flag.map(|flag| (!flag).then_some(false));
        overwrite(&mut spec.url, unless_blank(input.endpoint));
        // With no URL to take its place, a blank command stays, so that the complaint is about that field.
        let command = if spec.url.is_some() { unless_blank(input.command) } else { input.command.map(Some) };
        overwrite(&mut spec.command, command);
        overwrite(&mut spec.cwd, unless_blank(input.cwd));
        overwrite(&mut spec.egress_allowlist, input.egress_allowlist);
        overwrite(&mut spec.headers, input.headers);
        overwrite(&mut spec.auth, input.auth);
        overwrite(&mut spec.args, input.args);
        overwrite(&mut spec.env, input.env);
        overwrite(&mut spec.secrets, input.secrets);
        overwrite(&mut spec.pin, unless_default(input.pin));
        overwrite(&mut spec.enabled, unless_default(input.enabled));
        spec.timeout_seconds = input.timeout_seconds.filter(|seconds| *seconds != had_timeout).or(spec.timeout_seconds);
        spec.prefix = input.prefix.or(spec.prefix);
        match input.transport {
            Some(Transport::Stdio) if spec.command.is_none() => {
                return Err(Error::invalid("command", "stdio needs a command"));
            }
            Some(Transport::Stdio) => spec.url = None,
            Some(Transport::StreamableHttp | Transport::Sse) => spec.command = None,
            None => {}
        }
        let credential = open_reference(change, environment, "secret_ref", input.secret_ref).await?;
        authenticate_with(&mut spec, input.auth_method.unwrap_or(was_sending), was_sending, credential)?;
        if let Some(variables) = open_reference(change, environment, "env_ref", input.env_ref).await? {
            let variables: IndexMap<String, String> = serde_json::from_str(variables.expose_secret())
                .map_err(|_| Error::invalid("env_ref", "the secret is not a JSON object of strings"))?;
            spec.env.extend(variables.into_iter().map(|(name, value)| (name, value.replace("${", "$${"))));
        }
        Self::apply(change, existing, environment, input.name, spec).await.map_err(|error| match &error {
            Error::Invalid { field, .. } if field == "url" => error.renamed("endpoint"),
            _ => error,
        })
    }
}

fn auth_method(spec: &ConnectionSpec) -> AuthMethod {
    match spec.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(AUTHORIZATION)) {
        None => AuthMethod::None,
        Some((_, value)) if value.starts_with("Basic ") => AuthMethod::Basic,
        Some(_) => AuthMethod::Bearer,
    }
}

fn authenticate_with(
    spec: &mut ConnectionSpec,
    method: AuthMethod,
    was: AuthMethod,
    credential: Option<SecretString>,
) -> Result<()> {
    let (scheme, value) = match (method, credential.as_ref().map(ExposeSecret::expose_secret)) {
        (_, None) if method == was || (method != AuthMethod::None && method == auth_method(spec)) => return Ok(()),
        (AuthMethod::None, None) => ("", String::new()),
        (AuthMethod::None, Some(_)) => {
            return Err(Error::invalid("auth_method", "must be bearer or basic to send secret_ref"));
        }
        (_, None) => return Err(Error::invalid("secret_ref", "this auth_method needs a secret")),
        (AuthMethod::Bearer, Some(token)) => ("Bearer", token.trim_start_matches("Bearer ").into()),
        (AuthMethod::Basic, Some(login)) => ("Basic", BASE64_STANDARD.encode(login)),
    };
    spec.headers.retain(|name, _| !name.eq_ignore_ascii_case(AUTHORIZATION));
    if method != AuthMethod::None {
        spec.headers.insert(AUTHORIZATION.into(), format!("{scheme} ${{secret:credential}}"));
        spec.secrets.insert("credential".into(), value);
    }
    Ok(())
}

async fn open_reference(
    change: &Change<'_>,
    environment: EnvironmentId,
    field: &str,
    reference: Option<String>,
) -> Result<Option<SecretString>> {
    let Some(reference) = reference.filter(|reference| !reference.is_empty()) else { return Ok(None) };
    let unknown = || Error::invalid(field, "names no secret of this environment");
    let row = secret::Entity::find_by_id(reference.parse::<SecretId>().map_err(|_| unknown())?)
        .filter(secret::Column::EnvironmentId.eq(environment))
        .filter(secret::Column::ConnectionId.is_null());
    // A hook's secret has no connection either, and its id is in the hook's URL.
    let row =
        row.one(&change.transaction).await?.filter(|row| row.name.starts_with(STORED_PREFIX)).ok_or_else(unknown)?;
    change.house.vault.load().open(&row.owner(), &row.ciphertext).map(Some).ok_or_else(unknown)
}

impl Gatehouse {
    /// Stores a secret for a connection that is yet to be saved.
    pub async fn store_secret(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        input: SecretInput,
    ) -> Result<StoredSecret> {
        let mut change = self.begin_change(caller, organization, Right::ChangeConfiguration).await?;
        let environment = change.before.home(None, input.environment_id)?;
        check_name(&input.key).map_err(|error| error.renamed("key"))?;
        // Under a prefix of its own, so that no choice of key exempts it from redaction.
        let secret_ref = store_secret(
            &change,
            environment,
            None,
            &format!("{STORED_PREFIX}{}", input.key),
            input.value.expose_secret(),
        )
        .await?;
        change.record("secret.create", &input.key, Some(environment), &json!({}));
        let created_at = change.now;
        change.commit().await.map(|_| StoredSecret { secret_ref, created_at, expires_at: None })
    }
}
