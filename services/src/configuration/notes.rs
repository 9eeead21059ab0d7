//! Points out the patterns that look misspelt.

use crate::catalog::OfferKind;
use crate::database::rows::policy_rule;
use crate::ids::EnvironmentId;
use crate::policy::{Rule, RuleSpec};
use crate::snapshot::Snapshot;

/// What people write after a connection's name in place of the slash.
const WRONG_SEPARATORS: [char; 5] = ['.', ':', '_', '-', '\\'];

impl Snapshot {
    /// Of these policies of the environment.
    pub(super) fn notes_on_rules(&self, environment: EnvironmentId, policies: &[String]) -> Vec<String> {
        let mut notes = self.idle_rules(environment, policies);
        for policy in self.policies.all.values() {
            let name = &policy.row.name;
            if policy.row.environment_id == Some(environment) && policies.contains(name) {
                notes.extend(policy.rules.iter().filter_map(|rule| self.missing_slash(environment, name, rule)));
            }
        }
        notes
    }

    /// A bare wildcard that matches nothing may be meant for tools yet to come, but hardly one like `helpdesk.get_*`,
    /// which begins with a connection's name.
    fn missing_slash(&self, environment: EnvironmentId, policy: &str, rule: &policy_rule::Model) -> Option<String> {
        let spec = &rule.spec.0;
        let pattern = spec.tool.strip_prefix("tool:").unwrap_or(&spec.tool);
        let is_bare_wildcard = pattern.contains(['*', '?', '[']) && !pattern.contains('/') && !pattern.contains("__");
        if rule.action.kind() != Some(OfferKind::Tool) || !is_bare_wildcard {
            return None;
        }
        let (connection, rest) = self
            .catalog
            .connections_in(environment)
            .filter(|connection| self.catalog.tools_of(&connection.row).next().is_some())
            .filter_map(|connection| Some((&connection.row.name, pattern.strip_prefix(connection.row.name.as_str())?)))
            .filter(|(_, rest)| !rest.starts_with(char::is_alphanumeric))
            .min_by_key(|(_, rest)| rest.len())?;
        let on_any_connection = RuleSpec { tool: format!("*/{pattern}"), ..spec.clone() };
        let compiled = Rule::compile_for(OfferKind::Tool, rule.id, policy, &on_any_connection).ok()?;
        let (effect, tool) = (spec.effect, rest.trim_start_matches(WRONG_SEPARATORS));
        compiled
            .misses_all(self.catalog.tools_in(environment).map(|tool| tool.facts()))
            .then(|| format!("\"{policy}: {effect} {pattern}\" matches no tool; did you mean {connection}/{tool}?"))
    }
}
