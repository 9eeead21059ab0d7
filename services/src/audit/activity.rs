//! The chain at a glance: where it stands, and when its entries were written.

use std::time::Duration;

use sea_orm::sea_query::{Expr, Query};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait};

use super::entry::Column;
use super::{AuditFilter, Checkpoint, checkpoint};
use crate::access::{Caller, Right};
use crate::database::rows::audit_head;
use crate::ids::OrganizationId;
use crate::time::Time;
use crate::{Gatehouse, Result};

const BARS: i64 = 48;
const MAX_COUNTED: i64 = 50_000;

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
    /// `None` in a period too busy to read.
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
        let mut bars: Vec<_> = (0..BARS)
            .map(|index| Bar { from: edge(index), until: edge(index + 1), entries: 0, denials: None })
            .collect();
        let filter = AuditFilter { ts_from: None, ts_to: None, before: None, ..filter };

        // Without a filter, a count is the difference of two sequence numbers, however many lie between.
        if filter == AuditFilter::default() {
            let end = self.first_sequence_since(&head, to.after(Duration::from_micros(1))).await?;
            let mut first = self.first_sequence_since(&head, from).await?;
            if end - first > MAX_COUNTED {
                for bar in &mut bars {
                    let next = self.first_sequence_since(&head, bar.until).await?.min(end);
                    (bar.entries, first) = (next - first, next);
                }
                return Ok(Histogram { bars, stopped_at: None });
            }
        }

        let matching = self.matching(&head, AuditFilter { ts_from: Some(from), ts_to: Some(to), ..filter }).await?;
        let newest = matching
            .select_only()
            .expr_as(Expr::cust(format!("(time - ({})) / {width}", from.0)), "bar")
            .expr_as(Expr::cust("CASE WHEN decision = 'deny' THEN 1 END"), "denial")
            .order_by_desc(Column::Sequence)
            .limit(MAX_COUNTED.unsigned_abs());
        let counts = Query::select()
            .column("bar")
            .exprs([Expr::cust("COUNT(*)"), Expr::cust("COUNT(denial)")])
            .from_subquery(newest.into_query(), "newest")
            .group_by_col("bar")
            .take();
        for row in self.database.reader.query_all(&counts).await? {
            let (index, entries, denials): (i64, i64, i64) = row.try_get_many_by_index()?;
            if let Some(bar) = usize::try_from(index).ok().and_then(|index| bars.get_mut(index)) {
                (bar.entries, bar.denials) = (entries, Some(denials));
            }
        }
        let counted = bars.iter().map(|bar| bar.entries).sum();
        Ok(Histogram { bars, stopped_at: Some(counted).filter(|counted| *counted == MAX_COUNTED) })
    }
}
