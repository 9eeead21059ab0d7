//! Makes connection names of the names that clients allow their servers.

use std::collections::HashSet;

const LONGEST_NAME: usize = 64;

pub struct Names<'a> {
    /// A changed name avoids these, so that a server whose name is valid keeps it.
    in_file: HashSet<&'a str>,
    assigned: HashSet<String>,
}

impl<'a> Names<'a> {
    pub fn new(in_file: impl Iterator<Item = &'a str>) -> Self {
        Self { in_file: in_file.collect(), assigned: HashSet::new() }
    }

    pub fn assign(&mut self, original: &str, notes: &mut Vec<String>) -> String {
        let words: Vec<_> =
            original.split(|character| !is_allowed(character)).filter(|word| !word.is_empty()).collect();
        let stem = if words.is_empty() { "server".into() } else { words.join("-") };
        let with_suffix = |suffix: &str| format!("{stem:.length$}{suffix}", length = LONGEST_NAME - suffix.len());

        let mut name = with_suffix("");
        let reason = if name == original {
            "another server in the file has that name".into()
        } else {
            format!("a name is 1 to {LONGEST_NAME} of A-Z, a-z, 0-9, _ and -")
        };
        for number in 2.. {
            if !self.assigned.contains(&name) && (name == original || !self.in_file.contains(name.as_str())) {
                break;
            }
            name = with_suffix(&format!("-{number}"));
        }
        if name != original {
            notes.insert(0, format!("renamed from {original:?}, because {reason}"));
        }
        self.assigned.insert(name.clone());
        name
    }
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}
