//! Generates the messages of the function protocol.

use std::error::Error;

const PROTO_DIR: &str = "../../sdk/proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PROTO_DIR}");
    let descriptors = protox::compile(["weir/function/v1/function.proto"], [PROTO_DIR])?;
    Ok(tonic_prost_build::Config::new().bytes(["."]).compile_fds(descriptors)?)
}
