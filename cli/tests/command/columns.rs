//! A few odd cells or rows cost only themselves, and what decides a column's type is named.

use serde_json::json;

use crate::run;

const TOTAL: &str = "SELECT SUM(kg) FROM R BATCH 1000";

fn table(odd: &[&str], usual: &str, count: usize) -> String {
    let cells = odd.iter().copied().chain(std::iter::repeat_n(usual, count));
    std::iter::once("name,kg\n".to_owned()).chain(cells.map(|cell| format!("x,{cell}\n"))).collect()
}

#[test]
fn one_odd_cell_among_numbers_is_text_alone() {
    for odd in ["#DIV/0!", "<5", "> 100", "Err:502", "5 kg", "5kg", "E01", "12*", "1-2", "\"1,5\""] {
        for (usual, total) in [("2", json!(1000)), ("2.5", json!(1250.0))] {
            // Among whole numbers, a decimal comma is the only mark seen.
            let total = if odd.contains(',') && usual == "2" { json!(1001.5) } else { total };
            let done = run(TOTAL, &[], &table(&[odd], usual, 500));
            assert_eq!(done.rows(), json!([[total]]), "{odd}");
            assert!(total == json!(1001.5) || done.stderr.contains("<stdin>:2: `"), "{odd}: {}", done.stderr);
        }
    }
    let few = run(TOTAL, &[], &table(&["#VALUE!", "<0.5"], "2", 3)).expect(0, &["<stdin>:2: `#VALUE!` in column `kg`"]);
    assert_eq!(few.rows(), json!([[6]]));
}

#[test]
fn an_odd_cell_hides_no_maximum() {
    let input = table(&["1", "#DIV/0!", "7", "3", "<5", "2"], "", 0);
    let whole = run("SELECT MIN(kg), MAX(kg) FROM R BATCH 6", &[], &input).expect(0, &["mismatched types"]);
    assert_eq!(whole.rows(), json!([[1, 7]]));
    assert_eq!(run("SELECT MAX(kg) FROM R LAST 2", &[], &input).rows(), json!([[1], [1], [7], [7], [3], [2]]));
}

#[test]
fn ids_stay_text_and_the_cell_that_shows_it_is_named() {
    let last = |odd| run("SELECT LAST(kg) FROM R BATCH 1000", &[], &table(odd, "12", 500));
    assert_eq!(last(&["02134"]).expect_no_warning().rows(), json!([["12"]]));
    let codes = last(&["C536379", "C536380"]).expect(0, &["<stdin>:2: `C536379` in column `kg`", "whole column"]);
    assert_eq!(codes.rows(), json!([["12"]]));
}

#[test]
fn a_row_of_units_does_not_make_its_columns_text() {
    let input = "time,kg,flow\nUTC,kg,m3\n2025-01-01 10:00,1,2\n2025-01-01 10:01,3,4\n";
    let done = run("SELECT SUM(kg), SUM(flow) FROM R TUMBLE 1 h", &[], input).expect(1, &["<stdin>:2: rejected"]);
    assert_eq!(done.rows(), json!([[4, 6]]));
}

#[test]
fn one_columns_marks_settle_anothers() {
    let read = |input| run("SELECT n FROM R", &[], input);
    assert_eq!(read("kg;n\n0,5;1.500\n1;2.000.000\n").expect_no_warning().rows(), json!([[1500], [2_000_000]]));
    assert_eq!(read("kg\tn\n0.5\t1,500\n").expect_no_warning().rows(), json!([[1500]]));
    assert_eq!(read("kg;n\n0,5;192.168.100.200\n").rows(), json!([["192.168.100.200"]]));
    let list = "kg,n\n\"3,7\",1.125\n";
    read(list).expect(0, &["<stdin>:2: `1.125` in column `n` is read as thousands"]);
    let declared = run("CREATE EVENT R (kg TEXT, n FLOAT); SELECT n FROM R", &[], list);
    assert_eq!(declared.expect_no_warning().rows(), json!([[1.125]]));
    read("kg;n\n1;3\n2;1.500\n").expect(0, &["<stdin>:3: `1.500` in column `n`", "--decimal comma"]);
}

#[test]
fn only_the_header_itself_is_skipped_when_it_comes_again() {
    let done = run("SELECT * FROM R", &[], "a,b\nab,\na, b\n,ab\n").expect(0, &["<stdin>:3: this repeats the header"]);
    assert_eq!(done.rows(), json!([["ab", null], [null, "ab"]]));
    run("SELECT * FROM R", &[], "a,b\nx,y\nab\n").expect(1, &["<stdin>:3: rejected"]);
}

#[test]
fn a_last_row_of_totals_draws_a_warning() {
    let total = |last: &str| run(TOTAL, &[], &format!("name,kg\na,1.2\nb,2.3\nc,4.1\n{last}\n"));
    for totals in ["Total,7.6", ",7.6", "Grand total:,7.601", "Summe,7.6"] {
        total(totals).expect(0, &["<stdin>:5: this row's `kg` is the sum of those above"]);
    }
    assert_eq!(total("d,7.6").expect_no_warning().rows(), json!([[15.2]]));
    total("Total,5").expect_no_warning();
}

#[test]
fn a_row_with_no_time_among_timed_ones_draws_a_warning() {
    let read = |rows: &str| run("SELECT kg FROM R", &[], &format!("time,kg\n{rows}"));
    let footer = read("2025-01-01 10:00,1\nAverage,1\n").expect(0, &["<stdin>:3: field `time`", "with no time"]);
    assert_eq!(footer.rows(), json!([[1], [1]]));
    read("Target,5\n2025-01-01 10:00,1\n").expect(0, &["<stdin>:2: field `time`", "with no time"]);
    read("morning,5\nevening,1\n").expect_no_warning();
}
