//! Some of a chain's entries, and the quickest way to the newest of them.

use sea_orm::ColumnTrait;
use sea_orm::sea_query::{Expr, Order, Query, SelectStatement};

use super::Entry;
use super::entry::{Column, Entity};
use super::postings::{self, BLOCK_ENTRIES, Exact};
use crate::database::Database;
use crate::database::rows::audit_head;
use crate::ids::OrganizationId;
use crate::paging::{MAX_COUNTED, Page, Paging};
use crate::time::Time;
use crate::{Gatehouse, Result};

/// Look-ups in the index begin with a few blocks, which is enough for a common value, and grow to this many.
const MAX_BLOCKS_PER_LOOK_UP: i64 = 512;

#[derive(Clone)]
pub struct Selection {
    organization: OrganizationId,
    pub first: i64,
    pub last: i64,
    /// The rarest should come first.
    pub exact: Vec<Exact>,
    /// With any of these, the entries themselves are read.
    pub conditions: Vec<Expr>,
}

impl Selection {
    pub fn whole(head: &audit_head::Model) -> Self {
        let (exact, conditions) = Default::default();
        Self { organization: head.organization_id, first: 1, last: head.sequence, exact, conditions }
    }

    pub fn before(&self, sequence: Option<i64>) -> Self {
        Self { last: sequence.map_or(self.last, |sequence| self.last.min(sequence.saturating_sub(1))), ..self.clone() }
    }

    pub fn is_a_plain_range(&self) -> bool {
        self.exact.is_empty() && self.conditions.is_empty()
    }

    /// Narrows a query of the entries to these.
    pub fn restrict(&self, mut query: SelectStatement) -> SelectStatement {
        query.and_where(Column::OrganizationId.eq(self.organization));
        query.and_where(Column::Sequence.between(self.first, self.last));
        for condition in self.exact.iter().map(Exact::of_entry).chain(self.conditions.iter().cloned()) {
            query.and_where(condition);
        }
        query
    }

    /// Sequences, newest first.
    pub async fn newest(&self, database: &Database, most: usize) -> Result<Vec<i64>> {
        if self.is_a_plain_range() {
            return Ok((self.first..=self.last).rev().take(most).collect());
        }
        let indexed = match self.conditions.is_empty() && self.last >= BLOCK_ENTRIES {
            true => postings::indexed_blocks(database, self.organization).await?,
            false => 0,
        };
        let tail = Self { first: self.first.max(indexed * BLOCK_ENTRIES), ..self.clone() };
        let mut sequences = tail.restrict(Query::select().column(Column::Sequence).from(Entity).take());
        let sequences = sequences.order_by(Column::Sequence, Order::Desc).limit(most as u64).take();
        let mut found = database.read(&sequences, |row| row.get(0)).await?;

        let (oldest, mut newest, mut blocks) =
            (self.first / BLOCK_ENTRIES, (self.last / BLOCK_ENTRIES).min(indexed - 1), 8);
        while found.len() < most && newest >= oldest {
            let window = oldest.max(newest - blocks + 1)..=newest;
            let passing = postings::look_up(database, self.organization, window, &self.exact).await?;
            let sequences = passing
                .into_iter()
                .rev()
                .flat_map(|(block, places)| places.highest_first().map(move |place| block * BLOCK_ENTRIES + place));
            let missing = most - found.len();
            found.extend(sequences.filter(|sequence| (self.first..=self.last).contains(sequence)).take(missing));
            (newest, blocks) = (newest - blocks, MAX_BLOCKS_PER_LOOK_UP.min(blocks * 4));
        }
        Ok(found)
    }

    /// Newest first. The count is of the whole selection, wherever the page lies.
    pub async fn page(&self, database: &Database, before: Option<i64>, paging: Paging) -> Result<Page<Entry>> {
        self.page_given(&self.newest(database, MAX_COUNTED).await?, database, before, paging).await
    }

    /// For a caller that has looked for the `newest` already, and for `MAX_COUNTED` of them or more.
    pub async fn page_given(
        &self,
        newest: &[i64],
        database: &Database,
        before: Option<i64>,
        paging: Paging,
    ) -> Result<Page<Entry>> {
        let (mut skip, take) = paging.window().map(|(skip, take)| (skip as usize, take as usize))?;
        let counted = newest.get(..MAX_COUNTED).unwrap_or(newest);
        let (count, mut rest) = (counted.len(), self.before(before));
        let mut found: Vec<_> = counted.iter().copied().filter(|sequence| *sequence <= rest.last).collect();
        let mut read_through = counted.last().copied().filter(|_| count == MAX_COUNTED);
        // A deep page is approached in steps, so that it takes no more memory than a shallow one.
        while read_through.is_some() && found.len() <= skip + take {
            skip -= found.drain(..skip.min(found.len())).len();
            let most = MAX_COUNTED.min(skip + take + 1);
            rest = rest.before(read_through);
            let more = rest.newest(database, most).await?;
            read_through = more.last().copied().filter(|_| more.len() == most);
            found.extend(more);
        }
        let (has_more, wanted) = (found.len() > skip + take, found.into_iter().skip(skip).take(take));
        let entries = Entry::select()
            .and_where(Column::OrganizationId.eq(self.organization))
            .and_where(Column::Sequence.is_in(wanted))
            .order_by(Column::Sequence, Order::Desc)
            .take();
        let results = database.read(&entries, Entry::from_row).await?;
        let cursor = results.last().map(|entry| entry.sequence.to_string());
        Ok(Page { results, count: count as u64, count_is_exact: count < MAX_COUNTED, has_more, cursor })
    }
}

impl Gatehouse {
    pub(crate) async fn first_sequence_since(&self, head: &audit_head::Model, moment: Time) -> Result<i64> {
        Ok(self.first_sequences_since(head, &[moment]).await?.pop().unwrap_or(1))
    }

    /// For moments in rising order. It bisects the chain, which saves every call the cost of an index on time.
    pub(super) async fn first_sequences_since(&self, head: &audit_head::Model, moments: &[Time]) -> Result<Vec<i64>> {
        let moments: Vec<_> = moments.iter().map(|moment| format!("({})", moment.0)).collect();
        // `earlier` counts the entries before the moment. Steps that halve make the moments share their first reads.
        let sql = format!(
            "WITH RECURSIVE bisection (moment, earlier, step) AS (
                SELECT CAST(column1 AS BIGINT), CAST(0 AS BIGINT), CAST({first_step} AS BIGINT)
                FROM (VALUES {moments}) AS moments
                UNION ALL SELECT moment, earlier + CASE WHEN earlier + step <= {length} AND (
                    SELECT time FROM audit_entries WHERE organization_id = $1 AND sequence = earlier + step
                ) < moment THEN step ELSE 0 END, step / 2
                FROM bisection WHERE step > 0
            ) SELECT earlier + 1 FROM bisection WHERE step = 0 ORDER BY moment",
            first_step = 1_i64 << head.sequence.max(1).ilog2(),
            length = head.sequence,
            moments = moments.join(","),
        );
        self.database.read_raw(self.database.about(head.organization_id, sql), |row| row.get(0)).await
    }
}
