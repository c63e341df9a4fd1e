//! The file that gives bearer tokens their rights.

use std::collections::HashMap;

use ring::digest::{SHA256, digest};

use crate::model::{Pattern, limits};

/// Each right includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    Read,
    /// Adding readings, but not changing a stored one.
    Append,
    Write,
    Admin,
}

impl Right {
    pub(super) const fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Append => "append",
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

pub(crate) struct TokenFile(pub(super) HashMap<TokenHash, TokenEntry>);

pub(super) struct TokenEntry {
    /// `None` if the file gives it none.
    pub(super) name: Option<String>,
    pub(super) first_line: usize,
    pub(super) grants: Vec<Grant>,
}

impl TokenFile {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut file = Self(HashMap::new());
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim))
        {
            if !line.is_empty() && !line.starts_with('#') {
                file.add_line(number, line).map_err(|fault| format!("line {number}: {fault}"))?;
            }
        }
        if file.0.is_empty() {
            return Err("the file has no tokens".into());
        }
        // A token whose rights were taken out must not stay valid through the line with its name.
        let unused = file.0.values().filter(|entry| entry.grants.is_empty());
        for entry in unused {
            tracing::warn!(
                "line {} of the token file names a token that has no right, and so is refused",
                entry.first_line
            );
        }
        file.0.retain(|_, entry| !entry.grants.is_empty());
        Ok(file)
    }

    /// No message quotes the line, since any part of it could be the token.
    fn add_line(&mut self, number: usize, line: &str) -> Result<(), String> {
        let fields = line.split_once(char::is_whitespace).and_then(|(token, rest)| {
            Some((token, rest.trim_start().split_once(char::is_whitespace)?))
        });
        let (token, (word, text)) = fields.ok_or("expected a token, a right and a pattern")?;
        if token.len() < limits::TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "a token has at least {} visible ASCII characters",
                limits::TOKEN_BYTES
            ));
        }
        let new = TokenEntry { name: None, first_line: number, grants: Vec::new() };
        let (entry, text) =
            (self.0.entry(hash(token.as_bytes())).or_insert(new), text.trim_start());
        if word == "name" {
            if text.len() > limits::NAME_BYTES
                || text.contains(char::is_control)
                || text.contains(token)
            {
                return Err(format!(
                    "a name has up to {} bytes, no control characters, and not the token",
                    limits::NAME_BYTES
                ));
            }
            if entry.name.replace(text.to_owned()).is_some() {
                return Err("the token has a name already".into());
            }
        } else {
            let rights = [Right::Read, Right::Append, Right::Write, Right::Admin];
            let right = rights.into_iter().find(|right| right.as_str() == word);
            let right =
                right.ok_or("expected read, append, write, admin or name after the token")?;
            entry
                .grants
                .push((right, text.parse().map_err(|_| "expected a pattern such as field/7/*")?));
        }
        if text.split_whitespace().any(|word| word.starts_with('#') || word.contains("*#")) {
            tracing::warn!(
                "line {number} of the token file: the # and all after it are part of the pattern or \
                 name; a comment needs a line of its own"
            );
        }
        Ok(())
    }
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
            "0123456789abcdef name is 0123456789abcdef",
            "0123456789abcdef 0123456789abcdef *",
        ] {
            let fault = TokenFile::parse(&format!("# sensors\r\n\r\n{line}\r\n")).err().unwrap();
            assert!(fault.starts_with("line 3: ") && !fault.contains("0123"), "{fault}");
        }
    }
}
