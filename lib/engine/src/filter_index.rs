//! Finds the filters that a record can pass, without evaluating the others.
//!
//! Invariant: a filter that is left out would give `false`. One that could be true, or could fail, is
//! a candidate, and is then evaluated in full. So the index changes the cost and never a result.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use weir_expr::{Condition, Field, Str, Test, Value};
use weir_plan::{KEY_SLOT, VALUE_SLOT};

/// Each filter is known by its position, and is listed under one of its conditions.
#[derive(Debug, Default)]
pub(crate) struct FilterIndex {
    unindexed: Vec<usize>,
    equalities: BTreeMap<Field, Equalities>,
    ranges: BTreeMap<Field, Vec<Range>>,
}

#[derive(Debug, Default)]
struct Equalities {
    all: Vec<usize>,
    by_constant: HashMap<Constant, Vec<usize>>,
}

/// Equal values give the same constant. Some unequal numbers do too.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Constant {
    Null,
    Bool(bool),
    Number(u64),
    Text(Str),
}

/// Both ends count, so that rounding an int to a double loses no match.
#[derive(Clone, Copy, Debug)]
struct Range {
    low: f64,
    high: f64,
    /// Sorted by `low`, the ranges form a tree whose root is the middle. This is the subtree's largest `high`.
    reach: f64,
    filter: usize,
}

impl FilterIndex {
    pub fn new(filters: &[Vec<Condition>]) -> Self {
        let mut variety: BTreeMap<&Field, HashSet<Constant>> = BTreeMap::new();
        for (field, constants) in filters.iter().flatten().filter_map(equality) {
            variety.entry(field).or_default().extend(constants);
        }
        let mut index = Self::default();
        for (filter, conditions) in filters.iter().enumerate() {
            // The field with the most constants parts the filters best. One that they all compare with
            // the same constant parts them worse than any range.
            let variety = |field: &Field| variety.get(field).map_or(0, HashSet::len);
            let best = conditions.iter().filter_map(equality).max_by_key(|(field, _)| variety(field));
            let range = range(conditions, filter);
            match (best.filter(|(field, _)| range.is_none() || variety(field) > 1), range) {
                (Some((field, constants)), _) => {
                    let listed = index.equalities.entry(field.clone()).or_default();
                    listed.all.push(filter);
                    for constant in constants {
                        listed.by_constant.entry(constant).or_default().push(filter);
                    }
                }
                (None, Some((field, range))) => index.ranges.entry(field.clone()).or_default().push(range),
                (None, None) => index.unindexed.push(filter),
            }
        }
        for ranges in index.ranges.values_mut() {
            ranges.sort_by(|one, other| one.low.total_cmp(&other.low));
            settle_reach(ranges);
        }
        index
    }

    /// Adds each candidate once.
    #[inline]
    pub fn candidates(&self, key: &Value, value: &Value, found: &mut Vec<usize>) {
        found.extend(&self.unindexed);
        for (field, listed) in &self.equalities {
            // A decimal fails beside a string.
            match field.read(&[key, value]).filter(|value| !is_decimal(value)) {
                Some(value) => {
                    let equal = Constant::of(value).and_then(|constant| listed.by_constant.get(&constant));
                    found.extend(equal.into_iter().flatten());
                }
                None => found.extend(&listed.all),
            }
        }
        for (field, ranges) in &self.ranges {
            match field.read(&[key, value]).and_then(number) {
                Some(point) => stab(ranges, point, found),
                None => found.extend(ranges.iter().map(|range| range.filter)),
            }
        }
    }
}

impl Constant {
    #[inline]
    fn of(value: &Value) -> Option<Self> {
        Some(match value.plain() {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::String(text) => Self::Text(text.clone()),
            // Adding zero makes -0.0 into 0.0.
            _ => Self::Number((number(value)? + 0.0).to_bits()),
        })
    }
}

#[inline]
fn number(value: &Value) -> Option<f64> {
    match *value {
        Value::Int(number) => Some(number as f64),
        _ => value.approximate(),
    }
}

fn is_decimal(value: &Value) -> bool {
    matches!(value.plain(), Value::Decimal(_))
}

fn is_indexed(field: &Field) -> bool {
    [KEY_SLOT, VALUE_SLOT].contains(&field.slot)
}

fn equality(condition: &Condition) -> Option<(&Field, HashSet<Constant>)> {
    let Test::OneOf(values) = &condition.test else { return None };
    let constants = values
        .iter()
        .map(|value| Constant::of(value).filter(|_| !is_decimal(value)))
        .collect::<Option<_>>()?;
    is_indexed(&condition.field).then_some((&condition.field, constants))
}

/// The bounds of one field, of one that has both if there is any.
fn range(conditions: &[Condition], filter: usize) -> Option<(&Field, Range)> {
    let mut ranges = BTreeMap::new();
    for Condition { field, test } in conditions.iter().filter(|condition| is_indexed(&condition.field)) {
        let (Test::AtLeast(bound) | Test::AtMost(bound)) = test else { continue };
        let Some(bound) = number(bound).filter(|_| matches!(bound.plain(), Value::Int(_) | Value::Double(_)))
        else {
            continue;
        };
        let everything = Range { low: f64::NEG_INFINITY, high: f64::INFINITY, reach: f64::INFINITY, filter };
        let range = ranges.entry(field).or_insert(everything);
        match test {
            Test::AtLeast(_) => range.low = range.low.max(bound),
            _ => range.high = range.high.min(bound),
        }
    }
    ranges.into_iter().max_by_key(|(_, range)| (range.high - range.low).is_finite())
}

fn settle_reach(ranges: &mut [Range]) -> f64 {
    let (before, [root, after @ ..]) = ranges.split_at_mut(ranges.len() / 2) else {
        return f64::NEG_INFINITY;
    };
    root.reach = root.high.max(settle_reach(before)).max(settle_reach(after));
    root.reach
}

/// Adds the filters of the ranges that hold `point`.
fn stab(ranges: &[Range], point: f64, found: &mut Vec<usize>) {
    let (before, [root, after @ ..]) = ranges.split_at(ranges.len() / 2) else { return };
    if point <= root.reach {
        stab(before, point, found);
        if root.low <= point {
            found.extend((point <= root.high).then_some(root.filter));
            stab(after, point, found);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use weir_expr::{Expr, Map};

    use super::*;

    const FIELDS: &[&str] =
        &["key", "value", "value.a", "value.b", "value['a']", "value.inner.a", "timestamp"];
    const CONSTANTS: &[&str] = &[
        "0",
        "1",
        "2",
        "-1",
        "1.0",
        "1.5",
        "-0.0",
        "9007199254740992",
        "9007199254740993",
        "9007199254740992.0",
        "'x'",
        "'y'",
        "true",
        "null",
        "[1]",
        "b'x'",
    ];

    fn index(filters: &[String]) -> (Vec<Expr>, FilterIndex) {
        let compile = |filter: &String| Expr::compile(filter, &weir_plan::variables(&[], false)).unwrap();
        let filters: Vec<_> = filters.iter().map(compile).collect();
        let index = FilterIndex::new(&filters.iter().map(Expr::conditions).collect::<Vec<_>>());
        (filters, index)
    }

    fn filter() -> impl Strategy<Value = String> {
        let (field, constant) = (|| prop::sample::select(FIELDS), || prop::sample::select(CONSTANTS));
        let operator = || prop::sample::select(&["==", "==", "!=", "<", "<=", ">", ">="][..]);
        let comparison = prop_oneof![
            3 => (field(), operator(), constant()).prop_map(|(a, operator, b)| format!("{a} {operator} {b}")),
            1 => (constant(), operator(), field()).prop_map(|(a, operator, b)| format!("{a} {operator} {b}")),
            1 => (field(), constant(), constant()).prop_map(|(field, a, b)| format!("{field} in [{a}, {b}]")),
        ];
        comparison.prop_recursive(3, 6, 2, |inner| {
            prop_oneof![
                4 => (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("({a} && {b})")),
                2 => (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("({a} || {b})")),
                1 => inner.prop_map(|a| format!("!({a})")),
            ]
        })
    }

    fn value() -> impl Strategy<Value = Value> {
        let constant = |text: &&str| Expr::compile(text, &[]).unwrap().eval(&[]).unwrap();
        let odd = [f64::NAN, f64::INFINITY, 0.5].map(Value::Double);
        let plain = prop::sample::select(CONSTANTS.iter().map(constant).chain(odd).collect::<Vec<_>>());
        plain.prop_recursive(2, 8, 3, |inner| {
            let fields = prop::collection::vec((prop::sample::select(&["a", "b", "inner"][..]), inner), 0..6);
            fields.prop_map(|fields| {
                fields.into_iter().map(|(name, value)| (name.into(), value)).collect::<Map>().into()
            })
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(8), ..Default::default() })]

        #[test]
        fn the_index_selects_exactly_the_filters_that_plain_evaluation_would(
            filters in prop::collection::vec(filter(), 1..24),
            records in prop::collection::vec((value(), value()), 40),
        ) {
            let (filters, index) = index(&filters);
            for (key, value) in &records {
                let slots = [key, value, &Value::Null, &Value::Int(1)];
                // A failure counts as selected: it has to reach the query's count.
                let selected = |filter: &usize| filters[*filter].test(&slots) != Ok(false);
                let mut found = Vec::new();
                index.candidates(key, value, &mut found);
                found.retain(selected);
                found.sort_unstable();
                prop_assert_eq!(found, (0..filters.len()).filter(selected).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn of_a_thousand_filters_only_the_matching_one_is_a_candidate() {
        let shapes: [fn(i64) -> String; 5] = [
            |n| format!("value.kind == 'order' && value.n == {n} && value.total > 0"),
            |n| format!("value.n in [{n}, -1]"),
            |n| format!("value.n == -1 || {n} == value.n"),
            |n| format!("value.total > 0 && value.n >= {n} && value.n < {n}.5"),
            |n| format!("value.kind == 'order' && value.n >= {n} && value.n <= {n}"),
        ];
        let fields = [("kind", "order".into()), ("n", Value::Int(617)), ("total", Value::Int(5))];
        let record =
            Value::from(fields.into_iter().map(|(name, value)| (name.into(), value)).collect::<Map>());
        for shape in shapes {
            let mut found = Vec::new();
            index(&(0..1000).map(shape).collect::<Vec<_>>()).1.candidates(&Value::Null, &record, &mut found);
            assert_eq!(found, [617], "{}", shape(617));
        }
    }
}
