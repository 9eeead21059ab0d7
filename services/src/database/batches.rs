//! Work on a table that grows with history. Calls wait for whatever the writer does, so the rows are found on a
//! reader and written a few at a time.

use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait};
use uuid::Uuid;

use super::Database;
use crate::Result;

/// Few, since each may be large.
const ROWS_PER_BATCH: u64 = 200;

/// The ids of the rows that meet a condition, in order.
pub struct Batches<E: EntityTrait> {
    id: E::Column,
    which: Condition,
    after: Option<Uuid>,
}

impl<E: EntityTrait> Batches<E> {
    pub fn new(id: E::Column, which: Condition) -> Self {
        Self { id, which, after: None }
    }

    pub async fn next(&mut self, database: &Database) -> Result<Option<Vec<Uuid>>> {
        let id = self.id;
        let rest = E::find().filter(self.which.clone()).apply_if(self.after, |all, after| all.filter(id.gt(after)));
        let batch = rest.select_only().column(id).order_by_asc(id).limit(ROWS_PER_BATCH);
        let ids = batch.into_tuple::<Uuid>().all(&database.reader).await?;
        let Some(last) = ids.last() else { return Ok(None) };
        self.after = Some(*last);
        Ok(Some(ids))
    }

    /// Spares a row that has ceased to meet the condition since it was found.
    pub async fn delete(mut self, database: &Database) -> Result<()> {
        while let Some(ids) = self.next(database).await? {
            E::delete_many().filter(self.id.is_in(ids)).filter(self.which.clone()).exec(&database.writer).await?;
        }
        Ok(())
    }
}
