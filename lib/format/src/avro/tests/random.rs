//! Random schemas and datums, made without the code that is tested.

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::*;

#[derive(Clone)]
pub(super) enum Kind {
    Plain(&'static str),
    Decimal {
        precision: usize,
        scale: usize,
        size: Option<usize>,
    },
    Fixed(usize),
    Enum(Vec<&'static str>),
    Array(Box<Type>),
    Map(Box<Type>),
    Union(Vec<Type>),
    /// Each with what the schema says of it, but for its type.
    Record(Vec<(Json, Type)>),
}

#[derive(Clone)]
pub(super) struct Type {
    pub name: String,
    pub kind: Kind,
}

pub(super) fn plain(name: &'static str) -> Type {
    Type { name: name.into(), kind: Kind::Plain(name) }
}

impl Type {
    pub fn random(rng: &mut Rng, depth: usize) -> Self {
        let own = format!("ns.T{}", rng.u64(..));
        let (name, kind) = match rng.usize(..if depth == 0 { 12 } else { 24 }) {
            nth @ ..8 => {
                return plain(["null", "boolean", "int", "long", "float", "double", "bytes", "string"][nth]);
            }
            8 => (
                "bytes".into(),
                Kind::Decimal { precision: [4, 38, 60][rng.usize(..3)], scale: rng.usize(..4), size: None },
            ),
            9 => (own, Kind::Decimal { precision: 6, scale: rng.usize(..4), size: Some(4) }),
            10 => (own, Kind::Fixed(rng.usize(1..3))),
            11 => (own, Kind::Enum(vec!["A", "B", "C"])),
            12 | 13 => ("array".into(), Kind::Array(Self::random(rng, depth - 1).into())),
            14 | 15 => ("map".into(), Kind::Map(Self::random(rng, depth - 1).into())),
            16..20 => {
                let mut branches = Vec::<Self>::new();
                for _ in 0..rng.usize(1..5) {
                    let branch = Self::random(rng, depth - 1);
                    if branch.name != "union" && branches.iter().all(|other| other.name != branch.name) {
                        branches.push(branch);
                    }
                }
                // Records that only their names tell apart.
                let twin = || Kind::Record(vec![(json!({"name": "n"}), plain("long"))]);
                if branches.is_empty() || rng.bool() {
                    branches.extend(["a", "b"].map(|end| Self { name: format!("{own}{end}"), kind: twin() }));
                }
                ("union".into(), Kind::Union(branches))
            }
            _ => return Self::record(rng, depth),
        };
        Self { name, kind }
    }

    /// Its field `n` is for edits.
    pub fn record(rng: &mut Rng, depth: usize) -> Self {
        let mut fields: Vec<_> = (0..rng.usize(1..5))
            .map(|nth| (json!({"name": format!("f{nth}")}), Self::random(rng, depth - 1)))
            .collect();
        fields.insert(rng.usize(..=fields.len()), (json!({"name": "n"}), plain("long")));
        Self { name: format!("ns.R{}", rng.u64(..)), kind: Kind::Record(fields) }
    }

    pub fn schema(&self) -> Json {
        let name = &self.name;
        match &self.kind {
            Kind::Plain(name) => json!(name),
            Kind::Decimal { precision, scale, size: None } => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            Kind::Decimal { precision, scale, size } => {
                json!({"type": "fixed", "name": name, "size": size, "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            Kind::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
            Kind::Enum(symbols) => {
                json!({"type": "enum", "name": name, "symbols": symbols, "default": symbols[0]})
            }
            Kind::Array(item) => json!({"type": "array", "items": item.schema()}),
            Kind::Map(item) => json!({"type": "map", "values": item.schema()}),
            Kind::Union(branches) => branches.iter().map(Self::schema).collect(),
            Kind::Record(fields) => {
                let field = |(field, own): &(Json, Self)| {
                    let mut field = field.clone();
                    field["type"] = own.schema();
                    field
                };
                json!({"type": "record", "name": name, "fields": fields.iter().map(field).collect::<Vec<_>>()})
            }
        }
    }
}

pub(super) struct Datum<'a> {
    rng: &'a mut Rng,
    /// It may use encodings that Java's writer would not.
    is_odd: bool,
    pub bytes: Vec<u8>,
    /// For each field `n` that only records and unions enclose: the fields that lead there, and where its byte is.
    edits: Vec<(Vec<String>, usize)>,
}

impl<'a> Datum<'a> {
    pub fn random(rng: &'a mut Rng, of: &Type, is_odd: bool) -> Self {
        let mut datum = Self { rng, is_odd, bytes: framed(""), edits: Vec::new() };
        datum.value(of, Some(&[]));
        datum
    }

    fn odd(&mut self) -> bool {
        self.is_odd && self.rng.usize(..4) == 0
    }

    fn long(&mut self, number: i64, may_pad: bool) {
        let mut zigzag = ((i128::from(number) << 1) ^ (i128::from(number) >> 127)) as u64;
        let is_padded = may_pad && zigzag < 1 << 56 && self.odd();
        while zigzag >= 0x80 {
            self.bytes.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.bytes.push(zigzag as u8 | if is_padded { 0x80 } else { 0 });
        self.bytes.extend(is_padded.then_some(0));
    }

    fn sized(&mut self, bytes: &[u8]) {
        self.long(bytes.len() as i64, true);
        self.bytes.extend(bytes);
    }

    fn noise(&mut self, length: usize) -> Vec<u8> {
        (0..length).map(|_| self.rng.u8(..)).collect()
    }

    fn value(&mut self, of: &Type, path: Option<&[String]>) {
        let (number, is_odd) = (self.rng.i64(..) >> self.rng.u32(..64), self.odd());
        match &of.kind {
            Kind::Plain("boolean") => self.bytes.push(self.rng.u8(..2)),
            Kind::Plain("int") => self.long((number as i32).into(), true),
            Kind::Plain("long") => self.long(number, true),
            Kind::Plain("float") if is_odd => self.bytes.extend((0x7f80_0001 | number as u32).to_le_bytes()),
            Kind::Plain("float") => self.bytes.extend((number as f32 / 7.0).to_le_bytes()),
            Kind::Plain("double") if is_odd => {
                self.bytes.extend((0x7ff0_0000_0000_0001 | number).to_le_bytes())
            }
            Kind::Plain("double") => self.bytes.extend((number as f64 / 7.0).to_le_bytes()),
            Kind::Plain("bytes" | "string") => {
                self.sized(["", "A", "1.5", "é\t"][number as usize % 4].as_bytes())
            }
            Kind::Plain(_) => {}
            Kind::Decimal { size: Some(_), .. } => {
                self.bytes.extend((number as i32 % if is_odd { i32::MAX } else { 1_000_000 }).to_be_bytes());
            }
            Kind::Decimal { .. } if is_odd => {
                let bytes = [vec![0; number as usize % 2], self.noise(number as usize / 2 % 30)].concat();
                self.sized(&bytes);
            }
            Kind::Decimal { precision, .. } => {
                let bytes =
                    [vec![self.rng.u8(1..39)], self.noise(number as usize % (precision * 2 / 5))].concat();
                self.sized(&bytes);
            }
            Kind::Fixed(size) => {
                let bytes = self.noise(*size);
                self.bytes.extend(bytes);
            }
            Kind::Enum(symbols) => self.long(number.rem_euclid(symbols.len() as i64), true),
            Kind::Array(item) | Kind::Map(item) => self.blocks(item, matches!(of.kind, Kind::Map(_))),
            Kind::Union(branches) => {
                let at = self.rng.usize(..branches.len());
                // An edit respells the index of the record that it changes, and that of a null, which has no note.
                let is_kept = !matches!(branches[at].kind, Kind::Plain("null") | Kind::Record(_));
                self.long(at as i64, is_kept || path.is_none());
                self.value(&branches[at], path);
            }
            Kind::Record(fields) => {
                for (field, own) in fields {
                    let name = field["name"].as_str().unwrap();
                    match path {
                        Some(path) if name == "n" => {
                            self.edits.push((path.to_vec(), self.bytes.len()));
                            self.bytes.push(0);
                        }
                        _ => self.value(own, path.map(|path| [path, &[name.to_owned()]].concat()).as_deref()),
                    }
                }
            }
        }
    }

    fn blocks(&mut self, item: &Type, has_keys: bool) {
        for _ in 0..if self.odd() { 2 } else { self.rng.usize(..2) } {
            let (count, is_sized, outer) = (self.rng.i64(1..4), self.odd(), std::mem::take(&mut self.bytes));
            for nth in 0..count {
                let key = if self.odd() { 0 } else { nth as u8 };
                if has_keys {
                    self.sized(&[b'k', b'0' + key]);
                }
                self.value(item, None);
            }
            let items = std::mem::replace(&mut self.bytes, outer);
            self.long(if is_sized { -count } else { count }, true);
            if is_sized {
                self.long(items.len() as i64, true);
            }
            self.bytes.extend(items);
        }
        self.long(0, true);
    }
}

/// Sets one field `n` at any depth, after `trip`, and expects only its byte to change.
fn check_edits(is_odd: bool, trip: impl Fn(Value) -> Value) {
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let root = Type::record(&mut rng, 4);
        let (schema, Datum { mut bytes, edits, .. }) =
            (root.schema(), Datum::random(&mut rng, &root, is_odd));
        let codec = codec(&schema.to_string());
        let value = trip(codec.decode(Some(&bytes)).unwrap());
        assert_eq!(encoded(&codec, &value).as_ref(), Ok(&bytes), "seed {seed}: {schema}");

        let (path, at) = &edits[rng.usize(..edits.len())];
        let place = |depth: usize| [&["value".to_owned()], &path[..depth]].concat().join(".");
        let edit =
            (0..path.len()).rev().fold(format!("{}.with({{'n': 1}})", place(path.len())), |inner, depth| {
                format!("{}.with({{'{}': {inner}}})", place(depth), path[depth])
            });
        bytes[*at] = 2;
        assert_eq!(encoded(&codec, &trip(eval(&edit, &value))), Ok(bytes), "seed {seed}: {edit} in {schema}");
    }
}

#[test]
fn all_that_an_edit_leaves_alone_comes_out_byte_for_byte() {
    check_edits(true, |value| value);
}

#[test]
fn branches_bytes_and_decimals_survive_the_json_of_a_store() {
    let store = Codec::new(Format::Json, "store", Part::Value, None).unwrap().marking();
    check_edits(false, |value| store.decode(Some(&encoded(&store, &value).unwrap())).unwrap());
}
