//! The doors: what a program calls. Nothing below knows them.

mod engine;
mod handle;
mod sender;
mod subscription;
#[cfg(all(test, feature = "store"))]
mod tests;

pub use engine::Engine;
pub use handle::Handle;
pub use sender::EventSender;
pub use subscription::{Subscription, WhenFull};
