//! The Streamable HTTP transport, over a pool of kept-alive connections.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::Incoming as Body;
use url::Url;

use super::egress::{Client, Egress, innermost_cause};
use super::incoming::{Incoming, too_large};
use super::link::{Request, cancellation};
use super::notices::Pause;
use super::reader::{Break, Reader};
use super::signals::{self, Channel, Signals};
use super::{Answer, Audience, Failure};
use crate::oauth::Credential;
use crate::protocol::{Revision, headers};

const MAX_REDIRECTS: usize = 3;
/// Before a stream is resumed, unless its server names a time.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// For what nobody waits for: a notification, or the end of a stream that has given its answer.
const ERRAND_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq)]
pub struct HttpEndpoint {
    pub url: Url,
    pub headers: HeaderMap,
    pub egress: Egress,
    pub credential: Option<Arc<Credential>>,
}

pub struct Http {
    client: Client,
    uri: ArcSwap<Uri>,
    headers: HeaderMap,
    credential: Option<Arc<Credential>>,
    session: OnceLock<HeaderValue>,
    signals: Arc<Signals>,
    pub reader: Reader,
}

/// How far a stream has been read, for a server that lets it be resumed.
#[derive(Default)]
struct Bookmark {
    last_event: Option<String>,
    retry_after: Option<Duration>,
}

impl Http {
    pub fn new(endpoint: &HttpEndpoint, signals: Arc<Signals>) -> Result<Self, Failure> {
        let mut headers = endpoint.headers.clone();
        headers.insert(CONTENT_TYPE, headers::JSON);
        headers.insert(ACCEPT, headers::JSON_OR_EVENTS);
        let uri = endpoint.url.as_str().parse().map_err(|_| Failure::NotRun("has a URL that is not valid".into()))?;
        let client = endpoint.egress.client(&endpoint.url).map_err(Failure::NotRun)?;
        Ok(Self {
            client,
            uri: ArcSwap::from_pointee(uri),
            headers,
            credential: endpoint.credential.clone(),
            session: OnceLock::new(),
            signals,
            reader: Reader::default(),
        })
    }

    pub async fn exchange(self: &Arc<Self>, request: Request<'_>) -> Result<Answer, Failure> {
        let Request { id, body, revision, headers, audience, is_cancellable } = request;
        // To a modern server the closed connection says it; an older one must be told.
        let tells_server = is_cancellable && revision.is_some_and(|revision| !revision.is_modern());
        let mut abandon = Abandon(tells_server.then_some((self, id, revision)));
        let answer = match self.send(Method::POST, body.into(), revision, &headers).await {
            Ok(response) => self.read_answer(response, id, revision, audience).await,
            Err(failure) => Err(failure),
        };
        abandon.0 = None;
        answer
    }

    pub async fn tell(&self, message: String, revision: Option<Revision>) -> Result<StatusCode, Failure> {
        self.send(Method::POST, message.into(), revision, &[]).await.map(|response| response.status())
    }

    /// `None` if the server answers with anything but a stream.
    pub async fn open_stream(&self, revision: Option<Revision>, after: Option<&str>) -> Result<Option<Body>, Failure> {
        let resuming = after.and_then(|id| Some((headers::LAST_EVENT, id.parse().ok()?)));
        let response = self.send(Method::GET, Bytes::new(), revision, resuming.as_slice()).await?;
        Ok((response.status().is_success() && is_stream(&response)).then(|| response.into_body()))
    }

    /// Reads what an older server says outside any request. Returns if it has no such stream.
    pub async fn read_standing_stream(self: &Arc<Self>, revision: Revision) {
        let (mut bookmark, mut pause, mut has_opened) = (Bookmark::default(), Pause::new(), false);
        loop {
            let opened = self.open_stream(Some(revision), bookmark.last_event.as_deref()).await;
            self.signals.listening.cancel();
            match opened {
                Ok(Some(body)) => {
                    has_opened = true;
                    self.read_events(body, None, Some(revision), Channel::Shared, &mut bookmark).await;
                }
                Ok(None) if !has_opened => return,
                // A listing shows whether the session is gone, and what was missed.
                Ok(None) | Err(_) => {
                    bookmark.last_event = None;
                    self.signals.lists_changed.notify_one();
                }
            }
            pause.take(bookmark.retry_after).await;
        }
    }

    /// Sends later requests there, unless it is at another origin.
    pub fn move_to(&self, address: &str) -> bool {
        same_origin_target(&self.uri.load(), address).map(|target| self.uri.store(Arc::new(target))).is_some()
    }

    pub fn lose_session(&self) -> Failure {
        self.signals.close(Failure::SessionGone.to_string());
        Failure::SessionGone
    }

    fn tell_later(self: &Arc<Self>, message: String, revision: Option<Revision>) {
        let http = self.clone();
        run_errand(async move { http.tell(message, revision).await });
    }

    async fn send(
        &self,
        method: Method,
        body: Bytes,
        revision: Option<Revision>,
        extra: &[(HeaderName, HeaderValue)],
    ) -> Result<Response<Body>, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.request(method.clone(), body.clone());
            request
                .headers_mut()
                .extend(revision.map(|revision| (headers::VERSION, HeaderValue::from_static(revision.name()))));
            request.headers_mut().extend(extra.iter().cloned());
            let sent = match &self.credential {
                None => self.client.request(request).await,
                Some(credential) => Box::pin(credential.send(&self.client, request)).await?,
            };
            let response = sent.map_err(|error| {
                let cause = innermost_cause(&error);
                if !error.is_connect() {
                    return Failure::Lost(format!("dropped the connection: {cause}"));
                }
                self.signals.close(format!("cannot be reached: {cause}"));
                Failure::NotRun(self.signals.reason())
            })?;
            // These two mean "not handled here", so sending again is safe.
            if !matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) {
                return Ok(response);
            }
            if !response.headers().get(LOCATION).and_then(|to| to.to_str().ok()).is_some_and(|to| self.move_to(to)) {
                return Err(Failure::NotRun(
                    "redirects to another origin, where its credentials must not go; use the final URL".into(),
                ));
            }
        }
        Err(Failure::NotRun("redirects without end".into()))
    }

    fn request(&self, method: Method, body: Bytes) -> http::Request<Full<Bytes>> {
        let mut request = http::Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut()) = (method, Uri::clone(&self.uri.load()));
        request.headers_mut().reserve(self.headers.len() + 6);
        request.headers_mut().extend(self.headers.iter().map(|(name, value)| (name.clone(), value.clone())));
        request.headers_mut().extend(self.session.get().map(|session| (headers::SESSION, session.clone())));
        request
    }

    async fn read_answer(
        self: &Arc<Self>,
        response: Response<Body>,
        id: u64,
        revision: Option<Revision>,
        audience: Option<&Audience>,
    ) -> Result<Answer, Failure> {
        let (status, in_session) = (response.status(), self.session.get().is_some());
        if let (None, Some(session)) = (revision, response.headers().get(headers::SESSION)) {
            _ = self.session.set(session.clone());
        }
        if in_session && status == StatusCode::NOT_FOUND {
            return Err(self.lose_session());
        }
        if is_stream(&response) {
            return self.read_stream_of(id, response.into_body(), revision, Channel::OfRequest(audience)).await;
        }
        let body = self.reader.whole(response.into_body()).await.map_err(|failure| match failure {
            Break::TooLarge => Failure::Lost(too_large()),
            Break::Cut(cause) => Failure::Lost(format!("broke off its answer: {cause}")),
        })?;
        match str::from_utf8(&body).ok().and_then(Incoming::read) {
            Some(Incoming::Reply { id: answered, answer }) if answered == Some(id) => answer,
            // Many servers say 400 for a forgotten session. That proves less than a 404, so nothing is sent again.
            _ if in_session && status == StatusCode::BAD_REQUEST => {
                self.lose_session();
                Err(Failure::Lost(format!("answered HTTP {status}; Gatehouse is opening a new session")))
            }
            _ if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                Err(Failure::NotRun(format!("refused Gatehouse's credentials (HTTP {status})")))
            }
            Some(Incoming::Reply { id: None, answer: error @ Ok(Answer::Error(_)) }) => error,
            _ if status.is_client_error() => Err(Failure::NotRun(format!("answered HTTP {status}"))),
            _ => Err(Failure::Lost(format!("answered HTTP {status} with no MCP reply"))),
        }
    }

    /// An older server may end a request's stream early, and give the rest to a GET that names its last event.
    async fn read_stream_of(
        self: &Arc<Self>,
        id: u64,
        mut body: Body,
        revision: Option<Revision>,
        channel: Channel<'_>,
    ) -> Result<Answer, Failure> {
        let (mut bookmark, may_resume) = (Bookmark::default(), revision.is_some_and(|revision| !revision.is_modern()));
        let no_answer = || Failure::Lost("ended its stream with no answer".into());
        loop {
            if let Some(answer) = self.read_events(body, Some(id), revision, channel, &mut bookmark).await {
                return answer;
            }
            let last_event = bookmark.last_event.as_deref().filter(|_| may_resume).ok_or_else(no_answer)?;
            let resumed = Box::pin(async {
                tokio::time::sleep(bookmark.retry_after.unwrap_or(RETRY_AFTER)).await;
                self.open_stream(revision, Some(last_event)).await
            });
            body = resumed.await.ok().flatten().ok_or_else(no_answer)?;
        }
    }

    /// `None` if the stream ends before the awaited answer.
    async fn read_events(
        self: &Arc<Self>,
        body: Body,
        awaited: Option<u64>,
        revision: Option<Revision>,
        channel: Channel<'_>,
        bookmark: &mut Bookmark,
    ) -> Option<Result<Answer, Failure>> {
        let mut events = self.reader.events(body);
        loop {
            let event = match events.next().await? {
                Ok(event) => event,
                Err(Break::TooLarge) => return Some(Err(Failure::Lost(too_large()))),
                Err(Break::Cut(_)) => return None,
            };
            bookmark.last_event = event.id.or(bookmark.last_event.take());
            bookmark.retry_after = event.retry.map(Duration::from_millis).or(bookmark.retry_after);
            match (event.data.as_deref().and_then(Incoming::read), channel) {
                (Some(Incoming::Reply { id, answer }), _) if awaited.is_some() && (id.is_none() || id == awaited) => {
                    // The connection goes back to the pool only once the stream has been read to its end.
                    run_errand(async move { while let Some(Ok(_)) = events.next().await {} });
                    return Some(answer);
                }
                (Some(Incoming::Progress { token, params }), Channel::OfRequest(audience)) => {
                    let progress = audience.and_then(|audience| audience.progress.as_ref());
                    if let Some(progress) = progress.filter(|_| Some(token) == awaited) {
                        progress.send(&params).await;
                    }
                }
                (incoming, _) => match incoming.and_then(|incoming| self.signals.hear(incoming, channel)) {
                    Some(signals::Response::Now(reply)) => _ = Box::pin(self.tell(reply, revision)).await,
                    Some(signals::Response::Later(reply)) => {
                        let http = self.clone();
                        tokio::spawn(async move { http.tell_later(reply.await, revision) });
                    }
                    None => {}
                },
            }
        }
    }
}

fn is_stream(response: &Response<Body>) -> bool {
    response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(headers::EVENTS.as_bytes()))
}

impl Drop for Http {
    /// Frees the session at the server.
    fn drop(&mut self) {
        if self.session.get().is_some() {
            let mut request = self.request(Method::DELETE, Bytes::new());
            self.credential.iter().for_each(|credential| credential.sign(&mut request));
            run_errand(self.client.request(request));
        }
    }
}

/// Cancels a request whose answer nobody waits for any more.
struct Abandon<'a>(Option<(&'a Arc<Http>, u64, Option<Revision>)>);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        if let Some((http, id, revision)) = self.0 {
            http.tell_later(cancellation(id), revision);
        }
    }
}

fn run_errand(errand: impl Future<Output: Send> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async move { drop(tokio::time::timeout(ERRAND_PATIENCE, errand).await) });
    }
}

fn same_origin_target(from: &Uri, address: &str) -> Option<Uri> {
    let from = Url::parse(&from.to_string()).ok()?;
    let to = from.join(address).ok().filter(|to| to.origin() == from.origin())?;
    to.as_str().parse().ok()
}
