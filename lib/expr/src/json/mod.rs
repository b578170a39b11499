//! JSON to values and back. It is the text of values too, so it lives beside them.

mod marks;
mod read;
mod spelling;
#[cfg(test)]
mod tests;
mod write;

pub use marks::without_marks;
pub use read::{JsonError, read_json};
pub use spelling::JsonSpelling;
pub use write::{MAX_TEXT_BYTES, MAX_VALUE_DEPTH, Style, write_json, write_text};
