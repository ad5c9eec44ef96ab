//! The subcommands and their own flags.

mod reading;
mod settings;

use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
pub use reading::{Parsing, Reading};
pub use settings::{Settings, Times};

#[derive(Parser)]
#[command(name = "lisep", version, about = "Complex event processing on files, pipes and networks")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run rules over files or standard input
    #[command(override_usage = "lisep run [OPTIONS] (RULES.epl | -e TEXT) [INPUT]...")]
    Run(Box<Run>),
    /// Run the event server and its console
    Serve(Box<Serve>),
    /// Run the server with a simulated ship of dangerous goods
    Demo(Demo),
    /// Run rules on Kafka topics, as one of any number of workers
    Kafka(Box<Kafka>),
    /// Try rules on the events in a data directory
    Replay(Box<Replay>),
    /// Print the events or the rows in a data directory, as JSON Lines
    Export(Export),
    /// Show the errors and warnings of rules, without running them
    Check(Check),
    /// Show each statement's route through the stages, its indexes and what it shares
    Explain(Inspect),
    /// Run the rule tests in .cases files
    Test(Test),
    /// Print the CREATE EVENT that fits a file
    Schema(Schema),
    /// Turn a BPMN 2.0 model into rules
    Workflow(Workflow),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Run {
    /// The rules file (unless -e is given), then the inputs: FILE, TYPE=FILE, or - for standard input
    #[arg(value_name = "RULES | INPUT")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub running: Running,
    /// Put files in time order even if no statement uses time
    #[arg(long, help_heading = "Time")]
    pub sort: bool,
    /// The memory for sorting, beyond which it spills to the temporary folder
    #[arg(long, value_name = "SIZE", default_value = "64M", value_parser = epl::parse_size, help_heading = "Time")]
    pub sort_memory: usize,
    /// The longest that pipes wait for a silent one, as in 2s; by default until it speaks or ends
    #[arg(long, value_name = "DURATION", value_parser = epl::parse_duration, help_heading = "Time")]
    pub pipe_wait: Option<std::time::Duration>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
#[command(group = ArgGroup::new("of_history").multiple(true).requires("history").args(READING))]
pub struct Serve {
    /// Statements to create, or to bring up to date in the data directory
    pub rules: Option<PathBuf>,
    #[command(flatten)]
    pub listening: Listening,
    /// Keep events, state and rows here, so that a restart or a crash loses nothing
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Start without this statement: it is removed from the data directory, and skipped in the rules file
    #[arg(long, value_name = "NAME", requires = "data")]
    pub without: Vec<String>,
    /// Refill the rules file's new and changed statements from the data directory, as if they had always run
    #[arg(long)]
    pub warm: bool,
    /// First build state from these files (FILE or TYPE=FILE), with no rows for them; once for each data directory
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub history: Vec<PathBuf>,
    /// If the clock is beyond --max-ahead, put it back, and refill timed state without the events that moved it there
    #[arg(long, requires = "data")]
    pub rewind: bool,
    #[command(flatten)]
    pub settings: Settings,
    #[command(flatten)]
    pub reading: Reading,
}

/// For `serve` these flags are about `--history` alone.
const READING: [&str; 10] = [
    "type_field",
    "delimiter",
    "decimal",
    "skip_lines",
    "encoding",
    "input_format",
    "pattern",
    "continues",
    "element",
    "max_record",
];

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub inspect: Inspect,
    /// Also prove that every statement keeps to one value of this field, as `lisep kafka` needs
    #[arg(long, value_name = "FIELD")]
    pub key: Option<String>,
}

#[derive(Args)]
pub struct Kafka {
    /// The rules file
    pub rules: PathBuf,
    /// The bootstrap servers
    #[arg(long, value_name = "HOST:PORT,…")]
    pub brokers: String,
    /// The consumer group that the workers of this job share
    #[arg(long)]
    pub group: String,
    /// Topics of events, partitioned alike by the key
    #[arg(long, value_name = "[TYPE=]TOPIC", required = true, num_args = 1..)]
    pub input: Vec<String>,
    /// The topic for the rows
    #[arg(long, value_name = "TOPIC")]
    pub output: String,
    /// The field by which the input is partitioned
    #[arg(long, value_name = "FIELD")]
    pub key: String,
    /// Key and partition the rows by this column, as Java's client would [default: the input's partition]
    #[arg(long, value_name = "FIELD")]
    pub output_key: Option<String>,
    /// The Schema Registry, for Avro
    #[arg(long, value_name = "URL")]
    pub schema_registry: Option<String>,
    /// A compacted topic with a table's rows, which every worker reads (repeatable)
    #[arg(long, value_name = "TABLE=TOPIC")]
    pub table: Vec<String>,
    /// Write only this statement or type (repeatable)
    #[arg(long, value_name = "NAME")]
    pub show: Vec<String>,
    /// The compacted topic for state [default: GROUP-state]
    #[arg(long, value_name = "TOPIC")]
    pub state_topic: Option<String>,
    /// The topic for messages that cannot be used [default: GROUP-dead-letters]
    #[arg(long, value_name = "TOPIC")]
    pub dead_letters: Option<String>,
    /// How often rows, state and offsets are committed
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = epl::parse_duration)]
    pub commit_every: std::time::Duration,
    /// A setting for librdkafka, such as security.protocol=SASL_SSL (repeatable)
    #[arg(short = 'X', long, value_name = "KEY=VALUE")]
    pub property: Vec<String>,
    /// A file of such settings, one a line, which keeps secrets off the command line
    #[arg(long, value_name = "FILE")]
    pub properties: Option<PathBuf>,
    /// Serve /metrics at this address
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<String>,
    #[command(flatten)]
    pub parsing: Parsing,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Demo {
    #[command(flatten)]
    pub listening: Listening,
}

#[derive(Args)]
pub struct Listening {
    /// The address and port; any but loopback needs a token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7878")]
    pub listen: String,
    /// A file with the token that clients must send as `Authorization: Bearer …` [default: LISEP_TOKEN, if set]
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Replay {
    /// The data directory
    pub directory: PathBuf,
    /// The rules file
    #[arg(required_unless_present = "text", conflicts_with = "text")]
    pub rules: Option<PathBuf>,
    #[command(flatten)]
    pub running: Running,
    #[command(flatten)]
    pub period: Period,
}

#[derive(Args)]
pub struct Export {
    /// The data directory
    pub directory: PathBuf,
    /// Print this statement's rows, with their numbers in _seq, instead of the events
    #[arg(long, value_name = "STATEMENT")]
    pub rows: Option<String>,
    /// Only the row of this number
    #[arg(long, value_name = "N", requires = "rows")]
    pub seq: Option<u64>,
    /// Add to each row the tree of events behind it
    #[arg(long, requires = "rows")]
    pub why: bool,
    #[command(flatten)]
    pub period: Period,
}

#[derive(Args)]
#[command(next_help_heading = "Time")]
pub struct Period {
    /// Start at this time; without a zone it is UTC
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub from: Option<lisep::Timestamp>,
    /// Stop before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub to: Option<lisep::Timestamp>,
}

/// What `run` and `replay` have in common.
#[derive(Args)]
pub struct Running {
    /// The rules themselves
    #[arg(short = 'e', long = "eval", value_name = "TEXT", allow_hyphen_values = true)]
    pub text: Option<String>,
    /// Print only this statement or type (repeatable)
    #[arg(long, value_name = "NAME", help_heading = "Output")]
    pub show: Vec<String>,
    /// How to print rows [default: table on a terminal, else jsonl]
    #[arg(long, help_heading = "Output")]
    pub format: Option<Format>,
    /// Add to each row the input events behind it, with file and line
    #[arg(long, help_heading = "Output")]
    pub why: bool,
    /// Write each rejected or late record here, with its place and the reason
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub rejects: Option<PathBuf>,
    /// At the end, show each stage's load, and what each statement and operand saw and holds
    #[arg(long, help_heading = "Output")]
    pub stats: bool,
    /// Leave out the progress bar, notes and the closing summary
    #[arg(short, long, help_heading = "Output")]
    pub quiet: bool,
    /// Move the clock here after the last event
    #[arg(long, value_name = "TIME", help_heading = "Time")]
    pub until: Option<String>,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Inspect {
    /// The rules file
    #[arg(required_unless_present = "text", conflicts_with = "text")]
    pub rules: Option<PathBuf>,
    /// The rules themselves
    #[arg(short = 'e', long = "eval", value_name = "TEXT", allow_hyphen_values = true)]
    pub text: Option<String>,
    /// The engine's settings, as TOML
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Args)]
pub struct Test {
    /// .cases files, or folders to search for them
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
    /// More flags for every case's `lisep run`
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    pub with: Option<String>,
}

#[derive(Args)]
pub struct Schema {
    /// FILE, TYPE=FILE, or - for standard input
    pub input: PathBuf,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub times: Times,
}

#[derive(Args)]
pub struct Workflow {
    /// The BPMN 2.0 file
    pub model: PathBuf,
    /// A TOML side file with readers, time limits and the names of fields
    #[arg(long, value_name = "FILE")]
    pub map: Option<PathBuf>,
    /// The field that holds the case [default: case, or EPC with readers]
    #[arg(long, value_name = "FIELD")]
    pub case: Option<String>,
    /// The field that holds the activity or the reader [default: activity, or Loc with readers]
    #[arg(long, value_name = "FIELD")]
    pub activity: Option<String>,
    /// How long a case is remembered [default: 365 d]
    #[arg(long, value_name = "DURATION")]
    pub horizon: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Jsonl,
    Csv,
    Table,
    Parquet,
    Arrow,
}

fn time(text: &str) -> Result<lisep::Timestamp, lisep::Error> {
    text.parse().or_else(|_| lisep::Config::default().time_reader()?.read(&text.into()))
}
