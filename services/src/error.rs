//! The one error type that services give to doors.

use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// `Display` is safe to show to the caller. The cause of a fault of ours goes only to the log.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Forbidden(String),
    /// A budget or a kill switch stopped a request in words. `code` is the one that a refused call would have.
    #[error("{message}")]
    Refused { code: &'static str, message: String },
    #[error("the token lacks the scope {0}")]
    InsufficientScope(crate::access::TokenScope),
    #[error("{0}")]
    NotFound(Missing),
    /// `field` is a path into what the caller sent, such as `policies.writer.rules[0].when`.
    #[error("{field}: {message}")]
    Invalid { field: String, message: String },
    #[error("{0}")]
    Conflict(String),
    #[error("{message}")]
    Throttled { message: String, seconds: u64 },
    /// An upstream did not do what an administrative request needed of it.
    #[error("{0}")]
    Upstream(String),
    /// The installation cannot start, for a reason that the person who runs it can mend.
    #[error("{0}")]
    Setup(String),
    #[error("Gatehouse cannot use its database; the server's log has the cause")]
    Database(#[source] Arc<sea_orm::DbErr>),
    #[error("Gatehouse failed unexpectedly; the server's log has the cause")]
    Internal(#[source] Arc<dyn std::error::Error + Send + Sync>),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Missing {
    /// What was looked for, such as a `Resource::KIND`.
    pub kind: Option<&'static str>,
    pub message: String,
}

impl From<&str> for Missing {
    fn from(message: &str) -> Self {
        Self { kind: None, message: message.into() }
    }
}

impl Error {
    pub fn invalid(field: impl Into<String>, message: impl ToString) -> Self {
        Self::Invalid { field: field.into(), message: message.to_string() }
    }

    pub fn internal(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Internal(cause.into().into())
    }

    pub(crate) fn not_found(kind: &'static str, name: impl std::fmt::Display) -> Self {
        Self::NotFound(Missing { kind: Some(kind), message: format!("there is no {kind} \"{name}\"") })
    }

    pub fn is_expired_token(&self) -> bool {
        matches!(self, Self::Unauthenticated(why) if why == crate::access::EXPIRED)
    }

    /// Puts the path of the enclosing object before the field at fault.
    pub fn within(self, parent: impl std::fmt::Display) -> Self {
        match self {
            Self::Invalid { field, message } if field.is_empty() => Self::invalid(parent.to_string(), message),
            Self::Invalid { field, message } => Self::invalid(format!("{parent}.{field}"), message),
            other => other,
        }
    }

    /// Lays the fault on `field`, where the caller knows the input by that name.
    pub(crate) fn renamed(self, field: &str) -> Self {
        match self {
            Self::Invalid { message, .. } => Self::invalid(field, message),
            other => other,
        }
    }

    /// For the person who runs the installation, and needs the cause that others are not shown.
    pub(crate) fn with_cause(&self, what: &str) -> Self {
        Self::Setup(format!("{what}: {}", std::error::Error::source(self).unwrap_or(self)))
    }

    /// Logs the cause that `Display` leaves out, if there is one.
    pub fn log_cause(&self) {
        if let Some(cause) = std::error::Error::source(self) {
            tracing::error!(%cause, "a request failed");
        }
    }
}

impl From<sea_orm::DbErr> for Error {
    fn from(cause: sea_orm::DbErr) -> Self {
        Self::Database(Arc::new(cause))
    }
}
