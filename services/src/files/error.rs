//! What is wrong with a file, and where.

use std::fmt;

/// Never holds a value that may be a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileError {
    /// Counted from 1.
    pub line: Option<usize>,
    /// A path such as `policies.writer.allow[2]`. Empty if the fault belongs to no key.
    pub key: String,
    pub message: String,
}

impl FileError {
    pub(super) fn of_whole_file(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(formatter, "line {line}: ")?;
        }
        if !self.key.is_empty() {
            write!(formatter, "{}: ", self.key)?;
        }
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for FileError {}

pub(super) const REMOVE_THE_FENCE: &str = "the lines of ``` belong to Markdown; remove them";
