//! IP addresses and ranges, as in CEL's network extension. Each is its canonical text, with a note of its type.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Call, Function, Outcome, function};
use crate::{EvalError, Note, Type, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    function("ip", 1..=1, Type::Ip, |call| {
        let own =
            if call.kept(0).type_of() == Type::Cidr { range(call, 0)?.addr() } else { address(call, 0)? };
        Ok(Value::from(own.to_string()).noted(Note::Is(Type::Ip)))
    }),
    function("isIP", 1..=1, Type::Bool, |call| Ok(parse_address(text(call, 0, Type::Ip)?).is_ok().into())),
    function("ip.isCanonical", 1..=1, Type::Bool, |call| {
        Ok((address(call, 0)?.to_string() == call.text(0)?).into())
    }),
    function("family", 1..=1, Type::Int, |call| {
        Ok(Value::Int(if address(call, 0)?.is_ipv4() { 4 } else { 6 }))
    }),
    function("isUnspecified", 1..=1, Type::Bool, |call| Ok(address(call, 0)?.is_unspecified().into())),
    function("isLoopback", 1..=1, Type::Bool, |call| Ok(address(call, 0)?.is_loopback().into())),
    function("isGlobalUnicast", 1..=1, Type::Bool, |call| Ok(is_global_unicast(address(call, 0)?).into())),
    function("isLinkLocalUnicast", 1..=1, Type::Bool, |call| Ok(is_link_local(address(call, 0)?).into())),
    function("isLinkLocalMulticast", 1..=1, Type::Bool, |call| {
        Ok(Value::Bool(match address(call, 0)? {
            IpAddr::V4(own) => matches!(own.octets(), [224, 0, 0, _]),
            IpAddr::V6(own) => own.segments()[0] & 0xff0f == 0xff02,
        }))
    }),
    function("cidr", 1..=1, Type::Cidr, |call| cidr(range(call, 0)?)),
    function("isCIDR", 1..=1, Type::Bool, |call| Ok(parse_range(text(call, 0, Type::Cidr)?).is_ok().into())),
    function("containsIP", 2..=2, Type::Bool, |call| Ok(range(call, 0)?.contains(&address(call, 1)?).into()))
        .checking(&[(0, is_range), (1, |text| parse_address(text).map(drop))]),
    function("containsCIDR", 2..=2, Type::Bool, |call| Ok(range(call, 0)?.contains(&range(call, 1)?).into()))
        .checking(&[(0, is_range), (1, is_range)]),
    function("masked", 1..=1, Type::Cidr, |call| cidr(range(call, 0)?.trunc())),
    function("prefixLength", 1..=1, Type::Int, |call| Ok(Value::Int(range(call, 0)?.prefix_len().into()))),
];

/// To read an address and to write it.
const COST: usize = 8;

fn cidr(range: IpNet) -> Outcome {
    Ok(Value::from(range.to_string()).noted(Note::Is(Type::Cidr)))
}

/// A string will do too, since that is what a topic or a store gives back.
fn text<'a>(call: &mut Call<'a>, at: usize, wanted: Type) -> Result<&'a str, EvalError> {
    match call.kept(at).type_of() {
        found if found == wanted || found == Type::String => {
            call.budget.charge(COST).and_then(|()| call.text(at))
        }
        _ => Err(EvalError::expected(&format!("a string or a {wanted}"), call.kept(at))),
    }
}

fn address(call: &mut Call<'_>, at: usize) -> Result<IpAddr, EvalError> {
    parse_address(text(call, at, Type::Ip)?)
}

fn range(call: &mut Call<'_>, at: usize) -> Result<IpNet, EvalError> {
    parse_range(text(call, at, Type::Cidr)?)
}

fn is_range(text: &str) -> Result<(), EvalError> {
    parse_range(text).map(drop)
}

fn parse_address(text: &str) -> Result<IpAddr, EvalError> {
    let address: IpAddr = text.parse().map_err(|_| {
        EvalError::new("the text is not an IP address such as 192.0.2.1 or 2001:db8::1, with no port or zone; test with isIP()")
    })?;
    // CEL refuses `::ffff:192.0.2.1`, and takes `::ffff:c000:201` for the IPv4 address.
    match address.to_canonical() {
        inner if inner != address && text.contains('.') => Err(mapped()),
        canonical => Ok(canonical),
    }
}

fn parse_range(text: &str) -> Result<IpNet, EvalError> {
    // ipnet's own parser takes leading zeros, which other programs read as octal.
    let parts = text.split_once('/').and_then(|(address, length)| {
        let bits = length.parse().ok().filter(|bits: &u8| itoa::Buffer::new().format(*bits) == length)?;
        IpNet::new(address.parse().ok()?, bits).ok()
    });
    let range = parts.ok_or_else(|| {
        EvalError::new("the text is not a range such as 192.0.2.0/24 or 2001:db8::/32; test with isCIDR()")
    })?;
    if range.addr().to_canonical() == range.addr() { Ok(range) } else { Err(mapped()) }
}

fn mapped() -> EvalError {
    EvalError::new("an IPv4 address within an IPv6 one is not allowed; take its ::ffff: off with replace()")
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(own) => own.is_link_local(),
        IpAddr::V6(own) => own.is_unicast_link_local(),
    }
}

/// As in Go, private addresses are among these.
fn is_global_unicast(address: IpAddr) -> bool {
    let is_broadcast = matches!(address, IpAddr::V4(own) if own.is_broadcast());
    !(is_broadcast
        || address.is_unspecified()
        || address.is_loopback()
        || address.is_multicast()
        || is_link_local(address))
}
