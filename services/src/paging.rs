//! Lists come a page at a time.

use sea_orm::sea_query::{Expr, Query};
use sea_orm::{
    ColumnTrait, ConnectionTrait, DatabaseConnection, EntityTrait, ModelTrait, QueryFilter, QueryOrder, QuerySelect,
    QueryTrait, Select,
};
use serde::Deserialize;
use uuid::Uuid;

use crate::{Error, Result};

const DEFAULT_SIZE: u64 = 100;
const MAX_SIZE: u64 = 1000;
pub(crate) const MAX_COUNTED: usize = 10_000;

#[derive(Clone, Copy, Debug, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// From 1.
    #[param(minimum = 1)]
    pub page: Option<u32>,
    /// 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    pub page_size: Option<u32>,
}

pub struct Page<T> {
    pub results: Vec<T>,
    pub count: u64,
    /// Counting a long history stops early, and `count` is then a lower bound.
    pub count_is_exact: bool,
    pub has_more: bool,
    /// In a history: the `before` that gives the next page, however deep it lies and whatever arrives meanwhile.
    pub cursor: Option<String>,
}

impl Paging {
    /// How many to skip, and how many to take.
    pub(crate) fn window(self) -> Result<(u64, u64)> {
        let size = self.page_size.map_or(DEFAULT_SIZE, u64::from);
        if !(1..=MAX_SIZE).contains(&size) {
            return Err(Error::invalid("page_size", format!("must be from 1 to {MAX_SIZE}")));
        }
        let earlier_pages =
            self.page.unwrap_or(1).checked_sub(1).ok_or_else(|| Error::invalid("page", "pages count from 1"))?;
        Ok((u64::from(earlier_pages) * size, size))
    }

    pub fn cut<R, T>(self, all: impl IntoIterator<Item = R>, view: impl FnMut(R) -> T) -> Result<Page<T>> {
        let (skip, take) = self.window()?;
        let all: Vec<R> = all.into_iter().collect();
        let count = all.len() as u64;
        let results = all.into_iter().skip(skip as usize).take(take as usize).map(view).collect();
        Ok(Page { results, count, count_is_exact: true, has_more: skip + take < count, cursor: None })
    }

    /// For a table that grows for good, and whose ids are in the order of time.
    pub(crate) async fn newest_rows<E: EntityTrait>(
        self,
        database: &DatabaseConnection,
        matching: Select<E>,
        id: E::Column,
        before: Option<Uuid>,
    ) -> Result<Page<E::Model>> {
        let (skip, take) = self.window()?;
        // In no order, so that whichever index fits the filter can serve it.
        let counted = matching.clone().select_only().column(id).limit(MAX_COUNTED as u64).into_query();
        let count = Query::select().expr(Expr::cust("COUNT(*)")).from_subquery(counted, "counted").take();
        let count = database.query_one(&count).await?.map_or(Ok(0), |row| row.try_get_by_index::<i64>(0))? as u64;
        let count_is_exact = count < MAX_COUNTED as u64;
        // Asked for more than there are, the database would search the rest of the table for them.
        let wanted = if count_is_exact { count.saturating_sub(skip).min(take + 1) } else { take + 1 };
        let page = matching.apply_if(before, |all, before| all.filter(id.lt(before))).order_by_desc(id);
        let mut results = page.offset(skip).limit(wanted).all(database).await?;
        let has_more = results.len() as u64 > take;
        results.truncate(take as usize);
        let cursor = results.last().map(|row| row.get(id).unwrap::<Uuid>().to_string());
        Ok(Page { results, count, count_is_exact, has_more, cursor })
    }
}

impl<T> Page<T> {
    pub(crate) fn with<U>(self, convert: impl FnOnce(Vec<T>) -> Vec<U>) -> Page<U> {
        let Self { results, count, count_is_exact, has_more, cursor } = self;
        Page { results: convert(results), count, count_is_exact, has_more, cursor }
    }
}
