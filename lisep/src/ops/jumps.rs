//! Rows that time alone brings, when the clock jumps so far that they would be a flood.

use crate::data::{Outbox, Step};
use crate::model::{Notice, NoticeKind, StatementId};
use crate::time::DAY;
use crate::value::Value;

/// For one key. A limit on all together would depend on how the keys are split.
const MOST_ROWS: i64 = 100_000;
const MOST_ROWS_OVER_YEARS: i64 = 1000;

/// Whether a row every so often, from now until that time, would be too many. If so it reports that `what` are left out.
pub fn is_cut_off(every: i64, until: i64, what: &str, statement: &StatementId, out: &mut Outbox) -> bool {
    let span = until.saturating_sub(out.now);
    let limit = if span > 366 * DAY { MOST_ROWS_OVER_YEARS } else { MOST_ROWS };
    if span / every <= limit {
        return false;
    }
    // It has the step of the item, and not of the deadline, so that those of all keys are told as one.
    let step = Step::before(out.step.item);
    let is_told = |(own, notice): &(Step, Notice)| *own == step && notice.statement() == Some(statement);
    if !out.batch.notices.iter().rev().take(8).any(is_told) {
        let message = format!(
            "the clock jumped to {}, so {what} on the way were cut off, all but the last: a jump gives a key {MOST_ROWS} at \
             most, or {MOST_ROWS_OVER_YEARS} if it is over a year; `max_ahead` and `max_skew` keep a wrong time out",
            Value::instant(out.clock_goes_to)
        );
        out.batch.notices.push((step, Notice::new(NoticeKind::Limit, message).about(statement)));
    }
    true
}
