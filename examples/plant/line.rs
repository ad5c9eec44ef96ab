//! A seeded simulator of the refrigerator line, with noisy readers and planted faults.

use std::collections::BTreeSet;

use lisep::{Record, Value};

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
/// 2025-08-04 06:00 UTC, in milliseconds.
const START: i64 = 1_754_287_200_000;
const REFRIGERATORS: u64 = 60;
/// Far enough apart that the compressor station has one refrigerator at a time.
const TAKT: i64 = 30 * MINUTE;
const WORKERS: [&str; 3] = ["W1", "W2", "W3"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    WrongCompressor,
    SlowFoaming,
    WrongRoute,
    WrongShipment,
    PoorQuality,
}

pub struct Line {
    /// Each with its time and type, in time order.
    pub events: Vec<(i64, &'static str, Record)>,
    /// Each with the refrigerator or the worker.
    pub faults: BTreeSet<(Fault, String)>,
    state: u64,
    missed_percent: u64,
}

impl Line {
    pub fn simulate(seed: u64, missed_percent: u64) -> Self {
        let mut line = Self { events: Vec::new(), faults: BTreeSet::new(), state: seed, missed_percent };
        let careless = WORKERS[line.below(3) as usize];
        line.faults.insert((Fault::PoorQuality, careless.to_owned()));
        (0..REFRIGERATORS).for_each(|number| line.build(number, careless));
        line.events.sort_by_key(|(time, ..)| *time);
        line
    }

    /// A linear congruential generator's high bits.
    fn below(&mut self, bound: u64) -> u64 {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) % bound
    }

    fn emit<const N: usize>(&mut self, time: i64, event_type: &'static str, fields: [(&str, Value); N]) {
        let at = ("at", lisep::Timestamp::from_millis(time).into());
        self.events.push((time, event_type, fields.into_iter().chain([at]).collect()));
    }

    /// One passage of a tag: a few reads in the reader's own spelling, or none, and perhaps a stray one elsewhere.
    fn pass(&mut self, time: i64, tag: &str, reader: &str) {
        let is_missed = self.below(100) < self.missed_percent;
        for repeat in 0..1 + self.below(3) as i64 {
            let (tag, reader) = if self.below(4) == 0 {
                (format!(" {} ", tag.to_lowercase()), reader.to_uppercase())
            } else {
                (tag.to_owned(), reader.to_owned())
            };
            let signal = -40 - self.below(20) as i64;
            if !is_missed {
                self.emit(
                    time + repeat * SECOND,
                    "Read",
                    [("tag", tag.into()), ("reader", reader.into()), ("signal", signal.into())],
                );
            }
        }
        if self.below(10) == 0 {
            let elsewhere = format!("r{}", 1 + self.below(8));
            self.emit(time, "Read", [("tag", tag.into()), ("reader", elsewhere.into()), ("signal", (-80).into())]);
        }
    }

    fn part(&mut self, time: i64, tag: &str, model: &str, compressor_type: &str) {
        self.emit(
            time,
            "Parts",
            [("EPC", tag.into()), ("model", model.into()), ("compressor_type", compressor_type.into())],
        );
    }

    fn build(&mut self, number: u64, careless: &str) {
        let (tag, compressor_tag, variant) =
            (format!("FR-{number:04}"), format!("CP-{number:04}"), self.below(2) as usize);
        let faults = [Fault::WrongCompressor, Fault::SlowFoaming, Fault::WrongRoute, Fault::WrongShipment];
        let fault = faults.get(self.below(24) as usize).copied();
        self.faults.extend(fault.map(|fault| (fault, tag.clone())));
        let unless = |wrong: Fault| variant ^ usize::from(fault == Some(wrong));
        let mut time = START + number as i64 * TAKT;
        self.part(time, &tag, ["FR200", "FR350"][variant], ["small", "large"][variant]);
        self.part(
            time,
            &compressor_tag,
            ["C01", "C02"][unless(Fault::WrongCompressor)],
            ["small", "large"][unless(Fault::WrongCompressor)],
        );

        let (worker, jobs_done) = (WORKERS[number as usize % 3], number / 3);
        let must_be_foamed_again = jobs_done % if worker == careless { 2 } else { 10 } == 1;
        let mut route = vec!["r1", "r2", "r6", "r3", "r5", "r7"];
        route.swap(0, self.below(2) as usize);
        match (fault == Some(Fault::WrongRoute), self.below(3)) {
            (true, 0) => route.swap(2, 3),
            (true, skipped) => _ = route.remove(skipped as usize),
            (false, _) => {}
        }
        route.extend(["r3", "r5", "r7"].into_iter().filter(|_| must_be_foamed_again));
        route.push("r8");

        let mut is_first_round = true;
        for reader in route {
            time += MINUTE + self.below(30) as i64 * SECOND;
            self.pass(time, &tag, reader);
            let person = [("person_id", worker.into()), ("station", "foaming".into())];
            if reader == "r3" {
                let minutes =
                    if fault == Some(Fault::SlowFoaming) && is_first_round { 12 } else { 4 } + self.below(4) as i64;
                time += minutes * MINUTE;
                self.pass(time, &tag, "r4");
                if is_first_round {
                    self.emit(time, "WORKTIME", [person[0].clone(), person[1].clone(), ("minutes", minutes.into())]);
                }
            } else if reader == "r5" && is_first_round {
                self.pass(time + 30 * SECOND, &compressor_tag, "r9");
            } else if reader == "r7" && std::mem::take(&mut is_first_round) {
                self.emit(
                    time,
                    "QUALITY",
                    [person[0].clone(), person[1].clone(), ("passed", (!must_be_foamed_again).into())],
                );
            }
        }

        let dock = format!("dock{}", 1 + number % 2);
        self.emit(
            time + MINUTE,
            "TRUCK",
            [("dock", dock.as_str().into()), ("type", ["FR200", "FR350"][unless(Fault::WrongShipment)].into())],
        );
        self.pass(time + 2 * MINUTE, &tag, &dock);
        self.emit(time + 3 * MINUTE, "DEPARTURE", [("dock", dock.into())]);
    }
}
