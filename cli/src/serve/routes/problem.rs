//! An error as a status and a JSON body.

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::QueryRejection;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use lisep::{Diagnostic, Error};
use serde_json::{Value, json};

use super::App;

pub type Reply<T> = Result<T, Problem>;

pub struct Problem {
    status: StatusCode,
    body: Value,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, body: json!({"error": message.into()}) }
    }
}

/// `start` and `end` count bytes of UTF-8.
pub fn describe(diagnostic: &Diagnostic, key: &str) -> Value {
    let ((line, column), span) = (diagnostic.position(), diagnostic.span());
    json!({key: diagnostic.message(), "help": diagnostic.help(), "line": line, "column": column, "start": span.start, "end": span.end})
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Statement(mistake) => {
                return Self { status: StatusCode::BAD_REQUEST, body: describe(mistake, "error") };
            }
            Error::Gone(oldest) => {
                return Self { status: StatusCode::GONE, body: json!({"error": error.to_string(), "oldest": oldest}) };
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
        let mut response = (self.status, Json(&self.body)).into_response();
        if self.status == StatusCode::INTERNAL_SERVER_ERROR {
            response.extensions_mut().insert(Failure(self.body["error"].as_str().unwrap_or_default().to_owned()));
        }
        if matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
        }
        response
    }
}

/// Marks an answer whose cause lies with the server.
#[derive(Clone)]
struct Failure(String);

/// Whoever runs the server must hear of those too, not the client alone.
pub async fn note_failure(State(server): App, response: Response) -> Response {
    if let Some(Failure(message)) = response.extensions().get() {
        server.notices.add(format!("a request failed: {message}"));
    }
    response
}
