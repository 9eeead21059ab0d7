//! The front matter of `openagentix.io/v1alpha1`, as users write it.
//!
//! Required keys have defaults too, so that a missing one is reported along with every other problem.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Budget, Classification};
use crate::policy::ArgumentRule;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct PlanSpec {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub version: String,
    pub owner: String,
    pub description: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub classification: Classification,
    pub triggers: Vec<TriggerSpec>,
    pub budget: Budget,
    pub approvals: ApprovalsSpec,
    pub mode: Option<String>,
    pub guidelines: Vec<Value>,
    pub runtime: RuntimeSpec,
    pub schemas: Map<String, Value>,
    pub agents: Vec<AgentSpec>,
    pub pipeline: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TriggerSpec {
    #[serde(rename = "type")]
    pub kind: String,
    pub source: Option<String>,
    pub topic: Option<String>,
    pub schedule: Option<String>,
    pub timezone: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ApprovalsSpec {
    pub approver_roles: Option<Vec<String>>,
    pub timeout_seconds: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RuntimeSpec {
    pub runner: Option<String>,
    pub toolbox: Option<Value>,
    pub harness: Option<Value>,
    pub egress: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct AgentSpec {
    pub id: String,
    pub provider: String,
    pub model: String,
    pub description: Option<String>,
    pub instructions: Option<String>,
    pub toolbox: Option<Value>,
    pub temperature: Option<f64>,
    pub max_tokens_per_call: Option<u32>,
    pub tools: Vec<GrantSpec>,
    pub outputs: Vec<FormatSpec>,
    pub budget: Budget,
    pub input: InputSpec,
    pub output: Option<OutputSpec>,
    pub when: Option<String>,
    pub access: Option<Access>,
    pub credentials: Vec<Value>,
    pub runtime: RuntimeSpec,
    pub simulation: SimulationSpec,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Access {
    ReadOnly,
    Write,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct GrantSpec {
    pub server: String,
    pub tool: Option<String>,
    pub profile: Option<String>,
    pub args: IndexMap<String, Option<ArgumentRule>>,
    pub allow_additional_args: Option<bool>,
    pub approval: Approval,
    pub max_calls_per_run: Option<u32>,
    pub classification: Option<Classification>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Approval {
    #[default]
    None,
    Required,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FormatSpec {
    pub format: Option<String>,
    pub target: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct InputSpec {
    pub schema: Option<Value>,
    pub from: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct OutputSpec {
    pub schema: Option<Value>,
    pub on_invalid: OnInvalid,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum OnInvalid {
    #[default]
    Fail,
    Retry,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SimulationSpec {
    pub responses: Vec<ResponseSpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ResponseSpec {
    pub text: String,
    pub tool_calls: Vec<ToolCallSpec>,
    pub usage: UsageSpec,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolCallSpec {
    pub server: String,
    pub tool: String,
    #[serde(default)]
    pub args: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct UsageSpec {
    pub input_tokens: u64,
    pub output_tokens: u64,
}
