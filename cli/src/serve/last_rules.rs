//! What the rules file had at the last start. By that, a start can tell that it overrides an edit made through the API.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use lisep::StatementInfo;

use super::files;
use super::notices::Notices;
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

/// Of a statement that the file has just put in the place of the `stored` one, or of none. Unless it `is_replaced`, only
/// comments and layout can have differed.
pub fn tell_of_override(
    own: &StatementInfo,
    is_replaced: bool,
    (stored, last): (Option<&String>, Option<&Texts>),
    notices: &Notices,
) {
    let (name, printed) = (own.id(), |text: &String| epl::parse(text).ok()?.pop().map(|own| own.body.to_string()));
    let is_an_edit = |stored: &String, in_file: Option<&String>| match is_replaced {
        true => in_file.and_then(printed) != printed(stored),
        false => stored != own.text() && in_file.is_some_and(|text| text != stored),
    };
    match (stored, last.map(|last| last.get(&name.to_lowercase()))) {
        (Some(stored), Some(in_file)) if is_an_edit(stored, in_file) => {
            let message =
                format!("the rules file overrides an edit of `{name}` that was made through the API; it was:");
            notices.add_with_text(name, &message, Some(stored));
        }
        (None, Some(Some(_))) => {
            let message = format!(
                "the rules file overrides the removal of `{name}`, through the API or otherwise, and creates it again"
            );
            notices.add_with_text(name, &message, None);
        }
        (Some(stored), None) if is_replaced => {
            stderr::note(&format!("the rules file overrides `{name}`, with any edit made through the API; it was:"));
            stderr::lines(stored);
        }
        _ => {}
    }
}
