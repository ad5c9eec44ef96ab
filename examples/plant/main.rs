//! RTE-CEP's refrigerator plant: simulates the line, prints the alerts, and drills one down to its reads.
//!
//! `cargo run --bin plant [SEED [PERCENT OF READS MISSED]]`

mod line;

use std::collections::BTreeSet;
use std::sync::mpsc;

use line::{Fault, Line};
use lisep::{Cause, Clock, Config, Engine, OwnedRow, Row, Timestamp, listener};

/// `route.epl` is the output of `lisep workflow line.bpmn --horizon 1d`.
const RULES: [&str; 3] = [include_str!("agent.epl"), include_str!("route.epl"), include_str!("checks.epl")];
const TWO_DAYS: i64 = 2 * 86_400_000;

/// The alerts and the work report, in order.
fn monitor(line: &Line) -> Result<Vec<OwnedRow>, lisep::Error> {
    let engine = Engine::init(Config::default().clock(Clock::Event).track_causes(true))?;
    let (found, rows) = mpsc::channel();
    let keep = listener(move |rows| rows.iter().for_each(|row| drop(found.send(row.to_owned_row()))));
    for statement in engine.create_statements(&RULES.concat(), [])? {
        if statement.is_named() || statement.produces() == Some("Deviation") {
            engine.add_statement_listener(statement.id(), keep.clone())?;
        }
    }
    line.events.iter().try_for_each(|(_, event_type, fields)| engine.send_event(event_type, fields))?;
    line.events
        .last()
        .and_then(|(time, ..)| Timestamp::from_millis(time + TWO_DAYS))
        .map(|end| engine.advance_time(end))
        .transpose()?;
    engine.clean_up()?;
    Ok(rows.try_iter().collect())
}

/// The fault that an alert points at.
fn diagnosis(row: Row) -> Option<(Fault, String)> {
    let fault = match row.event_type() {
        "wrong_compressor" => Fault::WrongCompressor,
        "shipment_error" => Fault::WrongShipment,
        "poor_quality" => Fault::PoorQuality,
        "Deviation" if row["kind"].as_str() == Some("overdue") && row["step"].as_str() == Some("Foaming") => {
            Fault::SlowFoaming
        }
        "Deviation" => Fault::WrongRoute,
        _ => return None,
    };
    Some((fault, row.values()[0].to_string()))
}

fn print_causes(cause: Cause, depth: usize) {
    println!("{}{} {}", "  ".repeat(depth), cause.event_type(), lisep::Value::from(cause.fields().clone()));
    cause.causes().for_each(|inner| print_causes(inner, depth + 1));
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let argument = |place, default| std::env::args().nth(place).map_or(Ok(default), |text| text.parse());
    let line = Line::simulate(argument(1, 1)?, argument(2, 0)?);
    let rows = monitor(&line)?;
    for row in rows.iter().map(OwnedRow::as_row) {
        println!("{}  {:<16} {row}", lisep::Value::from(row.time()), row.event_type());
    }
    if let Some(row) = rows
        .iter()
        .map(OwnedRow::as_row)
        .find(|row| row.event_type() == "shipment_error")
        .or(rows.first().map(OwnedRow::as_row))
    {
        println!("\nWhy {} {row}?", row.event_type());
        row.causes().for_each(|cause| print_causes(cause, 1));
    }
    let found: BTreeSet<_> = rows.iter().filter_map(|row| diagnosis(row.as_row())).collect();
    let (planted, caught) = (line.faults.len(), found.intersection(&line.faults).count());
    println!(
        "\n{} events; {caught} of {planted} planted faults found, and {} false alarms",
        line.events.len(),
        found.len() - caught
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(line: &Line) -> BTreeSet<(Fault, String)> {
        monitor(line).unwrap().iter().filter_map(|row| diagnosis(row.as_row())).collect()
    }

    #[test]
    fn every_planted_fault_is_found_and_nothing_else() {
        let mut kinds = BTreeSet::new();
        for seed in 0..20 {
            let line = Line::simulate(seed, 0);
            assert_eq!(found(&line), line.faults, "seed {seed}");
            kinds.extend(line.faults.iter().map(|(fault, _)| *fault));
        }
        assert_eq!(kinds.len(), 5);
    }

    #[test]
    fn missed_reads_raise_false_alarms_but_never_about_shipments_or_quality() {
        let line = Line::simulate(1, 10);
        let false_alarms: BTreeSet<_> = found(&line).difference(&line.faults).map(|(fault, _)| *fault).collect();
        assert_eq!(false_alarms, [Fault::WrongCompressor, Fault::SlowFoaming, Fault::WrongRoute].into());
    }
}
