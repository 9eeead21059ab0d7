//! The chain at a glance: where it stands, and when its entries were written.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};

use super::postings::{Exact, Field};
use super::selection::Selection;
use super::{AuditEvent, AuditFilter, Checkpoint, checkpoint};
use crate::access::{Caller, Right};
use crate::database::rows::audit_head;
use crate::ids::OrganizationId;
use crate::paging::{Page, Paging};
use crate::policy::Effect;
use crate::time::Time;
use crate::{Gatehouse, Result};

const BARS: i64 = 48;
const MILLISECOND: i64 = 1000;
const MAX_IN_BARS: usize = 50_000;
/// Of the whole chain in the period, whatever the filter.
const MAX_DENIALS: usize = 500_000;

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

    /// A search, and the matching entries counted over `period`, from one pass over the chain.
    pub async fn search_audit_with_histogram(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        mut filter: AuditFilter,
        paging: Paging,
        period: Option<(Time, Time)>,
    ) -> Result<(Page<AuditEvent>, Option<Histogram>)> {
        let (head, before) = (self.head_for(caller, organization).await?, filter.before.take());
        let matching = self.matching(&head, filter.with_default_period()).await?;
        let found = matching.newest(&self.database, MAX_IN_BARS).await?;
        let page = matching.page_given(&found, &self.database, before, paging).await?;
        let histogram = match period.filter(|_| !found.is_empty()) {
            // Without a filter, a count is the difference of two sequence numbers, however many lie between.
            Some(period) => Some(self.histogram(&head, period, (!matching.is_a_plain_range()).then_some(found)).await?),
            None => None,
        };
        Ok((page.with(|entries| entries.into_iter().map(Into::into).collect()), histogram))
    }

    /// Of the sequences that were `found`, newest first, or else of every entry.
    async fn histogram(
        &self,
        head: &audit_head::Model,
        (from, to): (Time, Time),
        found: Option<Vec<i64>>,
    ) -> Result<Histogram> {
        // On whole milliseconds, which is all that a browser's field for a time can hold.
        let first = from.0.div_euclid(MILLISECOND);
        let width = (to.0 / MILLISECOND - first).max(0) / BARS + 1;
        let edge = |index| Time((first + index * width) * MILLISECOND);
        let end = to.after(Duration::from_micros(1));
        let edges: Vec<_> = (0..=BARS).map(|index| edge(index).min(end).max(from)).collect();
        let starts = self.first_sequences_since(head, &edges).await?;
        let stopped_at = found.as_ref().filter(|found| found.len() == MAX_IN_BARS).map(|found| found.len() as i64);

        let mut denials = Selection::whole(head).before(starts.last().copied());
        denials.first = found.as_ref().map_or(starts.first(), |found| found.last()).copied().unwrap_or(1);
        denials.exact.push(Exact::AnyOf(Field::Decision, vec![Effect::Deny.to_string()]));
        let mut denied = Some(denials.newest(&self.database, MAX_DENIALS).await?).filter(|all| all.len() < MAX_DENIALS);
        if let Some((denied, found)) = denied.as_mut().zip(found.as_ref()) {
            denied.retain(|denial| found.binary_search_by(|sequence| denial.cmp(sequence)).is_ok());
        }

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
