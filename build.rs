//! Generates the gRPC code from `proto/`. protox stands in for protoc.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["exceed/v1/exceed.proto"], ["proto"])?;

    // Reflection serves these, and `compile_fds` does not write them.
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("descriptors.bin"), descriptors.encode_to_vec())?;

    tonic_prost_build::configure().build_transport(false).compile_fds(descriptors)?;
    Ok(())
}
