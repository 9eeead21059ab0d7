//! Stored accounts: what is sealed in one, which a snapshot has, and when they are forgotten.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use url::Url;

use super::credential::Credential;
use super::terms::Terms;
use crate::access::{Caller, Right};
use crate::change::Change;
use crate::database::rows::connection;
use crate::database::rows::upstream_account::{Column, Entity, Model};
use crate::database::{self, owned_by};
use crate::files::{AuthMode, AuthSpec, texts_to_redact};
use crate::ids::{AccountId, ConnectionId, OrganizationId, UserId};
use crate::oauth::authority::{Client, Issued};
use crate::secrets::{LateSecrets, Owner, Vault};
use crate::time::Time;
use crate::upstream::Egress;
use crate::{Gatehouse, Result, json};

/// A token is renewed this long before it expires, or a tenth of its life before if that is shorter.
const MARGIN: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Sealed {
    /// An access token, or a person's key.
    pub secret: String,
    pub renew_at: Option<Time>,
    /// When a renewal gave it.
    pub renewed_at: Option<Time>,
    pub grant: Option<UpstreamGrant>,
}

/// What it takes to refresh or revoke what a person has allowed.
#[derive(Clone, Serialize, Deserialize)]
pub struct UpstreamGrant {
    /// Without the connection's own secret, which may change.
    pub client: Client,
    pub resource: String,
    pub scope: String,
    pub refresh_token: Option<String>,
    pub revocation_endpoint: Option<Url>,
}

impl UpstreamGrant {
    pub fn client_under(&self, terms: &Terms) -> Client {
        Client { secret: terms.auth.client_secret.clone().or(self.client.secret.clone()), ..self.client.clone() }
    }
}

impl Sealed {
    pub fn of(issued: Issued, grant: Option<UpstreamGrant>) -> Self {
        let renew_at = issued.life().map(|life| Time::now().after(life - MARGIN.min(life / 10)));
        // A server that does not rotate refresh tokens gives no new one.
        let grant = grant.map(|old| UpstreamGrant { refresh_token: issued.refresh_token.or(old.refresh_token), ..old });
        Self { secret: issued.access_token, renew_at, renewed_at: None, grant }
    }

    pub fn texts_to_redact(&self) -> Vec<String> {
        let more = self.grant.iter().flat_map(|grant| [&grant.refresh_token, &grant.client.secret]).flatten();
        more.chain([&self.secret]).flat_map(|secret| texts_to_redact("key", secret)).collect()
    }
}

impl Model {
    pub fn new(change: &Change, connection_id: ConnectionId, user_id: Option<UserId>) -> Self {
        Self {
            id: AccountId::generate(),
            created_at: change.now,
            organization_id: change.organization(),
            connection_id,
            user_id,
            connected_by: change.party.subject.to_string(),
            sealed: None,
            turn: 0,
            renewal_ends_at: Time::default(),
            wanted_scope: String::new(),
        }
    }

    /// With the connection and the person in it, a row that is given to another does not open.
    fn owner(&self) -> Owner<'static> {
        let holder = self.user_id.map(|user| user.0).unwrap_or_default();
        let object = uuid::Uuid::new_v5(&self.connection_id.0, holder.as_bytes());
        Owner::Organization { organization: self.organization_id, object }
    }

    pub(super) fn seal(&self, vault: &Vault, contents: &Sealed) -> String {
        vault.seal(&self.owner(), &json::text(contents))
    }

    pub(super) fn open(&self, vault: &Vault) -> Option<Sealed> {
        serde_json::from_str(vault.open(&self.owner(), self.sealed.as_ref()?)?.expose_secret()).ok()
    }
}

/// The accounts' part of a snapshot. Their tokens are not in it, since those change with no new snapshot.
pub struct Keyring {
    accounts: HashMap<(ConnectionId, Option<UserId>), AccountId>,
    /// It outlasts the snapshot.
    pub renewed: Arc<LateSecrets>,
}

impl Keyring {
    /// Adds what is stored now to `redacted`.
    pub async fn load(
        vault: &Vault,
        database: &impl ConnectionTrait,
        organization: OrganizationId,
        previous: Option<&Self>,
        redacted: &mut Vec<String>,
    ) -> Result<Self> {
        let rows = owned_by::<Entity>(database, organization).await?;
        redacted.extend(rows.iter().filter_map(|row| row.open(vault)).flat_map(|sealed| sealed.texts_to_redact()));
        Ok(Self {
            accounts: rows.iter().map(|row| ((row.connection_id, row.user_id), row.id)).collect(),
            renewed: previous.map(|previous| previous.renewed.clone()).unwrap_or_default(),
        })
    }

    pub(super) fn account(&self, connection: ConnectionId, person: Option<UserId>) -> Option<AccountId> {
        self.accounts.get(&(connection, person)).copied()
    }

    /// The connection's own. Where each person has theirs, it only lists what the server offers.
    pub fn credential(
        &self,
        house: &Gatehouse,
        row: &connection::Model,
        auth: AuthSpec,
        url: &Url,
        egress: &Egress,
    ) -> Arc<Credential> {
        let terms = Arc::new(Terms::new(row, auth, url, egress));
        Credential::new(house, terms, self.account(row.id, None), None, self.renewed.clone())
    }
}

/// For a connection that has been saved. Accounts go with its address, or whoever may edit it could have people's
/// tokens sent to a server of their own.
pub async fn settle_accounts(
    change: &Change<'_>,
    old: Option<&connection::Model>,
    new: &connection::Model,
    is_same_address: bool,
) -> Result<()> {
    let old_auth = old.and_then(|old| old.spec.auth.as_ref());
    let given_for = |auth: &AuthSpec| (auth.mode, auth.client_id.clone(), auth.header.clone());
    let needs_no_person = new.spec.auth.as_ref().is_some_and(|auth| auth.mode == AuthMode::ClientCredentials);
    if is_same_address && !needs_no_person && old_auth.map(given_for) == new.spec.auth.as_ref().map(given_for) {
        return Ok(());
    }
    Entity::delete_many().filter(Column::ConnectionId.eq(new.id)).exec(&change.transaction).await?;
    if needs_no_person {
        database::insert(&change.transaction, Model::new(change, new.id, None)).await?;
    }
    Ok(())
}

/// For a person who leaves the organization.
pub async fn forget_accounts_of(change: &Change<'_>, person: UserId) -> Result<()> {
    let own = Entity::delete_many().filter(Column::UserId.eq(person));
    own.filter(Column::OrganizationId.eq(change.organization())).exec(&change.transaction).await?;
    Ok(())
}

/// An account that the caller has, or could connect.
pub struct UpstreamAccount {
    pub slot: super::Slot,
    pub connection_name: String,
    pub environment_name: String,
    pub mode: AuthMode,
    /// The origin to which the credential is sent.
    pub server: Option<String>,
    /// To register at the authorization server, where the connection names a client.
    pub redirect_uri: Option<String>,
    pub state: AccountState,
    /// Who connected it, and when.
    pub connected: Option<(String, Time)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AccountState {
    Absent,
    Connected,
    /// It can no longer be refreshed, or the server wants a wider scope.
    NeedsSignIn,
}

impl Gatehouse {
    /// The caller's own, and for an admin also the connections' own.
    pub async fn upstream_accounts(
        &self,
        caller: &Caller,
        organization: OrganizationId,
    ) -> Result<Vec<UpstreamAccount>> {
        let snapshot = self.authorize(caller, organization, Right::ReadConfiguration).await?;
        let (person, is_admin) = (caller.user()?, caller.require(&snapshot, Right::ChangeConfiguration).is_ok());
        let rows = Entity::find().filter(Column::OrganizationId.eq(organization));
        let own_or_shared = sea_orm::Condition::any().add(Column::UserId.eq(person)).add(Column::UserId.is_null());
        let rows = rows.filter(own_or_shared).all(&self.database.reader).await?;
        let mut accounts = Vec::new();
        for connection in snapshot.catalog.connections.values() {
            let (id, home) = (connection.row.id, connection.row.environment_id);
            let Some(auth) = connection.row.spec.auth.as_ref().filter(|auth| auth.mode != AuthMode::ClientCredentials)
            else {
                continue;
            };
            for holder in
                [auth.mode.is_personal().then_some(Some(person)), is_admin.then_some(None)].into_iter().flatten()
            {
                let row = rows.iter().find(|row| (row.connection_id, row.user_id) == (id, holder));
                accounts.push(UpstreamAccount {
                    slot: super::Slot { organization, connection: id, is_shared: holder.is_none() },
                    connection_name: connection.row.name.clone(),
                    environment_name: snapshot.environment_name(home).into(),
                    mode: auth.mode,
                    server: match &connection.target {
                        crate::catalog::Target::Server(origin) => {
                            Some(snapshot.catalog.redactor.text(&origin.ascii_serialization()).into())
                        }
                        _ => None,
                    },
                    redirect_uri: (holder.is_none() && auth.client_id.is_some()).then(|| self.upstream_redirect(id)),
                    state: match row {
                        None => AccountState::Absent,
                        Some(row) if row.sealed.is_some() && row.wanted_scope.is_empty() => AccountState::Connected,
                        Some(_) => AccountState::NeedsSignIn,
                    },
                    connected: row.map(|row| (row.connected_by.clone(), row.created_at)),
                });
            }
        }
        Ok(accounts)
    }
}
