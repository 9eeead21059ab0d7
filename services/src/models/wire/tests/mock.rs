//! A loopback server that gives prepared answers in order and records what it was asked.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::*;

pub struct Mock {
    pub endpoint: Endpoint,
    requests: Arc<Mutex<Vec<Recorded>>>,
}

#[derive(Clone)]
pub struct Recorded {
    pub line: String,
    pub headers: HashMap<String, String>,
    pub body: String,
}

pub fn ok(body: impl ToString) -> String {
    status(200, "", &body.to_string())
}

/// Each of `headers` ends with a line break.
pub fn status(code: u16, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {code} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len())
}

impl Mock {
    pub async fn start<const N: usize>(api: Api, answers: [String; N]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let path = if api == Api::Anthropic { "" } else { "/v1" };
        let base_url = format!("http://{}{path}", listener.local_addr().unwrap()).parse().unwrap();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let record = Arc::clone(&requests);
        tokio::spawn(async move {
            let mut answers = answers.into_iter();
            loop {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                let request = Recorded::read(&mut stream).await;
                record.lock().push(request);
                let answer = answers.next().unwrap_or_else(|| status(418, "", "one request too many"));
                _ = stream.write_all(answer.as_bytes()).await;
                // Only the client ends an answer that leaves its connection open.
                if !answer.is_empty() && !answer.contains("connection: close") {
                    _ = stream.read_u8().await;
                }
            }
        });
        let egress = Egress { is_trusted: true, ..Egress::default() };
        let endpoint = Endpoint { api, base_url, key: Some(KEY.into()), egress, timeout: Duration::from_secs(30) };
        Self { endpoint, requests }
    }

    pub async fn ask(&self) -> Result<Reply, String> {
        complete(&self.endpoint, &prompt(), &question()).await
    }

    pub fn requests(&self) -> Vec<Recorded> {
        self.requests.lock().clone()
    }
}

impl Recorded {
    async fn read(stream: &mut BufReader<TcpStream>) -> Self {
        let mut lines = (&mut *stream).lines();
        let line = lines.next_line().await.unwrap().unwrap();
        let mut headers = HashMap::new();
        while let Some((name, value)) = lines.next_line().await.unwrap().unwrap().split_once(": ") {
            headers.insert(name.to_owned(), value.to_owned());
        }
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        stream.read_exact(&mut body).await.unwrap();
        Self { line, headers, body: String::from_utf8(body).unwrap() }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}
