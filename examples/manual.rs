//! Runs the manual's Rust examples as tests.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/tutorial.md")]
struct Manual;
