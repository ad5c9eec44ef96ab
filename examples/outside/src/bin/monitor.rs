//! A sensor monitor: per-sensor limits from a table, an alarm that waits before it sounds, and a silent sensor.

use std::time::{Duration, SystemTime};

use lisep::{Clock, Config, Engine, Error, listener};
use serde::Serialize;

const RULES: &str = "
    CREATE TABLE Limits (sensor TEXT, top FLOAT) KEY sensor;
    INSERT INTO Excess SELECT r.sensor, r.value - l.top AS by FROM Reading r JOIN Limits l ON r.sensor = l.sensor;
    Spell = Excess(by > 0) FOR 3 min PER sensor;
    CREATE STATEMENT hot AS SELECT sensor, active FROM Spell;
    CREATE STATEMENT silent AS EACH SEQ(Reading last, NOT Reading) WHERE [sensor] WITHIN 5 min DO SELECT sensor";

#[derive(Serialize)]
struct Limit {
    sensor: &'static str,
    top: f64,
}

#[derive(Serialize)]
struct Reading {
    sensor: &'static str,
    value: f64,
    time: SystemTime,
}

fn main() -> Result<(), Error> {
    let engine = Engine::init(Config::default().clock(Clock::Event))?;
    engine.create_statements(RULES, [])?;
    let (sender, alarms) = std::sync::mpsc::channel();
    let sound =
        listener(move |rows| rows.iter().for_each(|row| drop(sender.send(format!("{}: {row}", row.statement())))));
    engine.add_statement_listener("hot", sound.clone())?;
    engine.add_statement_listener("silent", sound)?;

    engine.send_event("Limits", &Limit { sensor: "boiler", top: 90.0 })?;
    let readings = engine.sender("Reading")?;
    for (minute, value) in (0..).zip([80.0, 91.0, 93.0, 95.0, 96.0, 94.0, 85.0, 84.0]) {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(60 * minute);
        readings.send(&Reading { sensor: "boiler", value, time })?;
        if minute < 3 {
            readings.send(&Reading { sensor: "pump", value: 40.0, time })?;
        }
    }
    engine.clean_up()?;

    let alarms: Vec<_> = alarms.iter().inspect(|alarm| println!("{alarm}")).collect();
    assert_eq!(alarms, ["hot: sensor=boiler active=true", "hot: sensor=boiler active=false", "silent: sensor=pump"]);
    Ok(())
}
