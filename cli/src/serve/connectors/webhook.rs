//! A POST per row.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::de::IgnoredAny;
use ureq::http::{HeaderMap, Uri, header};

use crate::serve::settings::Webhook;
use crate::serve::sink::{Definition, Destination, Failure, Row};
use crate::{http, tls};

/// An alert should not wait for days because of one odd header.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// Errors of the client by their number, which say nothing against the row: no login, too slow, too early, too many.
const NOT_OF_THE_ROW: [u16; 5] = [401, 407, 408, 425, 429];

pub struct Poster {
    agent: ureq::Agent,
    url: Uri,
    headers: HeaderMap,
    body: Option<String>,
}

pub fn sink(settings: Webhook) -> Result<(Definition, Poster)> {
    let Webhook { url, statement, name, body, start, on_refusal, headers, tls } = settings;
    let url: Uri = url.parse().context("`url`")?;
    let headers = headers.iter().map(|(name, value)| Ok((name.parse()?, value.parse()?)));
    let headers: HeaderMap = headers.collect::<Result<_>>().context("`headers`")?;
    let name = name.unwrap_or_else(|| format!("webhook:{statement}"));
    let definition = Definition { name, statement, start, on_refusal, columns: Vec::from_iter(body.clone()) };
    Ok((definition, Poster { agent: http::agent(&url, &tls)?, url, headers, body }))
}

fn retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    let until = || Some(httpdate::parse_http_date(text).ok()?.duration_since(now).unwrap_or_default());
    let seconds = text.parse::<f64>().ok().and_then(|own| Duration::try_from_secs_f64(own).ok());
    seconds.or_else(until).map(|wait| wait.min(LONGEST_WAIT))
}

impl Poster {
    fn post(&self, row: &Row) -> Result<(), Failure> {
        let body = row.body(self.body.as_deref())?;
        let mut request =
            self.headers.iter().fold(self.agent.post(&self.url), |request, (name, value)| request.header(name, value));
        if !self.headers.contains_key(header::CONTENT_TYPE) {
            let is_json = serde_json::from_str::<IgnoredAny>(&body).is_ok();
            request = request.content_type(if is_json { "application/json" } else { "text/plain; charset=utf-8" });
        }
        let mut response = request.send(body).map_err(|error| Failure::Unavailable(tls::explain(error), None))?;
        let (status, answer) = (response.status(), format!("it answered {}", http::quote(&mut response)));
        let asked = response.headers().get(header::RETRY_AFTER).and_then(|own| own.to_str().ok());
        match asked.and_then(|text| retry_after(text, SystemTime::now())) {
            _ if status.is_success() => Ok(()),
            None if status.is_client_error() && !NOT_OF_THE_ROW.contains(&status.as_u16()) => {
                Err(Failure::Refused(answer))
            }
            wait => Err(Failure::Unavailable(answer, wait)),
        }
    }
}

impl Destination for Poster {
    fn rows_at_a_time(&self) -> usize {
        1
    }

    fn deliver(&mut self, rows: &[Row]) -> Vec<Result<(), Failure>> {
        rows.iter().map(|row| self.post(row)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_an_hour() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
        let texts = ["7", "Thu, 01 Jan 1970 00:03:00 GMT", "Thu, 01 Jan 1970 00:00:10 GMT", "86400", "-1", "soon"];
        let waits = texts.map(|text| retry_after(text, now).map(|wait| wait.as_secs()));
        assert_eq!(waits, [Some(7), Some(120), Some(0), Some(3600), None, None]);
    }
}
