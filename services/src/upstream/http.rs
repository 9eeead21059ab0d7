//! The Streamable HTTP transport, over a pool of kept-alive connections.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming as Body;
use sse_stream::SseByteStream;
use url::Url;

use super::egress::{Client, Egress, innermost_cause};
use super::incoming::{Incoming, too_large};
use super::link::{Request, Signals, cancellation};
use super::{Answer, Failure, ProgressSender};
use crate::json::MAX_MESSAGE_BYTES;
use crate::oauth::Credential;
use crate::protocol::{Revision, headers};

const MAX_REDIRECTS: usize = 3;
/// The largest message, with room for an event's other fields.
const MAX_EVENT_BYTES: usize = MAX_MESSAGE_BYTES + (4 << 10);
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
        })
    }

    pub async fn exchange(self: &Arc<Self>, request: Request<'_>) -> Result<Answer, Failure> {
        let Request { id, body, revision, headers, progress, is_cancellable } = request;
        // To a modern server the closed connection says it; an older one must be told.
        let tells_server = is_cancellable && revision.is_some_and(|revision| !revision.is_modern());
        let mut abandon = Abandon(tells_server.then_some((self, id, revision)));
        let answer = match self.post(body.into(), revision, &headers).await {
            Ok(response) => self.read_answer(response, id, revision, progress).await,
            Err(failure) => Err(failure),
        };
        abandon.0 = None;
        answer
    }

    pub async fn tell(&self, message: String, revision: Option<Revision>) -> Result<(), Failure> {
        self.post(message.into(), revision, &[]).await.map(drop)
    }

    fn tell_later(self: &Arc<Self>, message: String, revision: Option<Revision>) {
        let http = self.clone();
        run_errand(async move { http.tell(message, revision).await });
    }

    async fn post(
        &self,
        body: Bytes,
        revision: Option<Revision>,
        extra: &[(HeaderName, HeaderValue)],
    ) -> Result<Response<Body>, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.request(Method::POST, body.clone());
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
            self.uri.store(Arc::new(same_origin_target(&self.uri.load(), response.headers()).ok_or_else(|| {
                Failure::NotRun(
                    "redirects to another origin, where its credentials must not go; use the final URL".into(),
                )
            })?));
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
        progress: Option<&ProgressSender>,
    ) -> Result<Answer, Failure> {
        let (status, in_session) = (response.status(), self.session.get().is_some());
        if let (None, Some(session)) = (revision, response.headers().get(headers::SESSION)) {
            _ = self.session.set(session.clone());
        }
        if in_session && status == StatusCode::NOT_FOUND {
            self.signals.close(Failure::SessionGone.to_string());
            return Err(Failure::SessionGone);
        }
        if response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(headers::EVENTS.as_bytes()))
        {
            return self.read_events(response.into_body(), id, revision, progress).await;
        }
        let body = Limited::new(response.into_body(), MAX_MESSAGE_BYTES).collect().await.map_err(|cause| {
            Failure::Lost(if cause.is::<LengthLimitError>() {
                too_large()
            } else {
                format!("broke off its answer: {cause}")
            })
        })?;
        match str::from_utf8(&body.to_bytes()).ok().and_then(Incoming::read) {
            Some(Incoming::Reply { id: answered, answer }) if answered == Some(id) => answer,
            // Many servers say 400 for a forgotten session. That proves less than a 404, so nothing is sent again.
            _ if in_session && status == StatusCode::BAD_REQUEST => {
                self.signals.close(Failure::SessionGone.to_string());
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

    async fn read_events(
        self: &Arc<Self>,
        body: Body,
        id: u64,
        revision: Option<Revision>,
        progress: Option<&ProgressSender>,
    ) -> Result<Answer, Failure> {
        // The limit is on each event, so that a long call may report progress for as long as it likes.
        let event_bytes = Arc::new(AtomicUsize::new(0));
        let counted = event_bytes.clone();
        let chunks = body.into_data_stream().map_err(std::io::Error::other).map(move |chunk| {
            let chunk = chunk?;
            let so_far = counted.fetch_add(chunk.len(), Ordering::Relaxed);
            if so_far > MAX_EVENT_BYTES { Err(std::io::Error::other("too large")) } else { Ok(chunk) }
        });
        let mut events = SseByteStream::new(chunks);
        while let Some(Ok(event)) = events.next().await {
            event_bytes.store(0, Ordering::Relaxed);
            if event.data.as_ref().is_some_and(|message| message.len() > MAX_MESSAGE_BYTES) {
                return Err(Failure::Lost(too_large()));
            }
            match event.data.as_deref().and_then(Incoming::read) {
                Some(Incoming::Reply { id: answered, answer }) if answered.is_none_or(|answered| answered == id) => {
                    // The connection goes back to the pool only once the stream has been read to its end.
                    run_errand(async move { while let Some(Ok(_)) = events.next().await {} });
                    return answer;
                }
                Some(Incoming::Progress { token, params }) if token == id => {
                    if let Some(progress) = progress {
                        progress.send(&params).await;
                    }
                }
                Some(Incoming::ToolsChanged) => self.signals.tools_changed.notify_one(),
                Some(Incoming::Question(reply)) => _ = self.tell(reply, revision).await,
                _ => {}
            }
        }
        let is_too_large = event_bytes.load(Ordering::Relaxed) > MAX_EVENT_BYTES;
        Err(Failure::Lost(if is_too_large { too_large() } else { "ended its stream with no answer".into() }))
    }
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

fn same_origin_target(from: &Uri, headers: &HeaderMap) -> Option<Uri> {
    let from = Url::parse(&from.to_string()).ok()?;
    let to = from.join(headers.get(LOCATION)?.to_str().ok()?).ok().filter(|to| to.origin() == from.origin())?;
    to.as_str().parse().ok()
}
