//! Bearer tokens, and the rights that a file gives them.

use std::{collections::HashMap, fs, path::Path};

use http::{HeaderMap, header::AUTHORIZATION};
use ring::digest::{SHA256, digest};

use super::caller::{Right, Rights};
use crate::model::{Error, Pattern, Reason, Result, limits};

/// Holds only hashes: the time of a look-up says nothing of a token, and none can be logged.
pub(crate) struct Tokens(HashMap<Hash, Rights>);

type Hash = [u8; 32];

fn hash(token: &[u8]) -> Hash {
    digest(&SHA256, token).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

impl Tokens {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).map_err(|error| error.to_string());
        let tokens = text.and_then(|text| Self::parse(&text));
        tokens.map_err(|fault| {
            Error::new(Reason::InvalidSetup, format!("{}: {fault}", path.display()))
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut grants: HashMap<Hash, Vec<_>> = HashMap::new();
        for (at, line) in text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate() {
            if !line.is_empty() && !line.starts_with('#') {
                let (token, grant) =
                    parse_line(line).map_err(|e| format!("line {}: {e}", at + 1))?;
                grants.entry(token).or_default().push(grant);
            }
        }
        if grants.is_empty() {
            return Err("the file has no tokens".into());
        }
        Ok(Self(grants.into_iter().map(|(token, grants)| (token, Rights(grants.into()))).collect()))
    }

    pub(crate) fn rights(&self, headers: &HeaderMap) -> Result<Rights> {
        let header = headers.get(AUTHORIZATION).map(|value| value.as_bytes());
        let fault = match header.and_then(|header| header.split_at_checked("bearer ".len())) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"bearer ") => {
                match self.0.get(&hash(token.trim_ascii())) {
                    Some(rights) => return Ok(rights.clone()),
                    None => "the server does not know this token",
                }
            }
            _ => "the server needs a bearer token",
        };
        Err(Error::new(Reason::Unauthenticated, fault))
    }
}

/// No error quotes the line, since any part of it could be the token.
fn parse_line(line: &str) -> Result<(Hash, (Right, Pattern)), String> {
    let fields = line.split_once(char::is_whitespace).and_then(|(token, rest)| {
        Some((token, rest.trim_start().split_once(char::is_whitespace)?))
    });
    let (token, (right, pattern)) = fields.ok_or("expected a token, a right and a pattern")?;
    if token.len() < limits::TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(format!(
            "a token has at least {} visible ASCII characters",
            limits::TOKEN_BYTES
        ));
    }
    let right =
        [Right::Read, Right::Write, Right::Admin].into_iter().find(|it| it.as_str() == right);
    let right = right.ok_or("expected read, write or admin after the token")?;
    let pattern =
        pattern.trim_start().parse().map_err(|_| "expected a pattern such as field/7/*")?;
    Ok((hash(token.as_bytes()), (right, pattern)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_line_is_named_and_never_quoted() {
        for line in [
            "0123456789abcdef",
            "0123456789 read *",
            "read 0123456789abcdef *",
            "0123456789abcdef 0123456789abcdef *",
        ] {
            let fault = Tokens::parse(&format!("# sensors\r\n\r\n{line}\r\n")).err().unwrap();
            assert!(fault.starts_with("line 3: ") && !fault.contains("0123"), "{fault}");
        }
    }
}
