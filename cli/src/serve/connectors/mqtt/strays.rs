//! Messages of a subscription that the session still has from an earlier `topic`.

use super::link::Message;

/// Of a topic's levels, so many are guessed to have been wildcards.
const LEVELS_GUESSED: usize = 6;

pub struct Filter {
    /// As topics meet it. `None` if the broker gives it a meaning of its own.
    levels: Option<Vec<String>>,
    /// Its subscription's, the same at each start.
    pub number: usize,
}

pub struct Strays {
    filters: Vec<Filter>,
    last: Message,
}

impl Filter {
    pub fn new(filter: &str) -> Self {
        let levels = Vec::from_iter(filter.split('/').map(str::to_owned));
        let levels = match &*levels[0] {
            "$share" => levels.get(2..).map(<[_]>::to_vec),
            first => Some(levels.clone()).filter(|_| !first.starts_with('$')),
        };
        let mut checksum = flate2::Crc::new();
        checksum.update(filter.as_bytes());
        // The protocol has 28 bits for it, and 0 is not allowed.
        Self { levels, number: (checksum.sum() >> 5) as usize + 1 }
    }

    pub fn matches(&self, topic: &[u8]) -> bool {
        let (Some(levels), mut parts) = (&self.levels, topic.split(|byte| *byte == b'/')) else { return true };
        for level in levels {
            match parts.next() {
                _ if level == "#" => return true,
                Some(part) if level == "+" || level.as_bytes() == part => {}
                _ => return false,
            }
        }
        parts.next().is_none()
    }

    /// Whether some topic is known to match both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (&self.levels, &other.levels) else { return false };
        for depth in 0..own.len().max(others.len()) {
            match [own, others].map(|levels| levels.get(depth).map(String::as_str)) {
                [Some("#"), _] | [_, Some("#")] => return true,
                [Some(a), Some(b)] if a == b || a == "+" || b == "+" => {}
                _ => return false,
            }
        }
        true
    }
}

impl Strays {
    pub fn new(filters: &[String]) -> Self {
        Self { filters: filters.iter().map(|own| Filter::new(own)).collect(), last: Message::default() }
    }

    /// What came before had only the old subscription, so nothing that follows is a copy of it.
    pub fn subscribed(&mut self) {
        self.last = Message::default();
    }

    /// Where the old filter and the new both match, a broker may send a copy for each, one after the other.
    pub fn is_stray(&mut self, message: &Message) -> bool {
        let last = std::mem::replace(&mut self.last, message.clone());
        let is_copy = last.subscriptions != message.subscriptions
            && !(last.is_retained || message.is_retained)
            && (&last.topic, &last.payload) == (&message.topic, &message.payload);
        if is_copy {
            self.last = Message::default();
        }
        let has_brought_it = |own: &Filter| message.subscriptions.contains(&own.number) || own.matches(&message.topic);
        is_copy || !self.filters.iter().any(has_brought_it)
    }
}

/// The filters that could have brought a message on this topic.
pub fn filters_matching(topic: &str) -> Vec<String> {
    let (mut starts, mut filters) = (vec![String::new()], vec!["#".to_owned()]);
    for (depth, level) in topic.split('/').enumerate() {
        let (slash, is_guessed) = (if depth == 0 { "" } else { "/" }, depth < LEVELS_GUESSED);
        let choices = [level, "+"].into_iter().take(1 + usize::from(is_guessed));
        starts = choices.flat_map(|own| starts.iter().map(move |start| format!("{start}{slash}{own}"))).collect();
        filters.extend(starts.iter().filter(|_| is_guessed).map(|start| format!("{start}/#")));
    }
    filters.extend(starts);
    filters
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topics_meet_filters_as_a_broker_has_it() {
        let cases = [
            ("a/#", "a", true),
            ("a/+", "a", false),
            ("a/+", "a/", true),
            ("a/+", "a/b/c", false),
            ("$share/group/a/+", "a/b", true),
            ("$share/group/a/+", "b/b", false),
            ("$queue/a", "a", true),
        ];
        for (filter, topic, expected) in cases {
            assert_eq!(Filter::new(filter).matches(topic.as_bytes()), expected, "{filter} {topic}");
        }
    }

    #[test]
    fn filters_overlap_if_a_topic_matches_both() {
        let cases = [
            ("a/+/t", "b/+/t", false),
            ("a/+", "+/b", true),
            ("a/#", "a", true),
            ("a/+", "a", false),
            ("a", "a", true),
        ];
        for (one, other, expected) in cases {
            assert_eq!(Filter::new(one).overlaps(&Filter::new(other)), expected, "{one} {other}");
        }
    }

    #[test]
    fn each_guess_matches_its_topic_and_they_are_few() {
        assert_eq!(
            filters_matching("a/b"),
            ["#", "a/#", "+/#", "a/b/#", "+/b/#", "a/+/#", "+/+/#", "a/b", "+/b", "a/+", "+/+"]
        );
        let long = "x/".repeat(100);
        let guesses = filters_matching(&long);
        assert!(guesses.len() < 200 && guesses.iter().all(|own| Filter::new(own).matches(long.as_bytes())));
    }
}
