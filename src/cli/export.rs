//! `exceed export`.

use std::io;

use super::{Failure, connect::ServerFlags};
use crate::{
    model::{Metadata, MetadataField, Time, Zone, quoted},
    report::{Cell, Format, Table},
};

/// Print the readings of stored series
///
/// The time is the reading's stamp in its series' zone, and is empty on an untimed series. A missing
/// reading has an empty value. So has an invalidated one, whose value is under raw_value. The last
/// columns hold the metadata, so that `exceed import` makes the same timed series of the CSV.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Which series: a name, in which * is any text and ? is one character
    pattern: String,
    /// How to print the readings
    #[arg(long, value_enum, default_value = "csv")]
    format: Format,
    #[command(flatten)]
    server: ServerFlags,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let client = args.server.remote()?;
    let all = client.list_series(&args.pattern).await?;
    if all.is_empty() {
        return Err(Failure::refused(format!("no series matches {}", quoted(&args.pattern))));
    }
    let columns = ["series", "position", "time", "value", "raw_value", "invalid_reason"];
    let columns = [columns, MetadataField::ALL.map(MetadataField::as_str)].concat();
    let mut table = Table::new(io::stdout().lock(), args.format, &columns);
    for info in all {
        let metadata = info.metadata.unwrap_or_default();
        let described = MetadataField::ALL.map(|field| Cell::from(field_text(field, &metadata)));
        let zone = metadata.zone;
        let mut pieces = client.read_series(&info.name, None).await?;
        while let Some(piece) = pieces.next().await? {
            for (at, reading) in piece.readings.iter().enumerate() {
                let time = piece.times.get(at).map(|&time| local_time(time, zone.as_ref()));
                let position = piece.first_position + at as u64;
                let reason = piece.invalidation(at);
                let cells = [
                    Cell::text(&info.name),
                    position.into(),
                    time.into(),
                    reading.value().filter(|_| reason.is_none()).into(),
                    reason.and(reading.value()).into(),
                    reason.map(|reason| &**reason).into(),
                ];
                table.row(cells.into_iter().chain(described.iter().cloned()))?;
            }
        }
    }
    Ok(table.finish()?)
}

pub(super) fn field_text(field: MetadataField, metadata: &Metadata) -> Option<String> {
    // A spreadsheet would take a bare offset for a formula.
    let is_offset = |text: &str| field == MetadataField::Zone && text.starts_with(['+', '-']);
    field.text(metadata).map(|text| if is_offset(&text) { format!("UTC{text}") } else { text })
}

/// RFC 3339, with the offset that `zone` has then.
pub(super) fn local_time(time: Time, zone: Option<&Zone>) -> String {
    let timestamp = time.timestamp();
    // RFC 3339 has no place for the seconds of a historical offset.
    match zone.map(|zone| zone.rules().to_offset(timestamp)).filter(|it| it.seconds() % 60 == 0) {
        Some(offset) if !offset.is_zero() => timestamp.display_with_offset(offset).to_string(),
        _ => timestamp.to_string(),
    }
}
