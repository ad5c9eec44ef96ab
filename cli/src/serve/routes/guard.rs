//! Who may use the server: a client with the token if there is one, and never a page from another origin.

use std::sync::Arc;

use anyhow::{Result, bail};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::Problem;
use crate::args::Listening;
use crate::serve::Server;
use crate::setup::read_text;

const POLICY: &str = "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

pub fn token(args: &Listening) -> Result<Option<String>> {
    let token = args.token_file.as_deref().map(read_text).transpose()?.or(std::env::var("LISEP_TOKEN").ok());
    match token.as_deref().map(str::trim) {
        Some(token) if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
            bail!("the token must be one word of ASCII letters, digits and marks")
        }
        token => Ok(token.map(str::to_owned)),
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|own| crate::http::is_loopback(own.host()))
}

/// For everything.
pub async fn same_origin(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let [host, origin, site, mode] =
        ["host", "origin", "sec-fetch-site", "sec-fetch-mode"].map(|name| text(request.headers(), name));
    let is_other_origin = origin.is_some_and(|origin| origin.split_once("://").map(|(_, authority)| authority) != host);
    let is_embedded_elsewhere = matches!(site, Some("cross-site" | "same-site")) && mode != Some("navigate");
    // Without a token, another site's name that is made to point at loopback would count as our own origin.
    let mut response = if server.token.is_none() && host.is_some_and(|host| !names_loopback(host)) {
        Problem::new(StatusCode::FORBIDDEN, "without a token, the server answers only to localhost").into_response()
    } else if is_other_origin || is_embedded_elsewhere {
        Problem::new(StatusCode::FORBIDDEN, "a page from another origin cannot use this server").into_response()
    } else {
        next.run(request).await
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// The console's own files and the health check need none.
pub fn needs_token(path: &str) -> bool {
    path.starts_with("/v1/") || path == "/metrics"
}

pub async fn authorised(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let given = text(request.headers(), "authorization").and_then(|value| value.split_once(' '));
    let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim());
    let is_open = !needs_token(request.uri().path());
    if is_open || server.token.as_ref().is_none_or(|token| token.as_bytes().ct_eq(given.as_bytes()).into()) {
        return next.run(request).await;
    }
    let problem = Problem::new(StatusCode::UNAUTHORIZED, "send the server's token as `Authorization: Bearer …`");
    ([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response()
}
