//! The figures, as a Markdown table with a column for each database.

use std::fmt;
use std::time::Duration;

pub struct Report {
    size: String,
    databases: Vec<&'static str>,
    /// Each has a figure for each database so far, or fewer.
    rows: Vec<(String, Vec<String>)>,
}

impl Report {
    pub fn new(size: &str) -> Self {
        Self { size: size.into(), databases: Vec::new(), rows: Vec::new() }
    }

    pub fn begin(&mut self, database: &'static str) {
        self.databases.push(database);
    }

    pub fn add(&mut self, what: &str, figure: String) {
        eprintln!("{figure:>14}  {what}");
        let place = self.rows.iter().position(|(other, _)| other == what).unwrap_or_else(|| {
            self.rows.push((what.into(), Vec::new()));
            self.rows.len() - 1
        });
        let figures = &mut self.rows[place].1;
        figures.resize(self.databases.len() - 1, String::new());
        figures.push(figure);
    }

    pub fn milliseconds(&mut self, what: &str, time: Duration) {
        self.add(what, format!("{:.1} ms", time.as_secs_f64() * 1000.0));
    }

    pub fn seconds(&mut self, what: &str, time: Duration) {
        self.add(what, format!("{:.1} s", time.as_secs_f64()));
    }

    pub fn rate(&mut self, what: &str, count: u64, time: Duration) {
        self.add(what, format!("{:.0}/s", count as f64 / time.as_secs_f64()));
    }
}

/// By nearest rank.
pub fn percentile(mut times: Vec<Duration>, percent: usize) -> Duration {
    times.sort_unstable();
    times[(times.len() * percent).div_ceil(100) - 1]
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "| {} | {} |", self.size, self.databases.join(" | "))?;
        writeln!(formatter, "|---|{}", "--:|".repeat(self.databases.len()))?;
        self.rows.iter().try_for_each(|(what, figures)| writeln!(formatter, "| {what} | {} |", figures.join(" | ")))
    }
}
