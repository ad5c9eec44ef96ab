//! Sending an event whose adapters' rows need times that the engine would not give them, or are to be chosen by time.

use lisep::{Error, Handle, Text};
use lisep_io::Event;

/// Takes an event or a row, with its type. It may change it, and says whether it is to be sent.
pub type Preparer<'a> = &'a dyn Fn(&str, &mut Event) -> Result<bool, String>;

/// It goes on after a rejection, and returns the first.
pub fn send(engine: &Handle, name: &str, event: Event, tag: u64, prepare: Preparer) -> Result<(), Error> {
    let (mut waiting, mut outcome) = (vec![(0, Text::from(name), event)], Ok(()));
    while let Some((adapter, name, mut event)) = waiting.pop() {
        let (sender, is_wanted) = (engine.sender(&name)?, prepare(&name, &mut event));
        let blame =
            |reason| Error::Rejected(if adapter > 0 { format!("a row for `{name}`: {reason}") } else { reason });
        let sent = match sender.adapt(&event) {
            Ok(rows) => {
                waiting.extend(rows.into_iter().rev().map(|(adapter, name, row)| (adapter, name, Event::from(&row))));
                is_wanted
                    .map_err(blame)
                    .and_then(|is_wanted| if is_wanted { sender.send_adapted(&event, tag, adapter) } else { Ok(()) })
            }
            // Sending it says why, and gives the notice too.
            Err(_) => sender.send_tagged(&event, tag),
        };
        match sent {
            Ok(()) | Err(Error::Rejected(_)) => outcome = outcome.and(sent),
            failure => return failure,
        }
    }
    outcome
}
