//! Generates the gRPC code from `proto/`. protox stands in for protoc.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut files = Vec::new();
    for entry in fs::read_dir("proto/exceed/v1")? {
        files.push(entry?.path());
    }
    files.sort();
    let descriptors = protox::compile(files, ["proto"])?;

    // Reflection serves these, and `compile_fds` does not write them.
    let mut public = descriptors.clone();
    public.file.retain(|file| file.name() != "exceed/v1/node.proto");
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("descriptors.bin"), public.encode_to_vec())?;

    // Tests and benchmarks get a stock client, like any other program's.
    let stock_dir = out_dir.join("stock");
    fs::create_dir_all(&stock_dir)?;
    let generator = tonic_prost_build::configure().build_transport(false);
    generator.clone().out_dir(stock_dir).compile_fds(descriptors.clone())?;

    let mut config = tonic_prost_build::Config::new();
    config.prost_path("crate::wire::packed");
    // The boxed fields are rare and large, and would otherwise widen every small message.
    generator
        .codec_path("crate::wire::Codec")
        .boxed(".exceed.v1.ObserveRequest.kind.open")
        .boxed(".exceed.v1.ObserveRequest.kind.burst")
        .boxed(".exceed.v1.RangeQuery.time_range")
        .compile_fds_with_config(descriptors, config)?;
    Ok(())
}
