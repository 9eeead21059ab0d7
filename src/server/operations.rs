//! The settings that matter in production.

use std::path::PathBuf;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use url::Url;

#[derive(clap::Args)]
#[command(next_help_heading = "In production")]
pub struct Operations {
    /// How long a stop waits for running calls
    #[arg(long, env = "GATEHOUSE_DRAIN_SECONDS", default_value_t = 30, value_name = "SECONDS")]
    pub drain_seconds: u16,
    /// Room for calls in progress, of which one organization gets half at most
    #[arg(long, env = "GATEHOUSE_MAX_CALLS", default_value_t = 4096, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    pub max_calls: u32,
    /// Erase arguments and results from the audit log after this long, such as 90d [default: never]
    #[arg(long, env = "GATEHOUSE_RETENTION", value_name = "TIME", value_parser = read_retention)]
    pub retention: Option<Duration>,
    /// Also append each minute's checkpoints to this file
    #[arg(long, env = "GATEHOUSE_CHECKPOINT_FILE", value_name = "FILE")]
    pub checkpoint_file: Option<PathBuf>,
    /// Also post them to this webhook
    #[arg(long, env = "GATEHOUSE_CHECKPOINT_URL", value_name = "URL", hide_env_values = true, value_parser = read_webhook)]
    pub checkpoint_url: Option<Url>,
}

/// Minutes are refused: whoever writes `6m` may mean months, and would lose half a year of payloads.
fn read_retention(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<Span>().ok().filter(|span| span.is_positive() && span.get_minutes() == 0);
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    duration.map(|duration| duration.unsigned_abs()).ok_or("give weeks, days, hours or seconds, such as 90d")
}

fn read_webhook(text: &str) -> Result<Url, &'static str> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or("give an http or https URL")
}
