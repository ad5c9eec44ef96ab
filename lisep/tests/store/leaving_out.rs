//! Opening a directory without one of its statements.

use std::path::Path;
use std::time::Duration;

use lisep::{Engine, Error, Feed, Storage};

use crate::{TOTAL, config, copy_of, drain, open, send, totals, with_total};

fn open_without(folder: &Path, name: &str) -> Engine {
    Engine::open(config(), Storage::directory(folder).without_statement(name)).unwrap()
}

fn names(engine: &Engine) -> Vec<String> {
    engine.statements().iter().map(|statement| statement.id().to_string()).collect()
}

#[test]
fn a_statement_goes_wherever_the_directory_has_it() {
    let changes: [fn(&Engine); 4] = [
        |_| {},
        |engine| engine.checkpoint().unwrap(),
        |engine| drop(engine.put_statement("heavy", "SELECT n + 1 AS m FROM A").unwrap()),
        |engine| engine.remove_statement("heavy").unwrap(),
    ];
    for change in changes {
        let folder = tempfile::tempdir().unwrap();
        let engine = with_total(open(folder.path()));
        engine.create_statement("SELECT n FROM A", [], Some("heavy")).unwrap();
        send(&engine, 1..=2);
        change(&engine);
        send(&engine, [3]);

        let killed = copy_of(folder.path());
        let engine = open_without(killed.path(), "HEAVY");
        send(&engine, [4]);
        assert_eq!((names(&engine), totals(&engine)), (vec!["total".to_owned()], vec![1, 3, 6, 10]));

        let killed_again = copy_of(killed.path());
        let engine = open(killed_again.path());
        assert_eq!((names(&engine), totals(&engine)), (vec!["total".to_owned()], vec![1, 3, 6, 10]));
    }
}

#[test]
fn the_rows_that_it_fed_keep_their_numbers_and_its_subscription_ends() {
    let folder = tempfile::tempdir().unwrap();
    let engine = open(folder.path());
    engine.create_statement("INSERT INTO B SELECT n FROM A", [], Some("heavy")).unwrap();
    engine.create_statement("SELECT n FROM B", [], Some("total")).unwrap();
    engine.resume("pager", Feed::Statement("heavy")).unwrap();
    send(&engine, 1..=2);

    let killed = copy_of(folder.path());
    let engine = open_without(killed.path(), "heavy");
    engine.send_event("B", &serde_json::json!({"n": 7})).and_then(|()| engine.flush()).unwrap();
    engine.sync().unwrap();
    assert_eq!(drain(&mut engine.read(TOTAL, None).unwrap()), [(1, 1), (2, 2), (3, 7)]);
    let mut pager = engine.resume("pager", Feed::Statement("heavy")).unwrap();
    assert_eq!(drain(&mut pager), [(1, 1), (2, 2)]);
    assert!(matches!(pager.recv_timeout(Duration::ZERO), Err(Error::Closed)));
}

#[test]
fn what_it_fed_gains_no_rows_from_its_absence() {
    let folder = tempfile::tempdir().unwrap();
    let engine = open(folder.path());
    let script = "CREATE TABLE Seen (n INT) KEY n;
        CREATE STATEMENT heavy AS INSERT INTO B SELECT n + 1 AS n FROM A FILTER n = 1;
        INSERT INTO Seen SELECT n FROM B;
        CREATE STATEMENT total AS SELECT a.n FROM A a LEFT JOIN Seen s ON a.n = s.n WHERE s.n IS NULL";
    engine.create_statements(script, []).unwrap();
    send(&engine, 1..=3);

    let killed = copy_of(folder.path());
    let engine = open_without(killed.path(), "heavy");
    send(&engine, [4]);
    assert_eq!(drain(&mut engine.read(TOTAL, None).unwrap()), [(1, 1), (2, 3), (3, 4)]);
}
