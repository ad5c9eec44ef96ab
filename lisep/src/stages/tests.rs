//! The stages, driven by hand: no thread, queue or clock.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use serde_json::json;

use super::builder::StatementBuilder;
use super::clause::{ClauseManager, Onward};
use super::condition::WhereClauseManager;
use super::entrance::{Entrance, Submission};
use super::from::FromClauseManager;
use super::join::JoinClauseManager;
use super::listeners::ListenersManager;
use super::manager::StatementManager;
use super::order::OrderClauseManager;
use super::select::SelectClauseManager;
use crate::data::{ClauseManagerMessage, Events, Payload, StatementBuilderMessage};
use crate::error::Error;
use crate::model::{Config, listener};
use crate::plan::{Catalog, Request};
use crate::time::Calendar;
use crate::value::Value;

fn through(stage: &dyn ClauseManager, messages: Vec<ClauseManagerMessage>) -> Vec<ClauseManagerMessage> {
    let mut passed = Vec::new();
    for message in messages {
        stage.handle(message, &mut Onward { turn: None, next: &mut |own| passed.push(own) });
    }
    passed
}

/// How many rows each frame has.
fn sizes(messages: &[ClauseManagerMessage]) -> Vec<u32> {
    let batches = messages.iter().filter_map(|message| match message {
        ClauseManagerMessage::Evaluate(Payload::Frames(batch)) => Some(batch),
        _ => None,
    });
    batches.flat_map(|batch| &batch.frames).map(|frame| frame.rows).filter(|rows| *rows > 0).collect()
}

#[test]
fn a_statement_and_its_events_pass_each_stage_in_turn() {
    let (config, spares) = (Arc::new(Config::default()), Arc::default());
    let (catalog, reader) = (Catalog::new(&config, Calendar::default()), config.time_reader().unwrap());
    let entrance = Arc::new(Entrance::new(&catalog, reader.clone(), None));
    let (to_from, for_from) = mpsc::channel();
    let inbox = seda::Builder::new("inbox").threads(0).serial(move |message| to_from.send(message).unwrap()).unwrap();
    entrance.connect(Some(inbox.sender()));
    let catalog = Arc::new(Mutex::new(catalog));

    let ((to_test, rows), (reply, answer)) = (mpsc::channel(), mpsc::channel());
    let listeners = vec![listener(move |frame| frame.iter().for_each(|row| to_test.send(row["n"].clone()).unwrap()))];
    let text = "SELECT DISTINCT a.n + b.n AS n FROM A a BATCH 3, B b BATCH 3 WHERE a.n <= b.n ORDER BY n DESC LIMIT 2";
    let request = StatementBuilderMessage::BuildStatement(Request { listeners, ..Request::new(text) }, reply);
    let planned = StatementBuilder(Arc::clone(&catalog)).handle(request).unwrap();
    StatementManager { catalog, entrance: Arc::clone(&entrance) }.handle(planned);
    assert_eq!(answer.recv().unwrap().unwrap().len(), 1);

    for (name, n) in ["A", "B"].into_iter().flat_map(|name| [(name, 1), (name, 2), (name, 3)]) {
        let mut gate = entrance.lock();
        gate.type_id(name).and_then(|id| gate.send(&json!({"n": n}), &Submission::of(id))).unwrap();
    }
    inbox.sender().run_queued();

    let (mut from, mut messages) = (FromClauseManager::new(&config, reader, &spares), Vec::new());
    for message in for_from.try_iter() {
        let (next, mut chunk) = (&mut |_, own| messages.push(own), Events::default());
        if let ClauseManagerMessage::Evaluate(Payload::Input) = message {
            entrance.take(&mut chunk);
            from.run(&mut chunk, next);
        } else {
            from.handle(message, next);
        }
    }
    assert_eq!(sizes(&messages), [9]);

    let clauses: [(&dyn ClauseManager, u32); 4] = [
        (&JoinClauseManager(spares), 9),
        (&WhereClauseManager::default(), 6),
        (&SelectClauseManager::default(), 5),
        (&OrderClauseManager::default(), 2),
    ];
    for (stage, rows) in clauses {
        messages = through(stage, messages);
        assert_eq!(sizes(&messages), [rows]);
    }

    let mut listeners = ListenersManager::default();
    messages.into_iter().for_each(|message| listeners.handle(message));
    assert_eq!(rows.try_iter().collect::<Vec<_>>(), [Value::Int(6), Value::Int(5)]);
}

#[test]
fn the_builder_answers_a_mistake_itself() {
    let (reply, answer) = mpsc::channel();
    let request = StatementBuilderMessage::BuildStatement(Request::new("SELECT FROM"), reply);
    assert!(StatementBuilder(Arc::default()).handle(request).is_none());
    assert!(matches!(answer.recv(), Ok(Err(Error::Statement(_)))));
}
