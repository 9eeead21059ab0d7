//! Makes the stored configuration agree with a document, in one transaction.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::EVERY_ENVIRONMENT;
use crate::access::{Agent, Caller, Environment, EnvironmentInput, FIRST_ENVIRONMENT, Right};
use crate::approvals::{Webhook, WebhookSpec};
use crate::catalog::{Connection, ConnectionReport};
use crate::change::Change;
use crate::database::AsJson;
use crate::database::rows::environment;
use crate::files::{Document, PolicySpec};
use crate::ids::{AgentId, EnvironmentId, OrganizationId, PolicyId};
use crate::models::{Provider, ProviderSpec};
use crate::policies::{BindingScope, Policy, PolicyDraft, RulesJson, StoredRule};
use crate::resource::{Editable, Named, Resource, find_named};
use crate::safeguards::{Safeguards, Screening};
use crate::snapshot::Snapshot;
use crate::{Error, Gatehouse, Result};
use sea_orm::EntityTrait;

/// How long `apply` waits for new servers to list their tools. A slower one goes on starting.
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct ApplyOptions {
    /// Report what would change, and change nothing.
    pub dry_run: bool,
    /// Also delete the environment's objects that the document does not name.
    pub prune: bool,
    /// Leave a connection alone if one of its name exists.
    pub keep_connections: bool,
    /// Return without waiting for new servers to list their tools.
    pub no_wait: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Applied {
    pub organization: Named,
    pub environment: Named,
    pub changes: Vec<Step>,
    /// Each rule of the environment that can set aside one of the organization's.
    pub overrides: Vec<String>,
    pub notes: Vec<String>,
    /// The document's connections. Empty in a dry run, which starts nothing.
    pub connections: Vec<ConnectionReport>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Step {
    pub action: String,
    pub target: String,
}

impl Gatehouse {
    /// An error's field is a path into the document.
    pub async fn apply(&self, caller: &Caller, document: Document, options: ApplyOptions) -> Result<Applied> {
        let change =
            match (self.find_organization(caller, document.organization.as_deref()).await, &document.organization) {
                (Err(Error::NotFound(_)), Some(name)) if caller.is_superuser() => {
                    self.found_organization(caller, name).await.map_err(|error| error.renamed("organization"))?
                }
                (organization, _) => self.begin_change(caller, organization?, Right::ChangeConfiguration).await?,
            };
        self.apply_within(change, document, options).await
    }

    /// Applies a document of one policy, unless that would replace what its author has not seen.
    /// `seen` is the id and version that they began from, or `None` for a new policy.
    pub async fn apply_edited_policy(
        &self,
        caller: &Caller,
        document: Document,
        seen: Option<(PolicyId, i32)>,
        options: ApplyOptions,
    ) -> Result<Applied> {
        let organization = self.find_organization(caller, document.organization.as_deref()).await?;
        let change = self.begin_change(caller, organization, Right::ChangeConfiguration).await?;
        require_as_seen(&change.before, &document, seen)?;
        self.apply_within(change, document, options).await
    }

    /// Gives the refusal that `apply_edited_policy` would for a draft that is only replayed.
    pub async fn check_edited_policy(
        &self,
        caller: &Caller,
        document: &Document,
        seen: Option<(PolicyId, i32)>,
    ) -> Result<()> {
        let organization = self.find_organization(caller, document.organization.as_deref()).await?;
        require_as_seen(&*self.authorize(caller, organization, Right::ReadConfiguration).await?, document, seen)
    }

    async fn apply_within(&self, mut change: Change<'_>, document: Document, options: ApplyOptions) -> Result<Applied> {
        let named_connections: Vec<String> = document.connections.keys().cloned().collect();
        let named_policies: Vec<String> = document.policies.keys().cloned().collect();
        let mut applier = Applier::new(&mut change, document.environment.as_deref()).await?;
        applier.apply(document, options).await?;
        let Applier { environment, mut notes, .. } = applier;
        let changes: Vec<_> =
            change.steps().map(|(action, target)| Step { action: action.into(), target: target.into() }).collect();
        let mut after = if options.dry_run { Arc::new(change.preview().await?) } else { change.commit().await? };
        let named = |snapshot: &Snapshot| -> Vec<_> {
            let found =
                named_connections.iter().filter_map(|name| find_named::<Connection>(snapshot, Some(environment), name));
            found.filter(|_| !options.dry_run).cloned().collect()
        };
        if !options.dry_run && !options.no_wait {
            Self::until_discovered(named(&after).iter(), DISCOVERY_PATIENCE).await;
            after = self.fresh_snapshot(after.id()).await?;
        }
        notes.extend(after.notes_on_rules(environment, &named_policies));
        Ok(Applied {
            organization: after.named(),
            environment: after.named_environment(environment),
            changes,
            overrides: overrides(&after, environment),
            notes,
            connections: named(&after).iter().map(|connection| ConnectionReport::of(connection, &after)).collect(),
        })
    }

    /// A document can do this only by pruning everything that it does not name.
    pub async fn remove_webhook(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        environment: EnvironmentId,
    ) -> Result<()> {
        let mut change = self.begin_change(caller, organization, Right::ChangeConfiguration).await?;
        let name = change.before.environment(Some(&environment.to_string()))?.name.clone();
        let screening = change.before.safeguards(environment).screening;
        Applier::new(&mut change, Some(&name)).await?.apply_safeguards(Some(screening), None, true).await?;
        change.commit().await.map(drop)
    }

    /// What `apply` would say of the policy: the overrides that it takes part in, and its patterns that look misspelt.
    pub async fn notes_on_policy(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        environment: EnvironmentId,
        name: &str,
    ) -> Result<Vec<String>> {
        let snapshot = self.authorize(caller, organization, Right::ReadConfiguration).await?;
        let mut notes = overrides(&snapshot, environment);
        notes.retain(|words| words.contains(&format!("\"{name}: ")));
        notes.extend(snapshot.notes_on_rules(environment, &[name.into()]));
        Ok(notes)
    }
}

fn require_as_seen(snapshot: &Snapshot, document: &Document, seen: Option<(PolicyId, i32)>) -> Result<()> {
    let here = snapshot.environment(document.environment.as_deref())?.id;
    let everywhere = document.organization_policies.iter().flat_map(IndexMap::keys).map(|name| (None, name));
    let mut named = document.policies.keys().map(|name| (Some(here), name)).chain(everywhere);
    let stored = named.find_map(|(environment, name)| find_named::<Policy>(snapshot, environment, name));
    match seen {
        _ if seen == stored.map(|policy| (policy.row.id, policy.row.version)) => Ok(()),
        None => Err(Error::invalid("name", "another policy has this name")),
        Some(_) => Err(Error::Conflict(
            "someone has changed this policy since you opened it. Copy your text, and open it again".into(),
        )),
    }
}

fn overrides(snapshot: &Snapshot, environment: EnvironmentId) -> Vec<String> {
    let here = snapshot.policies.overrides().into_iter().filter(|found| found.environment == environment);
    here.map(|found| format!("\"{}\" overrides the organization's \"{}\"", found.rule, found.sets_aside)).collect()
}

pub(crate) struct Applier<'c, 'h> {
    change: &'c mut Change<'h>,
    before: Arc<Snapshot>,
    pub environment: EnvironmentId,
    /// The environment's agents as the change leaves them.
    agents: HashMap<String, AgentId>,
    notes: Vec<String>,
}

impl<'c, 'h> Applier<'c, 'h> {
    /// Creates the environment if there is none of that name.
    pub async fn new(change: &'c mut Change<'h>, environment: Option<&str>) -> Result<Self> {
        let before = change.before.clone();
        let environment = match before.environment(environment) {
            Ok(found) => found.id,
            Err(_) => {
                let input =
                    EnvironmentInput { name: Some(environment.unwrap_or(FIRST_ENVIRONMENT).into()), stage: None };
                Environment::save(change, None, input).await.map_err(|error| error.renamed("environment"))?
            }
        };
        let agents = before.agents.values().filter(|agent| agent.row.environment_id == environment);
        let agents = agents.map(|agent| (agent.row.name.clone(), agent.row.id)).collect();
        Ok(Self { change, before, environment, agents, notes: Vec::new() })
    }

    pub async fn apply(&mut self, document: Document, options: ApplyOptions) -> Result<()> {
        let (before, environment) = (self.before.clone(), self.environment);
        if options.prune {
            self.prune::<Connection, _>(Some(environment), &document.connections).await?;
            self.prune::<Provider, _>(Some(environment), &document.providers).await?;
            self.prune::<Agent, _>(Some(environment), &document.agents).await?;
            self.prune_policies(&document).await?;
            self.agents.retain(|name, _| document.agents.contains_key(name));
        }
        self.apply_safeguards(document.screening, document.webhook, options.prune).await?;
        for (name, spec) in document.connections {
            let existing = find_named::<Connection>(&before, Some(environment), &name);
            if existing.is_some() && options.keep_connections {
                self.notes.push(format!("{name} exists already, and was left as it is"));
                continue;
            }
            Connection::apply(self.change, existing, environment, Some(name.clone()), spec)
                .await
                .map_err(at("connections", &name))?;
        }
        for (name, spec) in document.providers {
            let existing = find_named::<Provider>(&before, Some(environment), &name);
            Provider::apply(self.change, existing, environment, ProviderSpec { name: Some(name.clone()), ..spec })
                .await
                .map_err(at("providers", &name))?;
        }
        for (name, mut spec) in document.agents {
            let existing = find_named::<Agent>(&before, Some(environment), &name);
            spec.enabled = spec.enabled.filter(|enabled| !enabled);
            let id = Agent::apply(self.change, existing, environment, name.clone(), spec)
                .await
                .map_err(at("agents", &name))?;
            self.agents.insert(name, id);
        }
        let sections = [
            ("policies", Some(environment), document.policies),
            ("organization_policies", None, document.organization_policies.unwrap_or_default()),
        ];
        for (section, scope, policies) in sections {
            for (name, spec) in policies {
                self.apply_policy(scope, &name, spec).await.map_err(at(section, &name))?;
            }
        }
        Ok(())
    }

    /// A key that is left out keeps its setting, unless the document is to be the whole truth.
    async fn apply_safeguards(
        &mut self,
        screening: Option<Screening>,
        webhook: Option<WebhookSpec>,
        prune: bool,
    ) -> Result<()> {
        let old = self.before.safeguards(self.environment);
        let mut new = if prune { Safeguards::default() } else { old.clone() };
        new.screening = screening.unwrap_or(new.screening);
        if let Some(spec) = webhook {
            new.webhook = Some(
                Webhook::from_spec(self.change, self.environment, old.webhook.as_ref(), spec)
                    .map_err(|error| error.within("webhook"))?,
            );
        }
        let stored = environment::Entity::find_by_id(self.environment).one(&self.change.transaction).await?;
        if let Some(row) = stored.filter(|_| new != *old) {
            let details =
                serde_json::json!({"screening": new.screening, "webhook": new.webhook.as_ref().map(Webhook::to_spec)});
            self.change.record("safeguards.update", &row.name, Some(row.id), &details);
            self.change
                .put(environment::Model { safeguards: AsJson(new), updated_at: self.change.now, ..row }, false)
                .await?;
        }
        Ok(())
    }

    pub async fn prune_policies(&mut self, document: &Document) -> Result<()> {
        self.prune::<Policy, _>(Some(self.environment), &document.policies).await?;
        match &document.organization_policies {
            Some(policies) => self.prune::<Policy, _>(None, policies).await,
            None => Ok(()),
        }
    }

    async fn prune<R: Resource, V: Sync>(
        &mut self,
        environment: Option<EnvironmentId>,
        kept: &IndexMap<String, V>,
    ) -> Result<()> {
        for row in R::rows(&self.before).values() {
            let facets = R::facets(row);
            if facets.environment_id == environment && facets.name.is_some_and(|name| !kept.contains_key(name)) {
                R::delete(self.change, row).await?;
            }
        }
        Ok(())
    }

    async fn apply_policy(&mut self, environment: Option<EnvironmentId>, name: &str, spec: PolicySpec) -> Result<()> {
        let existing = find_named::<Policy>(&self.before, environment, name);
        let mut draft = PolicyDraft { name: Some(name.into()), environment, ..PolicyDraft::of(existing) };
        let mut scopes = self.scopes(&spec)?;
        // Bindings to what has gone match nothing and are not exported, so they are no difference.
        let is_bound = !scopes.is_empty();
        let dangling: Vec<_> = draft
            .bindings
            .iter()
            .map(|binding| binding.scope)
            .filter(|scope| is_bound && !scope.exists_in(&self.before))
            .collect();
        if !dangling.is_empty() {
            scopes.retain(|scope| *scope != BindingScope::NOBODY);
        }
        draft.replace_bindings([scopes, dangling].concat());
        (draft.description, draft.enabled) = (spec.description.unwrap_or_default(), spec.enabled != Some(false));
        let lists = RulesJson {
            allow: spec.allow,
            approve: spec.approve,
            deny: spec.deny,
            allow_resources: spec.allow_resources,
            approve_resources: spec.approve_resources,
            deny_resources: spec.deny_resources,
            allow_prompts: spec.allow_prompts,
            approve_prompts: spec.approve_prompts,
            deny_prompts: spec.deny_prompts,
            description: None,
        };
        let mut wanted = lists.into_rules()?;
        for (place, rule) in spec.rules.into_iter().enumerate() {
            wanted.push(StoredRule::written(rule).map_err(|error| error.within(format!("rules[{place}]")))?);
        }
        draft.replace_rules(|rule| rule.action.kind().is_some(), wanted);
        draft.save(self.change, existing).await.map(drop)
    }

    fn scopes(&self, spec: &PolicySpec) -> Result<Vec<BindingScope>> {
        let mut scopes: Vec<_> = spec.roles.iter().flatten().copied().map(BindingScope::Role).collect();
        let lists = [
            ("agents", &spec.agents),
            ("users", &spec.users),
            ("environments", &spec.environments),
            ("tools", &spec.tools),
        ];
        for (key, names) in lists {
            for (place, name) in names.iter().flatten().enumerate() {
                let unknown = || {
                    Error::invalid(
                        format!("{key}[{place}]"),
                        format!("\"{name}\" is none of this organization's {key}"),
                    )
                };
                scopes.push(self.scope(key, name).ok_or_else(unknown)?);
            }
        }
        if scopes.is_empty() && (spec.roles.is_some() || lists.iter().any(|(_, names)| names.is_some())) {
            scopes.push(BindingScope::NOBODY);
        }
        Ok(scopes)
    }

    /// An agent or tool of another environment has that environment and a slash before its name.
    fn scope(&self, key: &str, name: &str) -> Option<BindingScope> {
        let before = &self.before;
        let elsewhere = name
            .split_once('/')
            .and_then(|(environment, rest)| Some((before.environment(Some(environment)).ok()?.id, rest)));
        match key {
            "agents" => {
                let other =
                    || elsewhere.and_then(|(environment, name)| find_named::<Agent>(before, Some(environment), name));
                self.agents.get(name).copied().or_else(|| Some(other()?.row.id)).map(BindingScope::Agent)
            }
            "users" => before
                .members
                .values()
                .find(|member| member.user.email == name.to_lowercase())
                .map(|member| BindingScope::User(member.user.id)),
            "environments" if name == EVERY_ENVIRONMENT => Some(BindingScope::Organization),
            "environments" => {
                before.environment(Some(name)).ok().map(|environment| BindingScope::Environment(environment.id))
            }
            _ => {
                let mut places = [Some((self.environment, name)), elsewhere].into_iter().flatten();
                places
                    .find_map(|(environment, name)| {
                        before.catalog.tools_in(environment).find(|tool| *tool.full_name == *name)
                    })
                    .map(|tool| BindingScope::Tool(tool.row.id))
            }
        }
    }
}

/// An object's name is its key in the document.
fn at(section: &str, name: &str) -> impl Fn(Error) -> Error {
    let path = format!("{section}.{name}");
    move |error| match &error {
        Error::Invalid { field, .. } if field == "name" => error.renamed(&path),
        Error::Forbidden(message) => Error::Forbidden(format!("{path}: {message}")),
        _ => error.within(&path),
    }
}
