//! What Prometheus reads. Counts are this process's own; queues are the whole installation's.

use std::borrow::Cow;

use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter};
use secrecy::ExposeSecret;

use super::EndedCall;
use crate::access::{Caller, Claims};
use crate::approvals::ApprovalStatus;
use crate::database::rows::{approval, plan_run};
use crate::plans::PlanStatus;
use crate::secrets::digest;
use crate::{Error, Gatehouse, Result};

const PREFIX: &str = "gatehouse";

type Labels<const N: usize> = [(&'static str, Cow<'static, str>); N];

pub struct Metrics {
    registry: Registry,
    /// A histogram also counts, so one look-up serves a call.
    calls: Family<Labels<3>, Histogram>,
    pub overloads: Counter,
    pub commits: Histogram,
    pub failed_commits: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 9));
        let (calls, commits) = (Family::new_with_constructor(seconds), seconds());
        let (overloads, failed_commits) = (Counter::default(), Counter::default());
        let mut registry = Registry::with_prefix(PREFIX);
        registry.register("call_seconds", "Calls, from the gate's first look to their outcome", calls.clone());
        registry.register("overloads", "Requests refused for lack of room", overloads.clone());
        registry.register("audit_commit_seconds", "Commits of the audit log", commits.clone());
        registry.register("audit_failures", "Commits of the audit log that failed", failed_commits.clone());
        Self { registry, calls, overloads, commits, failed_commits }
    }
}

impl Metrics {
    pub(super) fn count(&self, call: &EndedCall) {
        let labels = [
            ("organization", call.snapshot.organization.name.clone().into()),
            ("connection", call.connection().to_owned().into()),
            ("outcome", call.outcome()),
        ];
        self.calls.get_or_create(&labels).observe(call.seconds());
    }
}

impl Gatehouse {
    /// In the OpenMetrics format, for the holder of the metrics token or of a key of the superuser.
    pub async fn metrics_text(&self, credential: &str) -> Result<String> {
        let token = self.settings.metrics_token.as_ref();
        if token.is_none_or(|token| digest(token.expose_secret()) != digest(credential)) {
            let caller: Caller = self.authenticate(credential, Claims::default()).await?;
            caller.require_superuser("read the metrics")?;
        }
        let (present, mut text) = (self.present_state().await, String::new());
        let written = encode_registry(&mut text, &self.metrics.registry)
            .and_then(|()| encode_registry(&mut text, &present))
            .and_then(|()| encode_eof(&mut text));
        written.map(|()| text).map_err(Error::internal)
    }

    async fn present_state(&self) -> Registry {
        let (mut registry, upstreams) = (Registry::with_prefix(PREFIX), Family::<Labels<3>, Gauge>::default());
        for snapshot in self.snapshots.all() {
            for connection in snapshot.catalog.connections.values() {
                let Ok(health) = connection.upstream.as_ref().map(|upstream| upstream.health()) else { continue };
                let labels = [
                    ("organization", snapshot.organization.name.as_str()),
                    ("environment", snapshot.environment_name(connection.row.environment_id)),
                    ("connection", &connection.row.name),
                ];
                let is_up = health.is_known() && health.problem.is_none();
                upstreams.get_or_create(&labels.map(|(key, value)| (key, value.to_owned().into()))).set(is_up.into());
            }
        }
        registry.register("upstream_up", "Whether an enabled connection's server answers", upstreams);
        let is_ready = self.why_not_ready().await.is_none();
        let mut gauge = |name, help, value: u64| registry.register(name, help, ConstGauge::new(value as i64));
        gauge("ready", "Whether this process can take calls", is_ready.into());
        gauge("free_places", "Room for further calls", self.room.free() as u64);
        // The rest is wanted most when the database is gone.
        if is_ready {
            let pending = approval::Entity::find().filter(approval::Column::Status.eq(ApprovalStatus::Pending));
            if let Ok(count) = pending.count(&self.database.reader).await {
                gauge("pending_approvals", "Requests that wait for a person", count);
            }
            let queued = plan_run::Entity::find().filter(plan_run::Column::Status.eq(PlanStatus::Queued));
            if let Ok(count) = queued.count(&self.database.reader).await {
                gauge("queued_runs", "Runs of plans that wait for a process", count);
            }
        }
        registry
    }
}
