//! A conversation with one upstream, in whichever era it speaks and over either transport.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::http::Http;
use super::stdio::Stdio;
use super::{Answer, Endpoint, Failure, Local, ProgressSender, Tail};
use crate::gate::Permit;
use crate::json::{self, Object};
use crate::protocol::{self, Revision, code, headers, meta};

/// Some older servers say nothing to a method that they do not know.
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(3);
const MAX_TOOLS: usize = 10_000;

pub struct Link {
    pub revision: Revision,
    transport: Transport,
    signals: Arc<Signals>,
    next_id: AtomicU64,
}

enum Transport {
    Stdio(Stdio),
    Http(Arc<Http>),
    Local(Local),
}

/// One request, ready for either transport.
pub struct Request<'a> {
    pub id: u64,
    pub body: String,
    pub revision: Option<Revision>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub progress: Option<&'a ProgressSender>,
    /// Only a tool call is worth telling the server that nobody waits for it any more.
    pub is_cancellable: bool,
}

/// What a transport tells the supervisor.
#[derive(Default)]
pub struct Signals {
    pub tools_changed: Notify,
    closed: CancellationToken,
    reason: OnceLock<String>,
}

impl Signals {
    pub fn close(&self, reason: String) {
        _ = self.reason.set(reason);
        self.closed.cancel();
    }

    pub fn reason(&self) -> String {
        self.reason.get().cloned().unwrap_or_else(|| "closed the connection".into())
    }
}

impl Link {
    pub async fn open(endpoint: &Endpoint, log: &Arc<Tail>, tasks: &TaskTracker) -> Result<Self, Failure> {
        let mut link = Self::dial(endpoint, log, tasks)?;
        if let Transport::Local(_) = link.transport {
            return Ok(link);
        }
        match tokio::time::timeout(DISCOVERY_PATIENCE, link.discover()).await {
            Ok(Ok(true)) => return Ok(link),
            Ok(Err(failure)) if !link.is_open() && matches!(endpoint, Endpoint::Http(_)) => return Err(failure),
            // Others exit when their first message is not `initialize`.
            _ if !link.is_open() => link = Self::dial(endpoint, log, tasks)?,
            _ => {}
        }
        let Err(failure) = link.initialize().await else { return Ok(link) };
        // A modern server that was slow to start refuses the handshake.
        link.revision = Revision::MODERN;
        if link.is_open() && link.discover().await.unwrap_or(false) { Ok(link) } else { Err(failure) }
    }

    fn dial(endpoint: &Endpoint, log: &Arc<Tail>, tasks: &TaskTracker) -> Result<Self, Failure> {
        let signals = Arc::<Signals>::default();
        let transport = match endpoint {
            Endpoint::Stdio(launch) => Transport::Stdio(Stdio::start(launch, log.clone(), signals.clone(), tasks)?),
            Endpoint::Http(endpoint) => Transport::Http(Arc::new(Http::new(endpoint, signals.clone())?)),
            Endpoint::Local(server) => Transport::Local(server.clone()),
        };
        Ok(Self { revision: Revision::MODERN, transport, signals, next_id: AtomicU64::new(1) })
    }

    async fn discover(&self) -> Result<bool, Failure> {
        let Answer::Result(result) = self.ask("server/discover", Object::default()).await? else { return Ok(false) };
        let versions = Object::parse(&result).and_then(|result| result.read::<Vec<String>>("supportedVersions"));
        Ok(versions.is_some_and(|versions| versions.iter().any(|version| version == Revision::MODERN.name())))
    }

    async fn initialize(&mut self) -> Result<(), Failure> {
        self.revision = Revision::NEWEST_LEGACY;
        let mut params = Object::default();
        params.write("protocolVersion", &self.revision.name());
        params.write("capabilities", &json!({}));
        params.write("clientInfo", &protocol::implementation());
        let request = Request { revision: None, ..self.request("initialize", params, Object::default(), None) };
        let result = expect_result("initialize", self.exchange(request).await?)?;
        let version =
            Object::parse(&result).and_then(|result| result.read::<String>("protocolVersion")).unwrap_or_default();
        self.revision = Revision::parse(&version)
            .filter(|revision| !revision.is_modern())
            .ok_or_else(|| Failure::NotRun(format!("speaks MCP {version:.40}, which Gatehouse does not")))?;
        let initialized = protocol::notification("notifications/initialized", &json!({}));
        match &self.transport {
            Transport::Stdio(stdio) => stdio.tell(initialized),
            Transport::Http(http) => http.tell(initialized, Some(self.revision)).await?,
            Transport::Local(_) => {}
        }
        Ok(())
    }

    /// Every page of the server's tools.
    pub async fn list_tools(&self) -> Result<Vec<String>, Failure> {
        #[derive(Deserialize)]
        struct Page<'a> {
            #[serde(borrow)]
            tools: Vec<&'a RawValue>,
            #[serde(rename = "nextCursor")]
            next_cursor: Option<String>,
        }

        if let Transport::Local(server) = &self.transport {
            return server.0.list_tools().await;
        }
        let (mut tools, mut params, mut bytes) = (Vec::new(), Object::default(), 0);
        loop {
            let result = match self.ask("tools/list", params.clone()).await? {
                // A server may offer only resources or prompts.
                Answer::Error(error) if error_field(&error, "code") == Some(code::METHOD_NOT_FOUND) => {
                    return Ok(tools);
                }
                answer => expect_result("tools/list", answer)?,
            };
            let page: Page = serde_json::from_str(&result)
                .map_err(|cause| Failure::Lost(format!("sent a bad tool list: {cause}")))?;
            tools.extend(page.tools.iter().map(|tool| tool.get().to_owned()));
            bytes += result.len();
            if tools.len() > MAX_TOOLS || bytes > 2 * json::MAX_MESSAGE_BYTES {
                return Err(Failure::Lost(format!("lists more than {MAX_TOOLS} tools, or more than 32 MiB of them")));
            }
            match page.next_cursor.filter(|cursor| !cursor.is_empty()) {
                Some(cursor) => params.write("cursor", &cursor),
                None => return Ok(tools),
            }
        }
    }

    pub async fn call_tool(&self, permit: &Permit<'_>) -> Result<Answer, Failure> {
        if let Transport::Local(server) = &self.transport {
            return server.0.call_tool(permit).await;
        }
        let mut params = Object::default();
        params.write("name", &permit.tool_name());
        params.set("arguments", Cow::Borrowed(permit.arguments()));
        let meta = permit.meta().and_then(|meta| Object::parse(meta.get())).unwrap_or_default();
        let mut request =
            Request { is_cancellable: true, ..self.request("tools/call", params, meta, permit.progress()) };
        if self.revision.is_modern() {
            request.headers.push((headers::NAME, headers::encode(permit.tool_name())));
            request.headers.extend(permit.mirrored_arguments().iter().cloned());
        }
        self.exchange(request).await
    }

    async fn ask(&self, method: &'static str, params: Object<'_>) -> Result<Answer, Failure> {
        self.exchange(self.request(method, params, Object::default(), None)).await
    }

    fn request<'a, 'p>(
        &self,
        method: &'static str,
        mut params: Object<'p>,
        mut meta: Object<'p>,
        progress: Option<&'a ProgressSender>,
    ) -> Request<'a> {
        static ABOUT_US: LazyLock<[(&str, Box<RawValue>); 3]> = LazyLock::new(|| {
            [
                (meta::VERSION, json::raw(&Revision::MODERN.name())),
                (meta::CAPABILITIES, json::raw(&json!({}))),
                (meta::CLIENT, json::raw(&protocol::implementation())),
            ]
        });
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let mut request_headers = Vec::new();
        if self.revision.is_modern() {
            ABOUT_US.iter().for_each(|(key, value)| meta.set(key, Cow::Borrowed(value)));
            request_headers.push((headers::METHOD, HeaderValue::from_static(method)));
        }
        // Callers share the link, so their own tokens could clash.
        if progress.is_some() {
            meta.write(meta::PROGRESS_TOKEN, &id);
        }
        if !meta.is_empty() {
            params.write("_meta", &meta);
        }
        let body = protocol::request(id, method, &params);
        Request { id, body, revision: Some(self.revision), headers: request_headers, progress, is_cancellable: false }
    }

    async fn exchange(&self, request: Request<'_>) -> Result<Answer, Failure> {
        match &self.transport {
            Transport::Stdio(stdio) => stdio.exchange(request).await,
            Transport::Http(http) => http.exchange(request).await,
            Transport::Local(_) => Err(Failure::NotRun("has only tools".into())),
        }
    }

    pub fn is_open(&self) -> bool {
        self.signals.reason.get().is_none()
    }

    pub async fn closed(&self) -> String {
        self.signals.closed.cancelled().await;
        self.signals.reason()
    }

    pub async fn tools_changed(&self) {
        self.signals.tools_changed.notified().await;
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
            error_field::<String>(&error, "message").unwrap_or_default()
        ))),
    }
}

fn error_field<T: serde::de::DeserializeOwned>(error: &str, key: &str) -> Option<T> {
    Object::parse(error)?.read(key)
}
