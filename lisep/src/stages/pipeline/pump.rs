//! From's handler. It fetches chunks from the entrance, and does all that depends on the wall clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::direct::Direct;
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
    pub chunk: Events,
    /// How many of the entrance's messages it has had.
    pub handled: u64,
    pub untimed_sends: u32,
    /// When input last came, and the clock then.
    last_input: (Instant, i64),
    alarm: Option<Instant>,
    /// When the last chunk was taken, and its size.
    last_take: (Instant, usize),
    /// The chunk to come has gathered during a nap.
    has_napped: bool,
    /// So many chunks go by with no nap, after one that was in vain.
    wakeful_for: u32,
}

impl Pump {
    pub fn new(config: Arc<Config>, entrance: Arc<Entrance>, from: FromClauseManager, router: Router) -> Self {
        let (chunk, last_input, last_take) = (Events::default(), (Instant::now(), NO_TIME), (Instant::now(), 0));
        Self {
            config,
            entrance,
            from,
            router,
            tuner: None,
            chunk,
            last_input,
            alarm: None,
            last_take,
            handled: 0,
            untimed_sends: 0,
            has_napped: false,
            wakeful_for: 0,
        }
    }

    pub fn handle(&mut self, message: ClauseManagerMessage) {
        let _inside = self.entrance.enter();
        self.handled += u64::from(!matches!(message, ClauseManagerMessage::Evaluate(Payload::Tick)));
        let moves_deadlines = matches!(message, ClauseManagerMessage::Store(_) | ClauseManagerMessage::Revoke(_));
        if let ClauseManagerMessage::Evaluate(Payload::BeginSwap(swap)) = &message
            && let Some((_, time)) = swap.refill.clock
        {
            // Or `idle` would run on from the wrong time.
            self.last_input = (Instant::now(), time);
        }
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
        let is_open = !self.entrance.take_sealed(&mut self.chunk);
        if is_open {
            self.keep_clear_of_a_fast_sender();
            self.entrance.take(&mut self.chunk);
        }
        let (now, events) = (Instant::now(), self.chunk.items.len());
        let (before, _) = std::mem::replace(&mut self.last_take, (now, events));
        self.run_taken(None);
        if is_open && !self.entrance.is_driven_by_callers {
            self.nap_if_steady(events, now - before);
        }
    }

    /// Runs the chunk that a sender has put in place, and the later stages too.
    pub fn run_directly(&mut self, direct: &Direct) {
        let _inside = self.entrance.enter();
        if self.config.idle.is_some() {
            self.last_take.0 = Instant::now();
        }
        self.run_taken(Some(direct));
    }

    #[inline(always)]
    fn run_taken(&mut self, direct: Option<&Direct>) {
        // Whatever a panic leaves in it must not be run again.
        let chunk = ClearedOnDrop(&mut self.chunk);
        let has_input = || chunk.0.items.iter().any(|item| item.kind == ItemKind::Event);
        let idle = self.config.idle.map(|idle| (has_input(), idle_clock(self.last_input, Some(idle))));
        let clock = self.from.run(chunk.0, &mut |route, message| match direct {
            Some(direct) => direct.pass(0, route, message),
            None => self.router.send(route, message),
        });
        if idle.is_some_and(|(has_input, idle_clock)| has_input || clock > idle_clock) {
            self.last_input = (self.last_take.0, clock);
        }
        self.tuner.iter_mut().for_each(|tuner| tuner.after_chunk(&self.config, &self.entrance, chunk.0));
        drop(chunk);
        self.set_alarm();
    }

    /// Being woken costs more than the work for a few events does. So while several come during the shortest sleep
    /// that there is, From takes that sleep, and no sender has to wake it.
    fn nap_if_steady(&mut self, events: usize, since_the_last: Duration) {
        const STEADY: Duration = Duration::from_micros(25);
        const FAST: Duration = Duration::from_micros(1);
        // A sender that waits for each answer would only be slowed.
        if std::mem::take(&mut self.has_napped) && events < 2 {
            self.wakeful_for = 256;
        }
        self.wakeful_for = self.wakeful_for.saturating_sub(1);
        let gap = since_the_last / events.max(1) as u32;
        if self.wakeful_for == 0 && (FAST..STEADY).contains(&gap) && self.last_take.0.elapsed() < STEADY {
            seda::blocked(|| std::thread::sleep(Duration::from_nanos(1)));
            self.has_napped = true;
        }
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

    /// The clock moves through the entrance, like any input, so that results remain a function of one order.
    fn tick(&mut self) {
        self.alarm = None;
        let mut gate = self.entrance.lock();
        if gate.may_tick() && gate.waiting_chunks() == 0 && gate.make_room(Patience::None).is_ok() {
            gate.advance(ItemKind::Advance, idle_clock(self.last_input, self.config.idle));
        }
    }

    #[inline]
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

/// Where the event clock stands if it has run on at wall speed since input paused for `idle`.
fn idle_clock((since, clock): (Instant, i64), idle: Option<Duration>) -> i64 {
    let running = idle.and_then(|idle| since.elapsed().checked_sub(idle));
    running.filter(|_| clock != NO_TIME).map_or(clock, |running| clock + micros(running))
}

struct ClearedOnDrop<'a>(&'a mut Events);

impl Drop for ClearedOnDrop<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.clear();
    }
}
