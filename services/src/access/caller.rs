//! Turns a credential into a caller, and a caller into rights.

use std::sync::Arc;

use sea_orm::EntityTrait;
use uuid::Uuid;

use super::keys::{KEY_PREFIX, find_key};
use super::{Bearer, Right, Role, StepIdentity, VerifiedToken};
use crate::audit::Party;
use crate::database::rows::{api_key, user};
use crate::ids::{AgentId, KeyId, OrganizationId, TokenId, UserId};
use crate::secrets::digest;
use crate::snapshot::Snapshot;
use crate::{Error, Gatehouse, Result};

const MAX_CLAIM_CHARS: usize = 100;
/// Its code is `forbidden`, like that of a missing right, so the command line knows it by these words.
pub const FOREIGN_TENANT: &str = "X-Tenant-ID does not match the credential";

/// Only a credential makes one. Roles are looked up at each use, so a caller holds nothing that can go stale.
#[derive(Clone)]
pub struct Caller {
    pub(crate) identity: Identity,
    /// `X-Role`: the caller acts with no more than this role.
    pub(crate) ceiling: Role,
    /// `X-Tenant-ID`: the caller acts in this organization alone.
    only: Option<OrganizationId>,
    claimed_actor: Option<Arc<str>>,
    /// `traceparent`: the span that the caller's calls continue.
    pub(crate) trace_parent: Option<Arc<str>>,
    /// `X-Request-ID`: what the caller knows its request by.
    pub(crate) request_id: Option<Arc<str>>,
    /// The identity provider's JWT stands for the user. It must not make a credential that outlasts it.
    pub(crate) is_vouched_for: bool,
}

#[derive(Clone)]
pub(crate) enum Identity {
    Agent(Arc<VerifiedToken>),
    /// Only the engine that runs its plan makes one.
    Step(Arc<StepIdentity>),
    User {
        id: UserId,
        email: Arc<str>,
        is_superuser: bool,
        key: Option<KeyId>,
    },
    ServiceKey {
        id: KeyId,
        organization: OrganizationId,
        name: Arc<str>,
    },
}

/// Names a credential without being one.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CredentialId {
    Token(TokenId),
    Key(KeyId),
    Session(UserId),
    /// The identity provider's JWT for this agent.
    Subject(AgentId),
    Step,
}

/// What a request says about itself. None of it can add a right.
#[derive(Default)]
pub struct Claims<'a> {
    pub tenant: Option<&'a str>,
    pub role: Option<&'a str>,
    pub actor: Option<&'a str>,
    pub trace_parent: Option<&'a str>,
    pub request_id: Option<&'a str>,
}

impl Gatehouse {
    /// Takes an agent's token, an API key, or a JWT of the identity provider.
    pub async fn authenticate(&self, credential: &str, claims: Claims<'_>) -> Result<Caller> {
        let mut caller = match credential.starts_with(KEY_PREFIX) {
            true => match self.known_service_key(credential) {
                Some(caller) => caller,
                None => Box::pin(self.look_up_key(credential)).await?,
            },
            false => match self.tokens.check_signature(credential, &self.settings) {
                Some(token) => self.admit_token(&token).await.map(|()| Caller::new(Identity::Agent(token)))?,
                None => Box::pin(self.holder_of_jwt(credential)).await?,
            },
        };
        if let Some(role) = claims.role {
            caller.ceiling = role.parse().map_err(|error| Error::invalid("X-Role", error))?;
        }
        if claims.tenant.is_some() {
            caller.only = Some(self.find_organization(&caller, claims.tenant).await.map_err(|error| match error {
                Error::NotFound(_) => Error::Forbidden(FOREIGN_TENANT.into()),
                other => other,
            })?);
        }
        let shortened = |claim: &str| claim.chars().take(MAX_CLAIM_CHARS).collect::<String>().into();
        (caller.claimed_actor, caller.request_id) = (claims.actor.map(shortened), claims.request_id.map(shortened));
        caller.trace_parent = claims.trace_parent.map(Into::into);
        Ok(caller)
    }

    /// Whoever a credential stands for, if it still exists.
    pub(crate) async fn holder_of(&self, credential: CredentialId) -> Result<Caller> {
        match credential {
            CredentialId::Token(id) => Ok(Caller::new(Identity::Agent(self.stored_token(id).await?.into()))),
            CredentialId::Key(id) => {
                self.key_holder(api_key::Entity::find_by_id(id).one(&self.database.reader).await?).await
            }
            CredentialId::Subject(agent) => self.subject_acting_as(agent),
            CredentialId::Step => Err(Error::Conflict("only its plan's run can act as a step".into())),
            CredentialId::Session(user) => Ok(Caller::of_user(&self.user_row(user).await?, None)),
        }
    }

    /// Reads no database. If another replica has revoked the key, the next fresh snapshot refuses it, as does the
    /// audit commit.
    fn known_service_key(&self, key: &str) -> Option<Caller> {
        let (organization, id) = self.tokens.service_keys.get(&digest(key))?;
        let name = self.snapshots.get(organization)?.service_keys.get(&id)?.name.as_str().into();
        Some(Caller::new(Identity::ServiceKey { id, organization, name }))
    }

    async fn look_up_key(&self, key: &str) -> Result<Caller> {
        let caller = self.key_holder(find_key(&self.database, key).await?).await?;
        if let Identity::ServiceKey { id, organization, .. } = caller.identity {
            self.tokens.service_keys.insert(digest(key), (organization, id));
        }
        Ok(caller)
    }

    async fn key_holder(&self, key: Option<api_key::Model>) -> Result<Caller> {
        match key.ok_or_else(unknown_key)? {
            api_key::Model { id, user_id: Some(user), .. } => Ok(Caller::of_user(
                &user::Entity::find_by_id(user).one(&self.database.reader).await?.ok_or_else(unknown_key)?,
                Some(id),
            )),
            api_key::Model { id, organization_id, name, .. } => Ok(Caller::new(Identity::ServiceKey {
                id,
                organization: organization_id.ok_or_else(unknown_key)?,
                name: name.into(),
            })),
        }
    }

    /// A proof that Gatehouse gave `token` to this caller, for what a client carries instead of us.
    pub fn seal_for(&self, caller: &Caller, token: &str) -> String {
        hex::encode(self.keys.seal(&[b"carried", caller.id().as_bytes(), caller.consenter_bytes(), token.as_bytes()]))
    }

    pub fn is_sealed_for(&self, caller: &Caller, token: &str, seal: &str) -> bool {
        let id = caller.id();
        let parts: [&[u8]; 4] = [b"carried", id.as_bytes(), caller.consenter_bytes(), token.as_bytes()];
        hex::decode(seal).is_ok_and(|seal| self.keys.is_sealed(&parts, &seal))
    }

    /// The organization as it is now, if the caller holds the right in it.
    pub(crate) async fn authorize(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        right: Right,
    ) -> Result<Arc<Snapshot>> {
        let snapshot = self.fresh_snapshot(organization).await?;
        caller.require(&snapshot, right)?;
        Ok(snapshot)
    }

    /// The organization as it is now, for anyone who belongs to it, agents too.
    pub(crate) async fn snapshot_of_member(
        &self,
        caller: &Caller,
        organization: OrganizationId,
    ) -> Result<Arc<Snapshot>> {
        let snapshot = self.fresh_snapshot(organization).await?;
        if !caller.belongs_to(&snapshot) {
            return Err(caller.as_stranger_to(&snapshot));
        }
        if let Identity::Agent(token) = &caller.identity {
            token.agent_in(&snapshot)?;
        }
        Ok(snapshot)
    }

    /// Oldest first. A caller who lacks the right in all of theirs is refused, not shown an empty list.
    pub(crate) async fn snapshots_open_to(&self, caller: &Caller, right: Right) -> Result<Vec<Arc<Snapshot>>> {
        if let Identity::Agent(_) = caller.identity {
            return Err(agents_only_call());
        }
        self.refresh_snapshots_for(caller).await?;
        let own = self.snapshots.all().into_iter().filter(|snapshot| caller.belongs_to(snapshot));
        let (open, closed): (Vec<_>, Vec<_>) = own.partition(|snapshot| caller.require(snapshot, right).is_ok());
        match closed.first() {
            Some(snapshot) if open.is_empty() => caller.require(snapshot, right).map(|()| open),
            _ => Ok(open),
        }
    }

    /// The organization of a request that names none.
    pub async fn default_organization(&self, caller: &Caller) -> Result<OrganizationId> {
        if let Some(organization) = caller.sole_organization() {
            return Ok(organization);
        }
        let snapshots = self.snapshots_open_to(caller, Right::ReadConfiguration).await?;
        snapshots
            .first()
            .map(|snapshot| snapshot.id())
            .ok_or_else(|| Error::NotFound("you belong to no organization yet".into()))
    }

    /// By name or id, or else the default.
    pub async fn find_organization(&self, caller: &Caller, wanted: Option<&str>) -> Result<OrganizationId> {
        let Some(wanted) = wanted else { return self.default_organization(caller).await };
        self.refresh_snapshots_for(caller).await?;
        let is_wanted =
            |snapshot: &Snapshot| snapshot.organization.name == wanted || wanted.parse() == Ok(snapshot.id());
        let found =
            self.snapshots.all().into_iter().find(|snapshot| is_wanted(snapshot) && caller.belongs_to(snapshot));
        found.map(|snapshot| snapshot.id()).ok_or_else(|| Error::not_found("organization", wanted))
    }

    async fn refresh_snapshots_for(&self, caller: &Caller) -> Result<()> {
        match caller.sole_organization() {
            Some(organization) if matches!(caller.identity, Identity::ServiceKey { .. }) => {
                self.snapshot_of_member(caller, organization).await.map(drop)
            }
            Some(organization) => self.fresh_snapshot(organization).await.map(drop),
            None => self.refresh_snapshots().await,
        }
    }
}

impl Caller {
    pub(crate) fn new(identity: Identity) -> Self {
        Self {
            identity,
            ceiling: Role::Admin,
            only: None,
            claimed_actor: None,
            trace_parent: None,
            request_id: None,
            is_vouched_for: false,
        }
    }

    pub(crate) fn of_user(user: &user::Model, key: Option<KeyId>) -> Self {
        Self::new(Identity::User {
            id: user.id,
            email: user.email.as_str().into(),
            is_superuser: user.is_superuser,
            key,
        })
    }

    pub(crate) fn credential(&self) -> CredentialId {
        match &self.identity {
            Identity::Agent(token) if matches!(token.bearer, Bearer::Subject(_)) => CredentialId::Subject(token.agent),
            Identity::Agent(token) => CredentialId::Token(token.id),
            Identity::Step(_) => CredentialId::Step,
            Identity::User { key: None, id, .. } => CredentialId::Session(*id),
            Identity::User { key: Some(id), .. } | Identity::ServiceKey { id, .. } => CredentialId::Key(*id),
        }
    }

    /// Only an agent's token has scopes.
    pub fn require_scope(&self, scope: super::TokenScope) -> Result<()> {
        match &self.identity {
            Identity::Agent(token) if !token.has(scope) => Err(Error::InsufficientScope(scope)),
            _ => Ok(()),
        }
    }

    pub fn is_agent(&self) -> bool {
        matches!(self.identity, Identity::Agent(_))
    }

    pub fn is_superuser(&self) -> bool {
        matches!(self.identity, Identity::User { is_superuser: true, .. }) && self.ceiling == Role::Admin
    }

    /// The agent's, user's or service key's.
    pub fn id(&self) -> Uuid {
        match &self.identity {
            Identity::Agent(token) => token.agent.0,
            Identity::Step(step) => step.run.0,
            Identity::User { id, .. } => id.0,
            Identity::ServiceKey { id, .. } => id.0,
        }
    }

    /// The person who let a client act as the agent.
    pub(crate) fn consenter(&self) -> Option<&UserId> {
        let Identity::Agent(token) = &self.identity else { return None };
        if let Bearer::Person(person, _) = &token.bearer { Some(person) } else { None }
    }

    /// Whose own upstream accounts its calls use. Whoever issued an agent's token is not that person.
    pub(crate) fn person(&self) -> Option<UserId> {
        if let Identity::User { id, .. } = self.identity { Some(id) } else { self.consenter().copied() }
    }

    /// The person whose calls to this connection are theirs alone, though others act as the same agent.
    pub(crate) fn apart_at(&self, connection: &crate::catalog::LiveConnection) -> Option<UserId> {
        if connection.is_personal() { self.person() } else { self.consenter().copied() }
    }

    /// Tells apart, in a seal, the people who act as one agent.
    fn consenter_bytes(&self) -> &[u8] {
        self.consenter().map_or(&[], |person| person.0.as_bytes())
    }

    /// The user, unless the request has narrowed itself: a key made or an organization joined would outlast that.
    pub(crate) fn whole_user(&self) -> Result<UserId> {
        if self.ceiling < Role::Admin {
            return Err(Error::Forbidden("a request that X-Role narrows cannot change the account".into()));
        }
        if self.is_vouched_for {
            return Err(Error::Forbidden("the identity provider's JWT cannot change the account; sign in".into()));
        }
        self.user()
    }

    pub(crate) fn user(&self) -> Result<UserId> {
        match self.identity {
            Identity::User { id, .. } => Ok(id),
            _ => Err(Error::Forbidden("this needs a user's own key or session".into())),
        }
    }

    pub(crate) fn require_superuser(&self, to: &str) -> Result<()> {
        if self.is_superuser() { Ok(()) } else { Err(Error::Forbidden(format!("only the superuser may {to}"))) }
    }

    /// A stranger is told that the organization does not exist.
    pub(crate) fn require(&self, snapshot: &Snapshot, right: Right) -> Result<()> {
        match self.role_in(snapshot) {
            Some(role) if role.holds(right) => Ok(()),
            Some(role) => {
                Err(Error::Forbidden(format!("this needs the {} role; you act as {role}", right.least_role())))
            }
            None if self.belongs_to(snapshot) => Err(agents_only_call()),
            None => Err(self.as_stranger_to(snapshot)),
        }
    }

    pub(crate) fn as_stranger_to(&self, snapshot: &Snapshot) -> Error {
        match self.identity {
            Identity::ServiceKey { organization, .. } if organization == snapshot.id() => unknown_key(),
            _ => Error::not_found("organization", snapshot.id()),
        }
    }

    pub(crate) fn role_in(&self, snapshot: &Snapshot) -> Option<Role> {
        self.granted_role_in(snapshot).map(|role| role.min(self.ceiling))
    }

    /// Before `X-Role` narrows it.
    pub(crate) fn granted_role_in(&self, snapshot: &Snapshot) -> Option<Role> {
        let role = match &self.identity {
            Identity::Agent(_) | Identity::Step(_) => None,
            Identity::User { is_superuser: true, .. } => Some(Role::Admin),
            Identity::User { id, .. } => snapshot.roles.get(id).copied(),
            Identity::ServiceKey { id, .. } => snapshot.service_keys.get(id)?.role,
        };
        role.filter(|_| self.only.is_none_or(|only| only == snapshot.id()))
    }

    fn belongs_to(&self, snapshot: &Snapshot) -> bool {
        self.role_in(snapshot).is_some() || (self.is_agent() && self.sole_organization() == Some(snapshot.id()))
    }

    pub(crate) fn sole_organization(&self) -> Option<OrganizationId> {
        match &self.identity {
            Identity::Agent(token) => Some(token.organization),
            Identity::ServiceKey { organization, .. } => Some(*organization),
            Identity::Step(step) => Some(step.plan.row.organization_id),
            Identity::User { .. } => self.only,
        }
    }

    /// The caller acting as itself.
    pub(crate) fn party(&self) -> Party {
        let name: Arc<str> = match &self.identity {
            Identity::Agent(token) => format!("agent:{}", token.agent).into(),
            Identity::Step(step) => return step.party.clone(),
            Identity::User { email, .. } => format!("user:{email}").into(),
            Identity::ServiceKey { name, .. } => format!("key:{name}").into(),
        };
        Party { id: Some(self.id()), actor: self.with_claim(&name), subject: name }
    }

    /// `X-Actor-ID` goes on the record as what it is: the caller's word.
    pub(crate) fn with_claim(&self, actor: &Arc<str>) -> Arc<str> {
        self.claimed_actor
            .as_ref()
            .map_or_else(|| actor.clone(), |claim| format!("{actor} (claims to be {claim})").into())
    }
}

fn unknown_key() -> Error {
    Error::Unauthenticated("the API key is unknown or revoked".into())
}

fn agents_only_call() -> Error {
    Error::Forbidden("an agent's token only calls tools; this needs an API key".into())
}
