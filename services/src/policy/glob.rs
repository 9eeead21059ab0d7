//! Python's fnmatch: `*`, `?`, `[a-z]` and `[!a-z]` over code points, with everything else literal.
//! No regular expression is built, so a thousand globs compile in well under a millisecond.

use std::ops::RangeInclusive;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Piece {
    Literal(char),
    AnyRun,
    AnyOne,
    Set { negated: bool, ranges: Vec<RangeInclusive<char>> },
}

pub(super) fn parse(glob: &str) -> Result<Vec<Piece>, String> {
    let mut characters = glob.chars();
    let mut pieces = Vec::new();
    while let Some(character) = characters.next() {
        pieces.push(match character {
            '*' => Piece::AnyRun,
            '?' => Piece::AnyOne,
            '[' => parse_set(&mut characters)?,
            literal => Piece::Literal(literal),
        });
    }
    Ok(pieces)
}

fn parse_set(characters: &mut std::str::Chars) -> Result<Piece, String> {
    let negated = characters.as_str().starts_with('!');
    if negated {
        characters.next();
    }
    let mut ranges = Vec::new();
    loop {
        let first = characters.next().ok_or("a [ is never closed; write [[] for the character itself")?;
        if first == ']' && !ranges.is_empty() {
            return Ok(Piece::Set { negated, ranges });
        }
        let mut ahead = characters.clone();
        match (ahead.next(), ahead.next()) {
            (Some('-'), Some(last)) if last != ']' => {
                if last < first {
                    return Err(format!("the range {first}-{last} runs backwards"));
                }
                ranges.push(first..=last);
                *characters = ahead;
            }
            _ => ranges.push(first..=first),
        }
    }
}

/// Only the latest `*` is ever retried, so the time is at most the product of the two lengths.
pub(super) fn matches(glob: &[Piece], mut text: impl Iterator<Item = char> + Clone) -> bool {
    let mut pieces = glob.iter();
    let mut latest_run = None;
    loop {
        match pieces.next() {
            Some(Piece::AnyRun) if pieces.len() == 0 => return true,
            Some(Piece::AnyRun) => latest_run = Some((pieces.clone(), text.clone())),
            piece => match (piece, text.next()) {
                (None, None) => return true,
                (Some(piece), Some(character)) if piece.accepts(character) => {}
                _ => {
                    let Some((after_run, rest)) = &mut latest_run else { return false };
                    if rest.next().is_none() {
                        return false;
                    }
                    (pieces, text) = (after_run.clone(), rest.clone());
                }
            },
        }
    }
}

/// The one text that the glob matches, if it has no wildcard.
pub(super) fn literal(glob: &[Piece]) -> Option<String> {
    glob.iter().all(|piece| matches!(piece, Piece::Literal(_))).then(|| literals(glob).collect())
}

pub(super) fn literals(glob: &[Piece]) -> impl Iterator<Item = char> {
    glob.iter().filter_map(|piece| if let Piece::Literal(character) = piece { Some(*character) } else { None })
}

impl Piece {
    fn accepts(&self, character: char) -> bool {
        match self {
            Self::Literal(literal) => *literal == character,
            Self::AnyRun | Self::AnyOne => true,
            Self::Set { negated, ranges } => ranges.iter().any(|range| range.contains(&character)) != *negated,
        }
    }
}
