//! Runs the target that `WEIR_FUZZ_TARGET` names. No input may cause a panic, and what is read must read
//! the same once it has been written back.

#![no_main]

mod formats;
mod state;
mod text;

use std::sync::LazyLock;

type Target = fn(&[u8]);

static TARGET: LazyLock<Target> = LazyLock::new(|| match std::env::var("WEIR_FUZZ_TARGET").as_deref() {
    Ok("json") => formats::json,
    Ok("avro") => formats::avro,
    Ok("changelog") => state::changelog,
    Ok("expression") => text::expression,
    Ok("arguments") => text::arguments,
    Ok("keys") => text::keys,
    Ok("manifest") => text::manifest,
    Ok("scalars") => text::scalars,
    other => panic!("WEIR_FUZZ_TARGET names no target: {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
