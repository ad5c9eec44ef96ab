//! What the headers and parameters say of a body of events.

use std::io::Read;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, header};
use lisep_io::{InputFormat, MessageFormat, Options};
use tokio::sync::OwnedSemaphorePermit;

use super::Problem;
use super::problem::Reply;

use crate::serve::Server;

/// Memory is claimed for this much at a time.
const PIECE: u32 = 1 << 16;

pub struct Content {
    options: Options,
    /// Only `Content-Type` has named the format.
    is_by_header: bool,
    is_gzipped: bool,
}

impl Content {
    pub fn of(headers: &HeaderMap, mut options: Options) -> Reply<Self> {
        let [content_type, coding] = [header::CONTENT_TYPE, header::CONTENT_ENCODING].map(|name| {
            headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase()
        });
        if coding.contains(',') || ["br", "compress", "deflate", "zstd"].contains(&&*coding) {
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the only Content-Encoding is gzip"));
        }
        let mut parts = content_type.split(';').map(str::trim);
        let named = match parts.next().unwrap_or_default() {
            "text/csv" | "application/csv" | "text/tab-separated-values" => Some(InputFormat::Csv),
            "application/xml" | "text/xml" => Some(InputFormat::Xml),
            _ => None,
        };
        let is_by_header = options.input_format.is_none() && options.pattern.is_none() && named.is_some();
        options.input_format = if is_by_header { named } else { options.input_format };
        // JSON has no such parameter.
        if options.pattern.is_some() || options.input_format.is_some_and(|format| format != InputFormat::Json) {
            options.encoding =
                parts.find_map(|part| part.strip_prefix("charset=")).map(|name| name.trim_matches('"').to_owned());
        }
        Ok(Self { options, is_by_header, is_gzipped: coding == "gzip" || coding == "x-gzip" })
    }

    pub fn is_json(&self, body: &[u8]) -> bool {
        let mut marks = body.iter().filter(|byte| !byte.is_ascii_whitespace());
        let looks_so = matches!((marks.next(), marks.next()), (Some(b'{'), _) | (Some(b'['), Some(b'{' | b']')));
        self.options.input_format.is_none_or(|own| own == InputFormat::Json) || (self.is_by_header && looks_so)
    }

    /// JSON is read as that under any `Content-Type`, which clients have never had to get right.
    pub fn format(&self, body: &[u8]) -> Reply<MessageFormat> {
        let mut options = self.options.clone();
        if self.is_by_header && self.is_json(body) {
            (options.input_format, options.encoding) = (None, None);
        }
        MessageFormat::new(&options).map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error.to_string()))
    }

    /// What to say of this body if none of it is accepted.
    pub fn advice(&self, body: &[u8]) -> Option<&'static str> {
        let is_json = self.options.pattern.is_none() && self.options.input_format.is_none();
        match body.trim_ascii().first()? {
            b'{' | b'[' => None,
            _ if is_json => Some(
                "a body is JSON, unless Content-Type (text/csv, text/xml), `input_format` or `pattern` says otherwise",
            ),
            _ => (!body.trim_ascii().contains(&b'\n'))
                .then_some("the body is one line; curl's -d drops line breaks, and --data-binary keeps them"),
        }
    }

    /// The body as it was written, and its share of the memory that all bodies may take.
    pub fn unpack(&self, server: &Server, body: Vec<u8>) -> Reply<(Vec<u8>, Vec<OwnedSemaphorePermit>)> {
        let (mut bytes, mut shares, limit) = (Vec::new(), Vec::new(), server.limits.max_body);
        // A proxy may have unpacked it, and left the header.
        if !body.starts_with(&[0x1f, 0x8b]) {
            return Ok((body, shares));
        } else if !self.is_gzipped {
            return Err(Problem::new(
                StatusCode::BAD_REQUEST,
                "the body is gzipped, so send `Content-Encoding: gzip` with it",
            ));
        }
        let mut unpacker = flate2::read::MultiGzDecoder::new(&body[..]);
        while bytes.len() <= limit {
            shares.push(Arc::clone(&server.body_bytes).try_acquire_many_owned(PIECE).map_err(|_| lisep::Error::Full)?);
            let damaged = |error| Problem::new(StatusCode::BAD_REQUEST, format!("the body's gzip is damaged: {error}"));
            if unpacker.by_ref().take(PIECE.into()).read_to_end(&mut bytes).map_err(damaged)? == 0 {
                return Ok((bytes, shares));
            }
        }
        Err(Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a body may have {limit} bytes once it is unpacked (`max_body`)"),
        ))
    }
}
