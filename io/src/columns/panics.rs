//! Arrow's and Parquet's decoders panic on some kinds of damage. For users that is an error like any other.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// `None` if it panics.
pub fn contained<T>(decode: impl FnOnce() -> T) -> Option<T> {
    let was_decoding = IS_DECODING.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(was_decoding);
    outcome.ok()
}

/// Keeps those panics from being printed. The hook is the whole program's, so only a program may call this.
pub fn hush_decoders() {
    let usual = take_hook();
    set_hook(Box::new(move |panic| {
        if !IS_DECODING.get() {
            usual(panic);
        }
    }));
}
