//! One span for each call. It continues the caller's trace, and the upstream's continues it.

use std::collections::HashMap;

use opentelemetry::global::{self, BoxedTracer};
use opentelemetry::trace::{SpanBuilder, SpanKind, Status, TraceContextExt, TraceId};
use opentelemetry::{Context, KeyValue};
use serde_json::value::RawValue;

use super::EndedCall;
use crate::gate::{Call, Requester};
use crate::json::{self, Object};

const PARENT: &str = "traceparent";

pub struct CallSpan {
    context: Context,
    /// The call's `_meta`, with this span as the parent.
    pub meta: Box<RawValue>,
}

impl CallSpan {
    /// MCP puts the parent into `_meta`, which is nearer to the call than a header is.
    pub fn start(tracer: &BoxedTracer, requester: &Requester, call: &Call) -> Box<Self> {
        let mut meta = call.meta.as_deref().and_then(|meta| Object::parse(meta.get())).unwrap_or_default();
        let parent = meta.read(PARENT).or_else(|| requester.caller.trace_parent.as_deref().map(String::from));
        let mut carrier: HashMap<_, _> = parent.into_iter().map(|parent| (PARENT.to_owned(), parent)).collect();
        let parent = global::get_text_map_propagator(|propagator| propagator.extract(&carrier));
        let span = SpanBuilder::from_name(call.action.method()).with_kind(SpanKind::Server);
        let context = parent.with_span(span.start_with_context(tracer, &parent));
        global::get_text_map_propagator(|propagator| propagator.inject_context(&context, &mut carrier));
        carrier.get(PARENT).into_iter().for_each(|own| meta.write(PARENT, own));
        Box::new(Self { context, meta: json::raw(&meta) })
    }

    pub(super) fn trace_id(&self) -> TraceId {
        self.context.span().span_context().trace_id()
    }

    pub(super) fn end(self, call: &EndedCall) {
        let (span, outcome) = (self.context.span(), call.outcome());
        let is_success = outcome == "success";
        let attributes = [
            ("mcp.method.name", Some(call.method.to_owned())),
            ("gen_ai.tool.name", call.tool_name().map(Into::into)),
            ("gen_ai.agent.id", call.report.agent.as_ref().map(|agent| agent.id.to_string())),
            ("gatehouse.run_id", Some(call.report.run_id.to_string())),
            ("gatehouse.parent_run_id", call.requester.parent_run.map(|run| run.to_string())),
            ("gatehouse.organization", Some(call.snapshot.organization.name.clone())),
            ("gatehouse.subject", Some(call.subject.into())),
            ("error.type", (!is_success).then(|| outcome.to_string())),
        ];
        span.set_attributes(attributes.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, value?))));
        call.tool_name().into_iter().for_each(|tool| span.update_name(format!("{} {tool}", call.method)));
        if !is_success {
            span.set_status(Status::error(outcome));
        }
        span.end();
    }
}
