//! The manual's examples work as printed.

use crate::{ROOT, command, finish, lisep};

/// The fenced blocks in that language, from the README and docs/.
fn blocks(language: &str) -> Vec<String> {
    let pages = std::fs::read_dir(format!("{ROOT}/docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
        .chain([format!("{ROOT}/README.md").into()]);
    let of_page = |text: String| {
        text.split(&format!("```{language}\n"))
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let blocks: Vec<_> = pages.flat_map(|page| of_page(std::fs::read_to_string(page).unwrap())).collect();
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
        let words = shlex::split(call.strip_prefix("$ lisep ").unwrap()).unwrap();
        // The manual shows a terminal.
        let format = if words[0] == "run" && !call.contains("--format") { &["--format", "table"][..] } else { &[] };
        let args: Vec<&str> = words.iter().map(String::as_str).chain(format.iter().copied()).collect();
        assert_eq!(finish(command(&args).current_dir(ROOT), "").expect(0, &[]).stdout, shown, "{call}");
    }
}
