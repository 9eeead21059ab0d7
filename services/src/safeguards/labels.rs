//! What a tool means for the flow of data, and what its definition suggests of that.

use serde::{Deserialize, Serialize};

use crate::catalog::ToolClass;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Label {
    /// It returns data that must not leave.
    Private,
    /// It returns text that a stranger may have written.
    Untrusted,
    /// Its arguments can reach a stranger.
    Outbound,
}

const READS: &[&str] = &["read", "get", "list", "search", "query", "find", "export", "download"];
const THE_WEB: &[&str] = &["fetch", "browse", "navigate", "scrape", "crawl", "web", "webpage", "http", "url"];
const WRITTEN_BY_OTHERS: &[&str] = &["mail", "email", "inbox", "message", "issue", "comment", "ticket"];
const SENDS: &[&str] = &["send", "post", "publish", "upload", "reply", "forward", "share", "push", "tweet"];

impl Label {
    /// From the tool's `openWorldHint`, its class and the words of its name. An admin's word overrides it.
    pub(crate) fn proposed(name: &str, class: ToolClass, is_open_world: Option<bool>) -> Vec<Self> {
        let words = words(name);
        let has = |list: &[&str]| {
            words.iter().any(|word| list.contains(&word.as_str()) || list.contains(&word.trim_end_matches('s')))
        };
        let reads = class == ToolClass::Read || has(READS);
        // Even a read of the web sends something: the address can carry data.
        let reads_the_web = is_open_world.map_or_else(|| has(THE_WEB), |is_open| is_open && (reads || has(THE_WEB)));
        let labels = [
            (Self::Private, reads && (!reads_the_web || has(WRITTEN_BY_OTHERS))),
            (Self::Untrusted, reads_the_web || (reads && has(WRITTEN_BY_OTHERS))),
            (Self::Outbound, is_open_world.unwrap_or_else(|| reads_the_web || (!reads && has(SENDS)))),
        ];
        labels.into_iter().filter_map(|(label, applies)| applies.then_some(label)).collect()
    }
}

/// Of `snake_case`, `kebab-case` and `camelCase` alike.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut after_lowercase) = (String::new(), false);
    for character in name.chars() {
        spaced.extend(
            (after_lowercase && character.is_uppercase()).then_some(' ').into_iter().chain(character.to_lowercase()),
        );
        after_lowercase = character.is_lowercase();
    }
    spaced.split(|character: char| !character.is_alphanumeric()).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::Label::*;
    use super::*;

    #[test]
    fn proposals() {
        let cases: &[(&str, ToolClass, Option<bool>, &[Label])] = &[
            ("read_text_file", ToolClass::Read, Some(false), &[Private]),
            ("write_file", ToolClass::Destructive, Some(false), &[]),
            ("fetch", ToolClass::Write, None, &[Untrusted, Outbound]),
            ("search", ToolClass::Read, Some(true), &[Untrusted, Outbound]),
            ("listEmails", ToolClass::Write, None, &[Private, Untrusted]),
            ("send-email", ToolClass::Write, None, &[Outbound]),
            ("get_post", ToolClass::Write, None, &[Private]),
            ("create_gist", ToolClass::Write, Some(true), &[Outbound]),
            ("echo", ToolClass::Write, None, &[]),
        ];
        for (name, class, is_open_world, expected) in cases {
            assert_eq!(Label::proposed(name, *class, *is_open_world), *expected, "{name}");
        }
    }
}
