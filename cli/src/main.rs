//! The `lisep` command: the engine's public API, put to work on files and pipes.

mod archive;
mod args;
mod cases;
mod input;
mod output;
mod rules;
mod run;
mod schema;
mod stderr;
mod workflow;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use args::{Cli, Command};
use clap::{CommandFactory, Parser};

/// How a command ended, short of failing.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    /// Everything was processed.
    Clean,
    /// Some records were not processed, or a test failed.
    Flawed,
}

fn main() -> ExitCode {
    env_logger::init();
    match dispatch(Cli::parse().command) {
        Ok(Outcome::Clean) => ExitCode::SUCCESS,
        Ok(Outcome::Flawed) => ExitCode::from(1),
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            match error.downcast_ref::<rules::Mistake>() {
                Some(mistake) => stderr::lines(&mistake.to_string()),
                None => stderr::lines(&format!("error: {error:#}")),
            }
            ExitCode::from(2)
        }
    }
}

fn dispatch(command: Command) -> Result<Outcome> {
    let text = match command {
        Command::Run(run) => return run::run(&run),
        Command::Replay(replay) => return archive::replay(&replay),
        Command::Export(export) => return archive::export(&export),
        Command::Test(test) => return cases::run(&test),
        Command::Check(inspect) => {
            let count = rules::inspect(&inspect)?.statements.len();
            format!("{} ok\n", stderr::count(count as u64, "statement"))
        }
        Command::Explain(inspect) => rules::inspect(&inspect)?.engine.explain(),
        Command::Schema(schema) => schema::infer(&schema)?,
        Command::Workflow(workflow) => workflow::translate(&workflow)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "lisep", &mut script);
            String::from_utf8(script)?
        }
    };
    std::io::stdout().write_all(output::for_stdout(&text).as_bytes())?;
    Ok(Outcome::Clean)
}
