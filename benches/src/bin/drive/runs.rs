//! The row patterns: `drive lisep WORKLOAD EVENTS [THREADS: 0 for none] [MEAN RUN]`.

use std::io::{self, BufWriter, Write};

use lisep::Config;
use lisep_benches::run;
use lisep_benches::runs::{Trade, trades};
use lisep_benches::workloads::send_each;

use crate::Driver;

pub fn measure(driver: &Driver, rules: &str, has_threads: bool, mean: u64) {
    let (trades, config) = (trades(driver.events, mean), Config::default());
    let config = if has_threads { config } else { config.all_threads(0) };
    driver.print(run(config, rules, |engine| send_each(engine, "Trade", &trades)).outcome());
}

/// For the peers' drivers, with tabs between the fields.
pub fn write(events: u64, mean: u64) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for Trade { account, price, kind, size } in trades(events, mean) {
        writeln!(out, "{account}\t{price:?}\t{kind}\t{size}")?;
    }
    out.flush()
}
