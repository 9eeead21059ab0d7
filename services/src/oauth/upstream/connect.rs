//! Connecting an account, by signing in or with a key, and disconnecting it.

use std::sync::Arc;

use indexmap::IndexSet;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::accounts::{Sealed, UpstreamGrant};
use super::discovery::Discovered;
use super::terms::Terms;
use crate::access::{Caller, Right};
use crate::catalog::Connection;
use crate::change::Change;
use crate::database;
use crate::database::rows::upstream_account::{Column, Entity, Model};
use crate::files::AuthMode;
use crate::ids::{ConnectionId, OrganizationId, UserId};
use crate::oauth::flow::{Callback, Departure, Flow};
use crate::resource::find;
use crate::secrets::hex_digest;
use crate::snapshot::Snapshot;
use crate::{Error, Gatehouse, Result, json};

/// A shorter key could not be redacted.
const KEY_LENGTHS: std::ops::RangeInclusive<usize> = 8..=8192;

/// The place of one account: the caller's own at a connection, or the connection's own.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Slot {
    pub organization: OrganizationId,
    pub connection: ConnectionId,
    pub is_shared: bool,
}

#[derive(Serialize, Deserialize)]
struct Errand {
    slot: Slot,
    person: UserId,
    /// Of the terms under which the person set out.
    fingerprint: String,
    grant: UpstreamGrant,
}

impl Slot {
    fn right(self) -> Right {
        if self.is_shared { Right::ChangeConfiguration } else { Right::ReadConfiguration }
    }

    fn holder(self, caller: &Caller) -> Result<Option<UserId>> {
        caller.whole_user().map(|person| (!self.is_shared).then_some(person))
    }

    fn terms(self, snapshot: &Snapshot, takes_key: bool) -> Result<Arc<Terms>> {
        let connection = find::<Connection>(snapshot, self.connection.0)?;
        let unusable = |why: &str| Error::Conflict(format!("the {} server {why}", connection.row.name));
        let upstream = connection.upstream.as_ref().map_err(|problem| unusable(problem))?;
        let fits = |mode: AuthMode| {
            mode != AuthMode::ClientCredentials
                && (mode == AuthMode::PersonalKey) == takes_key
                && (self.is_shared || mode.is_personal())
        };
        let terms = upstream.credential().map(|credential| &credential.terms).filter(|terms| fits(terms.auth.mode));
        terms.cloned().ok_or_else(|| unusable("takes no such account"))
    }

    async fn row(self, database: &impl ConnectionTrait, holder: Option<UserId>) -> Result<Option<Model>> {
        let of_holder = holder.map_or(Column::UserId.is_null(), |person| Column::UserId.eq(person));
        Ok(Entity::find().filter(Column::ConnectionId.eq(self.connection)).filter(of_holder).one(database).await?)
    }
}

impl Terms {
    fn fingerprint(&self) -> String {
        hex_digest(json::text(&(&self.url, &self.auth)))
    }
}

impl Gatehouse {
    pub async fn begin_connecting(&self, caller: &Caller, slot: Slot) -> Result<Departure> {
        let snapshot = self.authorize(caller, slot.organization, slot.right()).await?;
        let terms = slot.terms(&snapshot, false)?;
        let failed = |why: String| Error::Upstream(snapshot.catalog.redactor.text(&why).into());
        let Discovered { server, resource, scope } = terms.discover().await.map_err(failed)?;
        if !server.code_challenge_methods_supported.iter().any(|method| method == "S256") {
            return Err(failed(format!("{:.200} does not offer PKCE with S256", server.issuer)));
        }
        if snapshot.catalog.redactor.text(&resource) != resource {
            return Err(failed(
                "the server's name for itself holds a secret of its URL, which a browser would see".into(),
            ));
        }
        let client = self.client_at(&terms, &server).await.map_err(failed)?;

        // What the server has asked for since adds to what it had, so that one tool's scope does not cost another's.
        let old =
            slot.row(&self.database.reader, slot.holder(caller)?).await?.filter(|old| !old.wanted_scope.is_empty());
        let had = old.as_ref().and_then(|old| old.open(&self.vault.load())?.grant).map(|grant| grant.scope);
        let lasting = server.scopes_supported.iter().find(|scope| *scope == "offline_access").cloned();
        let scopes: Vec<String> =
            [Some(scope), had, old.map(|old| old.wanted_scope), lasting].into_iter().flatten().collect();
        let scopes: IndexSet<_> = scopes.iter().flat_map(|scope| scope.split_whitespace()).collect();
        let scope = Vec::from_iter(scopes).join(" ");

        let revocation_endpoint = server.revocation_endpoint.clone();
        let grant = UpstreamGrant { client, resource, scope, refresh_token: None, revocation_endpoint };
        let fields = [("client_id", &*grant.client.id), ("resource", &grant.resource), ("scope", &grant.scope)];
        let errand =
            Errand { slot, person: caller.whole_user()?, fingerprint: terms.fingerprint(), grant: grant.clone() };
        Flow::depart(self, &server, &self.upstream_redirect(slot.connection), &fields, errand)
    }

    /// Tells which account was connected.
    pub async fn finish_connecting(
        &self,
        caller: &Caller,
        connection: ConnectionId,
        ticket: &str,
        callback: &Callback,
    ) -> Result<Slot> {
        let redirect_uri = self.upstream_redirect(connection);
        let flow = Flow::<Errand>::resume(self, &redirect_uri, ticket, callback)?;
        let Errand { slot, person, fingerprint, grant } = &flow.errand;
        if *person != caller.whole_user()? {
            return Err(Error::Forbidden("somebody else began this sign-in".into()));
        }
        let unchanged_terms = |snapshot: &Snapshot| match slot.terms(snapshot, false)? {
            terms if terms.fingerprint() == *fingerprint => Ok(terms),
            _ => Err(Error::Conflict("the connection was changed meanwhile; start again".into())),
        };
        let terms = unchanged_terms(&*self.authorize(caller, slot.organization, slot.right()).await?)?;
        let issued =
            flow.redeem(&*terms, &grant.client_under(&terms), &redirect_uri, callback, &grant.resource).await?;

        let change = self.begin_change(caller, slot.organization, slot.right()).await?;
        unchanged_terms(&change.before)?;
        store(change, *slot, slot.holder(caller)?, &Sealed::of(issued, Some(grant.clone()))).await.map(|()| *slot)
    }

    pub async fn connect_with_key(&self, caller: &Caller, slot: Slot, key: SecretString) -> Result<()> {
        let change = self.begin_change(caller, slot.organization, slot.right()).await?;
        slot.terms(&change.before, true)?;
        let key = key.expose_secret().trim();
        if !KEY_LENGTHS.contains(&key.len()) || !key.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) {
            let (least, most) = KEY_LENGTHS.into_inner();
            return Err(Error::invalid("key", format!("a key has {least} to {most} printable ASCII characters")));
        }
        let sealed = Sealed { secret: key.into(), renew_at: None, renewed_at: None, grant: None };
        store(change, slot, slot.holder(caller)?, &sealed).await
    }

    /// Also asks the authorization server to revoke the grant, if it can be asked.
    pub async fn disconnect(&self, caller: &Caller, slot: Slot) -> Result<()> {
        let mut change = self.begin_change(caller, slot.organization, slot.right()).await?;
        let connection = find::<Connection>(&change.before, slot.connection.0)?.row.clone();
        let is_connectable = connection.spec.auth.as_ref().is_some_and(|auth| auth.mode != AuthMode::ClientCredentials);
        let row = slot.row(&change.transaction, slot.holder(caller)?).await?.filter(|_| is_connectable);
        let Some(row) = row else { return Ok(()) };
        Entity::delete_by_id(row.id).exec(&change.transaction).await?;
        let details = json!({"id": row.id, "is_shared": slot.is_shared});
        change.record("account.disconnect", &connection.name, Some(connection.environment_id), &details);
        let snapshot = change.commit().await?;

        if let (Ok(terms), Some(Sealed { secret, grant: Some(grant), .. })) =
            (slot.terms(&snapshot, false), row.open(&self.vault.load()))
            && let Some(url) = &grant.revocation_endpoint
        {
            let token = grant.refresh_token.as_ref().unwrap_or(&secret);
            _ = grant.client_under(&terms).post(&*terms, url, &[("token", token)]).await;
        }
        Ok(())
    }
}

/// Under a new id, so that nothing which holds the old account takes up the new one's session or tokens.
async fn store(mut change: Change<'_>, slot: Slot, holder: Option<UserId>, contents: &Sealed) -> Result<()> {
    if let Some(old) = slot.row(&change.transaction, holder).await? {
        Entity::delete_by_id(old.id).exec(&change.transaction).await?;
    }
    let mut row = Model::new(&change, slot.connection, holder);
    row.sealed = Some(row.seal(&change.house.vault.load(), contents));
    let connection = find::<Connection>(&change.before, slot.connection.0)?.row.clone();
    let details =
        json!({"id": row.id, "is_shared": slot.is_shared, "scope": contents.grant.as_ref().map(|it| &it.scope)});
    database::insert(&change.transaction, row).await?;
    change.record("account.connect", &connection.name, Some(connection.environment_id), &details);
    change.commit().await.map(drop)
}
