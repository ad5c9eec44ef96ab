//! Periods beside a twin that walks the calendar day by day, through clock changes and leap days.

use jiff::civil::{Date, Weekday, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, ToSpan};
use lisep::Stage;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value as Json, json};

use crate::alarms::timed_rows;
use crate::{seeded, threadless};

const HOUR: i64 = 3_600_000;

type StartsOn = fn(Date) -> bool;

const PERIODS: [(&str, StartsOn); 7] = [
    ("1 d", |_| true),
    ("2 d", |day| (day - date(1970, 1, 1)).get_days() % 2 == 0),
    ("1 week", |day| day.weekday() == Weekday::Monday),
    ("2 weeks", |day| (day - date(1969, 12, 29)).get_days() % 14 == 0),
    ("1 month", |day| day.day() == 1),
    ("3 months", |day| day.day() == 1 && day.month() % 3 == 1),
    ("1 year", |day| day.day_of_year() == 1),
];

/// Each with a date shortly before something odd: a clock change at midnight, one of half an hour, a day left out.
const PLACES: [(&str, Date); 7] = [
    ("UTC", date(2024, 2, 26)),
    ("Europe/Rome", date(2024, 3, 28)),
    ("Europe/Rome", date(2024, 10, 24)),
    ("America/Sao_Paulo", date(2018, 2, 15)),
    ("Australia/Lord_Howe", date(2023, 9, 28)),
    ("Pacific/Apia", date(2011, 12, 27)),
    ("America/St_Johns", date(1969, 12, 28)),
];

#[derive(Debug, Clone, Copy)]
struct Event {
    k: i64,
    v: Option<i64>,
    ts: i64,
}

#[derive(Debug, Clone)]
struct Case {
    period: usize,
    place: (&'static str, Date),
    offset: i64,
    /// Each event's key, its value, and the half hours since the last.
    drawn: Vec<(i64, Option<i64>, i64)>,
}

impl Case {
    fn instant(&self, day: Date, later: i64) -> i64 {
        let local = day.at(0, 0, 0, 0) + SignedDuration::from_millis(later);
        TimeZone::get(self.place.0).unwrap().to_timestamp(local).unwrap().as_millisecond()
    }

    fn events(&self) -> Vec<Event> {
        let stretch = [1, 1, 4, 4, 24, 48, 240][self.period];
        let event = |ts: &mut i64, &(k, v, gap): &(i64, Option<i64>, i64)| {
            *ts += gap * HOUR / 2 * if gap > 8 { stretch } else { 1 };
            Some(Event { k, v, ts: *ts })
        };
        self.drawn.iter().scan(self.instant(self.place.1, 0), event).collect()
    }

    /// From before the first event until two after the last.
    fn boundaries(&self) -> Vec<i64> {
        let last = self.events().last().map_or(0, |last| last.ts);
        let days = (self.place.1 - 400.days()).series(1.day()).filter(|day| PERIODS[self.period].1(*day));
        let mut beyond = 0;
        let starts = days.map(|day| self.instant(day, self.offset));
        let mut all: Vec<_> = starts.take_while(|start| (beyond += i32::from(*start > last), beyond <= 3).1).collect();
        all.dedup();
        all
    }

    fn rows(&self, select: &str, window: &str, way: usize) -> Vec<Json> {
        let events: Vec<_> = self.events().iter().map(|own| json!({"k": own.k, "v": own.v, "ts": own.ts})).collect();
        let window =
            window.replace("PERIOD", PERIODS[self.period].0).replace("OFFSET", &format!("OFFSET {} ms", self.offset));
        let script = format!("SELECT EPOCH_MS(WINDOW_START()), EPOCH_MS(WINDOW_END()), {select} FROM A {window}");
        let config = threadless().zone(self.place.0).threads(Stage::From, [0, 3, 0][way]);
        timed_rows(&config, &script, &events, None, [0, 5, 1][way])
    }
}

fn cases() -> impl Strategy<Value = Case> {
    let gaps = prop_oneof![2 => Just(0), 4 => 1..8_i64, 2 => 9..60_i64, 1 => 100..200_i64];
    let drawn = prop::collection::vec((0..3_i64, prop::option::weighted(0.85, 0..9_i64), gaps), 1..25);
    let offsets = select(&[0, 0, HOUR / 2, 5 * HOUR / 2, 6 * HOUR, 47 * HOUR / 2, 30 * HOUR][..]);
    (0..PERIODS.len(), select(&PLACES[..]), offsets, drawn).prop_map(|(period, place, offset, drawn)| Case {
        period,
        place,
        offset,
        drawn,
    })
}

/// `values` are those of the period, each with its time.
fn mean_over_time(values: &[(i64, i64)], end: i64) -> Option<f64> {
    let ends = values.iter().skip(1).map(|(time, _)| *time).chain([end]);
    let sum: i64 = values.iter().zip(ends).map(|((time, value), end)| value * (end - time)).sum();
    Some(if end == values.first()?.0 { values.last()?.1 as f64 } else { sum as f64 / (end - values[0].0) as f64 })
}

fn expected(case: &Case, including_empty: bool) -> Vec<Json> {
    let (events, mut rows, mut carried) = (case.events(), Vec::new(), [None; 3]);
    let newest = events[events.len() - 1].ts;
    for bounds in case.boundaries().windows(2).filter(|bounds| bounds[0] <= newest) {
        let (start, end) = (bounds[0], bounds[1]);
        let so_far: Vec<_> = events.iter().filter(|own| own.ts < end && (including_empty || own.ts >= start)).collect();
        let before = std::mem::take(&mut carried);
        for (_, first) in
            so_far.iter().enumerate().filter(|(at, own)| so_far[..*at].iter().all(|other| other.k != own.k))
        {
            let own: Vec<_> = so_far.iter().filter(|own| own.k == first.k && own.ts >= start).collect();
            let values = own.iter().filter_map(|own| Some((own.ts, own.v?)));
            let values: Vec<_> =
                before[first.k as usize].map(|value| (start, value)).into_iter().chain(values).collect();
            carried[first.k as usize] = values.last().map(|(_, value)| *value);
            if end <= newest || !own.is_empty() {
                rows.push(json!([
                    end.min(newest),
                    start,
                    end,
                    first.k,
                    own.len(),
                    mean_over_time(&values, end.min(newest))
                ]));
            }
        }
    }
    rows
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn periods_and_their_means_over_time(case in cases(), form in 0..4_usize, way in 0..3_usize) {
        let window = ["TUMBLE PERIOD OFFSET PER k INCLUDING EMPTY", "TUMBLE PERIOD OFFSET PER k", "TUMBLE PERIOD OFFSET GROUP BY k", "TUMBLE PERIOD OFFSET PER 0 * k GROUP BY k"][form];
        prop_assert_eq!(case.rows("k, COUNT(*), TIME_WEIGHTED_AVG(v)", window, way), expected(&case, form == 0));
    }

    #[test]
    fn plain_and_hopping_periods(case in cases(), hops in 1..3_usize, is_summed in any::<bool>(), way in 0..3_usize) {
        // A day that a zone leaves out is still counted among a window's.
        prop_assume!(hops == 1 || case.place.0 != "Pacific/Apia");
        let (count, unit) = PERIODS[case.period].0.split_once(' ').unwrap();
        let window = format!("HOP {} {unit} EVERY PERIOD OFFSET", count.parse::<usize>().unwrap() * hops);
        let (events, boundaries) = (case.events(), [&[case.boundaries()[0] - 1][..], &case.boundaries()].concat());
        let of_window = |bounds: &[i64]| {
            let (start, end) = (bounds[0], bounds[hops]);
            let times = events.iter().filter(|own| (start..end).contains(&own.ts)).map(|own| own.ts);
            let values: Vec<_> = if is_summed { times.reduce(|a, b| a + b).into_iter().collect() } else { times.collect() };
            values.into_iter().map(move |value| json!([start, end, value]))
        };
        let rows = case.rows(if is_summed { "SUM(EPOCH_MS(ts))" } else { "EPOCH_MS(ts)" }, &window, way);
        let rows: Vec<_> = rows.iter().map(|row| json!(row.as_array().unwrap()[1..])).collect();
        let expected: Vec<_> = boundaries.windows(hops + 1).flat_map(of_window).collect();
        // No boundary is known before the year that the twin starts in.
        let known = |rows: Vec<Json>| Vec::from_iter(rows.into_iter().filter(|row| row[0].as_i64() >= Some(boundaries[1])));
        prop_assert_eq!(known(rows), known(expected));
    }
}
