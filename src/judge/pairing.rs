//! Finds input files and the files of their answers, as the usual judges name them.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use super::cases::Case;

/// For messages.
pub(crate) const CASE_NAMES: &str = "X.in with X.out, in1.txt with out1.txt, input/input00.txt with output/output00.txt, or 01 with 01.a";

/// A word that marks an input in the name of a file or folder, and what marks its answers.
const MARKERS: [(&str, &str); 8] = [
    ("in", "out"),
    ("in", "ans"),
    ("input", "output"),
    ("input", "answer"),
    ("In", "Out"),
    ("Input", "Output"),
    ("IN", "OUT"),
    ("INPUT", "OUTPUT"),
];

/// The case of a file, or the cases in a folder and below it, in order of name.
pub(crate) fn find_cases(path: &Path) -> io::Result<Vec<Case>> {
    if !fs::metadata(path)?.is_dir() {
        return Ok(vec![case_of(path.to_owned(), true)]);
    }
    let (mut files, mut cases) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        // A link to a folder is not followed, since it may lead in a circle.
        if entry.file_type()?.is_dir() {
            cases.extend(find_cases(&entry.path())?);
        } else if entry.path().extension() == Some("in".as_ref()) {
            cases.push(case_of(entry.path(), true));
        } else if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            files.push(case_of(entry.path(), false));
        }
    }
    // An input that lacks its answers must fail rather than go unnoticed. It is recognised by a
    // name like those of the inputs that have answers.
    let without_digits = |case: &Case| file_name(&case.input).replace(char::is_numeric, "");
    let paired = files.iter().filter(|case| case.answers.is_some());
    let patterns: HashSet<_> = paired.map(without_digits).collect();
    cases.extend(files.into_iter().filter(|case| patterns.contains(&without_digits(case))));
    cases.sort_by(|a, b| a.input.cmp(&b.input));
    Ok(cases)
}

/// Only a file that `is_input` for sure is paired by its stem: `notes.txt` beside `notes.out` is no case.
fn case_of(input: PathBuf, is_input: bool) -> Case {
    let (name, above) = (file_name(&input), input.with_file_name(".."));
    let folder = fs::canonicalize(input.with_file_name(".")).map(|path| file_name(&path));
    let folder = folder.unwrap_or_default();
    let extensions: &[_] = if is_input { &["out", "ans"] } else { &[] };
    let own_name = Path::new(input.file_name().unwrap_or_default());
    let by_stem = extensions.iter().map(|extension| own_name.with_extension(extension));
    let mut places: Vec<_> = extensions.iter().map(|it| input.with_extension(it)).collect();
    places.extend(by_stem.clone().map(|name| above.join("out").join(name)));
    for (from, to) in MARKERS {
        let (other_name, other_folder) = (swap(&name, from, to), swap(&folder, from, to));
        places.extend((other_name != name).then(|| input.with_file_name(&other_name)));
        if other_folder != folder {
            let names = by_stem.clone().chain([other_name.into()]);
            places.extend(names.map(|name| above.join(&other_folder).join(name)));
        }
    }
    places.push(input.with_file_name(format!("{name}.a")));
    let answers = places.into_iter().find(|path| *path != input && path.is_file());
    Case { input, answers }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// `name` with each whole word `from` replaced by `to`.
fn swap(name: &str, from: &str, to: &str) -> String {
    let pieces = name.split_inclusive(|c: char| !c.is_alphabetic());
    let swapped = pieces.map(|piece| match piece.strip_prefix(from) {
        Some(rest) if !rest.starts_with(char::is_alphabetic) => format!("{to}{rest}"),
        _ => piece.to_owned(),
    });
    swapped.collect()
}
