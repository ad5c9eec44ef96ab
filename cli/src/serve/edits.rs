//! Where each statement's replacements fall among its rows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use lisep::{Handle, StatementInfo, Timestamp};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::files;

const NAME: &str = "edits.json";
const KEPT_OF_A_STATEMENT: usize = 20;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Edit {
    /// The _seq from which rows are the new text's.
    first_row: u64,
    time: String,
}

pub struct Edits {
    path: Option<PathBuf>,
    by_stream: Mutex<BTreeMap<u64, Vec<Edit>>>,
}

impl Edits {
    /// They only annotate, so a file that cannot be read stops nothing.
    pub fn open(directory: Option<&Path>) -> Self {
        let path = directory.map(|own| own.join(NAME));
        let stored = path.as_deref().map_or(Ok(None), files::read);
        let stored =
            stored.inspect_err(|error| crate::stderr::warning(&format!("{error:#}; earlier edits are not marked")));
        Self { path, by_stream: Mutex::new(stored.ok().flatten().unwrap_or_default()) }
    }

    pub fn of(&self, statement: &StatementInfo) -> Vec<Edit> {
        self.by_stream.lock().get(&statement.stream()).cloned().unwrap_or_default()
    }

    /// Of statements whose texts have just been put. Those that are new get no mark.
    pub fn note<'a>(&self, engine: &Handle, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        engine.flush()?;
        let statements = names.into_iter().filter_map(|name| engine.statement(name).ok());
        let replaced = Vec::from_iter(statements.filter_map(|own| Some((own.stream(), own.first_row()?))));
        if replaced.is_empty() {
            return Ok(());
        }
        let mut all = self.by_stream.lock();
        let live = BTreeSet::from_iter(engine.statements().iter().map(StatementInfo::stream));
        all.retain(|stream, _| live.contains(stream));
        for (stream, first_row) in replaced {
            let own = all.entry(stream).or_default();
            own.retain(|earlier| earlier.first_row < first_row);
            own.push(Edit { first_row, time: Timestamp::now().to_string() });
            own.drain(..own.len().saturating_sub(KEPT_OF_A_STATEMENT));
        }
        self.path.iter().try_for_each(|path| files::write(path, &*all))
    }
}
