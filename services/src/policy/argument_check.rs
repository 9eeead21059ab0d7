//! The compiled form of an [`ArgumentRule`].

use std::mem::discriminant;

use regex::{Regex, RegexSet};
use serde_json::{Number, Value};

use super::folder::Folder;
use super::{ArgumentRule, ArgumentType, Arguments, number};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct ArgumentCheck {
    pub name: String,
    bounds: Vec<Bound>,
}

/// How an argument fits its bounds. The text completes "argument x must ...". Of several, the last kind counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fit<'r> {
    Within,
    /// Some paths of a list are in the folder: enough for a deny, too little for an allow.
    Partly(&'r str),
    Outside(&'r str),
    /// Missing, of the wrong type, or open to more than one reading.
    Unjudgeable(&'r str),
}

#[derive(Debug)]
struct Bound {
    /// The user's word for it.
    field: &'static str,
    test: Test,
    /// Starts with "be".
    requirement: String,
}

#[derive(Debug)]
enum Test {
    Type(ArgumentType),
    OneOf(Vec<Value>),
    MinLength(usize),
    MaxLength(usize),
    Pattern(Regex),
    Minimum(Number),
    Maximum(Number),
    MaxItems(usize),
    Forbidden(RegexSet),
    Under { folder: Folder, form: String },
}

impl ArgumentCheck {
    pub fn compile(name: &str, rule: &ArgumentRule) -> Result<Self> {
        if *rule == ArgumentRule::default() {
            return Err(Error::invalid("", "sets no bound; `required: true` asks only that the argument is there"));
        }
        if rule.required == Some(false) {
            let message = "a policy requires every argument that it lists; test an optional one in `when`, with has()";
            return Err(Error::invalid("required", message));
        }
        Self::compile_bounds(name, rule)
    }

    /// Leaves `required` to the caller. In a plan's grant, an argument may be optional or have no bounds.
    pub fn compile_bounds(name: &str, rule: &ArgumentRule) -> Result<Self> {
        let check = Self { name: name.into(), bounds: bounds(rule)? };
        check.refuse_contradictions(rule)?;
        Ok(check)
    }

    /// Each bound that the argument breaks, as the user's word for it and the end of "argument x must ...".
    pub fn violations(&self, arguments: &Arguments) -> Vec<(&'static str, &str)> {
        let Some(value) = arguments.value().get(&self.name).filter(|_| !self.bounds.is_empty()) else {
            return Vec::new();
        };
        if let Fit::Unjudgeable(requirement) = self.judge(arguments) {
            return vec![("type", requirement)];
        }
        self.bounds.iter().filter_map(|bound| Some((bound.field, bound.judge(value).requirement()?))).collect()
    }

    pub(super) fn judge(&self, arguments: &Arguments) -> Fit<'_> {
        match arguments.value().get(&self.name) {
            None => Fit::Unjudgeable("be given"),
            Some(_) if arguments.is_rounded(&self.name) => {
                Fit::Unjudgeable("hold no number with more digits than 64 bits can keep")
            }
            Some(value) => self.judge_value(value),
        }
    }

    /// Completes "it covers calls whose argument x ...". Listed values are left out: the caller sent one of them.
    pub fn coverage(&self) -> String {
        let parts = self.bounds.iter().map(|bound| match bound.test {
            Test::OneOf(_) => "is a value that the rule lists".into(),
            _ => bound.requirement.replacen("be", "is", 1),
        });
        if self.bounds.is_empty() { "is given".into() } else { parts.collect::<Vec<_>>().join(" and ") }
    }

    fn judge_value(&self, value: &Value) -> Fit<'_> {
        self.bounds.iter().map(|bound| bound.judge(value)).fold(Fit::Within, Fit::or_worse)
    }

    fn refuse_contradictions(&self, rule: &ArgumentRule) -> Result<()> {
        if rule.min_length.zip(rule.max_length).is_some_and(|(least, most)| least > most) {
            return Err(Error::invalid("minLength", "is above maxLength"));
        }
        if let (Some(least), Some(most)) = (&rule.minimum, &rule.maximum)
            && number::compare(least, most).is_gt()
        {
            return Err(Error::invalid("minimum", "is above maximum"));
        }

        let mut samples =
            vec![Value::from("/"), Value::from(0), Value::from(true), Value::from(["/"]), serde_json::json!({})];
        for bound in self.bounds.iter().filter(|bound| !matches!(bound.test, Test::OneOf(_))) {
            samples.retain(|sample| !matches!(bound.judge(sample), Fit::Unjudgeable(_)));
            if samples.is_empty() {
                return Err(Error::invalid(
                    bound.field,
                    "needs another type of value than the argument's other bounds",
                ));
            }
        }

        let listed = rule.one_of.iter().flatten().map(|value| ("enum", value));
        for (field, value) in rule.exactly.iter().map(|value| ("const", value)).chain(listed) {
            if let Some(requirement) = self.judge_value(value).requirement() {
                return Err(Error::invalid(field, format!("{value} can never match: it must also {requirement}")));
            }
        }
        Ok(())
    }
}

fn bounds(rule: &ArgumentRule) -> Result<Vec<Bound>> {
    let mut bounds = Vec::new();
    let mut add = |field, test, requirement| bounds.push(Bound { field, test, requirement });
    if let Some(kind) = rule.kind {
        add("type", Test::Type(kind), format!("be {}", with_article(kind)));
    }
    if let Some(value) = &rule.exactly {
        add("const", Test::OneOf(vec![value.clone()]), format!("be {value}"));
    }
    if let Some(values) = &rule.one_of {
        if values.is_empty() {
            return Err(Error::invalid("enum", "needs at least one value"));
        }
        add("enum", Test::OneOf(values.clone()), format!("be one of {}", Value::from(values.clone())));
    }
    if let Some(least) = rule.min_length {
        add("minLength", Test::MinLength(least), format!("be a string of at least {least} characters"));
    }
    if let Some(most) = rule.max_length {
        add("maxLength", Test::MaxLength(most), format!("be a string of at most {most} characters"));
    }
    for (key, patterns) in [("pattern", rule.pattern.as_slice()), ("deny", &rule.deny)] {
        if patterns.iter().any(|pattern| pattern.starts_with(['“', '‘']) && pattern.ends_with(['”', '’'])) {
            return Err(Error::invalid(key, "is in curly quotes, which would be part of it; use straight ones"));
        }
    }
    if let Some(pattern) = &rule.pattern {
        let regex = Regex::new(pattern).map_err(|error| Error::invalid("pattern", error))?;
        add("pattern", Test::Pattern(regex), format!("be a string that matches `{pattern}`"));
    }
    if let Some(least) = &rule.minimum {
        add("minimum", Test::Minimum(least.clone()), format!("be a number of at least {least}"));
    }
    if let Some(most) = &rule.maximum {
        add("maximum", Test::Maximum(most.clone()), format!("be a number of at most {most}"));
    }
    if let Some(most) = rule.max_items {
        add("maxItems", Test::MaxItems(most), format!("be an array of at most {most} items"));
    }
    if !rule.deny.is_empty() {
        let regexes = RegexSet::new(&rule.deny).map_err(|error| Error::invalid("deny", error))?;
        add("deny", Test::Forbidden(regexes), format!("be free of text that matches `{}`", rule.deny.join("` or `")));
    }
    if let Some(path) = &rule.under {
        let folder = Folder::parse(path).map_err(|message| Error::invalid("under", message))?;
        let form = format!("be under {path}, written as an absolute path with no backslash or NUL");
        add("under", Test::Under { folder, form }, format!("be under {path}"));
    }
    Ok(bounds)
}

impl Bound {
    fn judge(&self, value: &Value) -> Fit<'_> {
        let holds = match &self.test {
            Test::Type(kind) => is_of_type(value, *kind).then_some(true),
            // "5" is not simply unequal to 5: an upstream may convert it.
            Test::OneOf(listed) => (listed.iter().any(|listed| discriminant(listed) == discriminant(value)))
                .then(|| listed.iter().any(|listed| number::same_value(listed, value))),
            Test::MinLength(least) => value.as_str().map(|text| text.chars().count() >= *least),
            Test::MaxLength(most) => value.as_str().map(|text| text.chars().count() <= *most),
            Test::Pattern(regex) => value.as_str().map(|text| regex.is_match(text)),
            Test::Minimum(least) => value.as_number().map(|sent| number::compare(sent, least).is_ge()),
            Test::Maximum(most) => value.as_number().map(|sent| number::compare(sent, most).is_le()),
            Test::MaxItems(most) => value.as_array().map(|items| items.len() <= *most),
            Test::Forbidden(regexes) => Some(!holds_text_matching(value, regexes)),
            Test::Under { folder, form } => return self.judge_paths(folder, value).unwrap_or(Fit::Unjudgeable(form)),
        };
        match holds {
            Some(true) => Fit::Within,
            Some(false) => Fit::Outside(&self.requirement),
            None => Fit::Unjudgeable(&self.requirement),
        }
    }

    fn judge_paths(&self, folder: &Folder, value: &Value) -> Option<Fit<'_>> {
        let paths = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let inside =
            paths.iter().try_fold(0, |count, path| Some(count + usize::from(folder.holds(path.as_str()?)?)))?;
        match inside {
            // An upstream may read an empty list as "everything".
            _ if paths.is_empty() => None,
            0 => Some(Fit::Outside(&self.requirement)),
            _ if inside < paths.len() => Some(Fit::Partly(&self.requirement)),
            _ => Some(Fit::Within),
        }
    }
}

impl<'r> Fit<'r> {
    pub fn requirement(self) -> Option<&'r str> {
        match self {
            Self::Within => None,
            Self::Partly(requirement) | Self::Outside(requirement) | Self::Unjudgeable(requirement) => {
                Some(requirement)
            }
        }
    }

    pub fn is_worse_than(self, other: Self) -> bool {
        let rank = |fit| match fit {
            Self::Within => 0,
            Self::Partly(_) => 1,
            Self::Outside(_) => 2,
            Self::Unjudgeable(_) => 3,
        };
        rank(self) > rank(other)
    }

    fn or_worse(self, other: Self) -> Self {
        if other.is_worse_than(self) { other } else { self }
    }
}

fn is_of_type(value: &Value, kind: ArgumentType) -> bool {
    match kind {
        ArgumentType::String => value.is_string(),
        ArgumentType::Number => value.is_number(),
        ArgumentType::Integer => value.as_number().is_some_and(number::is_whole),
        ArgumentType::Boolean => value.is_boolean(),
        ArgumentType::Array => value.is_array(),
        ArgumentType::Object => value.is_object(),
    }
}

fn with_article(kind: ArgumentType) -> &'static str {
    match kind {
        ArgumentType::String => "a string",
        ArgumentType::Number => "a number",
        ArgumentType::Integer => "an integer",
        ArgumentType::Boolean => "a boolean",
        ArgumentType::Array => "an array",
        ArgumentType::Object => "an object",
    }
}

fn holds_text_matching(value: &Value, regexes: &RegexSet) -> bool {
    match value {
        Value::String(text) => regexes.is_match(text),
        Value::Array(items) => items.iter().any(|item| holds_text_matching(item, regexes)),
        Value::Object(members) => {
            members.iter().any(|(key, member)| regexes.is_match(key) || holds_text_matching(member, regexes))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}
