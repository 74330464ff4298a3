//! A manifest's `planned_for`: the options that shaped its base. A build with other such options makes a new base.

use std::fmt;

use sotto_pir::SchemeName;
use sotto_pir::fuse::Arity;
use sotto_pir::plan::{Goals, LayoutStyle};

/// The options that shaped a base. It is displayed, and stored, as the flags that give them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PlannedFor {
    /// A table of fuse filters.
    Filters { layout: LayoutStyle, arity: Arity, lookups: u64 },
    /// A table of bins.
    Bins { scheme: SchemeName, max_traffic: Option<u64> },
}

impl PlannedFor {
    /// Those of the goals that shape a base of this scheme.
    pub fn new(scheme: SchemeName, goals: &Goals) -> Self {
        if scheme.capabilities().fuse_filters {
            Self::Filters { layout: goals.style, arity: goals.arity, lookups: goals.lookups }
        } else {
            Self::Bins { scheme, max_traffic: goals.max_traffic }
        }
    }

    /// Reads what a manifest stores. It is `None` for any text that this release would not write, such as a later
    /// release's with more flags, so that such a base counts as planned for something else.
    pub fn parse(text: &str) -> Option<Self> {
        let words: Vec<&str> = text.split(' ').collect();
        let parsed = match words[..] {
            ["--layout", layout, "--arity", arity, "--lookups", lookups] => Self::Filters {
                layout: layout.parse().ok()?,
                arity: arity.parse::<u8>().ok()?.try_into().ok()?,
                lookups: lookups.parse().ok()?,
            },
            ["--scheme", scheme] => Self::Bins { scheme: scheme.parse().ok()?, max_traffic: None },
            ["--scheme", scheme, "--max-traffic", bytes] => {
                Self::Bins { scheme: scheme.parse().ok()?, max_traffic: Some(bytes.parse().ok()?) }
            }
            _ => return None,
        };
        // A number has other spellings, such as `+4`.
        if parsed.to_string() == text { Some(parsed) } else { None }
    }
}

impl fmt::Display for PlannedFor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Filters { layout, arity, lookups } => {
                write!(formatter, "--layout {layout} --arity {} --lookups {lookups}", arity as u8)
            }
            Self::Bins { scheme, max_traffic: None } => write!(formatter, "--scheme {scheme}"),
            Self::Bins { scheme, max_traffic: Some(bytes) } => {
                write!(formatter, "--scheme {scheme} --max-traffic {bytes}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_texts_that_stores_hold_are_written_and_read() {
        let usual = Goals::default();
        let frodo = Goals { style: LayoutStyle::Frodo, arity: Arity::Three, lookups: 7, ..usual };
        let limited = Goals { max_traffic: Some(900_000), ..usual };
        for (scheme, goals, text) in [
            ("simple", usual, "--layout balanced --arity 4 --lookups 500"),
            ("simple", frodo, "--layout frodo --arity 3 --lookups 7"),
            ("double", usual, "--layout balanced --arity 4 --lookups 500"),
            ("whispir", usual, "--scheme whispir"),
            ("whispir", limited, "--scheme whispir --max-traffic 900000"),
            ("pai", usual, "--scheme pai"),
        ] {
            let planned_for = PlannedFor::new(scheme.parse().unwrap(), &goals);
            assert_eq!(planned_for.to_string(), text);
            assert_eq!(PlannedFor::parse(text), Some(planned_for));
        }
    }

    #[test]
    fn any_other_text_matches_nothing() {
        for text in [
            "",
            "--scheme unknown",
            "--scheme pai ",
            "--layout balanced --arity 4 --lookups +500",
            "--layout balanced --arity 4 --lookups 500 --more",
        ] {
            assert_eq!(PlannedFor::parse(text), None, "{text:?}");
        }
    }
}
