//! The rules and the ship of `lisep demo`, embedded: each scenario runs, and its warnings are printed with their causes.
//!
//! `cargo run --bin dangerous-goods`

#[path = "../cli/src/demo/ship.rs"]
mod ship;

use lisep::{Config, Engine, Error, OwnedRow, WhenFull};
use ship::{RULES, Scenario, Ship};

fn warnings_of(scenario: Scenario) -> Result<Vec<OwnedRow>, Error> {
    let engine = Engine::init(Config::default().track_causes(true))?;
    engine.create_statements(RULES, [])?;
    let warnings = engine.subscribe_to_type("Warning", 1000, WhenFull::Block)?;

    let mut ship = Ship::load(engine.handle())?;
    ship.read_sensors()?;
    ship.trigger(scenario, Ship::find("LSPU 100002").expect("it is on board"))?;
    (0..10).try_for_each(|_| ship.read_sensors())?;

    engine.clean_up()?;
    Ok(warnings.collect())
}

fn main() -> Result<(), Error> {
    for (name, scenario) in Scenario::ALL {
        println!("{name}");
        for warning in warnings_of(scenario)? {
            let causes: Vec<_> =
                warning.as_row().input_causes().iter().map(|cause| cause.event_type().to_owned()).collect();
            println!("  {}\n    from {}", warning.as_row(), causes.join(", "));
        }
    }
    Ok(())
}

#[test]
fn each_scenario_gives_its_own_warnings_once() {
    let of = |scenario| -> Vec<String> {
        warnings_of(scenario)
            .unwrap()
            .iter()
            .map(|warning| format!("{} {}", warning["level"], warning["kind"]))
            .collect()
    };
    let threats =
        |scenario| of(scenario).into_iter().filter(|warning| !warning.contains("Threshold")).collect::<Vec<_>>();
    assert_eq!(
        of(Scenario::Overheating),
        ["Low", "Medium", "High"].map(|level| format!("{level} OutOfThresholdMeasurement"))
    );
    assert_eq!(threats(Scenario::Fire), ["High PossibleFire"]);
    assert_eq!(threats(Scenario::SpreadingFire), ["High PossibleFire", "High PossibleFire", "High SpreadingFire"]);
    assert_eq!(of(Scenario::Breaking), ["High Breaking"]);
    assert_eq!(of(Scenario::UnauthorizedOpening), ["Medium UnauthorizedOpening"]);
    assert_eq!(of(Scenario::PermittedOpening), [""; 0]);
}
