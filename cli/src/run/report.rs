//! Telling the user what was not processed, where it is, and what would mend it.

use std::fs::File;
use std::io::{LineWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use lisep::{Notice, NoticeKind};
use lisep_io::Input;
use serde_json::json;

use crate::exit::Outcome;
use crate::stderr;

/// Of each kind of trouble, this many are described, and the rest counted.
const DESCRIBED: u64 = 5;

#[derive(Default)]
struct Tally {
    count: u64,
    first: Option<u64>,
}

#[derive(Default)]
pub struct Report {
    inputs: Vec<Input>,
    rejects: Option<LineWriter<File>>,
    /// The command has no `--rejects`.
    pub cannot_list: bool,
    failure: Option<std::io::Error>,
    rejected: Tally,
    skewed: Tally,
    late: Tally,
    limits: Tally,
}

impl Report {
    pub fn new(rejects: Option<&PathBuf>, files_read: &[&Path], inputs: &[Input]) -> Result<Self> {
        let create = |path: &PathBuf| {
            let mut read = files_read.iter().filter_map(|given| given.canonicalize().ok());
            if path.is_file() && read.any(|given| path.canonicalize().is_ok_and(|own| own == given)) {
                bail!("--rejects would overwrite {}, which this run reads", path.display());
            }
            File::create(path).map(LineWriter::new).with_context(|| format!("cannot write {}", path.display()))
        };

        Ok(Self { inputs: inputs.to_vec(), rejects: rejects.map(create).transpose()?, ..Self::default() })
    }

    pub fn unreadable(&mut self, tag: u64, reason: &str, text: &str) {
        self.tally(NoticeKind::Rejected, tag, &format!("rejected: {reason}"), || text.into());
    }

    pub fn notice(&mut self, notice: &Notice) {
        let fate = match notice.kind() {
            NoticeKind::Late => "late",
            NoticeKind::Warning => "taken",
            _ => "rejected",
        };
        let message = if notice.tag() == 0 { notice.to_string() } else { format!("{fate}: {}", notice.message()) };
        self.tally(notice.kind(), notice.tag(), &message, || {
            let fields = notice.event().into_iter().flat_map(|event| event.iter()).filter(|(name, _)| *name != "_time");
            let fields = fields.map(|(name, value)| (name.to_owned(), json!(value)));
            serde_json::Value::Object(
                [("_type".to_owned(), json!(notice.event_type()))].into_iter().chain(fields).collect(),
            )
        });
    }

    fn tally(&mut self, kind: NoticeKind, tag: u64, message: &str, record: impl FnOnce() -> serde_json::Value) {
        let (file, line) = lisep_io::place(&self.inputs, tag);
        let warn = || stderr::warning(&if tag == 0 { message.to_owned() } else { format!("{file}:{line}: {message}") });
        let tally = match kind {
            NoticeKind::Rejected => &mut self.rejected,
            NoticeKind::Skewed => &mut self.skewed,
            NoticeKind::Late => &mut self.late,
            NoticeKind::Limit => &mut self.limits,
            _ => return warn(),
        };
        tally.count += 1;
        tally.first = tally.first.into_iter().chain((tag > 0).then_some(tag)).min();
        if tally.count <= DESCRIBED {
            warn();
        }
        if let Some(rejects) = self.rejects.as_mut().filter(|_| kind != NoticeKind::Limit) {
            let entry = json!({"file": file, "line": line, "reason": message, "record": record()});
            self.failure = self.failure.take().or(writeln!(rejects, "{entry}").err());
        }
    }

    pub fn skipped_as_late(&self) -> u64 {
        self.late.count
    }

    /// Sums up what was not processed.
    pub fn close(&mut self) -> Result<Outcome> {
        let listing = match self.rejects {
            Some(_) => "they are in the rejects file",
            None if self.cannot_list => "`lisep run --rejects FILE` lists them",
            None => "--rejects FILE lists them",
        };
        let later = "a larger --lateness would take them in order, and --late now at once; without --lateness, `run` sorts files";
        let tallies = [
            (&self.rejected, "record", "rejected", listing),
            (&self.skewed, "record", "rejected as too far ahead", "a larger --max-skew would take them"),
            (&self.late, "record", "skipped as late", later),
            (
                &self.limits,
                "time",
                "a limit dropped state",
                "where a warning above names one, --max-memory or --config FILE can raise it",
            ),
        ];
        for (tally, noun, fate, remedy) in tallies.iter().filter(|(tally, ..)| tally.count > 0) {
            let first = tally.first.map(|tag| lisep_io::place(&self.inputs, tag));
            let first = first.map(|(file, line)| format!(", the first at {file}:{line}")).unwrap_or_default();
            stderr::warning(&format!("{} {fate}{first}; {remedy}", stderr::count(tally.count, noun)));
        }
        if let Some(failure) = self.failure.take() {
            bail!("cannot write the rejects file: {failure}");
        }
        Ok(if tallies.iter().any(|(tally, ..)| tally.count > 0) { Outcome::Flawed } else { Outcome::Clean })
    }
}
