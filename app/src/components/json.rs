//! JSON as it was sent: indented and coloured, with every key, digit and escape left as it is.

use gatehouse_services::json::tokens;
use leptos::prelude::*;

use super::Visible;

pub fn json_block(json: impl Into<String>) -> AnyView {
    let json: String = json.into();
    let lines = lines(&json).into_iter().map(|Line { indent, tokens }| {
        let pieces = tokens.iter().enumerate().map(|(index, &text)| {
            let kind = match text {
                ":" => return ": ".into_any(),
                "{" | "}" | "[" | "]" | "," => return text.to_owned().into_any(),
                _ if tokens.get(index + 1) == Some(&":") => "key",
                _ if text.starts_with('"') => "string",
                _ => "literal",
            };
            view! { <span class=kind><Visible text /></span> }.into_any()
        });
        let spaces = (indent > 0).then(|| " ".repeat(indent));
        view! { <span data-indent=indent>{spaces}{pieces.collect_view()}</span> }
    });
    view! { <pre class="json">{lines.collect_view()}</pre> }.into_any()
}

struct Line<'a> {
    indent: usize,
    tokens: Vec<&'a str>,
}

fn lines(json: &str) -> Vec<Line<'_>> {
    let (mut lines, mut indent, mut previous) = (Vec::<Line>::new(), 0_usize, "");
    for token in tokens(json) {
        let (follows_opening, closes) = (matches!(previous, "{" | "["), matches!(token, "}" | "]"));
        indent = (indent + 2 * usize::from(follows_opening)).saturating_sub(2 * usize::from(closes));
        // An empty object or array stays on its line.
        let begins_line = previous == "," || follows_opening != closes;
        match lines.last_mut() {
            Some(line) if !begins_line => line.tokens.push(token),
            _ => lines.push(Line { indent, tokens: vec![token] }),
        }
        previous = token;
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_white_space_changes() {
        let lines = lines(r#"{"b":1.10, "a":[1e400,{}],"c":"\u0041,"}"#);
        let lines: Vec<_> = lines.iter().map(|line| " ".repeat(line.indent) + &line.tokens.concat()).collect();
        assert_eq!(
            lines,
            ["{", r#"  "b":1.10,"#, r#"  "a":["#, "    1e400,", "    {}", "  ],", r#"  "c":"\u0041,""#, "}"]
        );
    }
}
