//! Moments and durations.

use gatehouse_services::time::Time;
use jiff::Timestamp;
use leptos::prelude::*;

/// In UTC, until the page's script puts it in the reader's zone.
#[component]
pub fn Moment(time: Time, #[prop(optional)] with_milliseconds: bool) -> impl IntoView {
    let time = Timestamp::from(time);
    let pattern = if with_milliseconds { "%b %-d, %H:%M:%S%.3f UTC" } else { "%b %-d, %H:%M:%S UTC" };
    view! {
        <time datetime=format!("{time:.3}") data-milliseconds=with_milliseconds.then_some("")>
            {time.strftime(pattern).to_string()}
        </time>
    }
    .into_any()
}

pub fn duration(milliseconds: i64) -> String {
    let seconds = milliseconds / 1000;
    match milliseconds {
        ..1 => "<1 ms".into(),
        1..1000 => format!("{milliseconds} ms"),
        1000..60_000 => format!("{seconds}.{} s", milliseconds % 1000 / 100),
        60_000..3_600_000 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
    }
}
