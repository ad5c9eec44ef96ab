//! Planning `TUMBLE` and `HOP`: their calendar, and their empty periods.

use epl::Diagnostic;
use epl::ast::{self, CalendarUnit, Period};

use super::draft::{Draft, positive};
use super::{Planned, refuse};
use crate::expr::Expr;
use crate::plan::{OutputPlan, SourcePlan};
use crate::time::{DAY, Length, Timetable};

/// Each event is in this many windows at most.
const MOST_HOPS: i64 = 100_000;

fn length_of(period: Period) -> Length {
    match period {
        Period::Fixed(duration) => Length::Micros(duration.micros),
        Period::Calendar(weeks, CalendarUnit::Week, _) => Length::Weeks(weeks),
        Period::Calendar(months, CalendarUnit::Month, _) => Length::Months(months),
        Period::Calendar(years, CalendarUnit::Year, _) => Length::Months(12 * years),
    }
}

pub fn timetable(draft: &mut Draft, window: &ast::Window, length: Period, every: Period) -> Planned<Timetable> {
    for period in [length, every] {
        if let Period::Fixed(duration) = &period {
            positive(duration)?;
        }
    }
    let (calendar, offset) = (draft.catalog.calendar.clone(), window.offset.map_or(Length::Micros(0), length_of));
    let own = Timetable { calendar, length: length_of(length), every: length_of(every), offset };
    let [lasts_months, hops_months, is_moved_by_months] =
        [own.length, own.every, offset].map(|own| matches!(own, Length::Months(_)));
    if lasts_months != hops_months || (is_moved_by_months && !hops_months) {
        return Err(Diagnostic::error(
            window.span,
            "months and years have no one length, so they do not mix with other units here",
        )
        .help("write the length and EVERY both in months, or count days"));
    } else if own.length.roughly() / own.every.roughly() > MOST_HOPS {
        let message = format!("each event would be in more windows than the limit of {MOST_HOPS}");
        return Err(Diagnostic::error(window.span, message).help("LAST gives a row per event"));
    } else if window.including_empty && !own.tumbles() {
        return refuse(window.span, "INCLUDING EMPTY is for TUMBLE");
    }
    let is_in_utc = own.calendar == Default::default();
    draft.warnings.extend(match (own.every, window.offset) {
        (Length::Micros(micros), None) if micros == 7 * DAY => Some(
            Diagnostic::warning(every.span(), "these periods count from 1 January 1970, and so start on Thursdays")
                .help("write `1 week` for weeks from Monday"),
        ),
        (every, Some(offset)) if !every.is_local() && every.roughly() > DAY / 24 && !is_in_utc => Some(
            Diagnostic::warning(
                offset.span(),
                "periods that are not whole days count from midnight in UTC, whatever the zone",
            )
            .help("for shifts by the wall clock, write `TUMBLE 1 d OFFSET 6 h`, and GROUP BY a CASE on HOUR(ts)"),
        ),
        _ => None,
    });
    Ok(own)
}

/// Settles whether the source gives a row for an empty period, and warns where that is not what the statement expects.
pub fn settle_empty_periods(
    draft: &mut Draft,
    select: &ast::Select,
    sources: &mut [SourcePlan],
    output: &OutputPlan,
) -> Planned<()> {
    let mut windows = select.sources.iter().filter_map(|source| source.window.as_ref());
    let asked = windows.find(|window| window.including_empty).map(|window| window.span);
    let [source] = sources else {
        return asked.map_or(Ok(()), |span| {
            Err(Diagnostic::error(span, "INCLUDING EMPTY takes one source").help(
                "put the join in a subquery, and the window after it: `FROM (SELECT …) TUMBLE 1 h INCLUDING EMPTY`",
            ))
        });
    };
    let has_groups = !select.group_by.is_empty();
    source.including_empty = asked.is_some() && output.grouping.is_some() && !has_groups;
    let by_key = "write `PER key INCLUDING EMPTY` after TUMBLE's duration, and no GROUP BY";
    if let Some(span) = asked.filter(|_| !source.including_empty) {
        let (lacking, help) = match has_groups {
            true => ("groups", by_key),
            false => ("events", "select an aggregate, such as COUNT(*)"),
        };
        let message = format!("an empty period has no {lacking}, so INCLUDING EMPTY adds no row here");
        draft.warnings.push(Diagnostic::warning(span, message).help(help));
    } else if let Some(having) =
        select.having.as_ref().filter(|_| asked.is_none() && !source.excluding_current && asks_for_no_events(output))
    {
        let help = match source.tumbles() {
            true if has_groups => by_key,
            true => "write INCLUDING EMPTY after the window",
            false => {
                "write an alarm, `Silent = Type LAST 5 min HAVING COUNT(*) = 0 PER key`; or TUMBLE with INCLUDING EMPTY"
            }
        };
        let message = "only an empty window could meet this, and an empty window gives no row";
        draft.warnings.push(Diagnostic::warning(having.span, message).help(help));
    }
    Ok(())
}

/// Whether its `HAVING` fails as soon as there is one event.
fn asks_for_no_events(output: &OutputPlan) -> bool {
    let aggregates = output.grouping.as_ref().map_or(&[][..], |grouping| &grouping.aggregates);
    output.having.iter().flat_map(Expr::conjuncts).any(|test| test.test_of_emptiness(aggregates) == Some(true))
}
