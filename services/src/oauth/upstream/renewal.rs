//! Renews an account's token once, however many calls and replicas want it: a server that rotates refresh tokens takes
//! a second use for theft. Within a process a lock sees to that, and between processes a lease in the account's row.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, UpdateMany};

use super::accounts::Sealed;
use super::credential::{Credential, Held};
use crate::database::rows::upstream_account::{Column, Entity, Model};
use crate::files::AuthMode;
use crate::oauth::authority::NotIssued;
use crate::time::Time;
use crate::upstream::Failure;
use crate::{Error, Gatehouse};

/// Longer than a refresh may take.
const LEASE: Duration = Duration::from_secs(2 * crate::oauth::fetch::PATIENCE.as_secs());
const POLL_EVERY: Duration = Duration::from_millis(50);
const ENDED: &str = "no longer accepts the account";

impl Credential {
    /// A token of a later turn than `spent`. It is a task of its own, since a caller who gives up must not lose a
    /// refresh token that has been rotated.
    pub(super) async fn replace(self: &Arc<Self>, spent: Option<i64>) -> Result<Arc<Held>, Failure> {
        let house = self.house.upgrade().ok_or_else(|| Failure::NotRun("was stopped".into()))?;
        let (this, asked_at) = (self.clone(), Instant::now());
        let task = house.calls.clone().spawn(async move {
            let mut last_failure = this.renewing.lock().await;
            if let Some(held) = this.held.load_full().filter(|held| Some(held.turn) > spent) {
                return Ok(held);
            }
            if let Some((_, failure)) = last_failure.as_ref().filter(|(failed_at, _)| *failed_at > asked_at) {
                return Err(failure.clone());
            }
            let replaced = this.read_or_renew(&house, spent).await;
            *last_failure = replaced.as_ref().err().map(|failure| (Instant::now(), failure.clone()));
            replaced
        });
        task.await.map_err(|cause| unusable(Error::internal(cause)))?
    }

    async fn read_or_renew(&self, house: &Gatehouse, spent: Option<i64>) -> Result<Arc<Held>, Failure> {
        let is_own = self.terms.auth.mode == AuthMode::ClientCredentials;
        loop {
            let row = Entity::find().filter(Column::Id.eq(self.account)).one(&house.database.reader).await;
            let row = row.map_err(unusable)?.ok_or_else(|| self.ended("has lost its account"))?;
            let sealed = match row.open(&house.vault.load()) {
                Some(sealed) if Some(row.turn) > spent => {
                    // One that is merely found here may have been taken by the server before.
                    return self.hold(row.id, row.turn, &Sealed { renewed_at: spent.and(sealed.renewed_at), ..sealed });
                }
                None if !is_own => return Err(self.ended(ENDED)),
                sealed => sealed,
            };
            let lease = at_turn(&row).col_expr(Column::RenewalEndsAt, Expr::value(Time::now().after(LEASE)));
            let lease = lease.filter(Column::RenewalEndsAt.lt(Time::now()));
            if row.renewal_ends_at < Time::now()
                && lease.exec(&house.database.writer).await.map_err(unusable)?.rows_affected == 1
            {
                return self.renew(house, &row, sealed).await;
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
    }

    /// With the lease held.
    async fn renew(&self, house: &Gatehouse, row: &Model, old: Option<Sealed>) -> Result<Arc<Held>, Failure> {
        let is_own = self.terms.auth.mode == AuthMode::ClientCredentials;
        let renewed = if is_own { self.ask_as_client().await } else { self.refresh(old).await };
        let renewed = renewed.map(|sealed| Sealed { renewed_at: Some(Time::now()), ..sealed });
        let save = async {
            // Sealed within the transaction, which waits out a rotation of the master key.
            let transaction = house.database.begin_write().await?;
            let next_turn = |sealed: Option<String>| {
                at_turn(row)
                    .col_expr(Column::Sealed, Expr::value(sealed))
                    .col_expr(Column::Turn, Expr::value(row.turn + 1))
            };
            let update = match &renewed {
                Ok(sealed) => next_turn(Some(row.seal(&house.vault.load(), sealed))),
                Err(NotIssued::Refused(_)) => next_turn(None),
                Err(NotIssued::Unavailable(_)) => at_turn(row),
            };
            update.col_expr(Column::RenewalEndsAt, Expr::value(Time::default())).exec(&transaction).await?;
            Ok::<_, Error>(transaction.commit().await?)
        };
        save.await.map_err(unusable)?;
        match renewed {
            Ok(sealed) => self.hold(row.id, row.turn + 1, &sealed),
            Err(NotIssued::Refused(why)) if is_own => Err(self.ended(&format!("needs a token, and {why}"))),
            Err(NotIssued::Refused(why)) => Err(self.ended(&format!("{ENDED}: {why}"))),
            Err(NotIssued::Unavailable(why)) => Err(Failure::NotRun(format!("needs a new token, and {why}"))),
        }
    }

    async fn refresh(&self, old: Option<Sealed>) -> Result<Sealed, NotIssued> {
        let grant = old.and_then(|old| old.grant);
        let Some((token, grant)) = grant.and_then(|grant| Some((grant.refresh_token.clone()?, grant))) else {
            return Err(NotIssued::Refused("its token has expired".into()));
        };
        let fields = [("grant_type", "refresh_token"), ("refresh_token", &token), ("resource", &grant.resource)];
        let issued = grant.client_under(&self.terms).ask_for_token(&*self.terms, &fields).await?;
        Ok(Sealed::of(issued, Some(grant)))
    }

    async fn ask_as_client(&self) -> Result<Sealed, NotIssued> {
        let (auth, found) = (&self.terms.auth, self.terms.discover().await.map_err(NotIssued::Unavailable)?);
        let client = found.server.client(auth.client_id.as_deref().unwrap_or_default(), auth.client_secret.as_deref());
        let fields = [("grant_type", "client_credentials"), ("resource", &found.resource), ("scope", &found.scope)];
        Ok(Sealed::of(client.map_err(NotIssued::Unavailable)?.ask_for_token(&*self.terms, &fields).await?, None))
    }

    /// The next sign-in asks for it.
    pub(super) async fn note_wanted_scope(&self, scope: &str) {
        let Some(house) = self.house.upgrade() else { return };
        let noted = Entity::update_many().col_expr(Column::WantedScope, Expr::value(format!("{scope:.500}")));
        if let Err(cause) = noted.filter(Column::Id.eq(self.account)).exec(&house.database.writer).await {
            Error::from(cause).log_cause();
        }
    }

    fn ended(&self, problem: &str) -> Failure {
        self.held.store(None);
        Failure::NotRun(self.advice(problem))
    }
}

fn at_turn(row: &Model) -> UpdateMany<Entity> {
    Entity::update_many().filter(Column::Id.eq(row.id)).filter(Column::Turn.eq(row.turn))
}

pub fn unusable(error: impl Into<Error>) -> Failure {
    let error = error.into();
    error.log_cause();
    Failure::NotRun(format!("needs a token, but {error}"))
}
