//! All that a run needs to go on. It is stored, encrypted, after every model call and every tool call.

use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::PlanStatus;
use crate::costs::{Money, Spend};
use crate::models::wire::{ToolCall, ToolResult, Transcript};
use crate::plan::Budget;

/// For a plan that sets no limit, so that no run goes on for ever.
const DEFAULT_MAX_STEPS: u64 = 200;

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// A CloudEvent.
    pub event: Value,
    pub step: usize,
    /// By step. One that was skipped has none.
    pub outputs: Map<String, Value>,
    pub used: Used,
    pub current: Option<StepProgress>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StepProgress {
    pub input: Value,
    pub transcript: Transcript,
    pub used: Used,
    /// The calls that the model's last reply asked for and that are not finished.
    pub pending: VecDeque<ToolCall>,
    pub results: Vec<ToolResult>,
    /// The model's last word, yet to be handed over.
    pub answer: Option<String>,
    pub last_result: Value,
    pub calls_by_grant: HashMap<String, u32>,
    /// By a digest of the call.
    pub repeats: HashMap<String, u32>,
    /// Calls that may have run. None is ever sent again.
    pub in_doubt: Vec<String>,
    pub denials: u32,
    pub errors_in_a_row: u32,
    pub has_retried: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Used {
    pub model_calls: u64,
    pub tool_calls: u64,
    /// Not counting waits for approval.
    pub active_ms: u64,
    pub spend: Spend,
}

/// Why a run ends without succeeding.
pub struct Ending {
    pub status: PlanStatus,
    pub code: &'static str,
    pub message: String,
}

impl Ending {
    pub fn failed(code: &'static str, message: impl Into<String>) -> Self {
        Self { status: PlanStatus::Failed, code, message: message.into() }
    }

    pub fn blocked(code: &'static str, message: impl Into<String>) -> Self {
        Self { status: PlanStatus::BlockedByPolicy, ..Self::failed(code, message) }
    }
}

impl Used {
    /// Stops the next call, which is to a tool if it has a `price`.
    pub fn check(&self, budget: &Budget, whose: &str, price: Option<Money>) -> Result<(), Ending> {
        let (cost, most_cost) = (self.spend.cost(), budget.max_cost_usd.map(Money::from_dollars));
        let limits = [
            ("maxTokens", budget.max_tokens.is_some_and(|most| self.spend.tokens() >= most)),
            ("maxCostUsd", most_cost.is_some_and(|most| cost >= most || cost + price.unwrap_or_default() > most)),
            ("maxSteps", self.model_calls + self.tool_calls >= budget.max_steps.unwrap_or(DEFAULT_MAX_STEPS)),
            ("maxToolCalls", price.is_some() && budget.max_tool_calls.is_some_and(|most| self.tool_calls >= most)),
            ("timeoutSeconds", self.millis_left(budget) == Some(0)),
        ];
        match limits.into_iter().find(|(_, is_reached)| *is_reached) {
            Some((limit, _)) => {
                Err(Ending::failed("budget_exceeded", format!("The {whose} has reached its budget's {limit}.")))
            }
            None => Ok(()),
        }
    }

    pub fn millis_left(&self, budget: &Budget) -> Option<u64> {
        budget.timeout_seconds.map(|seconds| seconds.saturating_mul(1000).saturating_sub(self.active_ms))
    }

    pub fn add(&mut self, other: &Self) {
        self.model_calls += other.model_calls;
        self.tool_calls += other.tool_calls;
        self.active_ms += other.active_ms;
        self.spend.add(&other.spend);
    }
}
