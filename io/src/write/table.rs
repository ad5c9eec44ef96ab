//! Rows as aligned columns. Widths come from the rows that are ready together, and only grow.

use std::collections::HashMap;
use std::io::{self, Write};

use lisep::{Row, Value};
use unicode_width::UnicodeWidthStr;

use super::printable;
use super::style::{Style, Why};

/// A longer cell is printed whole, but does not widen its column.
const WIDEST: usize = 60;

#[derive(Default)]
pub struct Table {
    waiting: Vec<Line>,
    /// By a table's heading: its statement's name, then its columns.
    widths: HashMap<Vec<String>, Vec<usize>>,
    /// The heading that was printed last.
    current: Vec<String>,
}

struct Line {
    heading: Vec<String>,
    /// Each with whether it is a number, which is aligned right.
    cells: Vec<(String, bool)>,
    causes: Vec<String>,
}

impl Style for Table {
    fn row(&mut self, row: &Row, why: Option<&[Why]>, out: &mut Vec<u8>) -> io::Result<()> {
        let time = Value::from(row.time());
        let columns = || Some(("_time", &time)).filter(|_| !time.is_null()).into_iter().chain(row.iter());
        let cell = |(_, value): (_, &Value)| {
            (
                if value.is_null() { String::new() } else { printable(&value.to_string()).into_owned() },
                value.as_f64().is_some(),
            )
        };
        let cause = |why: &Why| {
            printable(&format!("{}:{} {} {}", why.file, why.line, why.event_type, Value::from(why.event.clone())))
                .into_owned()
        };
        let names = [row.event_type()].into_iter().chain(columns().map(|(name, _)| name));
        let heading = names.map(|name| printable(name).into_owned()).collect();
        let line = Line {
            heading,
            cells: columns().map(cell).collect(),
            causes: why.into_iter().flatten().map(cause).collect(),
        };
        if self.widths.len() > 1000 && self.waiting.is_empty() {
            self.widths.clear();
        }
        let widths = self
            .widths
            .entry(line.heading.clone())
            .or_insert_with(|| line.heading[1..].iter().map(|name| name.width()).collect());
        widths.iter_mut().zip(&line.cells).for_each(|(width, (text, _))| *width = text.width().min(WIDEST).max(*width));
        self.waiting.push(line);
        if self.waiting.len() >= 1000 { self.pause(out) } else { Ok(()) }
    }

    fn pause(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        for Line { heading, cells, causes } in self.waiting.drain(..) {
            let widths = &self.widths[&heading];
            let aligned = |texts: &mut dyn Iterator<Item = &String>| {
                let padded = texts.zip(widths).zip(&cells).map(|((text, width), (_, is_number))| {
                    let padding = " ".repeat(width.saturating_sub(text.width()));
                    if *is_number { padding + text } else { format!("{text}{padding}") }
                });
                padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
            };
            if self.current != heading {
                let gap = if self.current.is_empty() { "" } else { "\n" };
                writeln!(out, "{gap}── {} ──\n{}", heading[0], aligned(&mut heading[1..].iter()))?;
                self.current = heading;
            }
            writeln!(out, "{}", aligned(&mut cells.iter().map(|(text, _)| text)))?;
            causes.iter().try_for_each(|cause| writeln!(out, "  ← {cause}"))?;
        }
        Ok(())
    }
}
