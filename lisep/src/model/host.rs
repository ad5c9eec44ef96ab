//! Functions and actions that the embedding program supplies.

use crate::value::Value;

type HostBody = dyn Fn(&[Value]) -> Value + Send + Sync;

/// A function or an action that the embedding program registered.
pub struct HostFunction {
    pub name: String,
    pub body: Box<HostBody>,
}

/// Compares by identity, and prints as its `name`.
macro_rules! known_by_name {
    ($named:ty) => {
        impl PartialEq for $named {
            fn eq(&self, other: &Self) -> bool {
                std::ptr::eq(self, other)
            }
        }

        impl std::fmt::Debug for $named {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Debug::fmt(&self.name, f)
            }
        }
    };
}

pub(crate) use known_by_name;

known_by_name!(HostFunction);
