//! Printing. Much of it is text that agents and upstreams chose, which must not steer the terminal.

use anyhow::Result;
use gatehouse_services::json::Object;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::value::RawValue;

/// Prints a line, and gives a `Result` where `println!` would panic on a closed pipe.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::cli::print_line(&format!($($format)*))
    };
}
pub(crate) use say;

pub fn print_line(text: &str) -> Result<()> {
    use std::io::Write;
    Ok(writeln!(std::io::stdout(), "{}", printable(text))?)
}

/// Control characters are shown as JSON would escape them, so JSON stays valid.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        if is_unsafe(character) {
            shown.push_str(&format!("\\u{:04x}", u32::from(character)))
        } else {
            shown.push(character)
        }
    }
    shown
}

/// A piece of the API's answer, with its digits and key order as they came.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

impl Json {
    /// The member at a dotted path, or null.
    pub fn at(&self, path: &str) -> Self {
        let member = path.split('.').try_fold(self.0.clone(), |json, key| Object::parse(json.get())?.read(key));
        Self(member.unwrap_or_default())
    }

    pub fn read<T: serde::de::DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.0.get()).ok()
    }

    pub fn list(&self, path: &str) -> Vec<Self> {
        self.at(path).read().unwrap_or_default()
    }

    /// A string without its quotes, null as nothing, and a list with commas.
    pub fn text(&self, path: &str) -> String {
        self.at(path).to_string()
    }

    pub fn raw(&self) -> &str {
        self.0.get()
    }
}

impl std::fmt::Display for Json {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = self
            .read::<Option<String>>()
            .map(Option::unwrap_or_default)
            .or_else(|| Some(self.read::<Vec<String>>()?.join(", ")));
        formatter.pad(text.as_deref().unwrap_or(self.raw()))
    }
}

#[derive(clap::Args)]
pub struct Listing {
    /// Print a JSON array
    #[arg(long)]
    pub json: bool,
}

impl Listing {
    /// `columns` are headings and paths. `if_empty` says what to do next.
    pub fn print(&self, rows: &[Json], columns: &[(&str, &str)], if_empty: &str) -> Result<()> {
        if self.json {
            return say!("{}", gatehouse_services::json::text(&rows));
        }
        if rows.is_empty() {
            return say!("{if_empty}");
        }
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING).set_header(columns.iter().map(|(heading, _)| heading));
        table.add_rows(rows.iter().map(|row| columns.iter().map(|(_, path)| cell(&row.text(path)))));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        say!("{}", table.trim_fmt())
    }
}

fn cell(text: &str) -> String {
    const WIDEST: usize = 120;
    let text = gatehouse_services::json::spell_out_invisible(text).replace(['\n', '\t'], " ");
    if text.chars().count() > WIDEST { format!("{text:.WIDEST$}…") } else { text }
}

/// Drawn on standard error, and only on a terminal.
pub fn progress_bar(length: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{wide_bar} {percent:>3}% {eta}").unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style)
}

pub fn counted(number: impl ToString, one: &str, many: &str) -> String {
    let number = number.to_string();
    format!("{number} {}", if number == "1" { one } else { many })
}
