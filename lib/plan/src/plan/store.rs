//! What a store holds, and how. Times and lengths of time are in milliseconds.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_crds::pipeline::{Format, SubjectStrategy};
use weir_format::{Codec, FormatError, Part, SchemaRegistry};

/// Small enough that sums of a few such lengths and a timestamp cannot overflow.
pub(crate) const MAX_DURATION_MS: i64 = 36_500 * 86_400_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StorePlan {
    pub name: String,
    /// The topic that it is restored from.
    pub changelog: String,
    /// The changelog is an input: nothing is written to it, and a task's store follows it only
    /// up to the committed offset.
    pub changelog_is_source: bool,
    pub kind: StoreKind,
    pub key: Encoding,
    pub value: Encoding,
    /// Its keys are made by a step, and are not those of an input topic.
    pub rekeyed: bool,
    /// Its keys come through repartitions that go [by value](super::Channel::by_value).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_value: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum StoreKind {
    KeyValue {
        ttl: Option<i64>,
    },
    Windowed(Windows),
    /// The results that wait for their window to close.
    Final(Windows),
    /// One side of a stream join.
    JoinSide(JoinWindow),
    /// The records of a stream join that wait for a match.
    Unmatched(JoinWindow),
    /// The timers that a function has set.
    Timers,
}

impl StoreKind {
    /// How many numbers it must keep with the committed offsets.
    pub(crate) fn numbers(self) -> usize {
        match self {
            Self::KeyValue { ttl: None } | Self::Final(_) => 0,
            Self::KeyValue { .. } | Self::Windowed(_) | Self::Timers => 1,
            Self::JoinSide(_) | Self::Unmatched(_) => 2,
        }
    }

    /// Whether it has a stream time.
    pub fn has_clock(self) -> bool {
        self.numbers() > 0
    }

    pub fn grace(mut self) -> Option<i64> {
        self.graces().map(|(grace, _)| *grace)
    }

    pub fn earlier_grace(mut self) -> Option<EarlierGrace> {
        self.graces().and_then(|(_, earlier)| *earlier)
    }

    /// The same with this grace, as if it had never had another.
    pub fn with_grace(mut self, new: i64) -> Self {
        if let Some((grace, earlier)) = self.graces() {
            (*grace, *earlier) = (new, None);
        }
        self
    }

    /// The same, for a store that was `before`.
    pub(crate) fn after(mut self, before: Self) -> Self {
        if let (Some((grace, earlier)), Some(last)) = (self.graces(), before.grace()) {
            *earlier = before.earlier_grace();
            if *grace != last {
                let EarlierGrace { first, least } =
                    earlier.unwrap_or(EarlierGrace { first: last, least: last });
                *earlier = Some(EarlierGrace { first, least: least.min(last) });
            }
        }
        self
    }

    fn graces(&mut self) -> Option<(&mut i64, &mut Option<EarlierGrace>)> {
        match self {
            Self::Windowed(Windows { grace, earlier, .. })
            | Self::Final(Windows { grace, earlier, .. })
            | Self::JoinSide(JoinWindow { grace, earlier, .. })
            | Self::Unmatched(JoinWindow { grace, earlier, .. }) => Some((grace, earlier)),
            Self::KeyValue { .. } | Self::Timers => None,
        }
    }

    /// Whether its lengths are such as `compile` lets through.
    pub fn is_valid(self) -> bool {
        let lasts = |least, length| (least..=MAX_DURATION_MS + 1).contains(&length);
        if self.earlier_grace().is_some_and(|earlier| !lasts(0, earlier.first) || !lasts(0, earlier.least)) {
            return false;
        }
        match self {
            Self::Timers => true,
            Self::KeyValue { ttl } => ttl.is_none_or(|ttl| lasts(1, ttl)),
            Self::Windowed(Windows { kind, grace, .. }) | Self::Final(Windows { kind, grace, .. }) => {
                lasts(0, grace)
                    && match kind {
                        WindowKind::Hopping { size, advance } => lasts(1, advance) && lasts(advance, size),
                        WindowKind::Sliding { size: length } | WindowKind::Session { gap: length } => {
                            lasts(1, length)
                        }
                    }
            }
            Self::JoinSide(window) | Self::Unmatched(window) => {
                [window.before, window.after, window.grace].into_iter().all(|length| lasts(0, length))
            }
        }
    }

    /// How far behind stream time an entry can still be read, in a store that expires by whole segments.
    pub fn retention(self) -> Option<i64> {
        match self {
            Self::Windowed(windows) => Some(windows.retention()),
            Self::JoinSide(window) => Some(window.retention()),
            Self::KeyValue { .. } | Self::Final(_) | Self::Unmatched(_) | Self::Timers => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Windows {
    pub kind: WindowKind,
    pub grace: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierGrace>,
}

/// What remains of the graces that a store had before an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EarlierGrace {
    /// Its files are laid out by this one.
    pub first: i64,
    /// Windows may have closed by this one.
    pub least: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum WindowKind {
    /// Tumbling, when the two are equal.
    Hopping {
        size: i64,
        advance: i64,
    },
    Sliding {
        size: i64,
    },
    Session {
        gap: i64,
    },
}

impl Windows {
    pub fn retention(self) -> i64 {
        let span = match self.kind {
            WindowKind::Hopping { size, .. } => size,
            // An open window starts from a closed neighbour, which started from one of its own.
            WindowKind::Sliding { size } => size.saturating_mul(3).saturating_add(1),
            WindowKind::Session { gap } => gap,
        };
        span.saturating_add(self.grace)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JoinWindow {
    pub before: i64,
    pub after: i64,
    pub grace: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierGrace>,
}

impl JoinWindow {
    pub fn span(self) -> i64 {
        self.before.saturating_add(self.after)
    }

    pub fn retention(self) -> i64 {
        self.span().saturating_add(self.grace).max(1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Encoding {
    pub format: Format,
    /// For Avro: the topic whose subject gives the schema to write with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// For Avro: the schema to register there, instead of taking the latest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    /// For Avro: how that subject is named, if not by the topic alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strategy: Option<SubjectStrategy>,
    /// For Avro: the schema to read as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reader: Option<String>,
}

impl Encoding {
    pub fn new(format: Format, topic: &str) -> Self {
        let subject = (format == Format::Avro).then(|| topic.to_owned());
        Self { format, subject, schema: None, strategy: None, reader: None }
    }

    pub fn codec(
        &self,
        part: Part,
        registry: Option<&Arc<dyn SchemaRegistry>>,
    ) -> Result<Codec, FormatError> {
        Codec::new(self.format, self.subject.as_deref().unwrap_or_default(), part, registry)?
            .with_schema(self.schema.as_deref(), self.strategy.unwrap_or_default())?
            .with_reader(self.reader.as_deref())
    }

    /// Whether equal values can have different bytes.
    pub fn has_spellings(&self) -> bool {
        matches!(self.format, Format::Json | Format::Avro)
    }
}
