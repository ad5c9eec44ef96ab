//! A tool on `seda` alone: counts the lines of files on four threads, and prints them in the order given.

use std::io;
use std::path::PathBuf;

use seda::{Builder, Order};

fn count(path: PathBuf) -> (PathBuf, io::Result<usize>) {
    let lines = std::fs::read(&path).map(|bytes| bytes.iter().filter(|byte| **byte == b'\n').count());
    (path, lines)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let print = Builder::new("print").serial(|(path, lines): (PathBuf, io::Result<usize>)| match lines {
        Ok(lines) => println!("{lines:>7} {}", path.display()),
        Err(error) => eprintln!("{}: {error}", path.display()),
    })?;
    let read = Builder::new("read").threads(4).map(Order::Kept, count, print.sender())?;
    let paths = read.sender();
    std::env::args_os().skip(1).try_for_each(|path| paths.send(path.into()))?;
    read.shutdown();
    print.shutdown();
    Ok(())
}
