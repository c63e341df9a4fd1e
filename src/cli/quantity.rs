//! Values of flags that have units.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    time::Duration,
};

use jiff::{Span, SpanRelativeTo};

use crate::model::Decimal;

/// Seconds, a time with units such as `500ms` or `2h`, or `never`.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    if text == "never" {
        return Ok(Duration::MAX);
    }
    let signed = match text.parse::<Decimal>() {
        Ok(seconds) => Some(jiff::SignedDuration::from_nanos(seconds.nanos())),
        Err(_) => text
            .parse()
            .and_then(|it: Span| it.to_duration(SpanRelativeTo::days_are_24_hours()))
            .ok(),
    };
    let duration = signed.and_then(|signed| signed.try_into().ok());
    duration.ok_or_else(|| "expected seconds, a time such as 500ms, 5m or 2h, or never".into())
}

/// A number of bytes, or of K, M, G or T. Each of those is 1024 times the one before, with or
/// without `B` or `iB` after it.
pub(super) fn bytes(text: &str) -> Result<usize, String> {
    let (number, unit) =
        text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let prefix = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(&unit);
    let size =
        ["", "k", "m", "g", "t"].iter().position(|&known| known == prefix).and_then(|power| {
            let (number, unit) = (number.trim(), 1_usize << (10 * power));
            match number.parse::<usize>() {
                Ok(whole) => whole.checked_mul(unit),
                Err(_) => {
                    let nanos = i128::from(number.parse::<Decimal>().ok()?.nanos());
                    (nanos * unit as i128 / 1_000_000_000).try_into().ok()
                }
            }
        });
    size.ok_or_else(|| "expected a size such as 512M or 4G".into())
}

pub(super) fn address(text: &str) -> Result<SocketAddr, String> {
    let first = text.to_socket_addrs().ok().and_then(|mut found| found.next());
    first.ok_or_else(|| "expected HOST:PORT, such as 127.0.0.1:50051".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_durations_take_their_usual_spellings() {
        for text in ["1536M", "1.5G", "1.5 GiB", "1536mb", "1610612736"] {
            assert_eq!(bytes(text), Ok(1_536 << 20), "{text}");
        }
        for text in ["1.5", "1500ms", "1.5s"] {
            assert_eq!(duration(text), Ok(Duration::from_millis(1_500)), "{text}");
        }
        assert!(bytes("-1G").is_err() && bytes("1X").is_err() && duration("-1").is_err());
    }
}
