//! The event producer: a ship's containers, their sensors, and the things that can go wrong in them.

use lisep::{Error, Handle, Record, Timestamp, Value};

pub const RULES: &str = include_str!("ship.epl");

/// The id, the area, the cargo, and the usual temperature.
const CONTAINERS: [(&str, &str, &str, f64); 6] = [
    ("LSPU 100001", "Hold 1", "Acetone", 18.0),
    ("LSPU 100002", "Hold 1", "Lithium batteries", 21.0),
    ("LSPU 100003", "Hold 1", "Paint", 20.0),
    ("LSPU 200001", "Hold 2", "Ammonium nitrate", 23.0),
    ("LSPU 200002", "Hold 2", "Calcium hypochlorite", 19.0),
    ("LSPU 200003", "Hold 2", "Fireworks", 16.0),
];
const USUAL_HUMIDITY: f64 = 55.0;
const USUAL_PRESSURE: f64 = 1013.0;
const HEAT_OF_A_FIRE: f64 = 45.0;
const ROUNDS_OF_A_FIRE: u32 = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Scenario {
    Overheating,
    Fire,
    SpreadingFire,
    Breaking,
    UnauthorizedOpening,
    PermittedOpening,
}

impl Scenario {
    pub const ALL: [(&str, Self); 6] = [
        ("overheating", Self::Overheating),
        ("fire", Self::Fire),
        ("spreading-fire", Self::SpreadingFire),
        ("breaking", Self::Breaking),
        ("unauthorized-opening", Self::UnauthorizedOpening),
        ("permitted-opening", Self::PermittedOpening),
    ];
}

/// How far a container is from its usual state. It fades with each reading.
#[derive(Clone, Copy, Default)]
struct Upset {
    heat: f64,
    /// Degrees that are yet to be added, a few at a time.
    smouldering: f64,
    pressure: f64,
    /// The rounds for which it goes on burning.
    burning: u32,
}

pub struct Ship {
    engine: Handle,
    upsets: [Upset; CONTAINERS.len()],
    last_event: i64,
    /// What its events are stamped with, where the engine goes by the event clock.
    pub time: Option<Timestamp>,
}

impl Ship {
    /// Fills the tables of an engine that has the `RULES`.
    pub fn load(engine: Handle) -> Result<Self, Error> {
        let ship = Self { engine, upsets: Default::default(), last_event: 0, time: None };
        for (index, (id, area, cargo, temperature)) in CONTAINERS.into_iter().enumerate() {
            ship.send(
                "Containers",
                [("tagId", tag(index)), ("containerId", id.into()), ("area", area.into()), ("cargo", cargo.into())],
            )?;
            for (parameter, usual, step) in [
                ("Temperature", temperature, 8.0),
                ("Humidity", USUAL_HUMIDITY, 12.0),
                ("Pressure", USUAL_PRESSURE, 15.0),
            ] {
                let levels = [("low", 1.0), ("medium", 2.0), ("high", 3.0)]
                    .map(|(level, steps)| (level, Value::from(usual + step * steps)));
                let key = [("containerId", id.into()), ("parameter", parameter.into())];
                ship.send("Thresholds", key.into_iter().chain(levels))?;
            }
        }
        Ok(ship)
    }

    pub fn find(id: &str) -> Option<usize> {
        CONTAINERS.iter().position(|container| container.0 == id)
    }

    /// One round of all sensors.
    pub fn read_sensors(&mut self) -> Result<(), Error> {
        for index in 0..CONTAINERS.len() {
            let upset = &mut self.upsets[index];
            let warming = upset.smouldering.min(6.0);
            *upset = Upset {
                heat: if upset.burning > 0 { upset.heat } else { upset.heat * 0.9 + warming },
                burning: upset.burning.saturating_sub(1),
                smouldering: upset.smouldering - warming,
                pressure: upset.pressure * 0.8,
            };
            self.read_sensor(index)?;
            if self.upsets[index].burning > 0 {
                self.detect("LightDetection", index)?;
            }
        }
        Ok(())
    }

    pub fn trigger(&mut self, scenario: Scenario, index: usize) -> Result<(), Error> {
        match scenario {
            Scenario::Overheating => self.upsets[index].smouldering = 42.0,
            Scenario::Fire => {
                let upset = &mut self.upsets[index];
                (upset.heat, upset.burning) = (upset.heat.max(HEAT_OF_A_FIRE), ROUNDS_OF_A_FIRE);
                self.read_sensor(index).and_then(|()| self.detect("LightDetection", index))?;
            }
            Scenario::SpreadingFire => {
                let is_neighbour = |other: &usize| *other != index && CONTAINERS[*other].1 == CONTAINERS[index].1;
                [index]
                    .into_iter()
                    .chain((0..CONTAINERS.len()).find(is_neighbour))
                    .try_for_each(|own| self.trigger(Scenario::Fire, own))?;
            }
            Scenario::Breaking => {
                self.upsets[index].pressure -= 35.0;
                self.read_sensor(index).and_then(|()| self.detect("LightDetection", index))?;
            }
            Scenario::UnauthorizedOpening => self.detect("Opening", index)?,
            Scenario::PermittedOpening => {
                self.send("Permit", [("containerId", CONTAINERS[index].0.into())])
                    .and_then(|()| self.detect("Opening", index))?;
            }
        }
        Ok(())
    }

    fn read_sensor(&mut self, index: usize) -> Result<(), Error> {
        let (upset, moment) = (self.upsets[index], self.last_event as f64);
        let near = |usual: f64, swing: f64| {
            let drift = (moment / 90.0 + usual + index as f64).sin() + 0.3 * (moment * moment + usual).sin();
            Value::from(((usual + swing * drift) * 10.0).round() / 10.0)
        };
        let temperature = near(CONTAINERS[index].3 + upset.heat, 1.0);
        let (humidity, pressure) = (near(USUAL_HUMIDITY, 3.0), near(USUAL_PRESSURE + upset.pressure, 2.0));
        let readings = [("temperature", temperature), ("humidity", humidity), ("pressure", pressure)];
        self.broadcast("SensorReading", index, &readings)
    }

    fn detect(&mut self, event_type: &str, index: usize) -> Result<(), Error> {
        self.broadcast(event_type, index, &[])
    }

    /// Every other event is heard by two readers.
    fn broadcast(&mut self, event_type: &str, index: usize, fields: &[(&'static str, Value)]) -> Result<(), Error> {
        self.last_event += 1;
        let event = [&[("tagId", tag(index)), ("eventId", self.last_event.into())], fields].concat();
        (0..=self.last_event % 2).try_for_each(|_| self.send(event_type, event.clone()))
    }

    fn send(&self, event_type: &str, fields: impl IntoIterator<Item = (&'static str, Value)>) -> Result<(), Error> {
        self.engine.send_event(
            event_type,
            &Record::from_iter(fields.into_iter().chain(self.time.map(|time| ("time", time.into())))),
        )
    }
}

fn tag(index: usize) -> Value {
    format!("E200{:04X}", 0x1A00 + index).into()
}
