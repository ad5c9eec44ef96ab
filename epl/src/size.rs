//! Sizes, as settings and flags have them.

/// Such as `512K`, `1.5 GB` or `2GiB`, all in powers of 1,024.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = unit.trim().to_uppercase();
    let power = ["", "K", "M", "G", "T"].iter().position(|known| unit.trim_end_matches(['B', 'I']) == *known);
    let bytes = number.parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024_f64.powi(power as i32));
    let bytes = bytes.filter(|bytes| (1.0..usize::MAX as f64).contains(bytes));
    bytes.map(|bytes| bytes as usize).ok_or_else(|| "expected a size such as 512K, 64M or 1G".to_owned())
}

#[test]
fn sizes_are_read_as_people_write_them() {
    let read = ["100", "2k", "500MB", "500 MiB", "1.5G"].map(|text| parse_size(text).unwrap());
    assert_eq!(read, [100, 2048, 500 << 20, 500 << 20, 3 << 29]);
    assert!(["", "0", "-1M", "1X", "1.2.3G", "99999999999999T"].iter().all(|text| parse_size(text).is_err()));
}
