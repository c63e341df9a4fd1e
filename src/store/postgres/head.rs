//! The blob in a row of `series`. `docs/storage.md` describes it, and stored data depends on it.

use std::sync::Arc;

use crate::{
    model::{Result, SeriesId, SeriesName, Summary, Time},
    store::{
        FIRST_FORMAT_VERSION,
        compact::Overlap,
        format::{
            blob::{Manifest, seal, unseal},
            bytes::{ByteReader, put_signed, put_text, put_unsigned},
            record::{metadata, put_metadata},
        },
    },
};

/// What is known of a series' chunks without reading them.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct SeriesHead {
    pub(super) id: SeriesId,
    pub(super) name: SeriesName,
    /// Reveals a lost or outdated chunk.
    pub(super) chunks: Manifest,
    /// The oldest format that has all of their records.
    pub(super) format: u32,
    pub(super) overlap: Overlap,
    /// `None` if the node that last folded the series had not written to it.
    pub(super) summary: Option<Summary>,
}

impl SeriesHead {
    pub(super) fn new(id: SeriesId, name: SeriesName) -> Self {
        let (chunks, overlap, summary) = Default::default();
        Self { id, name, chunks, format: FIRST_FORMAT_VERSION, overlap, summary }
    }

    pub(super) fn seal(&self) -> Vec<u8> {
        seal(&[self.id.0, self.chunks.chunk_count, self.chunks.digest], |out| {
            put_text(out, self.name.as_str());
            put_unsigned(out, self.format.into());

            let Overlap { first_nanos, last_time, readings, out_of_order, is_trimmed } =
                self.overlap;
            put_nanos(out, first_nanos);
            put_nanos(out, last_time.map(Time::nanos));
            put_counts(out, [readings, out_of_order]);
            out.push(is_trimmed.into());

            out.push(self.summary.is_some().into());
            if let Some(summary) = &self.summary {
                put_counts(out, [summary.len, summary.present, summary.invalidated, summary.bytes]);
                put_nanos(out, summary.first_time.map(Time::nanos));
                put_nanos(out, summary.last_time.map(Time::nanos));
                out.push(summary.metadata.is_some().into());
                summary.metadata.iter().for_each(|it| put_metadata(out, it));
            }
        })
    }

    pub(super) fn unseal(blob: &[u8]) -> Result<Self> {
        let ([id, chunk_count, digest], body) = unseal(blob)?;
        let (id, reader) = (SeriesId(id), &mut ByteReader(body));
        let name: SeriesName = reader.text()?.parse()?;
        let format = reader.unsigned()? as u32;
        let overlap = Overlap {
            first_nanos: nanos(reader)?,
            last_time: time(reader)?,
            readings: count(reader)?,
            out_of_order: count(reader)?,
            is_trimmed: flag(reader)?,
        };
        let summary = flag(reader)?.then(|| summary(reader, id, name.clone())).transpose()?;
        let chunks = Manifest { chunk_count, digest, ..Manifest::default() };
        Ok(Self { id, name, chunks, format, overlap, summary })
    }
}

fn summary(reader: &mut ByteReader<'_>, id: SeriesId, name: SeriesName) -> Result<Summary> {
    Ok(Summary {
        id,
        name,
        len: count(reader)?,
        present: count(reader)?,
        invalidated: count(reader)?,
        bytes: count(reader)?,
        first_time: time(reader)?,
        last_time: time(reader)?,
        metadata: flag(reader)?.then(|| metadata(reader).map(Arc::new)).transpose()?,
    })
}

fn put_counts<const N: usize>(out: &mut Vec<u8>, counts: [usize; N]) {
    counts.into_iter().for_each(|count| put_unsigned(out, count as u64));
}

fn put_nanos(out: &mut Vec<u8>, nanos: Option<i64>) {
    put_signed(out, nanos.unwrap_or(i64::MIN));
}

fn count(reader: &mut ByteReader<'_>) -> Result<usize> {
    Ok(reader.unsigned()? as usize)
}

fn flag(reader: &mut ByteReader<'_>) -> Result<bool> {
    Ok(reader.byte()? != 0)
}

fn nanos(reader: &mut ByteReader<'_>) -> Result<Option<i64>> {
    Ok(Some(reader.signed()?).filter(|&nanos| nanos != i64::MIN))
}

fn time(reader: &mut ByteReader<'_>) -> Result<Option<Time>> {
    nanos(reader)?.map(|nanos| Time::from_nanos(nanos.into())).transpose()
}
