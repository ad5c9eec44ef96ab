//! Logs whose values are typed as columns are: `--pattern` and logfmt.

use std::sync::Arc;

use anyhow::Result;
use lisep::Text;
use regex::{CaptureLocations, Regex};

use super::logfmt::Logfmt;
use super::row::{Row, Rows};
use crate::text::{Entries, Entry};
use crate::types::Types;

pub enum Cutter {
    /// With the numbers and the names of its named groups.
    Pattern(Arc<Regex>, CaptureLocations, Vec<usize>, Vec<Text>),
    Logfmt(Logfmt),
}

impl Cutter {
    pub fn by(pattern: &Arc<Regex>) -> Self {
        let named = pattern.capture_names().enumerate().filter_map(|(group, name)| Some((group, Text::from(name?))));
        let (groups, names) = named.unzip();
        Self::Pattern(Arc::clone(pattern), pattern.capture_locations(), groups, names)
    }

    fn cut(&mut self, text: &str, row: &mut Row) -> Result<(), String> {
        match self {
            Self::Logfmt(pairs) => pairs.cut(text, row),
            Self::Pattern(pattern, places, groups, _) => {
                pattern.captures_read(places, text).ok_or("it does not match --pattern")?;
                let cells = groups.iter().map(|group| places.get(*group).map_or("", |(start, end)| &text[start..end]));
                cells.enumerate().for_each(|(column, cell)| row.push(column, cell));
                Ok(())
            }
        }
    }
}

pub struct Logged {
    pub entries: Entries,
    pub entry: Entry,
    pub cutter: Cutter,
}

impl Rows for Logged {
    fn next(&mut self, row: &mut Row, _: &mut Types) -> Result<bool> {
        if !self.entries.next(&mut self.entry)? {
            return Ok(false);
        }
        row.reset(self.entry.line);
        if let Some(reason) = self.entry.flaw.take().or_else(|| self.cutter.cut(&self.entry.text, row).err()) {
            row.spoil(reason, &self.entry.text);
        }
        Ok(true)
    }

    fn names(&self) -> &[Text] {
        match &self.cutter {
            Cutter::Pattern(.., names) => names,
            Cutter::Logfmt(pairs) => &pairs.names.all,
        }
    }

    fn has_more_at_hand(&mut self) -> bool {
        self.entries.has_more_at_hand()
    }
}
