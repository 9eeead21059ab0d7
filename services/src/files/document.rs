//! The configuration of one environment, as `gatehouse.yaml` and the REST API spell it.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::lenient;
use crate::access::Role;
use crate::approvals::WebhookSpec;
use crate::catalog::ToolClass;
use crate::models::ProviderSpec;
use crate::policy::RuleSpec;
use crate::safeguards::{Label, Screening};

/// The configuration of one environment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Document {
    /// The first organization, if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub organization: Option<String>,
    /// The first environment, if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    /// What screening does about its findings. It flags them by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub screening: Option<Screening>,
    /// Where approvers are told of requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<WebhookSpec>,
    /// Upstream MCP servers, by name.
    #[serde(deserialize_with = "lenient::named", skip_serializing_if = "IndexMap::is_empty")]
    #[schema(value_type = BTreeMap<String, ConnectionSpec>)]
    pub connections: IndexMap<String, ConnectionSpec>,
    /// Model providers, by name.
    #[serde(deserialize_with = "lenient::named", skip_serializing_if = "IndexMap::is_empty")]
    #[schema(value_type = BTreeMap<String, ProviderSpec>)]
    pub providers: IndexMap<String, ProviderSpec>,
    /// Agents, by name.
    #[serde(deserialize_with = "lenient::named", skip_serializing_if = "IndexMap::is_empty")]
    #[schema(value_type = BTreeMap<String, AgentSpec>)]
    pub agents: IndexMap<String, AgentSpec>,
    /// The policies of this environment, by name.
    #[serde(deserialize_with = "lenient::named", skip_serializing_if = "IndexMap::is_empty")]
    #[schema(value_type = BTreeMap<String, PolicySpec>)]
    pub policies: IndexMap<String, PolicySpec>,
    /// Policies that cover every environment. Pruning leaves them alone unless this key is present.
    #[serde(deserialize_with = "lenient::present_named", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, PolicySpec>>, nullable = false)]
    pub organization_policies: Option<IndexMap<String, PolicySpec>>,
}

/// One upstream MCP server. In `command`, `args`, `cwd`, `url` and the values of `env` and `headers`,
/// `${secret:NAME}` refers to a secret of this connection, and `$${` is a literal `${`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConnectionSpec {
    /// The program to start, for a stdio server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The program's arguments.
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// The program's environment variables. Their values go into the secret store.
    #[serde(deserialize_with = "lenient::texts", skip_serializing_if = "IndexMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub env: IndexMap<String, String>,
    /// The folder in which the program starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The address of an HTTP server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Sent with every request. Their values go into the secret store.
    #[serde(deserialize_with = "lenient::texts", skip_serializing_if = "IndexMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub headers: IndexMap<String, String>,
    /// OAuth, or each person's own key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<super::AuthSpec>,
    /// Hosts, globs and address ranges. If there are any, the server's address must match one.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "Vec::is_empty")]
    pub egress_allowlist: Vec<String>,
    /// Plain values to store as secrets, by name. They are never shown again.
    #[serde(deserialize_with = "lenient::texts", skip_serializing_if = "IndexMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>, write_only)]
    pub secrets: IndexMap<String, String>,
    /// How long a call may take. The default is 30.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<u32>,
    /// `false` exposes the tools' names without the connection's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<bool>,
    /// `false` accepts changed tools unseen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<bool>,
    /// `false` turns the connection off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Replaces the labels that Gatehouse would propose, for all its tools.
    #[serde(deserialize_with = "lenient::present_list", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub labels: Option<Vec<Label>>,
    /// Settings of single tools, by the name that the server gives them.
    #[serde(deserialize_with = "lenient::named", skip_serializing_if = "IndexMap::is_empty")]
    #[schema(value_type = BTreeMap<String, ToolSpec>)]
    pub tools: IndexMap<String, ToolSpec>,
}

/// Shows no template, since any of them may hold a credential.
impl fmt::Debug for ConnectionSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ConnectionSpec")
            .field("has_command", &self.command.is_some())
            .field("has_url", &self.url.is_some())
            .field("env", &self.env.keys())
            .field("headers", &self.headers.keys())
            .field("secrets", &self.secrets.keys())
            .field("timeout_seconds", &self.timeout_seconds)
            .field("prefix", &self.prefix)
            .field("pin", &self.pin)
            .field("enabled", &self.enabled)
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}

/// The settings of one tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSpec {
    /// Replaces the class that Gatehouse would give the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<ToolClass>,
    /// Replaces its connection's labels, or those that Gatehouse would propose.
    #[serde(deserialize_with = "lenient::present_list", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub labels: Option<Vec<Label>>,
    /// `false` turns the tool off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
}

/// An agent's limits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSpec {
    /// The default is 600.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls_per_minute: Option<u32>,
    /// The default is 64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrent_calls: Option<u32>,
    /// No budget, if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub monthly_budget_usd: Option<f64>,
    /// Free labels.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// `false` turns the agent off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
}

/// Rules, and the callers that they cover. Without `agents`, `users` and `roles`, it covers every agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PolicySpec {
    /// What the policy is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// `false` turns the policy off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// The agents that it covers. An empty list names nobody.
    #[serde(deserialize_with = "lenient::present_list", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub agents: Option<Vec<String>>,
    /// The users that it covers.
    #[serde(deserialize_with = "lenient::present_list", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub users: Option<Vec<String>>,
    /// The roles that it covers.
    #[serde(deserialize_with = "lenient::present_list", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub roles: Option<Vec<Role>>,
    /// Environments in which it covers every agent; `*` is all of them.
    #[serde(deserialize_with = "lenient::present_list", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub environments: Option<Vec<String>>,
    /// Tools, as `connection/tool`, for which it covers every agent.
    #[serde(deserialize_with = "lenient::present_list", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub tools: Option<Vec<String>>,
    /// Patterns of tools to allow.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    /// Patterns of tools that need a person's approval.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "Vec::is_empty")]
    pub approve: Vec<String>,
    /// Patterns of tools to deny.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<String>,
    /// Patterns of resources to allow.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "Vec::is_empty")]
    pub allow_resources: Vec<String>,
    /// Patterns of resources that need a person's approval.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "Vec::is_empty")]
    pub approve_resources: Vec<String>,
    /// Patterns of resources to deny.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "Vec::is_empty")]
    pub deny_resources: Vec<String>,
    /// Patterns of prompts to allow.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "Vec::is_empty")]
    pub allow_prompts: Vec<String>,
    /// Patterns of prompts that need a person's approval.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "Vec::is_empty")]
    pub approve_prompts: Vec<String>,
    /// Patterns of prompts to deny.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "Vec::is_empty")]
    pub deny_prompts: Vec<String>,
    /// Rules with argument constraints or conditions.
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RuleSpec>,
}
