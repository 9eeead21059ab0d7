//! Text that someone else wrote. Leptos keeps markup from acting; these keep anything from hiding.

use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup};
use icu_properties::{CodePointMapData, CodePointSetData};
use leptos::prelude::*;
use secrecy::{ExposeSecret, SecretString};

use super::{Glyph, Icon, Tone, notice};

/// Draws nothing, yet Unicode counts it as a symbol.
const BRAILLE_BLANK: char = '\u{2800}';

/// Shows each invisible character as its code point, and keeps right-to-left text from moving its neighbours.
#[component]
pub fn Visible(#[prop(into)] text: String) -> impl IntoView {
    let mut pieces = Vec::new();
    for piece in text.split_inclusive(is_invisible) {
        let plain = piece.trim_end_matches(is_invisible);
        if !plain.is_empty() {
            pieces.push(plain.to_owned().into_any());
        }
        if let Some(hidden) = piece.chars().next_back().filter(|last| is_invisible(*last)) {
            let code = format!("U+{:04X}", u32::from(hidden));
            pieces.push(view! { <mark title="An invisible character">{code}</mark> }.into_any());
        }
    }
    view! { <bdi>{pieces}</bdi> }.into_any()
}

/// A message, which may have several lines and `commands` in backticks.
#[component]
pub fn Prose(#[prop(into)] text: String) -> impl IntoView {
    let has_pairs = text.matches('`').count().is_multiple_of(2);
    let lines = |piece: &str| {
        let lines = piece.split('\n').enumerate();
        lines.map(|(index, text)| view! { {(index > 0).then(|| view! { <br /> })}<Visible text /> }).collect_view()
    };
    let pieces = text.split(|character| has_pairs && character == '`').enumerate().map(|(index, piece)| {
        if index % 2 == 1 { view! { <code>{lines(piece)}</code> }.into_any() } else { lines(piece).into_any() }
    });
    view! { <p>{pieces.collect_view()}</p> }.into_any()
}

/// An id or a command. One click selects it, and with JavaScript a button copies it.
pub fn copyable(text: impl Into<String>, what: &'static str) -> AnyView {
    let text: String = text.into();
    view! {
        <span class="copyable">
            <code><Visible text=text.clone() /></code>
            {copy_button(text, what)}
        </span>
    }
    .into_any()
}

pub fn copy_button(text: String, what: &'static str) -> AnyView {
    view! {
        <button type="button" class="quiet" data-copy=text aria-label=format!("Copy the {what}") hidden>
            <Icon glyph=Glyph::Copy />
            <Icon glyph=Glyph::Tick />
        </button>
    }
    .into_any()
}

/// A token, a key or a link that Gatehouse cannot show again.
pub fn shown_once(secret: &SecretString, what: &'static str) -> AnyView {
    let warning = notice(Tone::Good, format!("Copy the {what} now. It is shown only once."));
    view! { {warning}<div class="boxed">{copyable(secret.expose_secret(), what)}</div> }.into_any()
}

/// A file or a log, line by line.
pub fn listing(content: &str) -> AnyView {
    let lines = content.lines().map(|line| view! { <span><Visible text=line.replace('\t', "    ") />"\n"</span> });
    view! { <pre class="listing">{lines.collect_view()}</pre> }.into_any()
}

/// A unified diff.
#[component]
pub fn Diff(#[prop(into)] text: String) -> impl IntoView {
    let lines = text.lines().skip_while(|line| line.starts_with("--- ") || line.starts_with("+++ ")).map(|line| {
        let class = match line.chars().next() {
            Some('+') => "added",
            Some('-') => "removed",
            Some('@') => "muted",
            _ => "",
        };
        view! { <span class=class><Visible text=line.replace('\t', "    ") />"\n"</span> }
    });
    view! { <pre class="listing">{lines.collect_view()}</pre> }.into_any()
}

fn is_invisible(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_control();
    }
    let category = CodePointMapData::<GeneralCategory>::new().get(character);
    GeneralCategoryGroup::Other.union(GeneralCategoryGroup::Separator).contains(category)
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character)
        || character == BRAILLE_BLANK
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_draws_nothing_is_invisible() {
        assert!("\0\t\u{7f}\u{a0}\u{ad}\u{200b}\u{202e}\u{2028}\u{3164}\u{fe0f}\u{e0041}".chars().all(is_invisible));
        assert!(!"a é<ש漢🙂".chars().any(is_invisible));
    }
}
