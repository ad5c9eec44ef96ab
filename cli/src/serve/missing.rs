//! Reporting misspelt types and fields. A file's are reported at its end, which a server never reaches.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::Server;

/// A name is reported when it is missing at two looks in a row, so the first events need not have everything.
const BETWEEN_LOOKS: Duration = Duration::from_secs(5);

/// The warnings of the last look, and whether each has been given.
#[derive(Default)]
struct Seen(HashMap<String, bool>);

impl Seen {
    fn due(&mut self, warnings: Vec<String>) -> Vec<String> {
        let before = std::mem::take(&mut self.0);
        self.0 = warnings.iter().map(|warning| (warning.clone(), before.contains_key(warning))).collect();
        warnings.into_iter().filter(|warning| before.get(warning) == Some(&false)).collect()
    }
}

pub async fn report_for_ever(server: Arc<Server>) {
    let mut seen = Seen::default();
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let engine = server.engine.clone();
        let Ok(missing) = tokio::task::spawn_blocking(move || engine.missing_names()).await else { return };
        let due = HashSet::<String>::from_iter(seen.due(missing.iter().map(ToString::to_string).collect()));
        missing.iter().filter(|own| due.contains(&own.to_string())).for_each(|own| server.notices.take(own));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_is_given_once_and_only_if_it_lasts() {
        let mut seen = Seen::default();
        let looks = [&["brief", "lasting"][..], &["lasting"], &["lasting", "brief"], &["lasting"]];
        let given = looks.map(|look| seen.due(look.iter().map(ToString::to_string).collect()).join(" "));
        assert_eq!(given, ["", "lasting", "", ""]);
    }
}
