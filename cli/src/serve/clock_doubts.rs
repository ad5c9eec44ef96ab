//! Saying when the server's clock does not suit its events. Each thing is said once.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use epl::same_name;
use lisep::{Handle, Timestamp};
use lisep_io::Event;
use tokio::sync::watch;

use super::notices::Notices;

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// An event that took longer to come, in microseconds, was not sent as it happened.
const LONG_ON_THE_WAY: i64 = 60_000_000;
/// In a shorter pause, an overdue deadline is not worth a word.
const LONG_SILENCE: Duration = Duration::from_secs(2);

/// When the next event is to be looked at. By default none is.
pub struct IgnoredTimes(AtomicI64);

impl Default for IgnoredTimes {
    fn default() -> Self {
        Self(i64::MAX.into())
    }
}

impl IgnoredTimes {
    /// For a server that has the system clock only for want of a choice.
    pub fn begin_to_look(&self) {
        self.0.store(0, Ordering::Relaxed);
    }

    pub fn look_at(&self, event_type: &str, event: &Event, engine: &Handle, notices: &Notices) {
        let (now, config) = (Timestamp::now().as_micros(), engine.config());
        if now < self.0.load(Ordering::Relaxed) {
            return;
        }
        let Some((field, value)) = config.time_fields().into_iter().find_map(|own| Some((own, event.get(own)?))) else {
            return;
        };
        self.0.fetch_max(now + BETWEEN_LOOKS.as_micros() as i64, Ordering::Relaxed);
        if let Ok(time) = config.time_reader().and_then(|mut reader| reader.read(value))
            && (now - time.as_micros()).abs() > LONG_ON_THE_WAY
            && is_timed(event_type, engine)
            && self.0.swap(i64::MAX, Ordering::Relaxed) != i64::MAX
        {
            notices.add(format!(
                "an event's `{field}` is {time}, but on the system clock the rules go by its arrival; to go by `{field}`, start with --clock event, on a new data directory if there is one"
            ));
        }
    }
}

/// Whether a statement that uses time reads it as a stream, directly or through others.
fn is_timed(event_type: &str, engine: &Handle) -> bool {
    let mut unvisited = engine.statements();
    let mut reached = vec![event_type.to_owned()];
    while let Some(name) = reached.pop() {
        let is_a_stream = !engine.declared_type(&name).is_some_and(|own| own.is_table());
        for reader in unvisited.extract_if(.., |own| is_a_stream && own.reads().any(|read| same_name(read, &name))) {
            if reader.uses_time() {
                return true;
            }
            reached.extend(reader.produces().map(str::to_owned));
        }
    }
    false
}

/// For the event clock without `idle`. It ends once a deadline would have fallen due in a silence.
pub async fn tell_of_a_halt(engine: Handle, mut commits: watch::Receiver<()>, notices: Notices) {
    while commits.changed().await.is_ok() {
        let since = Instant::now();
        tokio::time::sleep(LONG_SILENCE).await;
        if commits.has_changed().unwrap_or(true) {
            continue;
        }
        let engine = engine.clone();
        let Ok(stats) = tokio::task::spawn_blocking(move || engine.stats()).await else { return };
        let Some((deadline, clock)) = stats.next_deadline.zip(stats.clock) else { continue };
        let wait = Duration::from_micros(deadline.as_micros().abs_diff(clock.as_micros()));
        if tokio::time::timeout(wait.saturating_sub(since.elapsed()), commits.changed()).await.is_err() {
            return notices.add(format!(
                "no event has come for a while, so the clock stands at {clock}, and a deadline waits; with --idle, as in --idle 10s, the clock runs on"
            ));
        }
        commits.mark_changed();
    }
}
