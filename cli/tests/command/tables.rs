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
fn a_run_loads_the_tables_of_a_servers_settings_and_says_that_it_sends_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [rates, settings] = ["now.csv", "lisep.toml"].map(|name| folder.path().join(name));
    std::fs::write(&rates, "currency,rate\nUSD,5\n").unwrap();
    let sections = format!("[[table]]\nname = 'Rate'\nfile = '{}'\n[[webhook]]", rates.display());
    std::fs::write(&settings, sections).unwrap();
    let rules = "CREATE TABLE Rate (currency TEXT, rate INT) KEY currency;
        SELECT r.rate FROM Sale s JOIN Rate r ON s.currency = r.currency";
    let done = lisep(&["run", "-e", rules, "--config", settings.to_str().unwrap()], SALES);
    assert_eq!(done.expect(0, &["[[webhook]] is for `lisep serve`"]).rows(), json!([[5]]));
}
