//! Who holds the browser: the session behind its cookie, and the token for its forms.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use gatehouse_services::access::{Caller, SessionStore, SessionUser};
use gatehouse_services::{Error, Gatehouse};
use serde::{Deserialize, Serialize};
use tower_cookies::cookie::SameSite;
use tower_cookies::cookie::time::Duration;
use tower_cookies::{Cookie, Cookies};
use tower_sessions::{Expiry, Session, SessionManagerLayer};

use super::{FormToken, PageError, Result, cookie_name, is_https};

/// Counted from signing in, since nothing else changes a session.
const SESSION_LIFE: Duration = Duration::days(7);
const SESSION_KEY: &str = "signed_in";

pub fn session_layer(house: &Gatehouse) -> SessionManagerLayer<SessionStore> {
    SessionManagerLayer::new(house.session_store())
        .with_name(cookie_name(house, "session"))
        .with_http_only(true)
        .with_same_site(SameSite::Lax)
        .with_secure(is_https(house))
        .with_expiry(Expiry::OnInactivity(SESSION_LIFE))
}

/// For a page that is open to anyone. The others take a [`super::Frame`].
#[derive(Clone)]
pub struct Visitor {
    pub house: Arc<Gatehouse>,
    pub caller: Option<Caller>,
    pub token: FormToken,
    session: Session,
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    user: SessionUser,
    token: FormToken,
}

impl Visitor {
    /// Gives the session a new id and a new form token, so that nothing learned before is of use after.
    pub async fn sign_in(&self, caller: &Caller) -> Result<()> {
        let user = self.house.begin_session(caller).await?;
        self.session.cycle_id().await?;
        Ok(self.session.insert(SESSION_KEY, Remembered { user, token: FormToken::generate() }).await?)
    }

    pub async fn sign_out(&self) -> Result<()> {
        Ok(self.session.flush().await?)
    }
}

impl FromRequestParts<Arc<Gatehouse>> for Visitor {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, house: &Arc<Gatehouse>) -> Result<Self> {
        if let Some(known) = parts.extensions.get::<Self>() {
            return Ok(known.clone());
        }
        let layered = parts.extensions.get::<Session>().cloned().zip(parts.extensions.get::<Cookies>().cloned());
        let (session, cookies) = layered.ok_or_else(|| Error::internal("this route is outside the session layer"))?;
        let (caller, token) = match resume(house, &session).await? {
            Some((caller, token)) => (Some(caller), token),
            None => (None, strangers_token(house, &cookies)),
        };
        let visitor = Self { house: house.clone(), caller, token, session };
        parts.extensions.insert(visitor.clone());
        Ok(visitor)
    }
}

async fn resume(house: &Gatehouse, session: &Session) -> Result<Option<(Caller, FormToken)>> {
    let Some(Remembered { user, token }) = session.get(SESSION_KEY).await? else { return Ok(None) };
    match house.resume_session(&user).await {
        Ok(caller) => Ok(Some((caller, token))),
        Err(Error::Unauthenticated(_)) => Ok(session.flush().await.map(|()| None)?),
        Err(error) => Err(error.into()),
    }
}

/// Kept in a cookie of its own: with a session, anyone could make the database write by opening a page.
fn strangers_token(house: &Gatehouse, cookies: &Cookies) -> FormToken {
    let name = cookie_name(house, "form");
    cookies.get(&name).and_then(|cookie| FormToken::parse(cookie.value())).unwrap_or_else(|| {
        let token = FormToken::generate();
        let cookie = Cookie::build((name, token.0.clone())).path("/").http_only(true).same_site(SameSite::Lax);
        cookies.add(cookie.secure(is_https(house)).build());
        token
    })
}
