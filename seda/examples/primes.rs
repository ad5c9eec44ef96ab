//! Counts primes by the block on a pool that grows while it runs, and prints the counts in order.
//!
//! `cargo run --release -p lisep-seda --example primes`

use std::ops::Range;

use seda::{Builder, Order};

const BLOCK: u64 = 500_000;

fn count_primes(block: Range<u64>) -> (Range<u64>, usize) {
    let is_prime = |n: &u64| *n > 1 && (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    (block.clone(), block.filter(is_prime).count())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut total = 0;
    let print = Builder::new("print").threads(0).serial(move |(block, primes): (Range<u64>, usize)| {
        total += primes;
        println!("{total:>7} primes below {}", block.end);
    })?;
    let count = Builder::new("count").threads(1).capacity(2).map(Order::Kept, count_primes, print.sender())?;

    let blocks = count.sender();
    for block in 0..10 {
        if block == 5 {
            count.resize(std::thread::available_parallelism()?.get())?;
        }
        blocks.send(block * BLOCK..(block + 1) * BLOCK)?;
    }
    count.shutdown();
    print.shutdown();
    println!("{:#?}", count.metrics());
    Ok(())
}
