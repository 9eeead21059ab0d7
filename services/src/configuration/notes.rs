//! Points out the patterns that look misspelt.

use crate::catalog::OfferKind;
use crate::ids::EnvironmentId;
use crate::policy::Rule;
use crate::snapshot::Snapshot;

/// What people write after a connection's name in place of the slash.
const WRONG_SEPARATORS: [char; 5] = ['.', ':', '_', '-', '\\'];

impl Snapshot {
    /// Of these policies of the environment. Nothing can be told while a server has yet to list its tools.
    pub(super) fn notes_on_rules(&self, environment: EnvironmentId, policies: &[String]) -> Vec<String> {
        let mut connections = self.catalog.connections_in(environment).peekable();
        if connections.peek().is_none() || connections.any(|it| self.catalog.tools_of(&it.row).next().is_none()) {
            return Vec::new();
        }
        let tools: Vec<_> = self.catalog.tools_in(environment).map(|tool| tool.facts()).collect();
        let named = self
            .policies
            .all
            .values()
            .filter(|policy| policy.row.environment_id == Some(environment) && policies.contains(&policy.row.name));
        let idle = named.flat_map(|policy| policy.rules_of_kind(OfferKind::Tool)).filter(|it| it.misses_all(&tools));
        let note = |rule: &Rule| {
            let advice = match rule.is_specific() {
                true => "`gatehouse tool list` has their names".into(),
                false => format!("did you mean {}?", self.with_its_slash(environment, rule)?),
            };
            Some(format!("\"{}\" matches no tool; {advice}", rule.label))
        };
        idle.filter_map(note).collect()
    }

    /// A bare wildcard that matches nothing may be meant for tools yet to come, but hardly one like `helpdesk.get_*`,
    /// which begins with a connection's name.
    fn with_its_slash(&self, environment: EnvironmentId, rule: &Rule) -> Option<String> {
        let pattern = &self.policies.rules.get(&rule.id)?.spec.tool;
        let (connection, rest) = self
            .catalog
            .connections_in(environment)
            .filter_map(|connection| Some((&connection.row.name, pattern.strip_prefix(connection.row.name.as_str())?)))
            .filter(|(_, rest)| !rest.starts_with(char::is_alphanumeric))
            .min_by_key(|(_, rest)| rest.len())?;
        Some(format!("{connection}/{}", rest.trim_start_matches(WRONG_SEPARATORS)))
    }
}
