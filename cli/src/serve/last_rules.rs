//! What the rules file had at the last start. By that, a start can tell that it overrides an edit made through the API.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use lisep::StatementInfo;

use super::files;
use crate::stderr;

const NAME: &str = "last-rules.json";

/// Each statement's text, by its name in lower case.
pub type Texts = BTreeMap<String, String>;

pub fn texts_of(statements: &[StatementInfo]) -> Texts {
    statements.iter().map(|own| (own.id().to_lowercase(), own.text().to_owned())).collect()
}

/// `None` if the directory is from before there was such a file.
pub fn read(directory: &Path) -> Option<Texts> {
    files::read(&directory.join(NAME)).ok()?
}

pub fn write(directory: &Path, texts: &Texts) -> Result<()> {
    files::write(&directory.join(NAME), texts)
}

/// Of a statement that the file has just put in the place of the `stored` one, or of none.
pub fn tell_of_override(name: &str, stored: Option<&String>, last: Option<&Texts>) {
    let printed = |text: &String| epl::parse(text).ok()?.pop().map(|own| own.body.to_string());
    match (stored, last.map(|last| last.get(&name.to_lowercase()))) {
        (Some(stored), Some(in_file)) if in_file.and_then(printed) != printed(stored) => {
            stderr::warning(&format!(
                "the rules file overrides an edit of `{name}` that was made through the API; it was:"
            ));
            stderr::lines(stored);
        }
        (None, Some(Some(_))) => stderr::warning(&format!(
            "the rules file overrides the removal of `{name}`, through the API or otherwise, and creates it again"
        )),
        (Some(stored), None) => {
            stderr::note(&format!("the rules file overrides `{name}`, with any edit made through the API; it was:"));
            stderr::lines(stored);
        }
        _ => {}
    }
}
