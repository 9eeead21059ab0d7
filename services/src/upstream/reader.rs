//! Reads a server's answers, whole or as a stream of events, in bounded memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::Incoming as Body;
use sse_stream::{Sse, SseByteStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::json::MAX_MESSAGE_BYTES;

/// The largest message, with room for an event's other fields.
const MAX_EVENT_BYTES: usize = MAX_MESSAGE_BYTES + (4 << 10);
const LARGE_BYTES: usize = 512 << 10;
const MAX_LARGE_AT_ONCE: usize = 4;

pub enum Break {
    TooLarge,
    Cut(String),
}

/// A server's large messages take turns. The others stay in the network meanwhile, and not in memory.
#[derive(Clone)]
pub struct Reader(Arc<Semaphore>);

impl Default for Reader {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_LARGE_AT_ONCE)))
    }
}

impl Reader {
    pub async fn whole(&self, mut body: Body) -> Result<Bytes, Break> {
        let announced = hyper::body::Body::size_hint(&body).lower().min(LARGE_BYTES as u64);
        let (mut message, mut turn) = (Vec::new(), None);
        while let Some(frame) = body.frame().await {
            let chunk = frame.map_err(|cause| Break::Cut(cause.to_string()))?.into_data().unwrap_or_default();
            if message.is_empty() {
                if hyper::body::Body::is_end_stream(&body) {
                    return Ok(chunk);
                }
                message.reserve_exact(announced as usize);
            }
            if message.len() + chunk.len() > MAX_MESSAGE_BYTES {
                return Err(Break::TooLarge);
            }
            // Doubling would leave as much again behind as garbage, while pages that are never written cost nothing.
            if turn.is_some() {
                message.reserve_exact(MAX_MESSAGE_BYTES - message.len());
            }
            message.extend_from_slice(&chunk);
            turn = self.turn_for(message.len(), turn).await;
        }
        Ok(message.into())
    }

    /// The limit is on each event, so that a stream may last as long as it likes.
    pub fn events(&self, body: Body) -> impl Stream<Item = Result<Sse, Break>> + Unpin + Send + use<> {
        let event_bytes = Arc::new(AtomicUsize::new(0));
        let start = (self.clone(), body.into_data_stream(), event_bytes.clone(), None);
        let chunks = stream::unfold(start, async |(reader, mut body, counted, turn)| {
            let so_far = counted.load(Ordering::Relaxed);
            let turn = reader.turn_for(so_far, turn).await;
            let chunk = match body.next().await? {
                Ok(_) if so_far > MAX_EVENT_BYTES => Err(std::io::Error::other("too large")),
                chunk => chunk.map_err(std::io::Error::other),
            };
            counted.fetch_add(chunk.as_ref().map_or(0, |chunk| chunk.len()), Ordering::Relaxed);
            Some((chunk, (reader, body, counted, turn)))
        });
        SseByteStream::new(Box::pin(chunks)).map(move |event| match (event, event_bytes.swap(0, Ordering::Relaxed)) {
            (Ok(event), _) if event.data.as_ref().is_none_or(|message| message.len() <= MAX_MESSAGE_BYTES) => Ok(event),
            (Err(cause), ..=MAX_EVENT_BYTES) => Err(Break::Cut(cause.to_string())),
            _ => Err(Break::TooLarge),
        })
    }

    async fn turn_for(&self, bytes: usize, held: Option<OwnedSemaphorePermit>) -> Option<OwnedSemaphorePermit> {
        match held {
            _ if bytes <= LARGE_BYTES => None,
            None => self.0.clone().acquire_owned().await.ok(),
            held => held,
        }
    }
}
