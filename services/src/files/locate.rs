//! Finds the line of a field in YAML or JSON text.

use serde_saphyr::granit_parser::{Event, Parser};

/// The line of a path such as `policies.p.rules[0].args.path`, or else of the nearest key that encloses it.
///
/// Keys may contain dots, so the path cannot be split. Each key of the file is tried against it instead.
pub fn locate(text: &str, field: &str) -> Option<usize> {
    let field = format!(".{field}");
    let mut open: Vec<Collection> = Vec::new();
    let mut nearest: Option<(&str, usize)> = None;

    for (event, span) in Parser::new_from_str(text.trim_start_matches('\u{feff}')).map_while(Result::ok) {
        let scalar = match &event {
            Event::Scalar { value, .. } => Some(value.as_ref()),
            Event::MappingStart { .. } | Event::SequenceStart { .. } | Event::Alias { .. } => None,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let rest = open.last_mut().map_or(Some(field.as_str()), |parent| parent.step(scalar));
        if let Some(rest) = rest
            && rest.len() < nearest.map_or(field.len(), |(best, _)| best.len())
        {
            nearest = Some((rest, span.start.line()));
        }
        match event {
            Event::MappingStart { .. } => open.push(Collection { rest, next: Next::Key }),
            Event::SequenceStart { .. } => open.push(Collection { rest, next: Next::Item(0) }),
            _ => {}
        }
    }
    nearest.map(|(_, line)| line)
}

struct Collection<'a> {
    /// What remains of the path within this collection, if the path leads here.
    rest: Option<&'a str>,
    next: Next<'a>,
}

enum Next<'a> {
    Key,
    Value(Option<&'a str>),
    Item(usize),
}

impl<'a> Collection<'a> {
    /// Moves to the next child, and returns what remains of the path within it.
    fn step(&mut self, scalar: Option<&str>) -> Option<&'a str> {
        let after = |step: String| {
            self.rest?.strip_prefix(&step).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let (rest, next) = match self.next {
            Next::Key => {
                let rest = scalar.and_then(|key| after(format!(".{key}")));
                (rest, Next::Value(rest))
            }
            Next::Value(rest) => (rest, Next::Key),
            Next::Item(index) => (after(format!("[{index}]")), Next::Item(index + 1)),
        };
        self.next = next;
        rest
    }
}
