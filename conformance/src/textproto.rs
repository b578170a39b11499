//! Protobuf's text format, read without a schema: the files hold `Any` values of types that are not at hand.

use anyhow::{Context, Result, bail, ensure};

const MAX_DEPTH: usize = 100;

/// A message has fields, and a scalar has bytes: a string's contents, or a number or a name as it is spelled.
#[derive(Debug, Default)]
pub struct Node {
    pub fields: Vec<(String, Node)>,
    pub bytes: Vec<u8>,
}

impl Node {
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.fields.iter().filter(move |(own, _)| own == name).map(|(_, node)| node)
    }

    /// A field that is absent reads as empty, as in Protobuf.
    pub fn get<'a>(&'a self, name: &'a str) -> &'a Self {
        static EMPTY: Node = Node { fields: Vec::new(), bytes: Vec::new() };
        self.all(name).next().unwrap_or(&EMPTY)
    }

    pub fn text(&self) -> Result<&str> {
        str::from_utf8(&self.bytes).context("a string is not UTF-8")
    }
}

pub fn parse(text: &str) -> Result<Node> {
    let mut reader = Reader { rest: text };
    let message = reader.message(None, 0);
    message
        .with_context(|| format!("line {}", 1 + text[..text.len() - reader.rest.len()].matches('\n').count()))
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn message(&mut self, end: Option<char>, depth: usize) -> Result<Node> {
        ensure!(depth <= MAX_DEPTH, "messages nest more than {MAX_DEPTH} levels deep");
        let mut message = Node::default();
        while self.peek() != end {
            let is_type = self.eat('[');
            let name = self.word()?;
            ensure!(!is_type || self.eat(']'), "expected ]");
            self.eat(':');
            if self.eat('[') {
                while !self.eat(']') {
                    message.fields.push((name.into(), self.value(depth)?));
                    self.eat(',');
                }
            } else {
                message.fields.push((name.into(), self.value(depth)?));
            }
            let _ = self.eat(',') || self.eat(';');
        }
        self.next();
        Ok(message)
    }

    fn value(&mut self, depth: usize) -> Result<Node> {
        for (start, end) in [('{', '}'), ('<', '>')] {
            if self.eat(start) {
                return self.message(Some(end), depth + 1);
            }
        }
        let mut scalar = Node::default();
        if !matches!(self.peek(), Some('"' | '\'')) {
            scalar.bytes = self.word()?.into();
            return Ok(scalar);
        }
        while let Some(quote @ ('"' | '\'')) = self.peek() {
            self.next();
            self.string(quote, &mut scalar.bytes)?;
        }
        Ok(scalar)
    }

    fn string(&mut self, quote: char, out: &mut Vec<u8>) -> Result<()> {
        loop {
            match self.next().filter(|next| *next != '\n').context("a string has no end")? {
                '\\' => self.escape(out)?,
                end if end == quote => return Ok(()),
                other => out.extend(other.to_string().bytes()),
            }
        }
    }

    fn escape(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if self.rest.starts_with(|next: char| next.is_digit(8)) {
            out.push(self.number(8, 3)?.try_into()?);
            return Ok(());
        }
        match self.next().context("a string has no end")? {
            'x' | 'X' => out.push(self.number(16, 2)?.try_into()?),
            kind @ ('u' | 'U') => {
                let point = self.number(16, if kind == 'u' { 4 } else { 8 })?;
                out.extend(char::try_from(point)?.to_string().bytes());
            }
            other => match "abfnrtv?\\'\"".find(other) {
                Some(at) => out.push(b"\x07\x08\x0c\n\r\t\x0b?\\'\""[at]),
                None => bail!("there is no escape \\{other}"),
            },
        }
        Ok(())
    }

    fn number(&mut self, radix: u32, most_digits: usize) -> Result<u32> {
        let length = self.rest.chars().take(most_digits).take_while(|next| next.is_digit(radix)).count();
        u32::from_str_radix(self.take(length), radix).context("an escape has no digits")
    }

    fn word(&mut self) -> Result<&'a str> {
        self.peek();
        let in_word = |next: &u8| next.is_ascii_alphanumeric() || b"_.+-/".contains(next);
        let length = self.rest.bytes().take_while(in_word).count();
        ensure!(length > 0, "expected a name, a value or the end of a message");
        Ok(self.take(length))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn next(&mut self) -> Option<char> {
        self.take(self.rest.ceil_char_boundary(1)).chars().next()
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.peek() == Some(wanted) && self.next().is_some()
    }

    /// Passes white space and comments first.
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.trim_start_matches(|next| next != '\n').trim_start();
        }
        self.rest.chars().next()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("a: -1.5e+3 # b: 2", b"-1.5e+3")]
    #[case("a: 'x#' # between\n \"y'\";", b"x#y'")]
    #[case(r#"a: "\0\3771\xfez\n\\\"""#, b"\0\xff1\xfez\n\\\"")]
    #[case(r"a: '\u00e9\U0001F30Dß'", "é🌍ß".as_bytes())]
    #[case("b { a: 1 }, a: ''", b"")]
    fn a_scalar_gives_its_bytes(#[case] text: &str, #[case] expected: &[u8]) {
        assert_eq!(parse(text).unwrap().all("a").map(|a| &a.bytes).collect::<Vec<_>>(), [expected]);
    }

    #[test]
    fn every_spelling_of_a_repeated_message_is_read() {
        let file = parse("a { n: 1 } a: < n: 2 > a: [{ n: 3 }, { [host/some.Type] { n: 4 } }]").unwrap();
        let numbers: Vec<_> = file.all("a").map(|a| a.get("n").text().unwrap()).collect();
        assert_eq!(numbers, ["1", "2", "3", ""]);
        assert_eq!(file.all("a").last().unwrap().get("host/some.Type").get("n").bytes, b"4");
    }

    #[test]
    fn broken_text_is_an_error() {
        for text in ["a {", "}", "a: 'x", r"a: '\q'", r"a: '\777'", "a: [1", "a:", "é", &"a {".repeat(9999)]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
