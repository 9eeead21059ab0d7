//! A conversation with one upstream, in whichever era it speaks and over any transport.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::http::Http;
use super::pipe::Pipe;
use super::signals::Signals;
use super::{Answer, Audience, Endpoint, Failure, HttpEndpoint, Local, Tail, sse, stdio};
use crate::catalog::OfferKind;
use crate::gate::Permit;
use crate::json::{self, Object};
use crate::protocol::{self, Abilities, LogLevel, Revision, code, headers, meta};

/// Some older servers say nothing to a method that they do not know.
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(3);
const MAX_DEFINITIONS: usize = 10_000;
/// A server may have millions. Those beyond this are not listed, and can still be read.
const MAX_RESOURCES: usize = 2000;

pub struct Link {
    pub revision: Revision,
    pub signals: Arc<Signals>,
    pub is_sse: bool,
    capabilities: Value,
    transport: Transport,
    next_id: AtomicU64,
    /// The lowest that an older server has been asked for.
    log_level: tokio::sync::Mutex<Option<LogLevel>>,
}

enum Transport {
    Pipe(Pipe),
    Http(Arc<Http>),
    Local(Local),
}

/// One request, ready for any transport.
pub struct Request<'a> {
    pub id: u64,
    pub body: String,
    pub revision: Option<Revision>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub audience: Option<&'a Audience>,
    /// Whether it is worth telling the server that nobody waits for it any more.
    pub is_cancellable: bool,
}

impl Link {
    pub async fn open(endpoint: &Endpoint, log: &Arc<Tail>, tasks: &TaskTracker) -> Result<Self, Failure> {
        let mut link = Self::dial(endpoint, log, tasks)?;
        if let Transport::Local(_) = link.transport {
            return Ok(link);
        }
        match timeout(DISCOVERY_PATIENCE, link.discover()).await {
            Ok(Ok(true)) => return Ok(link),
            Ok(Err(failure)) if !link.is_open() && matches!(endpoint, Endpoint::Http(_)) => return Err(failure),
            // Others exit when their first message is not `initialize`.
            _ if !link.is_open() => link = Self::dial(endpoint, log, tasks)?,
            _ => {}
        }
        let Err(failure) = link.initialize().await else { return Ok(link) };
        // A modern server that was slow to start refuses the handshake.
        link.revision = Revision::MODERN;
        if link.is_open() && link.discover().await.unwrap_or(false) {
            return Ok(link);
        }
        match endpoint {
            Endpoint::Http(endpoint) if link.is_open() => Self::open_sse(endpoint, tasks).await?.ok_or(failure),
            _ => Err(failure),
        }
    }

    async fn open_sse(endpoint: &HttpEndpoint, tasks: &TaskTracker) -> Result<Option<Self>, Failure> {
        let signals = Arc::<Signals>::default();
        let started = timeout(DISCOVERY_PATIENCE, sse::start(endpoint, signals.clone(), tasks)).await;
        let Some(pipe) = started.unwrap_or(Ok(None))? else { return Ok(None) };
        let mut link = Self { is_sse: true, ..Self::over(Transport::Pipe(pipe), signals) };
        link.initialize().await?;
        Ok(Some(link))
    }

    fn dial(endpoint: &Endpoint, log: &Arc<Tail>, tasks: &TaskTracker) -> Result<Self, Failure> {
        let signals = Arc::<Signals>::default();
        let transport = match endpoint {
            Endpoint::Stdio(launch) => Transport::Pipe(stdio::start(launch, log.clone(), signals.clone(), tasks)?),
            Endpoint::Http(endpoint) => Transport::Http(Arc::new(Http::new(endpoint, signals.clone())?)),
            Endpoint::Local(server) => Transport::Local(server.clone()),
        };
        Ok(Self::over(transport, signals))
    }

    fn over(transport: Transport, signals: Arc<Signals>) -> Self {
        let (is_sse, capabilities, log_level) = Default::default();
        Self {
            revision: Revision::MODERN,
            signals,
            is_sse,
            capabilities,
            transport,
            next_id: AtomicU64::new(1),
            log_level,
        }
    }

    async fn discover(&mut self) -> Result<bool, Failure> {
        let has_ours = |versions: Option<Vec<String>>| {
            versions.is_some_and(|all| all.iter().any(|it| it == Revision::MODERN.name()))
        };
        let mut answer = self.ask("server/discover", Object::default()).await?;
        // A server that refuses our version and names it all the same is asked once more.
        if let Answer::Error(error) = &answer
            && has_ours(Object::parse(error).and_then(|error| error.read::<Object>("data")?.read("supported")))
        {
            answer = self.ask("server/discover", Object::default()).await?;
        }
        let Answer::Result(result) = answer else { return Ok(false) };
        self.capabilities = member(&result, "capabilities").unwrap_or_default();
        Ok(has_ours(member(&result, "supportedVersions")))
    }

    async fn initialize(&mut self) -> Result<(), Failure> {
        self.revision = Revision::NEWEST_LEGACY;
        let mut params = Object::default();
        params.write("protocolVersion", &self.revision.name());
        params.write("capabilities", &Abilities::OF_A_SHARED_SESSION.to_capabilities());
        params.write("clientInfo", &protocol::implementation());
        let request = Request { revision: None, ..self.request("initialize", params, None) };
        let result = expect_result("initialize", self.exchange(request).await?)?;
        let version: String = member(&result, "protocolVersion").unwrap_or_default();
        self.capabilities = member(&result, "capabilities").unwrap_or_default();
        self.revision = Revision::parse(&version)
            .filter(|revision| !revision.is_modern())
            .ok_or_else(|| Failure::NotRun(format!("speaks MCP {version:.40}, which Gatehouse does not")))?;
        let initialized = protocol::notification("notifications/initialized", &json!({}));
        match &self.transport {
            Transport::Pipe(pipe) => pipe.tell(initialized),
            Transport::Http(http) => _ = http.tell(initialized, Some(self.revision)).await?,
            Transport::Local(_) => {}
        }
        Ok(())
    }

    /// Whether the server has this capability, with this flag of it set.
    pub fn declares(&self, capability: &str, flag: Option<&str>) -> bool {
        let declared = self.capabilities.get(capability).and_then(Value::as_object);
        declared.is_some_and(|declared| flag.is_none_or(|flag| declared.get(flag) == Some(&Value::Bool(true))))
    }

    /// Every page of the server's definitions of one kind.
    pub async fn list(&self, kind: OfferKind) -> Result<Vec<String>, Failure> {
        if let Transport::Local(server) = &self.transport {
            return server.0.list_tools().await;
        }
        let ((method, key), mut all, mut params, mut bytes) = (kind.listing(), Vec::new(), Object::default(), 0);
        loop {
            let result = match self.ask(method, params.clone()).await? {
                // A server may offer only some kinds.
                Answer::Error(error) if member(&error, "code") == Some(code::METHOD_NOT_FOUND) => return Ok(all),
                answer => expect_result(method, answer)?,
            };
            let page = Object::parse(&result).unwrap_or_default();
            let definitions: Vec<&RawValue> = page
                .read(key)
                .ok_or_else(|| Failure::Lost(format!("sent a bad {kind} list: it has no array {key}")))?;
            all.extend(definitions.iter().map(|definition| definition.get().to_owned()));
            bytes += result.len();
            if kind == OfferKind::Resource && all.len() >= MAX_RESOURCES {
                all.truncate(MAX_RESOURCES);
                return Ok(all);
            }
            if all.len() > MAX_DEFINITIONS || bytes > 2 * json::MAX_MESSAGE_BYTES {
                return Err(Failure::Lost(format!(
                    "lists more than {MAX_DEFINITIONS} {kind}s, or more than 32 MiB of them"
                )));
            }
            match page.read::<String>("nextCursor").filter(|cursor| !cursor.is_empty()) {
                Some(cursor) => params.write("cursor", &cursor),
                None => return Ok(all),
            }
        }
    }

    pub async fn send(&self, permit: &Permit<'_>) -> Result<Answer, Failure> {
        let is_shared = match &self.transport {
            Transport::Local(server) => return server.0.call_tool(permit).await,
            Transport::Pipe(_) => true,
            Transport::Http(_) => !self.revision.is_modern(),
        };
        if let Some(level) = permit.log_level().filter(|_| !self.revision.is_modern()) {
            Box::pin(self.lower_log_level(level)).await;
        }
        let mut request = self.request(permit.method(), permit.params(), Some(permit));
        if self.revision.is_modern() && headers::named_by(permit.method()).is_some() {
            request.headers.push((headers::NAME, headers::encode(permit.tool_name())));
            request.headers.extend(permit.mirrored_arguments().iter().cloned());
        }
        let mut presence = is_shared.then(|| self.signals.calls.enter(request.id, permit.audience().clone()));
        let answer = self.exchange(request).await;
        presence.iter_mut().for_each(|presence| presence.is_answered = !matches!(answer, Err(Failure::Lost(_))));
        answer
    }

    /// An older server has one level for all callers. The gate leaves out what each did not ask for.
    async fn lower_log_level(&self, level: LogLevel) {
        let mut current = self.log_level.lock().await;
        if self.declares("logging", None) && current.is_none_or(|current| level < current) {
            let mut params = Object::default();
            params.write("level", &level);
            _ = timeout(DISCOVERY_PATIENCE, self.ask("logging/setLevel", params)).await;
            *current = Some(level);
        }
    }

    /// Returns when a modern server ends or refuses the stream of these notices.
    pub async fn listen(&self, filter: Map<String, Value>) {
        let mut params = Object::default();
        params.write("notifications", &filter);
        _ = self.exchange(Request { is_cancellable: true, ..self.request("subscriptions/listen", params, None) }).await;
    }

    /// Over a pipe, an older server's notices come by themselves.
    pub async fn read_standing_stream(&self) {
        match &self.transport {
            Transport::Http(http) => http.read_standing_stream(self.revision).await,
            Transport::Pipe(_) | Transport::Local(_) => self.signals.listening.cancel(),
        }
    }

    /// A request of Gatehouse's own.
    pub async fn ask(&self, method: &'static str, params: Object<'_>) -> Result<Answer, Failure> {
        self.exchange(self.request(method, params, None)).await
    }

    fn request<'a>(&self, method: &'static str, mut params: Object, permit: Option<&'a Permit>) -> Request<'a> {
        static ABOUT_US: LazyLock<Box<RawValue>> = LazyLock::new(|| {
            let (version, client) = (Revision::MODERN.name(), protocol::implementation());
            json::raw(&json!({meta::VERSION: version, meta::CAPABILITIES: {}, meta::CLIENT: client}))
        });
        let (id, audience) = (self.next_id.fetch_add(1, Ordering::Relaxed), permit.map(Permit::audience));
        let mut meta = permit.and_then(|permit| Object::parse(permit.meta()?.get())).unwrap_or_default();
        let mut request_headers = Vec::new();
        if self.revision.is_modern() {
            meta.retain(|key| ![meta::VERSION, meta::CAPABILITIES, meta::CLIENT].contains(&key));
            if let Some(abilities) = permit.map(Permit::abilities).filter(|abilities| *abilities != Abilities::NONE) {
                meta.write(meta::CAPABILITIES, &abilities.to_capabilities());
            }
            permit.and_then(Permit::log_level).iter().for_each(|level| meta.write(meta::LOG_LEVEL, level));
            request_headers.push((headers::METHOD, HeaderValue::from_static(method)));
        }
        // Callers share the link, so their own tokens could clash.
        if audience.is_some_and(|audience| audience.progress.is_some()) {
            meta.write(meta::PROGRESS_TOKEN, &id);
        }
        match (self.revision.is_modern(), meta.is_empty()) {
            (true, true) => params.set("_meta", Cow::Borrowed(&ABOUT_US)),
            (true, false) => {
                let mut whole = Object::parse(ABOUT_US.get()).unwrap_or_default();
                whole.merge(meta);
                params.write("_meta", &whole);
            }
            (false, false) => params.write("_meta", &meta),
            (false, true) => {}
        }
        let (body, revision) = (protocol::request(id, method, &params), Some(self.revision));
        Request { id, body, revision, headers: request_headers, audience, is_cancellable: permit.is_some() }
    }

    async fn exchange(&self, request: Request<'_>) -> Result<Answer, Failure> {
        match &self.transport {
            Transport::Pipe(pipe) => pipe.exchange(request).await,
            Transport::Http(http) => http.exchange(request).await,
            Transport::Local(_) => Err(Failure::NotRun("has only tools".into())),
        }
    }

    pub fn is_open(&self) -> bool {
        self.signals.is_open()
    }
}

pub fn cancellation(id: u64) -> String {
    protocol::notification("notifications/cancelled", &json!({"requestId": id}))
}

fn expect_result(method: &str, answer: Answer) -> Result<String, Failure> {
    match answer {
        Answer::Result(result) => Ok(result),
        Answer::Error(error) => Err(Failure::NotRun(format!(
            "refused {method}: {}",
            member::<String>(&error, "message").unwrap_or_default()
        ))),
    }
}

fn member<T: serde::de::DeserializeOwned>(object: &str, key: &str) -> Option<T> {
    Object::parse(object)?.read(key)
}
