//! The file that gives bearer tokens their rights.

use std::collections::HashMap;

use ring::digest::{SHA256, digest};

use crate::model::{Pattern, limits};

/// Each right includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    Read,
    Write,
    Admin,
}

impl Right {
    pub(super) const fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        }
    }
}

/// A right over the series that match a pattern.
pub(super) type Grant = (Right, Pattern);

/// Only hashes are kept: the time of a look-up says nothing of a token, and none can be logged.
pub(super) type TokenHash = [u8; 32];

pub(super) fn hash(token: &[u8]) -> TokenHash {
    digest(&SHA256, token).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

pub(crate) struct TokenFile(pub(super) HashMap<TokenHash, Vec<Grant>>);

impl TokenFile {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut grants: HashMap<TokenHash, Vec<_>> = HashMap::new();
        for (at, line) in text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate() {
            if !line.is_empty() && !line.starts_with('#') {
                let (token, grant) =
                    parse_line(line).map_err(|e| format!("line {}: {e}", at + 1))?;
                if line.split_whitespace().skip(2).any(|word| word.starts_with('#')) {
                    tracing::warn!(
                        "line {} of the token file: the # and all after it are part of the pattern; \
                         a comment needs a line of its own",
                        at + 1
                    );
                }
                grants.entry(token).or_default().push(grant);
            }
        }
        if grants.is_empty() {
            return Err("the file has no tokens".into());
        }
        Ok(Self(grants))
    }
}

/// No error quotes the line, since any part of it could be the token.
fn parse_line(line: &str) -> Result<(TokenHash, Grant), String> {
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
            let fault = TokenFile::parse(&format!("# sensors\r\n\r\n{line}\r\n")).err().unwrap();
            assert!(fault.starts_with("line 3: ") && !fault.contains("0123"), "{fault}");
        }
    }
}
