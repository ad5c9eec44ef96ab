//! What each source's session is subscribed to. MQTT has no way to ask the broker.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use parking_lot::Mutex;

use crate::serve::files;
use crate::serve::settings::Filters;

pub struct Sessions {
    file: Option<PathBuf>,
    topics: Mutex<BTreeMap<String, Filters>>,
}

impl Sessions {
    pub fn open(data: Option<&Path>) -> Result<Self> {
        let file = data.map(|data| data.join("mqtt-sessions.json"));
        let topics: Option<BTreeMap<_, _>> = file.as_deref().map(files::read).transpose()?.flatten();
        Ok(Self { file, topics: topics.unwrap_or_default().into() })
    }

    pub fn filters_of(&self, session: &str) -> Option<Vec<String>> {
        self.topics.lock().get(session).map(|own| own.all().to_vec())
    }

    pub fn record(&self, session: String, filters: &Filters) -> Result<()> {
        let mut topics = self.topics.lock();
        let is_new = topics.insert(session, filters.clone()).is_none_or(|before| before.all() != filters.all());
        self.file.iter().filter(|_| is_new).try_for_each(|file| files::write(file, &*topics))
    }
}
