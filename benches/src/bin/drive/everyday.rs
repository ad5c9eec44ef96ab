//! The everyday rules: `drive (lisep | loop) WORKLOAD EVENTS [THREADS: 0 for none]  [RUNS]`.

use std::io::{self, BufWriter, Write};

use lisep_benches::everyday::{Traffic, Visit, conditions, loops};
use lisep_benches::workloads::send_each;
use lisep_benches::{event_clock, median_of, run_prepared, timed};

use crate::Driver;

pub fn measure(driver: &Driver, workload: &str, rules: &str, has_threads: bool, runs: usize) {
    let traffic = Traffic::new(driver.events);
    let config = if has_threads { event_clock() } else { event_clock().all_threads(0) };
    driver.print(median_of(runs, || match driver.is_loop {
        true => timed(|| loops::rows(workload, &traffic) as u64),
        false => {
            let send = |engine: &_| send_each(engine, "Visit", &traffic.visits);
            run_prepared(config.clone(), rules, |engine| traffic.prepare(engine, rules), send).outcome()
        }
    }));
}

/// All that Esper's driver needs, as lines of fields between tabs. The first field says what the line is.
pub fn write(events: u64) -> io::Result<()> {
    let (Traffic { accounts, visits }, mut out) = (Traffic::new(events), BufWriter::new(io::stdout().lock()));
    conditions::rule_book().try_for_each(|condition| writeln!(out, "rule-book\t{condition}"))?;
    conditions::signatures().try_for_each(|condition| writeln!(out, "signatures\t{condition}"))?;
    conditions::thresholds().try_for_each(|(aggregate, bound)| writeln!(out, "thresholds\t{aggregate} > {bound}"))?;
    accounts.iter().try_for_each(|account| writeln!(out, "account\t{}\t{}", account.user, account.tier))?;
    for Visit { user, page, site, status, ms, agent, ts } in visits {
        writeln!(out, "visit\t{user}\t{page}\t{site}\t{status}\t{ms:?}\t{agent}\t{ts}")?;
    }
    out.flush()
}
