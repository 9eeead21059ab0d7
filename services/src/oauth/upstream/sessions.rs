//! Each person's own link to a server, opened by their first call and closed when it has lain idle.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::credential::Credential;
use crate::Gatehouse;
use crate::access::Caller;
use crate::catalog::LiveConnection;
use crate::ids::{AccountId, UserId};
use crate::snapshot::Snapshot;
use crate::upstream::Upstream;

const IDLE_LIFE: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub struct PersonalSessions(Mutex<HashMap<AccountId, Session>>);

struct Session {
    upstream: Arc<Upstream>,
    /// The connection's own, from which this was made.
    common: Weak<Upstream>,
    person: UserId,
    used_at: Instant,
}

impl LiveConnection {
    /// Whether each person calls it with an account of their own.
    pub(crate) fn is_personal(&self) -> bool {
        self.row.spec.auth.as_ref().is_some_and(|auth| auth.mode.is_personal())
    }
}

impl Gatehouse {
    /// The upstream that serves this caller at a personal connection, or why none does.
    pub(crate) fn personal_upstream(
        &self,
        caller: &Caller,
        snapshot: &Snapshot,
        connection: &LiveConnection,
        common: &Arc<Upstream>,
    ) -> Result<Arc<Upstream>, String> {
        let (name, keyring) = (&connection.row.name, &snapshot.catalog.keyring);
        let (Some(person), Some(listing)) = (caller.person(), common.credential()) else {
            return Err(format!(
                "The {name} server takes each person's own account, and no person is behind this credential. \
                 Connect to Gatehouse by OAuth, or with a personal key."
            ));
        };
        let Some(account) = keyring.account(connection.row.id, Some(person)) else {
            let page = self.accounts_page(snapshot.id());
            return Err(format!("The {name} server needs your own account. Connect it at {page} and then retry."));
        };
        let mut sessions = self.personal_sessions.0.lock();
        if let Some(session) = sessions.get_mut(&account).filter(|it| it.common.as_ptr() == Arc::as_ptr(common)) {
            session.used_at = Instant::now();
            return Ok(session.upstream.clone());
        }
        let credential =
            Credential::new(self, listing.terms.clone(), Some(account), Some(person), keyring.renewed.clone());
        let upstream = common.start_twin(credential, self).ok_or("The server is not reached by HTTP.")?;
        let session =
            Session { upstream: upstream.clone(), common: Arc::downgrade(common), person, used_at: Instant::now() };
        sessions.insert(account, session).inspect(|replaced| replaced.upstream.retire());
        Ok(upstream)
    }

    /// Also those whose account or connection has gone.
    pub(crate) fn close_idle_sessions(&self) {
        let is_wanted = |account: AccountId, session: &Session| {
            let terms = &session.upstream.credential()?.terms;
            let snapshot = self.snapshots.get(terms.organization)?;
            let common = snapshot.catalog.connections.get(&terms.connection)?.upstream.as_ref().ok()?;
            // The pool and the supervisor hold it. Anything else is a call.
            let is_in_use = session.used_at.elapsed() < IDLE_LIFE
                || Arc::strong_count(&session.upstream) > 2
                || session.upstream.has_subscribers();
            let is_current = snapshot.catalog.keyring.account(terms.connection, Some(session.person)) == Some(account);
            (is_in_use && is_current && session.common.as_ptr() == Arc::as_ptr(common)).then_some(())
        };
        let mut sessions = self.personal_sessions.0.lock();
        sessions
            .extract_if(|account, session| is_wanted(*account, session).is_none())
            .for_each(|(_, it)| it.upstream.retire());
    }
}
