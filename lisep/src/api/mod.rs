//! The doors: what a program calls. Nothing below knows them.

mod changes;
mod engine;
mod exchange;
mod handle;
mod hosting;
mod mirroring;
mod past;
mod questions;
mod sender;
#[cfg(feature = "store")]
mod stored;
mod subscription;
#[cfg(all(test, feature = "store"))]
mod tests;

pub use changes::Changes;
pub use engine::Engine;
pub use exchange::{Answer, Exchange};
pub use handle::Handle;
pub use questions::Condition;
pub use sender::EventSender;
pub use subscription::{Subscription, WhenFull};
