//! Reading into records. `a.b.c` finds its value whether the keys are nested or written with dots.

use super::{Record, Text, Value, same_name};

impl Value {
    /// Of a list, the list of what the path finds in each element.
    pub(crate) fn at(&self, path: &[Text]) -> Self {
        self.look_up(path).0
    }

    pub(crate) fn has(&self, path: &[Text]) -> bool {
        self.look_up(path).1
    }

    /// Also tells whether the path is there, even if its value is `NULL`.
    fn look_up(&self, path: &[Text]) -> (Self, bool) {
        match self {
            _ if path.is_empty() => (self.clone(), true),
            Self::Record(record) => in_record(record, path),
            Self::List(list) => {
                let mut is_there = false;
                let found = list.iter().map(|element| element.look_up(path)).inspect(|own| is_there |= own.1);
                (found.map(|(value, _)| value).collect(), is_there)
            }
            _ => (Self::Null, false),
        }
    }
}

/// The nested key wins.
fn in_record(record: &Record, path: &[Text]) -> (Value, bool) {
    let nested = record.get(&path[0]).map_or((Value::Null, false), |value| value.look_up(&path[1..]));
    if nested.1 {
        return nested;
    }
    let mut below = Vec::new();
    for (key, value) in record.iter().filter(|(key, _)| key.contains('.')) {
        match compare(key, path) {
            Overlap::KeyEnds(rest) => {
                if let found @ (_, true) = value.look_up(rest) {
                    return found;
                }
            }
            Overlap::PathEnds(rest) => below.push((rest, value.clone())),
            Overlap::None => {}
        }
    }
    if below.is_empty() { nested } else { (Value::Record(below.into_iter().collect()), true) }
}

/// Which of a dotted key and a path is the start of the other, with the rest of that one.
enum Overlap<'a> {
    KeyEnds(&'a [Text]),
    PathEnds(&'a str),
    None,
}

fn compare<'a>(mut key: &'a str, path: &'a [Text]) -> Overlap<'a> {
    for (index, name) in path.iter().enumerate() {
        match after_name(key, name) {
            Some(rest) => key = rest,
            None if same_name(key, name) => return Overlap::KeyEnds(&path[index + 1..]),
            None => return Overlap::None,
        }
    }
    Overlap::PathEnds(key)
}

/// The rest of a key that starts with this name and a dot.
pub fn after_name<'a>(key: &'a str, name: &str) -> Option<&'a str> {
    let (dot, _) = key.match_indices('.').nth(name.matches('.').count())?;
    same_name(&key[..dot], name).then(|| &key[dot + 1..])
}
