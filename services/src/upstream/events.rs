//! Reads a server's event stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::{Stream, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use hyper::body::Incoming as Body;
use sse_stream::{Sse, SseByteStream};

use crate::json::MAX_MESSAGE_BYTES;

/// The largest message, with room for an event's other fields.
const MAX_EVENT_BYTES: usize = MAX_MESSAGE_BYTES + (4 << 10);

pub enum Break {
    TooLarge,
    Cut,
}

/// The limit is on each event, so that a stream may last as long as it likes.
pub fn events(body: Body) -> impl Stream<Item = Result<Sse, Break>> + Unpin + Send {
    let event_bytes = Arc::new(AtomicUsize::new(0));
    let counted = event_bytes.clone();
    let chunks = body.into_data_stream().map_err(std::io::Error::other).map(move |chunk| {
        let chunk = chunk?;
        let so_far = counted.fetch_add(chunk.len(), Ordering::Relaxed);
        if so_far > MAX_EVENT_BYTES { Err(std::io::Error::other("too large")) } else { Ok(chunk) }
    });
    SseByteStream::new(chunks).map(move |event| match (event, event_bytes.swap(0, Ordering::Relaxed)) {
        (Ok(event), _) if event.data.as_ref().is_none_or(|message| message.len() <= MAX_MESSAGE_BYTES) => Ok(event),
        (Err(_), ..=MAX_EVENT_BYTES) => Err(Break::Cut),
        _ => Err(Break::TooLarge),
    })
}
