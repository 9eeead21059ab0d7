//! What handlers give back.

use axum::Json;
use axum::http::header::LINK;
use axum::http::{HeaderName, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use gatehouse_services::paging::Page;
use serde::Serialize;
use utoipa::openapi::{ArrayBuilder, ObjectBuilder};
use utoipa::{PartialSchema, ToSchema};

use super::extract::Pages;
use super::openapi::{Describe, Description};

pub const JSON: &str = "application/json";
/// The length of a list whose body has no place for it.
pub const TOTAL_COUNT: HeaderName = HeaderName::from_static("x-total-count");

impl<T: ToSchema> Describe for Json<T> {
    fn describe(description: &mut Description) {
        let schema = description.schema::<T>();
        description.responds("200", "Done", vec![(JSON, schema)]);
    }
}

pub struct Created<T>(pub T);

impl<T: Serialize> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, Json(self.0)).into_response()
    }
}

impl<T: ToSchema> Describe for Created<T> {
    fn describe(description: &mut Description) {
        let schema = description.schema::<T>();
        description.responds("201", "Created", vec![(JSON, schema)]);
    }
}

impl Describe for axum::response::NoContent {
    fn describe(description: &mut Description) {
        description.responds("204", "Done", Vec::new());
    }
}

#[derive(Serialize)]
pub struct Paged<T> {
    count: u64,
    count_is_exact: bool,
    next: Option<String>,
    previous: Option<String>,
    results: Vec<T>,
}

impl Pages {
    pub fn paged<T>(&self, page: Page<T>) -> Paged<T> {
        let number = i64::from(self.paging.page.unwrap_or(1));
        let next = page.cursor.map_or_else(|| ("page", (number + 1).to_string()), |cursor| ("before", cursor));
        Paged {
            count: page.count,
            count_is_exact: page.count_is_exact,
            next: page.has_more.then(|| self.link(next)),
            previous: (number > 1).then(|| self.link(("page", (number - 1).to_string()))),
            results: page.results,
        }
    }

    pub fn bare<T>(&self, page: Page<T>) -> Bare<T> {
        Bare(self.paged(page))
    }

    fn link(&self, (key, value): (&str, String)) -> String {
        let kept = url::form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes())
            .filter(|(name, _)| name != key && name != "page");
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).append_pair(key, &value).finish();
        format!("{}{}/?{query}", self.public_url, self.uri.path())
    }
}

impl<T: Serialize> IntoResponse for Paged<T> {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}

impl<T: ToSchema> Describe for Paged<T> {
    fn describe(description: &mut Description) {
        let link = || {
            ObjectBuilder::new().schema_type(
                [utoipa::openapi::Type::String, utoipa::openapi::Type::Null]
                    .into_iter()
                    .collect::<utoipa::openapi::schema::SchemaType>(),
            )
        };
        let page = ObjectBuilder::new()
            .property("count", u64::schema())
            .property("count_is_exact", bool::schema())
            .property("next", link())
            .property("previous", link())
            .property("results", ArrayBuilder::new().items(description.schema::<T>()));
        let page =
            ["count", "count_is_exact", "next", "previous", "results"].into_iter().fold(page, ObjectBuilder::required);
        description.responds("200", "A page. Counting a history stops at 10,000.", vec![(JSON, page.into())]);
    }
}

/// A page as a plain array, where AgentxSuite's clients expect one. `Link` leads to the next.
pub struct Bare<T>(Paged<T>);

impl<T: Serialize> IntoResponse for Bare<T> {
    fn into_response(self) -> Response {
        let Paged { count, next, results, .. } = self.0;
        let link = next.map(|next| (LINK, format!("<{next}>; rel=\"next\"")));
        ([(TOTAL_COUNT, count.to_string())], AppendHeaders(link), Json(results)).into_response()
    }
}

impl<T: ToSchema> Describe for Bare<T> {
    fn describe(description: &mut Description) {
        let items = ArrayBuilder::new().items(description.schema::<T>());
        description.responds("200", "A page. The Link header leads to the next.", vec![(JSON, items.into())]);
    }
}
