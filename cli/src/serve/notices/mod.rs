//! The latest troubles, for the console and for standard error.

mod groups;

use std::collections::VecDeque;
use std::sync::Arc;

pub use groups::Group;
use groups::{Example, Groups, Kind};
use lisep::{Notice, NoticeKind, Timestamp};
use parking_lot::Mutex;
use serde::Serialize;

use crate::run::Report;
use crate::stderr;

const KEPT: usize = 50;
const PRINTED_A_MINUTE: u64 = 20;
const LONGEST_MESSAGE: usize = 1000;
const LONGEST_EVENT: usize = 2000;

#[derive(Clone, Serialize)]
pub struct Noted {
    time: Timestamp,
    message: String,
}

#[derive(Default)]
struct State {
    latest: VecDeque<Noted>,
    groups: Groups,
    /// Rejections that the engine has not seen, and so does not count.
    unreadable: u64,
    minute: i64,
    in_this_minute: u64,
    /// While files are read, it knows where their records are.
    report: Option<Arc<Mutex<Report>>>,
}

#[derive(Clone, Default)]
pub struct Notices(Arc<Mutex<State>>);

fn cut(text: &str, longest: usize) -> String {
    text.char_indices().nth(longest).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

impl Notices {
    pub fn take(&self, notice: &Notice) {
        let report = self.0.lock().report.clone();
        if let Some(report) = report {
            return report.lock().notice(notice);
        }
        let kind = match notice.kind() {
            NoticeKind::Rejected | NoticeKind::Skewed => Kind::Rejected,
            NoticeKind::Late => Kind::Late,
            NoticeKind::Limit => Kind::Dropped,
            _ => Kind::Warning,
        };
        let (statement, gist) =
            (notice.statement().map(|own| &**own), (notice.event_type().unwrap_or_default(), notice.message()));
        self.note(
            kind,
            statement,
            gist,
            &notice.to_string(),
            notice.event().and_then(|own| serde_json::to_string(own).ok()),
        );
    }

    /// Counts a record or a whole message that never got to the engine. The reason follows `what`.
    pub fn reject(&self, what: &str, reason: &str, text: Option<String>) {
        self.0.lock().unreadable += 1;
        let subject = what.split(['`', ':']).next().unwrap_or_default();
        self.note(Kind::Rejected, None, (subject, reason), &format!("{what}: {reason}"), text);
    }

    /// Counts those that are too many to describe.
    pub fn count_unreadable(&self, more: u64) {
        self.0.lock().unreadable += more;
    }

    pub fn unreadable(&self) -> u64 {
        self.0.lock().unreadable
    }

    pub fn divert_to(&self, report: Option<Arc<Mutex<Report>>>) {
        self.0.lock().report = report;
    }

    /// For what a client that polls would bring about again and again.
    pub fn add_unless_recent(&self, message: String) {
        if self.0.lock().latest.iter().all(|own| own.message != message) {
            self.add(message);
        }
    }

    pub fn add(&self, message: String) {
        self.note(Kind::Warning, None, ("", &message), &message, None);
    }

    /// For what a start must tell however many there are, with a text that would otherwise be lost.
    pub fn add_with_text(&self, statement: &str, message: &str, text: Option<&str>) {
        let example = Example {
            time: Timestamp::now(),
            message: message.to_owned(),
            event: text.map(|own| cut(own, LONGEST_EVENT)),
        };
        self.0.lock().groups.add(Kind::Warning, Some(statement), ("", message), example);
        stderr::warning(message);
        text.into_iter().for_each(stderr::lines);
    }

    fn note(&self, kind: Kind, statement: Option<&str>, gist: (&str, &str), message: &str, event: Option<String>) {
        let (message, event) = (cut(message, LONGEST_MESSAGE), event.map(|own| cut(&own, LONGEST_EVENT)));
        let (mut state, time) = (self.0.lock(), Timestamp::now());
        let example = Example { time, message: message.clone(), event };
        state.groups.add(kind, statement, (gist.0, &cut(gist.1, LONGEST_MESSAGE)), example);
        let minute = time.as_micros() / 60_000_000;
        state.in_this_minute =
            if std::mem::replace(&mut state.minute, minute) == minute { state.in_this_minute + 1 } else { 1 };
        let number = state.in_this_minute;
        state.latest.truncate(KEPT - 1);
        state.latest.push_front(Noted { time, message: message.clone() });
        drop(state);
        match number {
            ..PRINTED_A_MINUTE => stderr::warning(&message),
            PRINTED_A_MINUTE => {
                stderr::warning(&format!("{message}; more in this minute are only counted, and shown in the console"))
            }
            _ => {}
        }
    }

    pub fn groups(&self) -> Vec<Group> {
        self.0.lock().groups.all()
    }

    /// Newest first.
    pub fn latest(&self) -> Vec<Noted> {
        self.0.lock().latest.iter().cloned().collect()
    }
}
