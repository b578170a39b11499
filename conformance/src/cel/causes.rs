//! Why an expression failed. The standard fixes no texts, so each side's words are sorted into causes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    UnknownVariable,
    UnknownFunction,
    DivisionByZero,
    KeyType,
    RepeatedKey,
    NoSuchKey,
    /// Of a list or a string.
    BadIndex,
    NegativeShift,
    Range,
    NotUtf8,
    NotBool,
    AddressMapped,
    AddressSyntax,
    UnknownClause,
    /// No overload takes these types, or this many.
    Types,
}

/// A cause, the suite's words for it, and Weir's. The suite's error has the cause of the first row that fits.
const WORDS: &[(Cause, &[&str], &[&str])] = &[
    (Cause::UnknownVariable, &["undeclared reference", "unknown variable"], &["unknown variable"]),
    (Cause::UnknownFunction, &["unbound function"], &["unknown function"]),
    (Cause::DivisionByZero, &["by zero"], &["division by zero"]),
    (Cause::KeyType, &["unsupported key type"], &["as a map's key"]),
    (Cause::RepeatedKey, &["repeated key"], &["twice"]),
    (Cause::NoSuchKey, &["no such key"], &["there is no field", "the map has no such key", "has no fields"]),
    (
        Cause::BadIndex,
        &["invalid_argument", "out of range", "invalid substring range"],
        &[
            "the list has no such key or index",
            "as an index",
            "index is out of range",
            "more clauses than values",
        ],
    ),
    (Cause::NegativeShift, &["negative offset"], &["shift is negative"]),
    (
        Cause::Range,
        &["range", "overflow"],
        &["overflow", "does not fit", "cannot be negative", "outside the years", "longer than"],
    ),
    (Cause::NotUtf8, &["invalid UTF-8"], &["not UTF-8"]),
    (Cause::NotBool, &["Type conversion error"], &["neither true nor false"]),
    (Cause::AddressMapped, &["IPv4-mapped"], &["within an IPv6 one"]),
    (Cause::AddressSyntax, &["parse error", "with zone value"], &["not an IP address", "not a range"]),
    (Cause::UnknownClause, &["unrecognized formatting clause"], &["the clauses are"]),
    (
        Cause::Types,
        &["overload", "does not support field selection", "error during formatting"],
        &[
            "expected ",
            "cannot compare",
            "cannot add",
            "cannot subtract",
            "cannot multiply",
            "cannot divide",
            "has no fields",
            "argument(s), not",
        ],
    ),
];

/// What Weir says, before it sees a record, of a feature that it lacks.
const REFUSALS: [&str; 4] =
    ["unknown variable", "unknown function", "there are no message types", "an optional is used as a value"];

fn mentions(error: &str, words: &[&str]) -> bool {
    words.iter().any(|word| error.contains(word))
}

impl Cause {
    pub fn of_standard(error: &str) -> Option<Self> {
        WORDS.iter().find(|(_, words, _)| mentions(error, words)).map(|(cause, ..)| *cause)
    }

    pub fn is_named_by_weir(self, error: &str) -> bool {
        // A syntax error quotes the expression, which may hold any words.
        !error.starts_with("syntax error")
            && WORDS.iter().any(|(cause, _, words)| *cause == self && mentions(error, words))
    }
}

pub fn is_refusal(error: &str) -> bool {
    REFUSALS.iter().any(|words| error.starts_with(words))
}
