//! The sources of a `SELECT`, and their windows.

use std::sync::Arc;

use super::{OverPlan, Summary, TypeId};
use crate::expr::Expr;
use crate::time::Timetable;

#[derive(Default)]
pub struct QueryPlan {
    pub sources: Vec<Arc<SourcePlan>>,
    pub expires: i64,
    /// It reads subqueries, and takes what they release at its expiry first.
    pub expires_last: bool,
    pub over: Option<Arc<OverPlan>>,
}

/// Its expressions read the event's own slots.
pub struct SourcePlan {
    pub event_type: TypeId,
    pub filter: Option<Expr>,
    pub window: WindowKind,
    pub range: Option<Range>,
    pub per: Vec<Expr>,
    /// The statement names no `PER`, but gives the same rows with this one, by which its state is then held.
    pub has_implied_per: bool,
    /// Its fields that equalities tie to one of every other source.
    pub tied: Vec<Expr>,
    pub idle: Option<i64>,
    pub excluding_current: bool,
    /// It has `INCLUDING EMPTY`, and one row for each period.
    pub including_empty: bool,
    /// The argument of each `PREV`, and how far back it looks.
    pub previous: Vec<(Expr, usize)>,
    /// The row that an event becomes. With a summary, only version 1 of the stored format has such rows.
    pub fetch: Vec<Expr>,
    /// The `WHERE` of a statement with no window or an implied `PER`, if From tests it.
    pub condition: Option<Expr>,
    /// The same wherever it is tested, for the filter index, if the source has no `FILTER`.
    pub wish: Option<Expr>,
    pub summary: Option<Arc<Summary>>,
}

pub enum WindowKind {
    /// A partial batch is released at `closes`.
    Batch {
        size: u64,
        closes: i64,
    },
    LastCount(u64),
    LastTime(i64),
    Periodic(Timetable),
    Session(i64),
    /// With its key's slots.
    Table(Vec<usize>),
    /// An `UNNEST`, which no event comes to.
    Elements,
}

/// The range of `WHEN`.
pub struct Range {
    pub instants: std::ops::Range<i64>,
    pub using: Option<Expr>,
}

impl SourcePlan {
    pub fn is_table(&self) -> bool {
        matches!(self.window, WindowKind::Table(_))
    }

    pub fn is_stream(&self) -> bool {
        !matches!(self.window, WindowKind::Table(_) | WindowKind::Elements)
    }

    /// Each event is a frame of its own, and nothing is held.
    pub fn is_unwindowed(&self) -> bool {
        matches!(self.window, WindowKind::Batch { size: 1, .. })
            && self.per.is_empty()
            && self.range.is_none()
            && self.summary.is_none()
    }

    pub fn has_overlaps(&self) -> bool {
        matches!(&self.window, WindowKind::Periodic(timetable) if timetable.overlaps())
    }

    pub fn tumbles(&self) -> bool {
        matches!(&self.window, WindowKind::Periodic(timetable) if timetable.tumbles())
    }

    pub fn is_periodic(&self) -> bool {
        matches!(self.window, WindowKind::Periodic(_))
    }

    /// That of a window that [is periodic](Self::is_periodic).
    #[inline]
    pub fn timetable(&self) -> &Timetable {
        match &self.window {
            WindowKind::Periodic(timetable) => timetable,
            _ => unreachable!("a window is built for its own kind"),
        }
    }

    /// The events and the time that a window which [slides](Self::slides) goes by. The other is 0.
    #[inline]
    pub fn extent(&self) -> (u64, i64) {
        match self.window {
            WindowKind::LastCount(count) => (count, 0),
            WindowKind::LastTime(length) => (0, length),
            _ => unreachable!("a window is built for its own kind"),
        }
    }

    /// `WINDOW_START` and `WINDOW_END` can be read.
    pub fn has_bounds(&self) -> bool {
        matches!(self.window, WindowKind::Periodic(_) | WindowKind::Session(_))
    }

    /// It releases each event as it comes, and serves `PREV` and `EXCLUDING CURRENT`.
    pub fn slides(&self) -> bool {
        matches!(self.window, WindowKind::LastCount(_) | WindowKind::LastTime(_))
    }

    /// The order of arrival says what it holds, so a file that runs backward draws a warning.
    pub fn counts_events(&self) -> bool {
        matches!(self.window, WindowKind::LastCount(_))
    }

    /// Each event leaves at a time of its own, which a left join waits for before it says that there was no partner.
    pub fn ages_events(&self) -> bool {
        matches!(self.window, WindowKind::LastTime(_))
    }

    /// Its events need times, and late ones are skipped.
    pub fn uses_time(&self) -> bool {
        let is_timed_range = self.range.as_ref().is_some_and(|range| range.using.is_none());
        self.has_bounds() || self.ages_events() || self.idle.is_some() || is_timed_range
    }
}
