//! The files that pages load, embedded in the binary.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};

const CSS: &str = "text/css; charset=utf-8";
const JAVASCRIPT: &str = "text/javascript; charset=utf-8";
const SVG: &str = "image/svg+xml";

/// For a name that outlives its content: the browser asks each time, and mostly hears 304.
const REVALIDATE: &str = "no-cache";
/// For a name that carries a version.
const KEEP: &str = "public, max-age=31536000, immutable";

const STYLESHEET: &str = concat!(
    include_str!("../../style/tokens.css"),
    include_str!("../../style/base.css"),
    include_str!("../../style/layout.css"),
    include_str!("../../style/controls.css"),
    include_str!("../../style/table.css"),
    include_str!("../../style/content.css"),
    include_str!("../../style/figures.css"),
    include_str!("../../style/oauth.css"),
    include_str!("../../style/designer.css"),
);

/// The address and the text of each of these modules in `public/`.
macro_rules! scripts {
    ($($name:literal)*) => {
        &[$((concat!("/assets/", $name, ".js"), include_str!(concat!("../../public/", $name, ".js")))),*]
    };
}

const SCRIPTS: &[(&str, &str)] = scripts! {
    "gatehouse" "charts" "conveniences" "keyboard" "live"
    "designer/camera" "designer/dom" "designer/editor" "designer/export" "designer/history" "designer/keyboard"
    "designer/main" "designer/minimap" "designer/pointer" "designer/scene" "designer/selection" "designer/server"
};

pub fn router() -> Router {
    SCRIPTS
        .iter()
        .fold(Router::new(), |router, &(path, script)| router.route(path, file(JAVASCRIPT, REVALIDATE, script)))
        .route("/assets/gatehouse.css", file(CSS, REVALIDATE, STYLESHEET))
        .route("/assets/icon.svg", file(SVG, REVALIDATE, include_str!("../../public/icon.svg")))
        .route(&format!("/assets/{}", gatehouse_echarts::FILE_NAME), file(JAVASCRIPT, KEEP, gatehouse_echarts::SCRIPT))
}

fn file(content_type: &'static str, caching: &'static str, content: &'static str) -> MethodRouter {
    let tag = format!("\"{:016x}\"", BuildHasherDefault::<DefaultHasher>::default().hash_one(content));
    get(async move |request: HeaderMap| {
        let known = request.get(IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
        let headers =
            [(CONTENT_TYPE, content_type), (CACHE_CONTROL, caching), (ETAG, &tag), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
        if known.is_some_and(|tags| tags.contains(&tag)) {
            (StatusCode::NOT_MODIFIED, headers).into_response()
        } else {
            (headers, content).into_response()
        }
    })
}
