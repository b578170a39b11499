//! How the cases of any suite have fared.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    /// The same result, or an error for the same cause.
    Passed,
    Wrong,
    /// Weir says what it does not support.
    Refused,
    /// Weir runs what the other refuses, or differs in a way that the manual names.
    Different,
}

impl Category {
    fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Wrong => "wrong",
            Self::Refused => "refused",
            Self::Different => "different",
        }
    }
}

#[derive(Debug, Default)]
pub struct Report {
    cases: Vec<(Category, String)>,
}

impl Report {
    pub fn add(&mut self, category: Category, name: &str, cause: &str) {
        self.cases.push((category, format!("{name}: {cause}").replace(['\n', '\r'], " ")));
    }

    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    pub fn has_wrong(&self) -> bool {
        self.lines(Category::Wrong).next().is_some()
    }

    fn lines(&self, category: Category) -> impl Iterator<Item = &String> {
        self.cases.iter().filter(move |(own, _)| *own == category).map(|(_, line)| line)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let categories = [Category::Passed, Category::Wrong, Category::Refused, Category::Different];
        for category in &categories[1..] {
            for line in self.lines(*category) {
                writeln!(f, "{}: {line}", category.name())?;
            }
        }
        f.write_str(
            &categories.map(|each| format!("{} {}", self.lines(each).count(), each.name())).join(", "),
        )
    }
}
