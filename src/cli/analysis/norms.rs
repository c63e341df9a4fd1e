//! `exceed norms`, and how any command names a norm.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use encoding_rs::{UTF_8, WINDOWS_1252};

use crate::{
    assess::{self, Norm, NormChoice, limits},
    cli::{Failure, connect::ServerFlags},
    client::Client,
    model::Error,
    report::{Format, write_norms},
    wire::assessment::{encode_choices, parse_norms},
};

/// List and explain the norms, or check a norm file of your own
#[derive(clap::Args)]
pub(in crate::cli) struct NormsArgs {
    /// Only these norms
    #[arg(value_name = "NAME|FILE")]
    norms: Vec<PathBuf>,
    /// Print one norm's file, as a start for your own
    #[arg(long, requires = "norms", conflicts_with = "format")]
    toml: bool,
    /// How to print the rules
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    server: ServerFlags,
}

pub(super) async fn run(args: NormsArgs) -> Result<(), Failure> {
    let (_, norms) = choose(&args.server.remote_or_in_process()?, &args.norms).await?;
    match (args.toml, &norms[..]) {
        (false, _) => Ok(write_norms(io::stdout(), args.format, &norms)?),
        (true, [norm]) => Ok(io::stdout().write_all(norm.text.as_bytes())?),
        (true, _) => Err(Failure::usage("--toml takes one norm")),
    }
}

/// The norms that `arguments` name, as a request gives them and as the service reads them.
pub(super) async fn choose(
    client: &Client,
    arguments: &[PathBuf],
) -> Result<(Vec<NormChoice>, Vec<Arc<Norm>>), Failure> {
    let choices = choices(arguments)?;
    let norms = client.list_norms(&choices).await.map_err(|it| blame(arguments, &choices, it))?;
    Ok((choices, norms))
}

/// The norms for a server to serve. Callers name them, so a name must mean one thing.
pub(in crate::cli) fn to_serve(arguments: &[PathBuf]) -> Result<Vec<Arc<Norm>>, Failure> {
    let choices = choices(arguments)?;
    let norms = parse_norms(&encode_choices(&choices));
    let norms = norms.map_err(|error| blame(arguments, &choices, error))?;
    for (norm, path) in norms.iter().zip(arguments) {
        if assess::find_norm(&norm.name).is_ok_and(|known| known.text != norm.text) {
            return Err(refusal(path, "a norm of the catalogue has its name; give it another"));
        }
    }
    Ok(norms)
}

pub(super) fn choices(arguments: &[PathBuf]) -> Result<Vec<NormChoice>, Failure> {
    arguments.iter().map(|path| choice(path).map_err(|error| refusal(path, error))).collect()
}

/// Names the file if the error is about one of the norms.
pub(super) fn blame(arguments: &[PathBuf], choices: &[NormChoice], error: Error) -> Failure {
    match error.item().map(|(_, index)| index as usize) {
        Some(index) if index < choices.len() => match choices[index] {
            NormChoice::Toml(_) => refusal(&arguments[index], error.message()),
            _ => Failure::usage(error.message()),
        },
        _ => error.into(),
    }
}

fn refusal(path: &Path, cause: impl std::fmt::Display) -> Failure {
    Failure::refused(format!("{}: {cause}", path.display()))
}

fn choice(argument: &Path) -> io::Result<NormChoice> {
    let name = argument.to_string_lossy();
    let looks_like_path = name.contains(|c| c == '.' || std::path::is_separator(c));
    if !looks_like_path && (assess::find_norm(&name).is_ok() || !argument.is_file()) {
        return Ok(NormChoice::Name(name.into_owned()));
    }
    // UTF-16 takes twice the bytes. The service holds the text to the exact limit.
    let most = 2 * limits::NORM_BYTES + 2;
    let mut bytes = Vec::new();
    File::open(argument)?.take(most as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > most {
        return Err(io::Error::other(format!("a norm has at most {} bytes", limits::NORM_BYTES)));
    }
    // TOML is UTF-8, but files in which a Windows editor saved "µg/m³" in its own code page have
    // always been read. A byte order mark overrides either.
    let encoding = if str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    Ok(NormChoice::Toml(encoding.decode(&bytes).0.into_owned()))
}
