//! The latest troubles, for the console and for standard error.

use std::collections::VecDeque;
use std::sync::Arc;

use lisep::{Notice, Timestamp};
use parking_lot::Mutex;
use serde::Serialize;

use crate::run::Report;
use crate::stderr;

const KEPT: usize = 50;
const PRINTED_A_MINUTE: u64 = 20;

#[derive(Clone, Serialize)]
pub struct Noted {
    time: Timestamp,
    message: String,
}

#[derive(Default)]
struct State {
    latest: VecDeque<Noted>,
    minute: i64,
    in_this_minute: u64,
    /// While files are read, it knows where their records are.
    report: Option<Arc<Mutex<Report>>>,
}

#[derive(Clone, Default)]
pub struct Notices(Arc<Mutex<State>>);

impl Notices {
    pub fn take(&self, notice: &Notice) {
        let report = self.0.lock().report.clone();
        match report {
            Some(report) => report.lock().notice(notice),
            None => self.add(notice.to_string()),
        }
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
        let (mut state, time) = (self.0.lock(), Timestamp::now());
        let (minute, message) = (time.as_micros() / 60_000_000, message.chars().take(1000).collect::<String>());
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

    /// Newest first.
    pub fn latest(&self) -> Vec<Noted> {
        self.0.lock().latest.iter().cloned().collect()
    }
}
