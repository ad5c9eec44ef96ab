//! A data directory that the released command has written opens whole, and goes on.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::released::{self, RULES, rounded};
use crate::support::Process;
use crate::{Server, Site};

const FLAGS: [&str; 6] = ["--data", "data", "--lateness", "10ms", "--listen", "127.0.0.1:0"];

fn rows(server: &Server) -> BTreeMap<String, Vec<Json>> {
    let names = server.expect(200, "GET /v1/statements", "").json();
    let of = |statement: &Json| {
        let name = statement["name"].as_str().unwrap();
        let text = server.expect(200, &format!("GET /v1/statements/{name}/rows?why=true"), "").text;
        (name.to_owned(), text.lines().map(|line| rounded(serde_json::from_str(line).unwrap())).collect())
    };
    names.as_array().unwrap().iter().map(of).collect()
}

fn send(server: &Server, events: &[Json]) {
    events.chunks(50).for_each(|some| drop(server.expect(200, "POST /v1/events", &Json::from(some).to_string())));
}

#[test]
#[ignore = "needs the released command"]
fn the_released_directory_goes_on_after_a_stop_and_after_a_kill() {
    let (events, site) = (released::events(), Site::new(RULES, ""));
    let unbroken = site.serve(&FLAGS);
    send(&unbroken, &events);
    let expected = rows(&unbroken);
    assert!(expected.values().all(|own| !own.is_empty()));

    for (cut, is_killed) in [(300, false), (450, true)] {
        let site = Site::new(RULES, "");
        let mut command = site.command(&released::command());
        let mut old = Server::of(Process::start(command.args(["serve", "rules.epl"]).args(FLAGS)));
        send(&old, &events[..cut]);
        let before = rows(&old);
        if !is_killed {
            assert_eq!(old.process.terminate(), Some(0));
        }
        drop(old);

        let new = site.serve(&FLAGS);
        assert!(rows(&new) == before, "the stored rows have changed");
        // Their ids are remembered too.
        send(&new, &events[cut - 20..700]);
        drop(new);
        let new = site.serve(&FLAGS);
        send(&new, &events[700..]);
        for (name, own) in rows(&new) {
            assert_eq!(own.len(), expected[&name].len(), "{name}");
            own.iter().zip(&expected[&name]).for_each(|(own, expected)| assert_eq!(own, expected, "{name}"));
        }
    }
}
