//! From's handler. It fetches chunks from the entrance, and does all that depends on the wall clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::router::Router;
use super::tuner::Tuner;
use crate::data::{ClauseManagerMessage, Events, ItemKind, Payload};
use crate::model::{Clock, Config};
use crate::stages::Patience;
use crate::stages::entrance::Entrance;
use crate::stages::from::FromClauseManager;
use crate::time::{NEVER, NO_TIME, Timestamp, micros};

/// The system's clock can be set while we sleep, so we look at it at least this often while a deadline is pending.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub struct Pump {
    config: Arc<Config>,
    entrance: Arc<Entrance>,
    from: FromClauseManager,
    router: Router,
    pub tuner: Option<Tuner>,
    chunk: Events,
    /// When input last came, and the clock then.
    last_input: (Instant, i64),
    alarm: Option<Instant>,
    /// When the last chunk was taken, and its size.
    last_take: (Instant, usize),
}

impl Pump {
    pub fn new(config: Arc<Config>, entrance: Arc<Entrance>, from: FromClauseManager, router: Router) -> Self {
        let (chunk, last_input, last_take) = (Events::default(), (Instant::now(), NO_TIME), (Instant::now(), 0));
        Self { config, entrance, from, router, tuner: None, chunk, last_input, alarm: None, last_take }
    }

    pub fn handle(&mut self, message: ClauseManagerMessage) {
        let _inside = self.entrance.enter();
        let moves_deadlines = matches!(message, ClauseManagerMessage::Store(_) | ClauseManagerMessage::Revoke(_));
        match message {
            ClauseManagerMessage::Evaluate(Payload::Input) => self.run_chunk(),
            ClauseManagerMessage::Evaluate(Payload::Tick) => self.tick(),
            other => self.from.handle(other, &mut |route, message| self.router.send(route, message)),
        }
        if moves_deadlines {
            self.set_alarm();
        }
    }

    fn run_chunk(&mut self) {
        let mut chunk = std::mem::take(&mut self.chunk);
        if !self.entrance.take_sealed(&mut chunk) {
            self.keep_clear_of_a_fast_sender();
            self.entrance.take(&mut chunk);
        }
        self.last_take = (Instant::now(), chunk.items.len());
        let has_input = chunk.items.iter().any(|item| item.kind == ItemKind::Event);
        let idle_clock = self.idle_clock();
        let clock = self.from.run(&mut chunk, &mut |route, message| self.router.send(route, message));
        if self.config.idle.is_some() && (has_input || clock > idle_clock) {
            self.last_input = (self.last_take.0, clock);
        }
        self.tuner.iter_mut().for_each(|tuner| tuner.after_chunk(&self.config, &self.entrance, &chunk));
        chunk.clear();
        self.chunk = chunk;
        self.set_alarm();
    }

    /// Coming straight back to a sender that is faster than an event a microsecond would take its lock and its cache
    /// lines every few dozen events, and halve its speed. So rather than take its open chunk, From stays
    /// away for a moment. At any lower rate it comes at once.
    fn keep_clear_of_a_fast_sender(&mut self) {
        const MOMENT: Duration = Duration::from_micros(50);
        if self.entrance.is_driven_by_callers {
            return;
        }
        let (taken_at, events) = self.last_take;
        let is_torrent = events >= 16 && taken_at.elapsed() < Duration::from_micros(events as u64);
        if is_torrent {
            seda::blocked(|| std::thread::sleep(MOMENT));
        }
    }

    /// Where the event clock stands if it has run on at wall speed since input paused for `idle`.
    fn idle_clock(&self) -> i64 {
        let (since, clock) = self.last_input;
        let running = self.config.idle.and_then(|idle| since.elapsed().checked_sub(idle));
        running.filter(|_| clock != NO_TIME).map_or(clock, |running| clock + micros(running))
    }

    /// The clock moves through the entrance, like any input, so that results remain a function of one order.
    fn tick(&mut self) {
        self.alarm = None;
        let mut gate = self.entrance.lock();
        if gate.may_tick() && gate.waiting_chunks() == 0 && gate.make_room(Patience::None).is_ok() {
            gate.advance(ItemKind::Advance, self.idle_clock());
        }
    }

    fn set_alarm(&mut self) {
        let config = &self.config;
        if config.clock == Clock::Event && (config.idle.is_none() || self.last_input.1 == NO_TIME) {
            return;
        }
        let deadline = self.from.state.lock().next_deadline();
        if deadline == NEVER {
            return;
        }
        let after = |clock: i64| Duration::from_micros(deadline.saturating_sub(clock).max(0) as u64);
        let sleep = match (config.clock, config.idle) {
            (Clock::Event, Some(idle)) => {
                idle.saturating_add(after(self.last_input.1)).saturating_sub(self.last_input.0.elapsed())
            }
            _ => after(Timestamp::now().as_micros()),
        };
        let due = Instant::now() + sleep.min(LONGEST_SLEEP);
        if self.alarm.is_none_or(|alarm| due < alarm) {
            self.alarm = Some(due);
            self.entrance.lock().set_alarm(due);
        }
    }
}
