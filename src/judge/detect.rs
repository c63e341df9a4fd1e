//! Works out which problem a file is.

use super::{
    BadInput, Lines, Problem,
    tokens::{expected, integer, words},
};

/// Reads nothing that the problem's own parser will need.
pub(super) fn problem(lines: &mut Lines) -> Result<Problem, BadInput> {
    let Some(first) = lines.peek()? else {
        return Err(BadInput { line: None, message: "the input is empty".into() });
    };
    match (words(first).count(), integer(first, "")) {
        (1, Ok(count)) => after_a_whole_number(lines, count),
        (1, Err(_)) => Ok(Problem::Online),
        (3, _) => Ok(Problem::Means),
        _ => {
            let message = expected("`n m p`, a count or a reading to start the file", first);
            Err(BadInput { line: Some(lines.number() + 1), message })
        }
    }
}

/// That number is BAJTIOS3's count of readings, or a first query of BAJTIOS4.
fn after_a_whole_number(lines: &mut Lines, count: u64) -> Result<Problem, BadInput> {
    let last = lines.rest()?.trim_ascii_end().rsplit(|&byte| byte == b'\n' || byte == b'\r').next();
    if last.is_some_and(|last| last.is_ascii() && words(last).count() == 3) {
        return Ok(Problem::Thresholds);
    }
    if last == Some(b"-1")
        && memchr::memchr2(b' ', b'\t', lines.unread().trim_ascii_end()).is_none()
    {
        return Ok(Problem::Online);
    }

    // BAJTIOS3 has that many readings, then a whole number, then only lines of several numbers.
    let mut ahead = lines.fork();
    ahead.next()?;
    let (mut seen, mut could_be_cut_off, mut has_end) = (0_u64, true, false);
    let mut query_count = None;
    while let Some(line) = ahead.next()? {
        if words(line).count() > 1 && (could_be_cut_off || words(line).count() == 3) {
            return Ok(Problem::Thresholds);
        }
        match seen.checked_sub(count) {
            None => {}
            Some(0) => {
                query_count = integer(line, "").ok();
                could_be_cut_off = query_count.is_some();
            }
            // The cut may leave the first position of the first query, which has no line ending.
            Some(1) => {
                could_be_cut_off &= query_count != Some(0) && is_cut_position(lines, line, count)
            }
            Some(_) => could_be_cut_off = false,
        }
        has_end = line == b"-1";
        seen += 1;
    }
    if has_end || !could_be_cut_off {
        return Ok(Problem::Online);
    }
    Err(ahead.error(
        "the file ends here, and is either BAJTIOS4 without its -1 or a cut-off BAJTIOS3; \
         say which with --problem 4 or --problem 3",
    ))
}

fn is_cut_position(lines: &Lines, line: &[u8], count: u64) -> bool {
    let unended = !matches!(lines.unread().last(), Some(b'\n' | b'\r'));
    unended && integer(line, "").is_ok_and(|position| (1..=count).contains(&position))
}
