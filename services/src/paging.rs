//! Lists come a page at a time.

use serde::Deserialize;

use crate::{Error, Result};

const DEFAULT_SIZE: u64 = 100;
const MAX_SIZE: u64 = 1000;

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
    pub cursor: Option<i64>,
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
}

impl<T> Page<T> {
    pub(crate) fn with<U>(self, convert: impl FnOnce(Vec<T>) -> Vec<U>) -> Page<U> {
        let Self { results, count, count_is_exact, has_more, cursor } = self;
        Page { results: convert(results), count, count_is_exact, has_more, cursor }
    }
}
