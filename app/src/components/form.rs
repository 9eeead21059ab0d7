//! Forms that work without JavaScript, keep their input and mark the field at fault.

use leptos::prelude::*;

use super::{Glyph, Icon, Prose, Tone};
use crate::web::FormToken;

/// Posts with the token that [`crate::web::Posted`] checks.
#[component]
pub fn Form(#[prop(into)] action: String, token: FormToken, children: Children) -> impl IntoView {
    view! {
        <form method="post" action=action>
            <input type="hidden" name="form_token" value=token.0 />
            {children()}
        </form>
    }
    .into_any()
}

#[component]
pub fn Field(
    label: &'static str,
    name: &'static str,
    #[prop(default = "text")] kind: &'static str,
    #[prop(optional, into)] value: String,
    #[prop(default = "off")] autocomplete: &'static str,
    #[prop(optional)] hint: Option<&'static str>,
    /// Takes the hint's place, and the focus.
    #[prop(optional_no_strip)]
    error: Option<String>,
    #[prop(optional)] required: bool,
    #[prop(optional)] readonly: bool,
    #[prop(optional)] autofocus: bool,
) -> impl IntoView {
    let is_at_fault = error.is_some();
    let note = error.or(hint.map(Into::into));
    let note_id = note.as_ref().map(|_| format!("{name}-note"));
    view! {
        <div class="field">
            <label for=name>{label}</label>
            <input
                id=name
                name=name
                type=kind
                value=value
                autocomplete=autocomplete
                required=required
                readonly=readonly
                autofocus=autofocus || is_at_fault
                aria-invalid=is_at_fault.then_some("true")
                aria-describedby=note_id.clone()
            />
            {note.map(|note| view! { <p id=note_id>{note}</p> })}
        </div>
    }
    .into_any()
}

/// A message about the whole form or page, if there is one.
#[component]
pub fn Notice(tone: Tone, #[prop(into)] message: Option<String>) -> impl IntoView {
    let (glyph, role) = if tone == Tone::Good { (Glyph::Check, "status") } else { (Glyph::Alert, "alert") };
    message
        .map(|text| view! { <div class="notice" data-tone=tone.name() role=role><Icon glyph /><Prose text /></div> })
        .into_any()
}
