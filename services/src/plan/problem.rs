//! What is wrong with a plan, and where.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Error;
use crate::files::{FileError, locate};

/// Finding the line of each takes a pass over the file.
const MAX_PROBLEMS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// Counted from 1.
    pub line: Option<usize>,
    /// A path such as `agents[1].when`. Empty if the fault belongs to no key.
    pub key: String,
    pub message: String,
}

/// Collects problems, so that one reading reports them all.
pub(super) struct Problems<'a> {
    front_matter: &'a str,
    found: Vec<Problem>,
}

impl<'a> Problems<'a> {
    pub fn new(front_matter: &'a str) -> Self {
        Self { front_matter, found: Vec::new() }
    }

    pub fn add(&mut self, key: impl Into<String>, message: impl Into<String>) {
        let (key, message) = (key.into(), message.into());
        if self.found.len() < MAX_PROBLEMS && !self.found.iter().any(|it| it.key == key && it.message == message) {
            self.found.push(Problem { line: locate(self.front_matter, &key), key, message });
        }
    }

    pub fn add_in_body(&mut self, line: usize, message: String) {
        if self.found.len() < MAX_PROBLEMS {
            self.found.push(Problem { line: Some(line), key: String::new(), message });
        }
    }

    /// Notes an error whose field is relative to `parent`.
    pub fn take<T>(&mut self, parent: &str, result: crate::Result<T>) -> Option<T> {
        let note = |error: Error| match error.within(parent) {
            Error::Invalid { field, message } => self.add(field, message),
            other => self.add(parent, other.to_string()),
        };
        result.map_err(note).ok()
    }

    pub fn in_file_order(mut self) -> Vec<Problem> {
        self.found.sort_by_key(|problem| problem.line);
        self.found
    }
}

impl From<FileError> for Problem {
    fn from(FileError { line, key, message }: FileError) -> Self {
        Self { line, key, message }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, key, message } = self.clone();
        fmt::Display::fmt(&FileError { line, key, message }, formatter)
    }
}
