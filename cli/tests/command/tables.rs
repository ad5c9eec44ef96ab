//! Files of tables whose rows have times.

use serde_json::json;

use crate::{Done, lisep};

const RATES: &str = "currency,rate,day\nCHF,3,2025-01-03\nCHF,2,2025-01-02\nUSD,5,2025-01-01\n";
const SALES: &str = "ts,currency\n2025-01-02,CHF\n2025-01-02 23:59:59,CHF\n2025-01-03,CHF\n2025-01-03,USD\n";

fn convert(time: &str, is_piped: bool, flags: &[&str]) -> Done {
    let folder = tempfile::tempdir().unwrap();
    let [rates, sales] = [("Rate.csv", RATES), ("sales.csv", SALES)].map(|(name, text)| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).to_string_lossy().into_owned()
    });
    let rules = format!(
        "CREATE TABLE Rate (currency TEXT, rate INT, day TIMESTAMP) KEY currency {time};
        SELECT r.rate FROM Sale s JOIN Rate r ON s.currency = r.currency"
    );
    lisep(
        &[&["run", "-e", &rules, if is_piped { "-" } else { &sales }, &rates], flags].concat(),
        if is_piped { SALES } else { "" },
    )
}

#[test]
fn each_event_meets_the_row_of_its_time() {
    for (is_piped, flags) in
        [(false, &[][..]), (true, &[]), (false, &["--lateness", "0s"]), (true, &["--lateness", "1h"])]
    {
        let done = convert("TIME day", is_piped, flags).expect(0, &[]).expect_no_warning();
        assert_eq!(done.rows(), json!([[2], [2], [3], [5]]), "{is_piped} {flags:?}");
    }
}

#[test]
fn a_history_in_a_table_with_no_time_gets_a_warning() {
    convert("", false, &[]).expect(0, &["Rate.csv:3: `Rate` has had this key before", "`TIME day`"]);
}

#[test]
fn a_run_says_that_a_servers_tables_and_sinks_do_nothing() {
    let settings = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&settings, "[[table]]\n[[webhook]]").unwrap();
    lisep(&["run", "-e", "SELECT currency FROM Sale", "--config", settings.path().to_str().unwrap()], SALES)
        .expect(0, &["give its file as TABLE=FILE", "[[webhook]] is for `lisep serve`"]);
}
