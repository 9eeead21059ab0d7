//! A receiver of webhooks.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;

use super::until;

pub struct Inbox {
    pub url: String,
    received: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
}

impl Inbox {
    /// Answers the first `failures` messages with an error.
    pub async fn start(failures: usize) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let inbox =
            Self { url: format!("http://{}/private-path", listener.local_addr().unwrap()), received: Arc::default() };
        let received = inbox.received.clone();
        let receive = async move |headers: HeaderMap, axum::Json(body): axum::Json<Value>| {
            let mut received = received.lock();
            received.push((headers, body));
            if received.len() > failures { StatusCode::OK } else { StatusCode::BAD_GATEWAY }
        };
        let router = axum::Router::new().route("/private-path", axum::routing::post(receive));
        tokio::spawn(axum::serve(listener, router).into_future());
        inbox
    }

    pub fn count(&self) -> usize {
        self.received.lock().len()
    }

    /// Waits for the message at this place, and gives the versions of its signatures and its body.
    pub async fn message(&self, place: usize) -> (Vec<String>, Value) {
        until("the webhook is called", async || self.received.lock().len() > place).await;
        let (headers, body) = self.received.lock()[place].clone();
        let signatures = headers["webhook-signature"].to_str().unwrap().split(' ');
        (signatures.map(|signature| signature.split_once(',').unwrap().0.into()).collect(), body)
    }
}
