use fastrand::Rng;

use super::assert_agree;

const OPERATIONS: [(&str, &str); 9] = [
    ("decimal", "decimal(value[0])"),
    ("+", "decimal(value[0]) + decimal(value[1])"),
    ("-", "decimal(value[0]) - decimal(value[1])"),
    ("*", "decimal(value[0]) * decimal(value[1])"),
    ("/", "decimal(value[0]) / decimal(value[1])"),
    ("%", "decimal(value[0]) % decimal(value[1])"),
    ("compare", "cel.bind(a, decimal(value[0]), cel.bind(b, decimal(value[1]), [a < b, a == b, a > b]))"),
    ("round", "decimal(value[0]).round(int(value[2]), value[3])"),
    ("divide", "decimal(value[0]).divide(decimal(value[1]), math.abs(int(value[2])), value[3])"),
];
const MODES: [&str; 7] = ["HALF_UP", "HALF_EVEN", "HALF_DOWN", "UP", "DOWN", "CEILING", "FLOOR"];

/// Few kinds of digits make ties, carries and exact quotients common.
fn number(random: &mut Rng) -> String {
    let digits = random.choice(["0123456789", "05", "9", "0001", "0", "125"]).unwrap();
    let length = random.choice([1..4, 1..4, 1..21, 36..42]).map(|lengths| random.usize(lengths)).unwrap();
    let mut text: String = (0..length)
        .map(|_| random.choice(digits.as_bytes()).map(|digit| char::from(*digit)).unwrap())
        .collect();
    if random.u8(..4) > 0 {
        text.insert(random.usize(..=length), '.');
    }
    if random.u8(..5) == 0 {
        text += &format!("e{}", random.i32(-42..42));
    }
    format!("{}{text}", random.choice(["", "", "-", "-", "+"]).unwrap())
}

#[test]
fn decimals_have_the_value_and_the_scale_of_big_decimal_or_do_not_fit() {
    let mut random = Rng::with_seed(1);
    let mut cases = Vec::new();
    for _ in 0..10_000 {
        let places = if random.bool() { random.i32(-2..4) } else { random.i32(-38..=38) };
        let mode = random.choice(MODES).unwrap();
        let arguments = vec![number(&mut random), number(&mut random), places.to_string(), mode.into()];
        cases.extend(OPERATIONS.map(|(operation, source)| (operation, source, arguments.clone())));
    }
    assert_agree(&cases);
}
