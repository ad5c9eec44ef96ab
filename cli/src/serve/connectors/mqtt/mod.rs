//! MQTT at QoS 1, in and out: version 5, or 3.1.1 where the broker has no other.
//!
//! After any failure the client is made anew. The broker's session has what we did not acknowledge, and our
//! subscription has what the broker did not.

mod broker;
mod link;
mod losses;
mod sessions;
mod sink;
mod source;
mod strays;

pub use sessions::Sessions;
pub use sink::sink;
pub use source::Source;
