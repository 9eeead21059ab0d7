//! Routes for what was spent.

use axum::Json;
use gatehouse_services::costs::{Breakdown, CostFilter, CostSummary, Dimension};

use super::Result;
use super::extract::{Asked, Pages, Query};
use super::openapi::Api;
use super::respond::Bare;

pub async fn summary(asked: Asked, Query(filter): Query<CostFilter>) -> Result<Json<CostSummary>> {
    Ok(Json(asked.house.cost_summary(&asked.caller, asked.organization().await?, filter).await?))
}

impl Api {
    pub fn breakdown(&mut self, path: &str, summary: &str, dimension: Dimension) -> &mut Self {
        self.get(path, summary, move |asked: Asked, Query(filter): Query<CostFilter>, mut pages: Pages| async move {
            let rows =
                asked.house.cost_breakdown(&asked.caller, asked.organization().await?, filter, dimension).await?;
            // A year's trend should come whole.
            pages.paging.page_size.get_or_insert(1000);
            Result::<Bare<Breakdown>>::Ok(pages.bare(pages.paging.cut(rows, std::convert::identity)?))
        })
    }
}
