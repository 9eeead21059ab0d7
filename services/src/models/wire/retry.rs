//! Whether and when a failed request is sent again, by the rules of the vendors' SDKs.

use std::time::Duration;

use http::HeaderMap;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use super::Api;

const MAX_RETRIES: u32 = 2;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);

/// How long to wait before the next attempt, or `None` to give up. Without a status, the transport failed.
pub fn delay(api: Api, retries_made: u32, status: Option<u16>, headers: &HeaderMap) -> Option<Duration> {
    let is_worth_it = match header(headers, "x-should-retry") {
        Some("true") => true,
        Some("false") => false,
        _ => matches!(status, None | Some(408 | 409 | 429 | 500..)),
    };
    if !is_worth_it || retries_made >= MAX_RETRIES {
        return None;
    }
    match seconds_asked(headers).filter(|seconds| *seconds > 0.0) {
        Some(seconds) => Duration::try_from_secs_f64(seconds).ok().filter(|wait| *wait <= longest_wait(api)),
        None => Some((FIRST_BACKOFF * 2_u32.pow(retries_made)).mul_f64(1.0 - rand::random::<f64>() / 4.0)),
    }
}

/// Anthropic's SDK would wait for weeks if it were told to, which a run must not.
fn longest_wait(api: Api) -> Duration {
    Duration::from_secs(if api == Api::Anthropic { 600 } else { 120 })
}

fn seconds_asked(headers: &HeaderMap) -> Option<f64> {
    let number = |name: &str| header(headers, name)?.parse::<f64>().ok().filter(|number| *number >= 0.0);
    number("retry-after-ms").map(|milliseconds| milliseconds / 1000.0).or_else(|| number("retry-after")).or_else(|| {
        let date = DateTimeParser::new().parse_timestamp(header(headers, "retry-after")?).ok()?;
        Some((date.as_millisecond() - Timestamp::now().as_millisecond()) as f64 / 1000.0)
    })
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
