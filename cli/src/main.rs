//! The `lisep` command: the engine's public API, put to work on files, pipes and networks.

mod adapting;
mod archive;
mod args;
mod cases;
mod demo;
mod exit;
mod http;
#[cfg(feature = "kafka")]
mod kafka;
mod metrics;
mod rules;
mod run;
mod serve;
mod setup;
mod stderr;
mod stdout;
mod tls;
mod workflow;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use args::{Cli, Command};
use clap::{CommandFactory, Parser};
use exit::Outcome;
use stdout::for_stdout;

fn main() -> ExitCode {
    let to_stderr = |_: &mut _, record: &log::Record| {
        match record.level() {
            log::Level::Error | log::Level::Warn => stderr::warning(&record.args().to_string()),
            _ => stderr::note(&record.args().to_string()),
        }
        Ok(())
    };
    env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("lisep=warn,seda=warn"))
        .format(to_stderr)
        .init();
    lisep_io::hosting::hush_decoders();
    match dispatch(Cli::parse().command) {
        Ok(Outcome::Clean) => ExitCode::SUCCESS,
        Ok(Outcome::Flawed) => ExitCode::from(1),
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            match error.downcast_ref::<setup::Mistake>() {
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
        Command::Serve(serve) => return serve::run(&serve),
        Command::Demo(demo) => return demo::run(&demo),
        #[cfg(feature = "kafka")]
        Command::Kafka(kafka) => return kafka::run(&kafka),
        #[cfg(not(feature = "kafka"))]
        Command::Kafka(_) => anyhow::bail!("this build has no Kafka; install it with `--features kafka`"),
        Command::Test(test) => return cases::run(&test),
        Command::Check(check) => {
            let rules = rules::inspect(&check.inspect)?;
            check.key.iter().try_for_each(|key| rules.check_key(key))?;
            let count = rules.statements.len();
            format!("{} ok\n", stderr::count(count as u64, "statement"))
        }
        Command::Explain(inspect) => rules::inspect(&inspect)?.engine.explain(),
        Command::Schema(schema) => run::schema(&schema)?,
        Command::Workflow(workflow) => workflow::translate(&workflow)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "lisep", &mut script);
            String::from_utf8(script)?
        }
    };
    std::io::stdout().write_all(for_stdout(&text).as_bytes())?;
    Ok(Outcome::Clean)
}
