//! Sending an event whose adapters' rows need times that the engine would not give them.

use lisep::{Error, Handle, Text};
use lisep_io::Event;

/// Gives each row to `time` first, with its type. It goes on after a rejection, and returns the first.
pub fn send(
    engine: &Handle,
    name: &str,
    event: Event,
    tag: u64,
    time: &dyn Fn(&str, &mut Event) -> Result<(), String>,
) -> Result<(), Error> {
    let (mut waiting, mut outcome) = (vec![(0, Text::from(name), event)], Ok(()));
    while let Some((adapter, name, mut event)) = waiting.pop() {
        let (sender, timed) = (engine.sender(&name)?, if adapter > 0 { time(&name, &mut event) } else { Ok(()) });
        let sent = timed.map_err(|reason| Error::Rejected(format!("a row for `{name}`: {reason}"))).and_then(|()| {
            // If it cannot be adapted, sending it says why, and gives the notice too.
            let Ok(rows) = sender.adapt(&event) else { return sender.send_tagged(&event, tag) };
            waiting.extend(rows.into_iter().rev().map(|(adapter, name, row)| (adapter, name, Event::from(&row))));
            sender.send_adapted(&event, tag, adapter)
        });
        match sent {
            Ok(()) | Err(Error::Rejected(_)) => outcome = outcome.and(sent),
            failure => return failure,
        }
    }
    outcome
}
