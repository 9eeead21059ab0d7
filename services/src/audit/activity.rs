//! The chain at a glance: where it stands, and when its entries were written.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};

use super::postings::{Exact, Field};
use super::{AuditFilter, Checkpoint, checkpoint};
use crate::access::{Caller, Right};
use crate::database::rows::audit_head;
use crate::ids::OrganizationId;
use crate::policy::Effect;
use crate::time::Time;
use crate::{Gatehouse, Result};

const BARS: i64 = 48;
const MAX_COUNTED: usize = 50_000;

pub struct ChainState {
    pub entries: i64,
    /// Whether the head still carries Gatehouse's seal. Only verifying reads the entries under it.
    pub is_sealed: bool,
    pub last_checkpoint: Option<Checkpoint>,
}

pub struct Histogram {
    /// Oldest first.
    pub bars: Vec<Bar>,
    /// Counting stopped at this many, so the oldest bars are short.
    pub stopped_at: Option<i64>,
}

pub struct Bar {
    pub from: Time,
    pub until: Time,
    pub entries: i64,
    /// `None` in a period with too many to count.
    pub denials: Option<i64>,
}

impl Gatehouse {
    /// A number that rises whenever anything happens in the organization. Live pages watch it.
    pub async fn pulse(&self, caller: &Caller, organization: OrganizationId) -> Result<i64> {
        self.authorize(caller, organization, Right::ReadRuns).await?;
        let head = audit_head::Entity::find_by_id(organization).one(&self.database.reader).await?;
        Ok(head.map_or(0, |head| head.sequence))
    }

    pub async fn chain_state(&self, caller: &Caller, organization: OrganizationId) -> Result<ChainState> {
        let head = self.head_for(caller, organization).await?;
        let signed = checkpoint::Entity::find().filter(checkpoint::Column::OrganizationId.eq(organization));
        let last_checkpoint = signed.order_by_desc(checkpoint::Column::Sequence).one(&self.database.reader).await?;
        Ok(ChainState { entries: head.sequence, is_sealed: head.is_sealed(&self.keys), last_checkpoint })
    }

    /// Counts the matching entries from `from` through `to`.
    pub async fn audit_histogram(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        filter: AuditFilter,
        (from, to): (Time, Time),
    ) -> Result<Histogram> {
        let head = self.head_for(caller, organization).await?;
        let width = (to.0 - from.0).max(0) / BARS + 1;
        let edge = |index| Time(from.0 + index * width);
        let end = to.after(Duration::from_micros(1));
        let edges: Vec<_> = (0..=BARS).map(|index| edge(index).min(end).max(from)).collect();
        let starts = self.first_sequences_since(&head, &edges).await?;
        let filter = AuditFilter { ts_from: None, ts_to: None, before: None, ..filter };
        let mut matching = self.matching(&head, filter).await?.before(starts.last().copied());
        matching.first = matching.first.max(starts.first().copied().unwrap_or(1));

        // Without a filter, a count is the difference of two sequence numbers, however many lie between.
        let found = match matching.is_a_plain_range() {
            true => None,
            false => Some(matching.newest(&self.database, MAX_COUNTED).await?),
        };
        let stopped_at = found.as_ref().filter(|found| found.len() == MAX_COUNTED).map(|found| found.len() as i64);
        matching.first = found.as_ref().and_then(|found| found.last().copied()).unwrap_or(matching.first);
        matching.exact.push(Exact::AnyOf(Field::Decision, vec![Effect::Deny.to_string()]));
        let denied = Some(matching.newest(&self.database, MAX_COUNTED).await?).filter(|all| all.len() < MAX_COUNTED);

        let bars = (0..).zip(starts.array_windows()).map(|(index, &[start, next])| {
            let count = |newest_first: &Vec<i64>| {
                let from = |sequence| newest_first.partition_point(|found| *found >= sequence) as i64;
                from(start) - from(next)
            };
            let (entries, denials) = (found.as_ref().map_or(next - start, count), denied.as_ref().map(count));
            Bar { from: edge(index), until: edge(index + 1), entries, denials }
        });
        Ok(Histogram { bars: bars.collect(), stopped_at })
    }
}
