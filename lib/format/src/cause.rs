//! Why something failed, in two texts: one that anybody may read, and one that may quote data.
//!
//! Invariant: `Display` and `Debug` give the first, so a cause that is put into a status, an event or an open
//! route leaks nothing. Only a literal becomes a cause by itself. Any other text must be called public or private.

use std::fmt::{self, Display};

/// Stands for each private part.
const WITHHELD: &str = "[see the sidecar's log]";
const MAX_MESSAGE_BYTES: usize = 500;

#[derive(Clone, PartialEq, Eq)]
pub struct Cause {
    public: Box<str>,
    /// Present if it has a private part.
    whole: Option<Box<str>>,
}

impl Cause {
    /// Each `{}` in `template` stands for the next part.
    #[cold]
    pub fn new<const N: usize>(template: &'static str, parts: [Self; N]) -> Self {
        debug_assert_eq!(template.matches("{}").count(), N, "{template}");
        let fill = |text: fn(&Self) -> &str| {
            let texts = parts.iter().map(text).chain([""]);
            template.split("{}").zip(texts).flat_map(<[&str; 2]>::from).collect::<Box<str>>()
        };
        let quotes = parts.iter().any(|part| part.whole.is_some());
        Self { public: fill(|part| &part.public), whole: quotes.then(|| fill(Self::revealed)) }
    }

    /// For Weir's own words, what a manifest or a schema says, types, sizes and offsets.
    #[cold]
    pub fn public(text: impl Display) -> Self {
        Self { public: text.to_string().into(), whole: None }
    }

    /// For any part of a record or a store, and for all that a function sends.
    #[cold]
    pub fn private(text: impl Display) -> Self {
        Self { public: WITHHELD.into(), whole: Some(printable(&text.to_string()).into()) }
    }

    /// Only for the log, a dead letter, or somebody who has the data already.
    pub fn revealed(&self) -> &str {
        self.whole.as_deref().unwrap_or(&self.public)
    }

    /// What the log must get, because `Display` points there.
    pub fn withheld(&self) -> Option<&str> {
        self.whole.as_deref()
    }

    /// Searches the public text, so no record can pass for one of Weir's own errors.
    pub fn contains(&self, words: &str) -> bool {
        self.public.contains(words)
    }
}

impl From<&'static str> for Cause {
    fn from(text: &'static str) -> Self {
        Self::public(text)
    }
}

impl Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.public)
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.public, f)
    }
}

/// Foreign words, made fit for one line of a log.
pub fn printable(message: &str) -> String {
    let clipped = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
    clipped.trim().replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_part_shows_only_when_it_is_asked_for_however_deep_it_lies() {
        let inner = Cause::new("no field {}!", [Cause::private("a\n{}b")]);
        let cause = Cause::new("{}: {}", [Cause::public("step {}"), inner]);
        assert_eq!(cause.to_string(), "step {}: no field [see the sidecar's log]!");
        assert_eq!(format!("{cause:?}"), format!("{:?}", cause.to_string()));
        assert_eq!(cause.withheld(), Some("step {}: no field a {}b!"));
        assert!(cause.contains("no field") && !cause.contains("{}b"));
    }

    #[test]
    fn a_cause_of_public_parts_withholds_nothing() {
        let cause = Cause::new("{} is {}", [Cause::public(7), "odd".into()]);
        assert_eq!((cause.revealed(), cause.withheld()), ("7 is odd", None));
    }
}
