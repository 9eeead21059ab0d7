//! One request for a page. A page's forms post to its own address, and `do` says which one was sent, so that a
//! refused form comes back in its place with its input.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::Method;
use axum::response::{IntoResponse, Redirect};
use futures_util::future::BoxFuture;
use gatehouse_services::resource::Resource;
use gatehouse_services::{Error, Gatehouse};
use leptos::prelude::AnyView;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Fault, Fields, Frame, Href, PageError, Params, Posted, Result};

/// It is cheap to clone.
#[derive(Clone)]
pub struct Visit {
    pub frame: Frame,
    path: Arc<str>,
    pub query: Arc<Fields>,
    /// Empty unless a form was posted.
    pub sent: Arc<Fields>,
    pub fault: Fault,
    /// What became of the form that was sent, until that form takes it.
    reply: Arc<Mutex<Option<Reply>>>,
}

pub type Acted = gatehouse_services::Result<Next>;

pub enum Next {
    Go(Href),
    /// For what no address can show again, such as a new token.
    Stay(Reply),
}

pub enum Reply {
    Refused,
    Below(AnyView),
    Instead(AnyView),
}

/// What the page confirms after a redirect.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Done {
    Saved,
    Deleted,
    Accepted,
    Revoked,
    Halted,
    Resumed,
    Cancelled,
    Published,
}

impl Next {
    pub fn below(answer: AnyView) -> Acted {
        Ok(Self::Stay(Reply::Below(answer)))
    }

    pub fn instead(answer: AnyView) -> Acted {
        Ok(Self::Stay(Reply::Instead(answer)))
    }

    pub fn unknown() -> Acted {
        Err(Error::NotFound("this page has no such form".into()))
    }
}

/// The POST handler of a page: it acts, then redirects or shows the page again.
pub fn then<A, S>(
    act: fn(Visit) -> A,
    show: fn(Visit) -> S,
) -> impl Fn(Visit) -> BoxFuture<'static, Result> + Clone + Send + Sync + 'static
where
    A: Future<Output = Acted> + Send + 'static,
    S: Future<Output = Result> + Send + 'static,
{
    move |visit| {
        Box::pin(async move {
            let (reply, fault) = match act(visit.clone()).await {
                Ok(Next::Go(href)) => return Ok(Redirect::from(href).into_response()),
                Ok(Next::Stay(reply)) => (reply, Fault::default()),
                Err(error) => (Reply::Refused, Fault::of(error)?),
            };
            *visit.reply.lock() = Some(reply);
            show(Visit { fault, ..visit }).await
        })
    }
}

impl Visit {
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn verb(&self) -> &str {
        self.sent.raw("do")
    }

    /// Which of a form's further buttons was pressed.
    pub fn button(&self) -> &str {
        self.sent.raw("button")
    }

    pub fn take_reply(&self) -> Option<Reply> {
        self.reply.lock().take()
    }

    /// This address with some parameters replaced. An empty value removes one.
    pub fn changing(&self, changes: &[(&str, &str)]) -> Href {
        let is_kept = |name: &str| !["org", "env", "done"].contains(&name) && changes.iter().all(|(it, _)| *it != name);
        let kept = self.query.0.iter().map(|(name, value)| (&**name, &**value)).filter(|(name, _)| is_kept(name));
        let all = kept.chain(changes.iter().copied()).filter(|(_, value)| !value.is_empty());
        self.frame.href(&*self.path).with_all(all.collect::<Vec<_>>())
    }

    pub fn here(&self) -> Href {
        self.changing(&[])
    }

    /// This page with no filter and no panel.
    pub fn plain(&self) -> Href {
        self.frame.href(&*self.path)
    }

    /// Choosing a filter returns to the first page and closes the panel.
    pub fn filtered(&self, name: &str, value: &str) -> Href {
        self.changing(&[(name, value), ("open", ""), ("new", ""), ("before", ""), ("page", "")])
    }

    pub fn opening(&self, id: impl ToString) -> Href {
        self.changing(&[("open", &id.to_string()), ("new", "")])
    }

    /// With the panel that makes a new object of this kind.
    pub fn creating(&self, kind: &str) -> Href {
        self.changing(&[("open", ""), ("new", kind)])
    }

    pub fn closed(&self) -> Href {
        self.creating("")
    }

    /// The object in the side panel.
    pub async fn open<R: Resource>(&self) -> gatehouse_services::Result<Option<R>> {
        match self.query.id("open")? {
            Some(id) => self.house.get(&self.caller, self.organization()?, id).await.map(Some),
            None => Ok(None),
        }
    }

    /// The id of the object that a panel's form is about.
    pub fn open_id<T: From<Uuid>>(&self) -> gatehouse_services::Result<T> {
        let id = self.query.id::<Uuid>("open")?;
        id.map(Into::into).ok_or_else(|| Error::NotFound("this address opens nothing".into()))
    }

    pub fn done(&self, done: Done) -> Acted {
        Ok(Next::Go(self.here().with("done", done)))
    }

    pub fn saved(&self, id: impl ToString) -> Acted {
        let id = id.to_string();
        Ok(Next::Go(Href::to(self.opening(&id).with("done", Done::Saved).at(id))))
    }

    pub async fn delete_open<R: Resource>(&self) -> Acted {
        self.house.delete::<R>(&self.caller, self.organization()?, self.open_id()?).await?;
        Ok(Next::Go(self.closed().with("done", Done::Deleted)))
    }
}

impl std::ops::Deref for Visit {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        &self.frame
    }
}

impl FromRequest<Arc<Gatehouse>> for Visit {
    type Rejection = PageError;

    async fn from_request(request: Request, house: &Arc<Gatehouse>) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let (frame, path) = (Frame::from_request_parts(&mut parts, house).await?, parts.uri.path().into());
        let Params(query) = Params::from_request_parts(&mut parts, house).await?;
        let sent = match parts.method {
            Method::POST => Posted::from_request(Request::from_parts(parts, body), house).await?.0,
            _ => Vec::new(),
        };
        let (query, sent) = (Arc::new(Fields(query)), Arc::new(Fields(sent)));
        Ok(Self { frame, path, query, sent, fault: Fault::default(), reply: Arc::default() })
    }
}
