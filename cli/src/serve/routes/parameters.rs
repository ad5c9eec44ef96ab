//! A request's parameters, and the warnings that go back with an answer.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{MatchedPath, Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::middleware::Next;
use axum::response::Response;
use serde::{Deserialize, Deserializer};

use crate::serve::Server;

const LONGEST_WARNING: usize = 1000;

/// By method and path, the parameters of each route.
pub type Known = HashMap<(Method, String), Vec<String>>;

/// The warning of a request's unknown parameters, for answers that have a place for one in their body.
#[derive(Clone)]
pub struct Ignored(pub Option<String>);

pub fn warning_headers(warnings: impl IntoIterator<Item = impl AsRef<str>>) -> HeaderMap {
    let plain = |own: char| match own {
        '"' | '\\' => '\'',
        ' '..='~' => own,
        _ => '?',
    };
    let quoted =
        |text: &str| format!("299 lisep \"{}\"", String::from_iter(text.chars().map(plain).take(LONGEST_WARNING)));
    let values = warnings.into_iter().filter_map(|own| HeaderValue::from_str(&quoted(own.as_ref())).ok());
    values.map(|value| (header::WARNING, value)).collect()
}

pub async fn warn_of_unknown(
    State(server): State<Arc<Server>>,
    Extension(known): Extension<Arc<Known>>,
    path: MatchedPath,
    mut request: Request,
    next: Next,
) -> Response {
    let given = Query::<Vec<(String, String)>>::try_from_uri(request.uri()).map(|own| own.0).unwrap_or_default();
    let route = (!given.is_empty()).then(|| known.get_key_value(&(request.method().clone(), path.as_str().to_owned())));
    let warning = route.flatten().and_then(|((method, path), known)| {
        let unknown = given.iter().map(|(name, _)| name).filter(|name| !known.contains(name));
        let names = Vec::from_iter(unknown.take(5).map(|name| format!("`{name:.50}`"))).join(", ");
        let instead = if known.is_empty() { "it has none".to_owned() } else { format!("it has {}", known.join(", ")) };
        (!names.is_empty()).then(|| format!("{method} {path} has no use for the unknown parameter {names}; {instead}"))
    });
    request.extensions_mut().insert(Ignored(warning.clone()));
    let mut response = next.run(request).await;
    if let Some(warning) = warning.filter(|_| response.status().is_success()) {
        warning_headers([&warning])
            .values()
            .for_each(|own| _ = response.headers_mut().append(header::WARNING, own.clone()));
        server.notices.add_unless_recent(warning);
    }
    response
}

/// As people write one, and with no value at all it is true.
pub fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    match &*String::deserialize(deserializer)?.to_ascii_lowercase() {
        "" | "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => Err(serde::de::Error::custom("expected true or false")),
    }
}
