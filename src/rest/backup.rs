//! The route that makes a backup.

use axum::body::Body;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use gatehouse_services::Error;
use gatehouse_services::installation::Backup;
use gatehouse_services::protocol::headers;
use tokio_util::io::ReaderStream;
use utoipa::PartialSchema;

use super::Result;
use super::extract::Asked;
use super::openapi::{Describe, Description};

/// Says where the master key is.
pub const MASTER_KEY_PLACE: &str = "x-master-key-place";
const SQLITE: &str = "application/vnd.sqlite3";

pub struct Download {
    backup: Backup,
    bytes: u64,
}

pub async fn create(asked: Asked) -> Result<Download> {
    let backup = asked.house.backup(&asked.caller).await?;
    Ok(Download { bytes: backup.file.metadata().map_err(Error::internal)?.len(), backup })
}

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        let Backup { file, master_key } = self.backup;
        let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 20));
        let described = [(CONTENT_TYPE, SQLITE.to_owned()), (CONTENT_LENGTH, self.bytes.to_string())];
        (described, [(MASTER_KEY_PLACE, headers::encode(&master_key))], body).into_response()
    }
}

impl Describe for Download {
    fn describe(description: &mut Description) {
        description.responds("200", "What `gatehouse restore` reads", vec![(SQLITE, String::schema())]);
    }
}
