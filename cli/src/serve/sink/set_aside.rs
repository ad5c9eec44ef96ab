//! The rows that a sink has set aside, each in a file of its own if there is a data directory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use lisep::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::destination::Row;
use crate::http::percent_encoded;
use crate::serve::files;

const FOLDER: &str = "set-aside";
const MOST_ROWS: usize = 10_000;
const MOST_BYTES: usize = 64 << 20;

#[derive(Serialize, Deserialize, Clone)]
pub struct Entry {
    pub seq: u64,
    time: String,
    answer: String,
    row: Box<RawValue>,
}

pub struct SetAside {
    folder: Option<PathBuf>,
    /// By the numbers of their files. A row's own will not do, since a new statement counts from 1 again.
    entries: BTreeMap<u64, Entry>,
    bytes: usize,
}

impl Entry {
    pub fn row(&self) -> Row {
        Row { sequence: self.seq, json: self.row.get().to_owned() }
    }
}

/// The folders with rows of sinks other than these.
pub fn abandoned_lists(data: &Path, sinks: &[&str]) -> Vec<PathBuf> {
    let folders = data.join(FOLDER).read_dir().into_iter().flatten().flatten();
    let others = folders.filter(|folder| sinks.iter().all(|sink| folder.file_name() != *percent_encoded(sink)));
    others
        .map(|folder| folder.path())
        .filter(|path| path.read_dir().is_ok_and(|mut files| files.next().is_some()))
        .collect()
}

impl SetAside {
    pub fn open(data: Option<&Path>, sink: &str) -> Result<Self> {
        let folder = data.map(|data| data.join(FOLDER).join(percent_encoded(sink)));
        let mut entries = BTreeMap::<_, Entry>::new();
        if let Some(folder) = folder.as_ref().filter(|folder| folder.exists()) {
            for file in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
                let file = file?;
                if let Some(number) = file.file_name().to_str().and_then(|own| own.strip_suffix(".json")?.parse().ok())
                {
                    entries.extend(files::read(&file.path())?.map(|entry| (number, entry)));
                }
            }
        }
        Ok(Self { folder, bytes: entries.values().map(|own| own.row.get().len()).sum(), entries })
    }

    /// Oldest first.
    pub fn entries(&self) -> &BTreeMap<u64, Entry> {
        &self.entries
    }

    /// A row that is there already, as after a crash or a failed resend, gets the new answer.
    pub fn add(&mut self, row: &Row, answer: &str) -> Result<()> {
        let known = self.entries.iter().find(|(_, own)| own.seq == row.sequence && own.row.get() == row.json);
        let number = match known {
            Some((number, _)) => *number,
            None if self.entries.len() >= MOST_ROWS || self.bytes >= MOST_BYTES => {
                bail!("the list is full, at {MOST_ROWS} rows or {} MiB; resend or delete some", MOST_BYTES >> 20)
            }
            None => self.entries.last_key_value().map_or(1, |(last, _)| last + 1),
        };
        let (time, answer) = (Timestamp::now().to_string(), answer.to_owned());
        let entry = Entry { seq: row.sequence, time, answer, row: RawValue::from_string(row.json.clone())? };
        if let Some(folder) = &self.folder {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
            files::write(&folder.join(format!("{number}.json")), &entry)?;
        }
        if self.entries.insert(number, entry).is_none() {
            self.bytes += row.json.len();
        }
        Ok(())
    }

    pub fn remove(&mut self, number: u64) -> Result<()> {
        let Some(length) = self.entries.get(&number).map(|own| own.row.get().len()) else { return Ok(()) };
        if let Some(path) = self.folder.as_ref().map(|folder| folder.join(format!("{number}.json"))) {
            std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        self.entries.remove(&number);
        self.bytes -= length;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_list_refuses_new_rows_until_one_is_removed() {
        let mut list = SetAside::open(None, "s").unwrap();
        let row = |sequence| Row { sequence, json: format!("\"{}\"", "x".repeat(MOST_BYTES / 2)) };
        [1, 2, 2].into_iter().try_for_each(|sequence| list.add(&row(sequence), "no")).unwrap();
        assert!(list.add(&row(3), "no").unwrap_err().to_string().contains("the list is full"));
        list.remove(1).and_then(|()| list.add(&row(3), "no")).unwrap();
        assert!(list.entries().values().map(|own| own.seq).eq([2, 3]));
    }

    #[test]
    fn a_name_cannot_leave_the_folder() {
        assert_eq!(percent_encoded("../webhook:é"), "%2E%2E%2Fwebhook%3A%C3%A9");
    }
}
