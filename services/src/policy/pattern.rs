//! Which tools, prompts or resources a rule's pattern names.

use super::ToolFacts;
use super::glob::{self, Piece};
use crate::catalog::OfferKind;
use crate::protocol::uri;

const MAX_CHARACTERS: usize = 256;
const SLASH: Piece = Piece::Literal('/');
const TWO_UNDERSCORES: [Piece; 2] = [Piece::Literal('_'), Piece::Literal('_')];

#[derive(Debug)]
pub(super) struct Pattern {
    written: Vec<Piece>,
    /// Globs over `connection/tool`: the pattern itself if it has a slash, else one for each `__` that may
    /// stand for the slash. A bare pattern has none.
    qualified: Vec<Vec<Piece>>,
    is_exact: bool,
    /// Of a pattern for resources: as [`uri::folded`] spells it.
    folded: Option<Vec<Piece>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Naming {
    /// The pattern fits only because a name holds a separator, as `get__*` fits `shop/get__item`. That is
    /// enough to restrict a tool. It grants nothing, or an upstream could pose as another connection.
    Lookalike,
    Proper,
}

impl Pattern {
    pub fn compile(kind: OfferKind, text: &str) -> Result<Self, String> {
        // AgentxSuite writes its targets with this prefix.
        let text = text.strip_prefix("tool:").unwrap_or(text);
        if text.is_empty() || text.chars().count() > MAX_CHARACTERS {
            return Err(format!("a pattern has 1 to {MAX_CHARACTERS} characters; * matches every {kind}"));
        }
        if text.trim() != text {
            return Err("a pattern cannot start or end with white space".into());
        }
        // A slash after a scheme's colon is part of the URI.
        let is_bare_uri = kind.has_uri() && text.split_once('/').is_none_or(|(start, _)| start.contains(':'));
        if !is_bare_uri && (text.starts_with('/') || (text.ends_with('/') && !text.contains(':'))) {
            return Err(format!("a pattern needs a connection before the slash and a {kind} after it, as in files/*"));
        }
        let written = glob::parse(text)?;
        let is_slip = |character: &char| looks_like_a_slip(*character) && (!kind.has_uri() || !character.is_ascii());
        if let Some(slip) = glob::literals(&written).find(is_slip) {
            return Err(format!(
                "the pattern holds {slip:?}, and would match nothing if that is a slip. Give each pattern by itself, \
                 with straight quotes and no comment; for a name that has it, write it in [ ]"
            ));
        }
        let qualified = match written.contains(&SLASH) {
            _ if is_bare_uri => Vec::new(),
            true => vec![written.clone()],
            false => slash_readings(&written),
        };
        let folded = kind.has_uri().then(|| glob::parse(&uri::folded(text)).unwrap_or_else(|_| written.clone()));
        Ok(Self { is_exact: glob::literal(&written).is_some(), written, qualified, folded })
    }

    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// Unlike `*_delete_all`, which may well be meant for tools yet to come.
    pub fn is_specific(&self) -> bool {
        self.is_exact || !self.qualified.is_empty()
    }

    pub fn names(&self, tool: &ToolFacts) -> Option<Naming> {
        // People copy the shortened name from their client, and a deny of it must not be idle.
        let is_exposed_name = || self.is_exact && glob::matches(&self.written, tool.exposed_name.chars());
        let is_lookalike = || is_exposed_name() || self.fits_another_spelling(tool);
        self.names_parts(tool.connection, tool.name).or_else(|| is_lookalike().then_some(Naming::Lookalike))
    }

    /// A deny must not be escaped by `%73ecret` for `secret`, or by a query after the path.
    fn fits_another_spelling(&self, resource: &ToolFacts) -> bool {
        let Some(folded) = &self.folded else { return false };
        let whole = resource.exposed_name;
        let connection = resource.connection.chars().flat_map(char::to_lowercase).chain(['/']);
        [whole, whole.split(['?', '#']).next().unwrap_or(whole).trim_end_matches('/')].iter().any(|uri| {
            glob::matches(folded, uri.chars()) || glob::matches(folded, connection.clone().chain(uri.chars()))
        })
    }

    fn names_parts(&self, connection: &str, name: &str) -> Option<Naming> {
        let fits_own_name = || glob::matches(&self.written, name.chars());
        let joined_by = |separator: &'static str| connection.chars().chain(separator.chars()).chain(name.chars());
        if self.qualified.is_empty() {
            fits_own_name().then_some(Naming::Proper)
        } else if self.qualified.iter().any(|reading| glob::matches(reading, joined_by("/"))) {
            Some(Naming::Proper)
        } else {
            (fits_own_name() || glob::matches(&self.written, joined_by("__"))).then_some(Naming::Lookalike)
        }
    }

    /// `files/*` and `files__*` are the same pattern.
    pub fn repeats(&self, other: &Self) -> bool {
        self.written == other.written || self.qualified.iter().any(|reading| other.qualified.contains(reading))
    }

    /// Whether this pattern has no wildcard and names a tool, of any catalog, that `other` restricts.
    pub fn singles_out_a_tool_of(&self, other: &Self) -> bool {
        if !self.is_exact {
            return false;
        }
        if self.qualified.is_empty() {
            return glob::literal(&self.written).is_some_and(|name| other.fits_on_some_connection(&name));
        }
        self.qualified.iter().filter_map(|reading| glob::literal(reading)).any(|tool| {
            tool.split_once('/').is_some_and(|(connection, name)| other.names_parts(connection, name).is_some())
        })
    }

    fn fits_on_some_connection(&self, name: &str) -> bool {
        // Any start of the glob that holds no slash can be a connection's name; the rest must fit the tool.
        let ends_with = |glob: &[Piece], separator: &str| {
            (0..glob.len()).filter_map(|at| glob.split_at_checked(at)).any(|(connection, rest)| {
                !connection.contains(&SLASH) && glob::matches(rest, separator.chars().chain(name.chars()))
            })
        };
        glob::matches(&self.written, name.chars())
            || self.qualified.iter().any(|reading| ends_with(reading, "/"))
            || (!self.qualified.is_empty() && ends_with(&self.written, "__"))
    }
}

/// Lists, comments and word processors leave these in a pattern, and a deny that has one denies nothing.
pub fn looks_like_a_slip(character: char) -> bool {
    character.is_whitespace() || matches!(character, ',' | '#' | '‘' | '’' | '“' | '”' | '\u{200B}' | '\u{FEFF}')
}

fn slash_readings(glob: &[Piece]) -> Vec<Vec<Piece>> {
    (0..glob.len())
        .filter_map(|at| {
            let (connection, rest) = glob.split_at_checked(at)?;
            Some([connection, &[SLASH], rest.strip_prefix(&TWO_UNDERSCORES)?].concat())
        })
        .collect()
}
