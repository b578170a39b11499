//! Results go to standard output, and everything else to standard error.

use std::{
    fmt::{self, Display},
    io::{self, Write},
};

use anyhow::Result;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Yaml,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Output {
    /// The output format
    #[arg(short = 'o', long = "output", value_enum, default_value_t)]
    pub format: Format,
}

impl Format {
    pub fn render<T: Serialize>(self, value: &T, text: impl FnOnce(&T) -> String) -> Result<String> {
        Ok(match self {
            Self::Text => text(value),
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Yaml => serde_saphyr::to_string(value)?,
        })
    }

    pub fn print<T: Serialize>(self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        print(&self.render(value, text)?)
    }
}

/// Standard output takes no more.
#[derive(Debug)]
pub struct Closed(pub io::ErrorKind);

impl Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "writing the output: {}", self.0)
    }
}

impl std::error::Error for Closed {}

pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    Ok(stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
        .map_err(|error| Closed(error.kind()))?)
}

pub fn note(message: impl Display) {
    let lines: Vec<_> = message.to_string().lines().map(plain).collect();
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}

pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

/// Records and messages can hold anything, and must neither break a line nor command the terminal.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub fn count(number: impl TryInto<u64> + Display + Copy, noun: &str) -> String {
    format!("{number} {noun}{}", if number.try_into().is_ok_and(|number| number == 1) { "" } else { "s" })
}

/// Columns as kubectl sets them. One that is empty in every row is left out, and no rows give no text.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| plain(&cell))).collect();
    let used: Vec<_> = (0..N).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect();
    if !rows.is_empty() && header.iter().any(|title| !title.is_empty()) {
        rows.insert(0, header.map(str::to_owned));
    }
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let padded =
            |column: &usize| row[*column].clone() + &" ".repeat(widths[*column] - row[*column].width() + 3);
        used.iter().map(padded).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Sets blocks of whole lines apart, and drops the empty ones.
pub fn paragraphs(blocks: impl IntoIterator<Item = String>) -> String {
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_aligns_wide_letters_and_drops_empty_columns() {
        let rows = [["東京", "", "1"], ["x", "", "2"]].map(|row| row.map(str::to_owned));
        assert_eq!(table(["K", "UNUSED", "V"], rows), "K      V\n東京   1\nx      2\n");
        assert_eq!(table(["K"], []), "");
    }

    #[test]
    fn a_cell_cannot_command_the_terminal() {
        assert_eq!(table([""], [["a\n\u{1b}[2J\u{9b}".to_owned()]]), "a\\n\\u{1b}[2J\\u{9b}\n");
    }
}
