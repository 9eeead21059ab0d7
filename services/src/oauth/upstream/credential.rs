//! Signs the requests to one upstream with one account, and decides what a 401 means.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::client::legacy::Error as TransportError;

use super::accounts::Sealed;
use super::discovery::challenged;
use super::terms::Terms;
use crate::Gatehouse;
use crate::files::AuthMode;
use crate::ids::{AccountId, UserId};
use crate::json::Object;
use crate::secrets::LateSecrets;
use crate::time::Time;
use crate::upstream::{Client, Failure};

/// A server that refuses a token this new, and has never taken it, would refuse the next one too.
const NEW_FOR: Duration = Duration::from_secs(30);
const MAX_REFUSAL_BYTES: usize = 64 << 10;

pub struct Credential {
    pub(super) house: Weak<Gatehouse>,
    pub(super) terms: Arc<Terms>,
    /// With none, requests go unsigned: a server may list its tools for anyone.
    pub(super) account: Option<AccountId>,
    person: Option<UserId>,
    pub(super) renewed: Arc<LateSecrets>,
    pub(super) held: ArcSwapOption<Held>,
    /// Locked while the account is read or renewed. With the latest failure, for those who waited on it.
    pub(super) renewing: tokio::sync::Mutex<Option<(Instant, Failure)>>,
}

/// The account's token, at one turn.
pub struct Held {
    pub turn: i64,
    pub renew_at: Option<Time>,
    renewed_at: Option<Time>,
    header: (HeaderName, HeaderValue),
    was_taken: AtomicBool,
}

impl PartialEq for Credential {
    fn eq(&self, other: &Self) -> bool {
        self.account == other.account && self.terms == other.terms
    }
}

impl Credential {
    pub(super) fn new(
        house: &Gatehouse,
        terms: Arc<Terms>,
        account: Option<AccountId>,
        person: Option<UserId>,
        renewed: Arc<LateSecrets>,
    ) -> Arc<Self> {
        let (held, renewing) = Default::default();
        Arc::new(Self { house: house.me.clone(), terms, account, person, renewed, held, renewing })
    }

    /// Sends the request, and sends it again only if the server turned its token away before reading it.
    pub async fn send(
        self: &Arc<Self>,
        client: &Client,
        request: Request<Full<Bytes>>,
    ) -> Result<Result<Response<Incoming>, TransportError>, Failure> {
        let (mut held, mut repeats) = (self.current().await?, 0);
        loop {
            let mut signed = request.clone();
            held.iter().for_each(|held| held.sign(&mut signed));
            let response = match client.request(signed).await {
                Ok(response) if is_refusal(&response) => response,
                other => {
                    held.iter()
                        .filter(|_| other.is_ok())
                        .for_each(|held| held.was_taken.store(true, Ordering::Relaxed));
                    return Ok(other);
                }
            };
            let (head, is_answer) = read_refusal(response).await;
            let failure = |words: String| if is_answer { Failure::Lost(words) } else { Failure::NotRun(words) };
            let Some(refused) = held else { return Err(failure(self.advice("needs an account"))) };
            if head.status == StatusCode::FORBIDDEN {
                let scope = challenged(&head.headers, "scope").unwrap_or_default();
                self.note_wanted_scope(&scope).await;
                return Err(failure(self.advice(&format!("wants a wider scope ({scope:.100})"))));
            }
            if !refused.is_worth_renewing(repeats) || self.terms.auth.mode == AuthMode::PersonalKey {
                return Err(failure(self.advice("refused the account's credential")));
            }
            let renewed = self.replace(Some(refused.turn)).await;
            // A tool may pass on the 401 of something that it called, after it has done half its work.
            if is_answer || !head.headers.contains_key(WWW_AUTHENTICATE) {
                let next = renewed.map_or_else(|why| format!("it {why}"), |_| "its token has been renewed".into());
                return Err(Failure::Lost(format!("answered HTTP 401, perhaps after it began the call; {next}")));
            }
            (held, repeats) = (Some(renewed?), repeats + 1);
        }
    }

    /// For a request that is not worth a renewal.
    pub fn sign(&self, request: &mut Request<Full<Bytes>>) {
        self.held.load().iter().for_each(|held| held.sign(request));
    }

    async fn current(self: &Arc<Self>) -> Result<Option<Arc<Held>>, Failure> {
        let held = match self.held.load_full() {
            Some(held) => held,
            None if self.account.is_none() => return Ok(None),
            None => self.replace(None).await?,
        };
        if held.renew_at.is_none_or(|renew_at| Time::now() < renew_at) {
            return Ok(Some(held));
        }
        // While the authorization server is down, the old token may still be good.
        self.replace(Some(held.turn)).await.map(Some).or_else(|failure| self.held.load_full().map(Some).ok_or(failure))
    }

    /// The redactor learns a token before any server can.
    pub(super) fn hold(&self, account: AccountId, turn: i64, sealed: &Sealed) -> Result<Arc<Held>, Failure> {
        let header = match &self.terms.auth.header {
            Some(name) => name.parse().ok().zip(sealed.secret.parse().ok()),
            None => format!("Bearer {}", sealed.secret.trim_start_matches("Bearer "))
                .parse()
                .ok()
                .map(|it| (AUTHORIZATION, it)),
        };
        let mut header: (HeaderName, HeaderValue) =
            header.ok_or_else(|| Failure::NotRun(self.advice("gave a token that no header can carry")))?;
        header.1.set_sensitive(true);
        if turn > 0 {
            self.renewed.learn(account.0, sealed.texts_to_redact()).map_err(super::renewal::unusable)?;
        }
        let (renew_at, renewed_at) = (sealed.renew_at, sealed.renewed_at);
        let held = Arc::new(Held { turn, renew_at, renewed_at, header, was_taken: AtomicBool::new(false) });
        self.held.store(Some(held.clone()));
        Ok(held)
    }

    /// Completes "the NAME server ...", and says who can mend it and where.
    pub(super) fn advice(&self, problem: &str) -> String {
        let page = self.house.upgrade().map(|house| house.accounts_page(self.terms.organization)).unwrap_or_default();
        match (self.terms.auth.mode, self.person, self.account) {
            (AuthMode::ClientCredentials, ..) => format!("{problem}; an admin must check the connection's `auth`"),
            (AuthMode::PersonalKey, Some(_), _) => format!("{problem}; give a new key at {page} and then retry"),
            (_, Some(_), _) => format!("{problem}; sign in again at {page} and then retry"),
            (AuthMode::PersonalKey, ..) | (.., None) => format!("{problem}; an admin must connect one at {page} first"),
            _ => format!("{problem}; an admin must sign in again at {page} first"),
        }
    }
}

impl Held {
    /// In place of any header of that name that the connection has.
    fn sign(&self, request: &mut Request<Full<Bytes>>) {
        request.headers_mut().insert(self.header.0.clone(), self.header.1.clone());
    }

    /// After the server has refused it. What another replica stored long ago may be stale too, and gets a turn more.
    fn is_worth_renewing(&self, repeats: u8) -> bool {
        match self.renewed_at.is_some_and(|at| Time::now() < at.after(NEW_FOR)) {
            true => repeats == 0 && self.was_taken.load(Ordering::Relaxed),
            false => repeats < 2,
        }
    }
}

impl Gatehouse {
    pub(super) fn accounts_page(&self, organization: crate::ids::OrganizationId) -> String {
        format!("{}/linked?org={organization}", self.settings.public_url)
    }
}

fn is_refusal(response: &Response<Incoming>) -> bool {
    let wants_scope = || challenged(response.headers(), "error").is_some_and(|error| error == "insufficient_scope");
    response.status() == StatusCode::UNAUTHORIZED || (response.status() == StatusCode::FORBIDDEN && wants_scope())
}

/// Also tells whether it may be the answer to a request that was read: one that bears an id, or that cannot be told.
async fn read_refusal(response: Response<Incoming>) -> (http::response::Parts, bool) {
    let (head, body) = response.into_parts();
    let is_stream =
        head.headers.get(http::header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event"));
    if is_stream {
        return (head, true);
    }
    let bears_id = |body: Bytes| {
        let message = str::from_utf8(&body).ok().and_then(|text| Object::parse(text.trim()));
        message
            .is_some_and(|message| message.get("jsonrpc").and(message.get("id")).is_some_and(|id| id.get() != "null"))
    };
    let body = Limited::new(body, MAX_REFUSAL_BYTES).collect().await;
    (head, body.map_or(true, |body| bears_id(body.to_bytes())))
}
