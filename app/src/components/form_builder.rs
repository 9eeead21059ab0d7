//! A form of a [`Visit`]'s page, field by field. If it is the form that was just sent, it shows what was typed
//! and what became of it.

use leptos::prelude::*;

use super::{Notice, Tone, Visible, group};
use crate::web::{Fault, Reply, Visit};

#[must_use]
pub struct FormBuilder<'a> {
    visit: &'a Visit,
    verb: &'static str,
    fields: Vec<Input>,
    buttons: Vec<AnyView>,
}

/// A value and the words for it.
pub type Choice = (String, String);

#[derive(Default)]
struct Input {
    control: Control,
    label: String,
    name: String,
    values: Vec<String>,
    hint: Option<String>,
    example: Option<&'static str>,
    is_required: bool,
    /// The title under which it is folded away.
    fold: Option<&'static str>,
}

#[derive(Default)]
enum Control {
    #[default]
    Hidden,
    Line(&'static str),
    Area(usize),
    /// An area that can also be filled from a file.
    Editor(usize),
    Select(Vec<Choice>),
    Checkbox,
    Checkboxes(Vec<Choice>),
}

impl Visit {
    /// The page's `act` gets `verb`.
    pub fn form(&self, verb: &'static str) -> FormBuilder<'_> {
        FormBuilder { visit: self, verb, fields: Vec::new(), buttons: Vec::new() }
    }
}

impl FormBuilder<'_> {
    fn add(mut self, control: Control, label: &str, name: &str, values: Vec<String>) -> Self {
        self.fields.push(Input { control, label: label.into(), name: name.into(), values, ..Input::default() });
        self
    }

    fn amend(mut self, amend: impl FnOnce(&mut Input)) -> Self {
        self.fields.last_mut().map(amend);
        self
    }

    pub fn hidden(self, name: &str, value: impl ToString) -> Self {
        self.add(Control::Hidden, "", name, vec![value.to_string()])
    }

    pub fn text(self, label: &str, name: &str, value: impl ToString) -> Self {
        self.typed("text", label, name, value)
    }

    /// `kind` is the input's `type`.
    pub fn typed(self, kind: &'static str, label: &str, name: &str, value: impl ToString) -> Self {
        self.add(Control::Line(kind), label, name, vec![value.to_string()])
    }

    /// Never sent back, not even to the person who typed it.
    pub fn secret(self, label: &str, name: &str) -> Self {
        self.typed("password", label, name, "")
    }

    pub fn area(self, label: &str, name: &str, value: impl ToString, rows: usize) -> Self {
        self.add(Control::Area(rows), label, name, vec![value.to_string()])
    }

    pub fn editor(self, label: &str, name: &str, value: impl ToString, rows: usize) -> Self {
        self.add(Control::Editor(rows), label, name, vec![value.to_string()])
    }

    pub fn select(
        self,
        label: &str,
        name: &str,
        choices: impl IntoIterator<Item = Choice>,
        chosen: impl ToString,
    ) -> Self {
        self.add(Control::Select(choices.into_iter().collect()), label, name, vec![chosen.to_string()])
    }

    pub fn checkbox(self, label: &str, name: &str, is_checked: bool) -> Self {
        self.add(Control::Checkbox, label, name, is_checked.then(|| "on".into()).into_iter().collect())
    }

    pub fn checkboxes(self, label: &str, name: &str, choices: Vec<Choice>, chosen: Vec<String>) -> Self {
        self.add(Control::Checkboxes(choices), label, name, chosen)
    }

    /// For the field before it, as are `example` and `required`.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        self.amend(|input| input.hint = Some(hint.into()))
    }

    pub fn example(self, example: &'static str) -> Self {
        self.amend(|input| input.example = Some(example))
    }

    pub fn required(self) -> Self {
        self.amend(|input| input.is_required = true)
    }

    pub fn when(self, holds: bool, add: impl FnOnce(Self) -> Self) -> Self {
        if holds { add(self) } else { self }
    }

    /// Folds the fields that `add` adds, while they are blank and without fault.
    pub fn folded(self, title: &'static str, add: impl FnOnce(Self) -> Self) -> Self {
        let before = self.fields.len();
        let mut form = add(self);
        form.fields.iter_mut().skip(before).for_each(|input| input.fold = Some(title));
        form
    }

    /// A further button. [`Visit::button`] tells that it was pressed.
    pub fn also(mut self, words: &'static str, value: &'static str) -> Self {
        self.buttons.push(view! { <button name="button" value=value>{words}</button> }.into_any());
        self
    }

    /// For a form with no button but those of `also`.
    pub fn buttons_only(self) -> AnyView {
        self.finish("", "")
    }

    pub fn submit(self, words: &'static str) -> AnyView {
        self.finish("primary", words)
    }

    pub fn button(self, words: &'static str) -> AnyView {
        self.finish("", words)
    }

    /// For what cannot be undone: the button shows only after its consequence has been read.
    pub fn confirm(self, words: &'static str, consequence: impl Into<String>) -> AnyView {
        let (is_open, consequence) = (self.visit.verb() == self.verb, consequence.into());
        let form = self.finish("danger", words);
        view! {
            <details class="confirm" open=is_open>
                <summary class="button">{format!("{words}…")}</summary>
                <div class="stack"><p><Visible text=consequence /></p>{form}</div>
            </details>
        }
        .into_any()
    }

    fn finish(self, class: &'static str, words: &'static str) -> AnyView {
        let Self { visit, verb, mut fields, mut buttons } = self;
        let (id, mut fault) = (verb.replace('.', "-"), Fault::default());
        let answer = match (visit.verb() == verb).then(|| visit.take_reply()).flatten() {
            Some(Reply::Instead(answer)) => return view! { <div class="stack answer" id=id>{answer}</div> }.into_any(),
            Some(reply) => {
                fault = visit.fault.clone();
                for input in fields.iter_mut().filter(|input| !matches!(input.control, Control::Line("password"))) {
                    input.values = visit.sent.all(&input.name).map(Into::into).collect();
                }
                if let Reply::Below(answer) = reply { Some(group("stack answer", vec![answer])) } else { None }
            }
            None => None,
        };
        let shown = fields.iter().filter(|input| !matches!(input.control, Control::Hidden));
        let shown: Vec<_> = shown.map(|input| input.name.as_str()).collect();
        // A form that is only a button may stand in every row of a table.
        let (message, anchor) = (fault.apart_from(&shown), (!shown.is_empty()).then(|| id.clone()));
        let fields = show_fields(fields, &id, &fault);
        buttons.insert(0, (!words.is_empty()).then(|| view! { <button class=class>{words}</button> }).into_any());
        view! {
            <form method="post" id=anchor action=visit.here().at(id)>
                <input type="hidden" name="form_token" value=visit.token.0.clone() />
                <input type="hidden" name="do" value=verb />
                <Notice tone=Tone::Bad message />
                {fields}
                {group("actions", buttons)}
            </form>
            {answer}
        }
        .into_any()
    }
}

fn show_fields(fields: Vec<Input>, form: &str, fault: &Fault) -> Vec<AnyView> {
    let (mut fields, mut shown) = (fields.into_iter().peekable(), Vec::new());
    while let Some(fold) = fields.peek().map(|input| input.fold) {
        let run: Vec<_> = std::iter::from_fn(|| fields.next_if(|input| input.fold == fold)).collect();
        let is_open = run.iter().any(|input| !input.values.concat().is_empty() || fault.at(&input.name).is_some());
        let run = run.into_iter().map(|input| input.show(form, fault));
        match fold {
            Some(title) => shown.push(super::folded(title, is_open, run.collect())),
            None => shown.extend(run),
        }
    }
    shown
}

impl Input {
    fn show(self, form: &str, fault: &Fault) -> AnyView {
        let Self { control, label, name, values, hint, example, is_required, .. } = self;
        let (id, error, value) =
            (format!("{form}-{name}"), fault.at(&name), values.first().cloned().unwrap_or_default());
        let (is_at_fault, note) = (error.is_some(), error.or(hint));
        let (invalid, note_id) = (is_at_fault.then_some("true"), note.as_ref().map(|_| format!("{id}-note")));
        let note =
            note.map(|text| view! { <div class="note" id=note_id.clone()><super::Prose text /></div> }).into_any();
        let (target, mut picker) = (id.clone(), None);
        let control = match control {
            Control::Hidden => return view! { <input type="hidden" name=name value=value /> }.into_any(),
            Control::Checkbox => return group("field", vec![checkbox(name, ("on".into(), label), &values), note]),
            Control::Checkboxes(choices) => {
                let boxes = choices.into_iter().map(|choice| checkbox(name.clone(), choice, &values)).collect_view();
                return view! { <fieldset class="field"><legend>{label}</legend>{boxes}{note}</fieldset> }.into_any();
            }
            Control::Line(kind) => view! {
                <input id=id name=name type=kind value=value placeholder=example required=is_required
                    autocomplete=if kind == "password" { "new-password" } else { "off" }
                    autofocus=is_at_fault aria-invalid=invalid aria-describedby=note_id />
            }
            .into_any(),
            Control::Area(rows) | Control::Editor(rows) => {
                picker = matches!(control, Control::Editor(_)).then(|| file_picker(id.clone()));
                // Leptos does not escape a text area's content, and browsers drop its first line break.
                let content = format!("\n{}", html_escape::encode_text(&value));
                view! {
                    <textarea id=id name=name rows=rows placeholder=example required=is_required spellcheck="false"
                        autofocus=is_at_fault aria-invalid=invalid aria-describedby=note_id inner_html=content></textarea>
                }
                .into_any()
            }
            Control::Select(choices) => {
                let options = options(choices, &value);
                view! { <select id=id name=name aria-invalid=invalid aria-describedby=note_id>{options}</select> }
                    .into_any()
            }
        };
        view! { <div class="field"><label for=target><Visible text=label /></label>{picker}{control}{note}</div> }
            .into_any()
    }
}

pub fn options(choices: Vec<Choice>, chosen: &str) -> AnyView {
    let option = |(value, words): Choice| {
        let selected = value == chosen;
        view! { <option value=value selected=selected>{words}</option> }
    };
    choices.into_iter().map(option).collect_view().into_any()
}

fn checkbox(name: String, (value, words): Choice, chosen: &[String]) -> AnyView {
    let is_checked = chosen.contains(&value);
    view! { <label class="check"><input type="checkbox" name=name value=value checked=is_checked />{words}</label> }
        .into_any()
}

fn file_picker(area: String) -> AnyView {
    view! { <label class="picker" hidden>"Open a file"<input class="unseen" type="file" data-fills=area /></label> }
        .into_any()
}

/// Choices whose words are their values.
pub fn choices(values: impl IntoIterator<Item = String>) -> Vec<Choice> {
    values.into_iter().map(|value| (value.clone(), value)).collect()
}

/// The variants of an enum, with their words.
pub fn variants<T: serde::Serialize>(variants: impl IntoIterator<Item = (T, &'static str)>) -> Vec<Choice> {
    variants.into_iter().map(|(variant, words)| (crate::web::word(variant), words.into())).collect()
}
