//! An error as a status and a JSON body.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use lisep::{Diagnostic, Error};
use schemars::JsonSchema;
use serde::Serialize;

use crate::serve::Server;

pub type Reply<T> = Result<T, Problem>;

#[derive(Serialize, JsonSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    error: String,
    #[serde(flatten)]
    place: Option<Place>,
    /// The oldest row that is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    oldest: Option<u64>,
}

/// In a statement. Line and column count from 1, and start and end are bytes of UTF-8.
#[derive(Serialize, JsonSchema)]
pub struct Place {
    help: Option<String>,
    line: usize,
    column: usize,
    start: usize,
    end: usize,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, error: message.into(), place: None, oldest: None }
    }
}

impl Place {
    /// For what is about a whole statement.
    pub const START: Self = Self { help: None, line: 1, column: 1, start: 0, end: 0 };

    pub fn of(diagnostic: &Diagnostic) -> Self {
        let ((line, column), span) = (diagnostic.position(), diagnostic.span());
        Self { help: diagnostic.help().map(str::to_owned), line, column, start: span.start, end: span.end }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Statement(mistake) => {
                return Self {
                    place: Some(Place::of(mistake)),
                    ..Self::new(StatusCode::BAD_REQUEST, mistake.message())
                };
            }
            Error::Gone(oldest) => {
                return Self { oldest: Some(*oldest), ..Self::new(StatusCode::GONE, error.to_string()) };
            }
            Error::Rejected(_) | Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::UnknownStatement(_) => StatusCode::NOT_FOUND,
            Error::Full => StatusCode::TOO_MANY_REQUESTS,
            Error::Closed | Error::Storage(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(StatusCode::BAD_REQUEST, rejection.body_text())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        response.extensions_mut().insert(Failure(self.error));
        if matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
        }
        response
    }
}

/// Marks an answer that is a [`Problem`].
#[derive(Clone)]
struct Failure(String);

/// Whoever runs the server must hear too, if the cause lies with it or if events have been turned away.
pub async fn note_failure(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let (method, path) = (request.method(), request.uri().path());
    let brings_events = (method == Method::POST && path == "/v1/events")
        || (method == Method::PUT && path.starts_with("/v1/tables/") && path.matches('/').count() == 4);
    let response = next.run(request).await;
    match (response.extensions().get(), response.status()) {
        (Some(Failure(message)), StatusCode::INTERNAL_SERVER_ERROR) => {
            server.notices.add(format!("a request failed: {message}"))
        }
        (Some(Failure(message)), StatusCode::TOO_MANY_REQUESTS) if brings_events => {
            server.notices.add(format!("a request with events was told to try again: {message}"));
        }
        (Some(Failure(message)), status) if brings_events && status.is_client_error() => {
            server.notices.reject("a request with events was rejected whole", message, None);
        }
        _ => {}
    }
    response
}
