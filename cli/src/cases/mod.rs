//! `lisep test`: each case is run by `lisep run` in a process of its own, just as a user would run it.

mod compare;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use crate::args::Test;
use crate::exit::Outcome;
use crate::setup::read_text;
use crate::stdout::for_stdout;

#[derive(Default)]
struct Case {
    name: String,
    line: usize,
    rules: String,
    flags: String,
    input: String,
    expect: String,
    status: String,
    stderr: String,
}

pub fn run(args: &Test) -> Result<Outcome> {
    let extra = words(args.with.as_deref().unwrap_or_default()).context("--with")?;
    let mut files = Vec::new();
    args.paths
        .iter()
        .try_for_each(|path| find(path, &mut files).with_context(|| format!("cannot read {}", path.display())))?;
    let (mut passed, mut failed) = (0, 0);
    for file in &files {
        for case in parse(&read_text(file)?).with_context(|| format!("in {}", file.display()))? {
            let place = format!("{}:{}", file.display(), case.line);
            let problems = check(&case, &extra, file).with_context(|| place.clone())?;
            if problems.is_empty() {
                passed += 1;
            } else {
                failed += 1;
                let report =
                    format!("FAIL {place}: {}\n     {}\n", case.name, problems.join("\n").replace('\n', "\n     "));
                std::io::stdout().write_all(for_stdout(&report).as_bytes())?;
            }
        }
    }
    if passed + failed == 0 {
        bail!("found no cases; one starts with a line `=== name` in a .cases file");
    }
    writeln!(std::io::stdout(), "{passed} passed, {failed} failed")?;
    Ok(if failed == 0 { Outcome::Clean } else { Outcome::Flawed })
}

fn words(flags: &str) -> Result<Vec<String>> {
    shlex::split(flags).context("the flags have a quote that is never closed")
}

fn find(path: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.metadata()?.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let mut entries = path.read_dir()?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(std::fs::DirEntry::path);
    let is_wanted = |entry: &&std::fs::DirEntry| {
        entry.file_type().is_ok_and(|kind| kind.is_dir()) || entry.path().extension().is_some_and(|e| e == "cases")
    };
    entries.iter().filter(is_wanted).try_for_each(|entry| find(&entry.path(), files))
}

fn parse(text: &str) -> Result<Vec<Case>> {
    let (mut cases, mut section) = (Vec::<Case>::new(), "");
    for (line, number) in text.lines().zip(1..) {
        let heading =
            line.strip_prefix("--- ").map(str::trim_end).filter(|word| word.chars().all(char::is_alphanumeric));
        if let Some(name) = line.strip_prefix("=== ") {
            cases.push(Case { name: name.to_owned(), line: number, ..Case::default() });
            section = "";
        } else if let Some(case) = cases.last_mut() {
            section = heading.unwrap_or(section);
            let body = match section {
                "" => &mut case.rules,
                "flags" => &mut case.flags,
                "input" => &mut case.input,
                "expect" => &mut case.expect,
                "status" => &mut case.status,
                "stderr" => &mut case.stderr,
                other => {
                    bail!("line {number}: `{other}` is not a section; they are flags, input, expect, status and stderr")
                }
            };
            body.extend([line, "\n"].into_iter().filter(|_| heading.is_none()));
        }
    }
    Ok(cases)
}

/// What went wrong. Paths in a case's flags are relative to its file.
fn check(case: &Case, extra: &[String], file: &Path) -> Result<Vec<String>> {
    let wanted_status = if case.status.trim().is_empty() {
        0
    } else {
        case.status.trim().parse().context("the status is not a number")?
    };
    let folder = tempfile::tempdir()?;
    let (rules, events) = (folder.path().join("rules.epl"), folder.path().join("events.jsonl"));
    let beside = || read_text(&file.with_extension("epl")).context("it has no rules of its own");
    std::fs::write(&rules, if case.rules.trim().is_empty() { beside()? } else { case.rules.clone() })?;
    std::fs::write(&events, &case.input)?;
    let beside_file = file.parent().filter(|parent| parent.is_dir()).unwrap_or(".".as_ref());
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("run").args([rules, events]).args(words(&case.flags)?).args(extra);
    let done = command.current_dir(beside_file).stdin(Stdio::null()).output()?;

    let said = String::from_utf8_lossy(&done.stderr)
        .replace(&format!("{}{}", folder.path().display(), std::path::MAIN_SEPARATOR), "");
    let mut problems = Vec::new();
    if done.status.code() != Some(wanted_status) {
        problems.push(format!(
            "expected exit status {wanted_status}, got {}",
            done.status.code().map_or("a signal".to_owned(), |code| code.to_string())
        ));
    }
    let missing = case.stderr.lines().filter(|words| !said.to_lowercase().contains(&words.to_lowercase()));
    problems.extend(missing.map(|words| format!("standard error lacks `{words}`")));
    if !problems.is_empty() {
        problems.push(said.trim_end().to_owned());
    }
    problems.extend(compare::differences(&case.expect, &String::from_utf8_lossy(&done.stdout))?);
    Ok(problems)
}
