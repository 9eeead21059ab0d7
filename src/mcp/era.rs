//! Works out which revision a request speaks, and holds a modern one to its rules.

use axum::http::{HeaderName, StatusCode};
use gatehouse_services::json::Object;
use gatehouse_services::protocol::{Revision, code, headers, meta};
use serde_json::json;

use super::{Exchange, RpcError, Session};

pub fn of_request(
    exchange: &Exchange,
    method: &str,
    params: &Object,
    request_meta: &Object,
) -> Result<(Revision, Option<Session>), RpcError> {
    let declared = request_meta.read::<String>(meta::VERSION);
    let header = |name: HeaderName| exchange.headers.get(name).and_then(headers::decode);
    let agree = |name: HeaderName, body: Option<&str>| match header(name.clone()).as_deref() == body {
        true => Ok(()),
        false => Err(RpcError::bad_request(
            code::HEADER_MISMATCH,
            format!("the {name} header is missing, or differs from the body"),
        )),
    };
    if declared.is_some() {
        agree(headers::VERSION, declared.as_deref())?;
    }
    let (revision, session) = of_headers(exchange)?;
    if revision.is_modern() {
        if declared.is_none() || request_meta.read::<Object>(meta::CAPABILITIES).is_none() {
            return Err(RpcError::bad_request(
                code::INVALID_PARAMS,
                format!("params._meta needs {} and {}", meta::VERSION, meta::CAPABILITIES),
            ));
        }
        agree(headers::METHOD, Some(method))?;
        if let Some(member) = headers::named_by(method) {
            agree(headers::NAME, params.read::<String>(member).as_deref())?;
        }
    }
    Ok((revision, session))
}

/// An older client need not have a session. Without one it cannot cancel, subscribe or be asked.
pub fn of_headers(exchange: &Exchange) -> Result<(Revision, Option<Session>), RpcError> {
    let named = exchange.headers.get(headers::VERSION).map(|name| {
        let name = String::from_utf8_lossy(name.as_bytes());
        Revision::parse(&name).ok_or_else(|| {
            let data = json!({"requested": name, "supported": Revision::ALL.map(Revision::name)});
            RpcError::bad_request(code::UNSUPPORTED_VERSION, "Unsupported protocol version").with_data(data)
        })
    });
    let named = named.transpose()?;
    let Some(id) = exchange.headers.get(headers::SESSION).filter(|_| !named.is_some_and(Revision::is_modern)) else {
        return Ok((named.unwrap_or(Revision::March2025), None));
    };
    let unknown = || RpcError::new(StatusCode::NOT_FOUND, code::INVALID_REQUEST, "unknown session; initialize again");
    let session = id.to_str().ok().and_then(|id| Session::resume(exchange, id)).ok_or_else(unknown)?;
    Ok((named.unwrap_or(session.revision), Some(session)))
}
