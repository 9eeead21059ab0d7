//! A step's permission to call a tool, and the bounds on its arguments.

use std::cmp::Reverse;
use std::sync::Arc;

use super::problem::Problems;
use super::spec::{Approval, GrantSpec};
use super::{Classification, ToolInfo};
use crate::catalog::ToolClass;
use crate::policy::{ArgumentCheck, Arguments, differ_only_in_case};

/// From the narrowest to the widest.
pub(super) const PROFILES: [&str; 3] = ["read", "write", "all"];
const MAX_STRAYS_SHOWN: usize = 10;

#[derive(Clone, Debug)]
pub struct Grant {
    /// Such as `late-parcel@0.1.0/compensate: billing/issue_voucher`.
    pub label: Arc<str>,
    pub needs_approval: bool,
    /// In one run.
    pub max_calls: Option<u32>,
    pub(super) connection: String,
    pub(super) selector: Selector,
    pub(super) clearance: Option<Classification>,
    /// Such as `agents[1].tools[0]`.
    pub(super) key: String,
    arguments: Arc<[ListedArgument]>,
    allows_unlisted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Selector {
    Tool(String),
    /// What stands before the `*`.
    Prefix(String),
    Profile(String),
}

#[derive(Debug)]
struct ListedArgument {
    check: ArgumentCheck,
    is_required: bool,
}

impl Grant {
    /// The error lists every violation with its code. It names arguments and never quotes their values.
    pub fn check(&self, arguments: &Arguments) -> Result<(), String> {
        let mut violations = Vec::new();
        for ListedArgument { check, is_required } in self.arguments.iter() {
            let name = &check.name;
            if *is_required && arguments.value().get(name).is_none() {
                violations.push(format!("argument {name:?} must be given [arg_missing]"));
            }
            for (field, requirement) in check.violations(arguments) {
                violations.push(format!("argument {name:?} must {requirement} [{}]", code(field)));
            }
        }
        let sent = arguments.value().as_object().into_iter().flat_map(|members| members.keys());
        violations.extend(sent.filter_map(|name| self.objection_to_name(name)).take(MAX_STRAYS_SHOWN));
        if violations.is_empty() {
            return Ok(());
        }
        Err(format!("The grant \"{}\" does not cover this call: {}", self.label, violations.join("; ")))
    }

    /// Where the grant's arguments and those of the tool that it names do not fit together.
    pub(super) fn misfits(&self, ToolInfo { name, parameters, .. }: &ToolInfo) -> Vec<String> {
        let barred = parameters.required.iter().filter(|argument| self.objection_to_name(argument).is_some());
        let barred = barred.map(|argument| {
            format!("{name} requires {argument:?}, which is not under `args`, so every call is denied")
        });
        let listed = self.arguments.iter().map(|argument| &argument.check.name);
        let unknown = listed.filter(|it| !parameters.properties.is_empty() && !parameters.properties.contains_key(*it));
        barred.chain(unknown.map(|argument| format!("{name} has no argument {argument:?}"))).collect()
    }

    fn objection_to_name(&self, sent: &str) -> Option<String> {
        let mut listed = self.arguments.iter().map(|argument| argument.check.name.as_str());
        if let Some(name) = listed.clone().find(|name| differ_only_in_case(name, sent)) {
            return Some(format!("argument {sent:?} differs only in case from {name:?} [arg_unknown]"));
        }
        let is_allowed = self.allows_unlisted || listed.any(|name| name == sent);
        (!is_allowed).then(|| format!("argument {:?} is not allowed [arg_unknown]", format!("{sent:.64}")))
    }

    /// In order of precedence. `holder` names the plan, its version and the step.
    pub(super) fn compile_all(specs: &[GrantSpec], holder: &str, step: &str, problems: &mut Problems) -> Vec<Self> {
        let mut grants: Vec<Self> = Vec::new();
        for (index, spec) in specs.iter().enumerate() {
            let Some(grant) = Self::compile(spec, holder, format!("{step}.tools[{index}]"), problems) else { continue };
            if grants.iter().any(|other| other.connection == grant.connection && other.selector == grant.selector) {
                problems.add(&grant.key, "repeats an earlier grant of this step");
            }
            grants.push(grant);
        }
        grants.sort_by_key(|grant| grant.selector.precedence());
        grants
    }

    fn compile(spec: &GrantSpec, holder: &str, key: String, problems: &mut Problems) -> Option<Self> {
        let server = &spec.server;
        if server.is_empty() {
            problems.add(format!("{key}.server"), "is required");
        }
        if spec.max_calls_per_run == Some(0) {
            problems.add(format!("{key}.maxCallsPerRun"), "must be above zero");
        }
        let arguments = listed_arguments(spec, &key, problems);
        let (selector, label) = match (&spec.tool, &spec.profile) {
            (Some(tool), None) => {
                let prefix = tool.strip_suffix('*');
                if tool.is_empty() || prefix.unwrap_or(tool).contains('*') {
                    problems.add(format!("{key}.tool"), "must be a tool's name, in which a * may only come last");
                }
                let selector = prefix.map_or_else(|| Selector::Tool(tool.clone()), |it| Selector::Prefix(it.into()));
                (selector, format!("{holder}: {server}/{tool}"))
            }
            (None, Some(profile)) => {
                if !spec.args.is_empty() || spec.allow_additional_args.is_some() {
                    problems.add(&key, "a profile allows any arguments; to bound them, grant the tool by name");
                }
                (Selector::Profile(profile.clone()), format!("{holder}: {server} ({profile} profile)"))
            }
            _ => {
                problems.add(key, "must have either `tool` or `profile`");
                return None;
            }
        };
        Some(Self {
            label: label.into(),
            needs_approval: spec.approval == Approval::Required,
            max_calls: spec.max_calls_per_run,
            connection: server.clone(),
            selector,
            clearance: spec.classification,
            key,
            arguments: arguments.into(),
            allows_unlisted: spec.allow_additional_args.unwrap_or(spec.profile.is_some()),
        })
    }
}

impl Selector {
    pub fn covers(&self, tool: &str, class: ToolClass) -> bool {
        match self {
            Self::Tool(name) => name == tool,
            Self::Prefix(prefix) => tool.starts_with(prefix.as_str()),
            Self::Profile(profile) => matches!(
                (profile.as_str(), class),
                ("read", ToolClass::Read) | ("write", ToolClass::Read | ToolClass::Write) | ("all", _)
            ),
        }
    }

    /// A name beats a wildcard, and a wildcard a profile. Of two of a kind, the narrower wins.
    fn precedence(&self) -> (u8, Reverse<usize>, Option<usize>) {
        match self {
            Self::Tool(_) => (0, Reverse(0), None),
            Self::Prefix(prefix) => (1, Reverse(prefix.len()), None),
            Self::Profile(profile) => (2, Reverse(0), PROFILES.iter().position(|known| known == profile)),
        }
    }
}

fn listed_arguments(spec: &GrantSpec, grant: &str, problems: &mut Problems) -> Vec<ListedArgument> {
    let mut listed = Vec::new();
    for (index, (name, rule)) in spec.args.iter().enumerate() {
        let (key, rule) = (format!("{grant}.args.{name}"), rule.clone().unwrap_or_default());
        if let Some(rival) = spec.args.keys().take(index).find(|other| differ_only_in_case(name, other)) {
            problems.add(&key, format!("differs only in case from {rival:?}"));
        }
        let check = problems.take(&key, ArgumentCheck::compile_bounds(name, &rule));
        listed.extend(check.map(|check| ListedArgument { check, is_required: rule.required == Some(true) }));
    }
    listed
}

/// The format's code for a broken bound.
fn code(field: &str) -> &'static str {
    match field {
        "type" => "arg_type",
        "const" => "arg_const",
        "enum" => "arg_enum",
        "minLength" | "maxLength" => "arg_length",
        "pattern" => "arg_pattern",
        "minimum" | "maximum" => "arg_range",
        "maxItems" => "arg_items",
        _ => "arg_denied",
    }
}
