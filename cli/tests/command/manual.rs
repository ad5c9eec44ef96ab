//! The manual's examples work as printed.

use crate::{ROOT, command, finish, lisep};

fn blocks_in(page: &str, language: &str) -> Vec<String> {
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

/// The fenced blocks in that language, from the README and docs/.
fn blocks(language: &str) -> Vec<String> {
    let pages = std::fs::read_dir(format!("{ROOT}/docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
        .chain([format!("{ROOT}/README.md").into()]);

    let blocks: Vec<_> = pages.flat_map(|page| blocks_in(&std::fs::read_to_string(page).unwrap(), language)).collect();
    assert!(!blocks.is_empty());
    blocks
}

#[test]
fn statements_pass_check_without_warnings() {
    blocks("sql").iter().for_each(|block| assert_eq!(lisep(&["check", "-e", block], "").stderr, "", "{block}"));
}

#[test]
fn commands_print_what_the_manual_shows() {
    for block in blocks("console") {
        let (call, shown) = block
            .replace("\\\n", "")
            .split_once('\n')
            .map(|(call, shown)| (call.to_owned(), shown.to_owned()))
            .unwrap();
        let arguments = call.strip_prefix("$ lisep ").or(call.strip_prefix("$ cargo run --bin lisep -- "));
        let words = shlex::split(arguments.unwrap()).unwrap();
        // The manual shows a terminal.
        let format = if words[0] == "run" && !call.contains("--format") { &["--format", "table"][..] } else { &[] };
        let args: Vec<&str> = words.iter().map(String::as_str).chain(format.iter().copied()).collect();
        assert_eq!(finish(command(&args).current_dir(ROOT), "").expect(0, &[]).stdout, shown, "{call}");
    }
}

#[test]
fn each_recipe_of_the_cookbook_fires_once() {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/cookbook.md")).unwrap();
    let (rules, input) = (blocks_in(&page, "sql").concat(), format!("{ROOT}/examples/data/cookbook.jsonl"));
    let done = lisep(&["run", "-e", &rules, &input, "--until", "2025-01-01T03:00:00Z"], "");
    let values = |line: &str| {
        let row: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
        row.values()
            .map(|value| value.to_string().replace("2025-01-01T", "").replace('"', ""))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let expected = [
        "busy_card 00:03:00Z c1 2 4 3",
        "guessed 00:08:00Z root 4",
        "ready 00:14:00Z 1",
        "teleported 00:20:00Z c2 bakery deli",
        "silence 00:26:00Z d1 true",
        "overheated 00:40:00Z boiler 00:30:00Z",
        "stuck 00:45:00Z backup",
        "ignored 00:50:00Z boiler",
        "outlier 00:55:00Z pump 70 40.2",
        "unpaid 01:07:00Z t1 7",
        "new_country 01:11:00Z root PE",
        "flooded 01:32:00Z 1 200.0",
        "best_seller 02:00:00Z north tea 4",
    ];
    assert_eq!(done.expect(0, &[]).stdout.lines().map(values).collect::<Vec<_>>(), expected);
}
