//! The ship's scenarios in sequence, on a clock that the test moves.

use lisep::{Clock, Config, Engine, OwnedRow, Subscription, Timestamp, WhenFull};

use super::ship::{RULES, Scenario, Ship};

const LITHIUM: usize = 1;

struct Voyage {
    engine: Engine,
    ship: Ship,
    warnings: Subscription,
    seconds: i64,
}

impl Voyage {
    fn new() -> Self {
        let engine = Engine::init(Config::default().clock(Clock::Event).track_causes(true)).unwrap();
        let statements = engine.create_statements(RULES, []).unwrap();
        assert_eq!(Vec::from_iter(statements.iter().flat_map(|own| own.warnings()).map(ToString::to_string)), [""; 0]);
        let warnings = engine.subscribe_to_type("Warning", 1000, WhenFull::Block).unwrap();
        let mut own = Self { ship: Ship::load(engine.handle()).unwrap(), engine, warnings, seconds: 0 };
        assert_eq!(own.sail(3), [""; 0]);
        own
    }

    fn rows(&mut self) -> Vec<OwnedRow> {
        self.engine.flush().unwrap();
        std::iter::from_fn(|| self.warnings.try_recv()).collect()
    }

    fn told(&mut self) -> Vec<String> {
        let words = |row: &OwnedRow| ["level", "kind", "containerId"].map(|name| row[name].as_str().unwrap()).join(" ");
        self.rows()
            .iter()
            .map(|row| words(row).replace("OutOfThresholdMeasurement", "Excess").replace("LSPU ", ""))
            .collect()
    }

    fn sail(&mut self, seconds: i64) -> Vec<String> {
        for _ in 0..seconds {
            self.seconds += 1;
            self.ship.time = Timestamp::from_micros(self.seconds * 1_000_000);
            self.ship.read_sensors().unwrap();
        }
        self.told()
    }

    fn cause(&mut self, scenario: Scenario) -> &mut Self {
        self.ship.trigger(scenario, LITHIUM).unwrap();
        self
    }
}

#[test]
fn a_fire_that_spreads_later_warns_once_of_each_thing_and_never_of_cooling() {
    let mut voyage = Voyage::new();
    assert_eq!(voyage.cause(Scenario::Fire).sail(35), ["High Excess 100002", "High PossibleFire 100002"]);
    let spread = ["High Excess 100001", "High PossibleFire 100001", "High SpreadingFire 100001"];
    assert_eq!(voyage.cause(Scenario::SpreadingFire).sail(200), spread);
    for alarm in ["Excess", "Fire", "SpreadingFire"] {
        assert_eq!(voyage.engine.active(alarm).unwrap(), []);
    }
    assert_eq!(voyage.cause(Scenario::SpreadingFire).sail(200).len(), 5);
}

#[test]
fn a_fire_after_overheating_has_the_temperature_of_now() {
    let mut voyage = Voyage::new();
    let rising = ["Low Excess 100002", "Medium Excess 100002", "High Excess 100002"];
    assert_eq!(voyage.cause(Scenario::Overheating).sail(7), rising);
    let rows = voyage.cause(Scenario::Fire).rows();
    let details = Vec::from_iter(rows.iter().map(|row| row["detail"].as_str().unwrap()));
    let degrees: f64 = details[0].trim_start_matches("Light at ").trim_end_matches(" °C").parse().unwrap();
    assert!(details.len() == 1 && (64.0..68.0).contains(&degrees), "{details:?}");
}

#[test]
fn a_breaking_has_the_readings_before_and_after_among_its_causes() {
    let rows = Voyage::new().cause(Scenario::Breaking).rows();
    let causes = rows[0].as_row().input_causes();
    let pressures = Vec::from_iter(causes.iter().filter_map(|own| own.fields().get("pressure")?.as_f64()));
    assert!(rows.len() == 1 && pressures.len() == 2 && pressures[0] - pressures[1] > 30.0, "{pressures:?}");
}

#[test]
fn a_permit_or_an_active_alarm_holds_an_opening_s_warning_back() {
    let (mut voyage, warned) = (Voyage::new(), ["Medium UnauthorizedOpening 100002"]);
    assert_eq!(voyage.cause(Scenario::PermittedOpening).cause(Scenario::UnauthorizedOpening).sail(11), [""; 0]);
    assert_eq!(voyage.cause(Scenario::UnauthorizedOpening).sail(5), warned);
    assert_eq!(voyage.cause(Scenario::UnauthorizedOpening).sail(31), [""; 0]);
    assert_eq!(voyage.cause(Scenario::UnauthorizedOpening).sail(1), warned);
}
