//! The parts of `app.yaml` that edits change. No store, format or partition count is among them, so
//! any edition may follow any other.

const FILTERS: [u64; 3] = [3, 4, 5];
const GROUPS: [u64; 3] = [11, 7, 29];
const DIVISORS: [u64; 3] = [19, 23, 31];
const REPARTITIONS: [&str; 2] = ["tagged-a", "tagged-b"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edition {
    /// Rows that are multiples of it are left out.
    pub filter: u64,
    pub groups: u64,
    /// A row adds itself, divided by its remainder from this.
    pub divisor: u64,
    pub tag: usize,
    pub repartition: &'static str,
}

impl Edition {
    pub const FIRST: Self = Self {
        filter: FILTERS[0],
        groups: GROUPS[0],
        divisor: DIVISORS[0],
        tag: 0,
        repartition: REPARTITIONS[0],
    };

    /// Changes one, two or all of the table's expressions.
    pub fn with_other_table(self, pick: usize) -> Self {
        let changed = pick % 7 + 1;
        let next = |bit: usize, all: &[u64], now| if changed & bit == 0 { now } else { after(all, now) };
        Self {
            filter: next(1, &FILTERS, self.filter),
            groups: next(2, &GROUPS, self.groups),
            divisor: next(4, &DIVISORS, self.divisor),
            ..self
        }
    }

    /// Half of the picks also rename the repartition.
    pub fn with_other_stream(self, pick: usize, tag: usize) -> Self {
        let renames = pick.is_multiple_of(2);
        let repartition = if renames { after(&REPARTITIONS, self.repartition) } else { self.repartition };
        Self { tag, repartition, ..self }
    }

    pub fn fill(self, yaml: &str) -> String {
        yaml.replace("$FILTER", &self.filter.to_string())
            .replace("$GROUPS", &self.groups.to_string())
            .replace("$DIVISOR", &self.divisor.to_string())
            .replace("$TAG", &self.tag.to_string())
            .replace("$REPARTITION", self.repartition)
    }

    pub fn repartition_topic(self, application_id: &str) -> String {
        format!("{application_id}-{}-repartition", self.repartition)
    }
}

fn after<T: Copy + PartialEq>(all: &[T], now: T) -> T {
    all.iter().copied().skip_while(|one| *one != now).nth(1).unwrap_or(all[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_edit_of_the_table_changes_it() {
        let mut edition = Edition::FIRST;
        for pick in 0..30 {
            let next = edition.with_other_table(pick);
            assert_ne!(next, edition);
            edition = next;
        }
    }
}
