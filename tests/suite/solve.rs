//! `exceed solve` and `exceed judge`.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
};

use proptest::prelude::*;

use crate::{
    harness::{Ran, Server, exceed, run, run_on, shared, text},
    oracle::{self, Step, spelled},
};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/judge");

fn example(name: &str) -> (String, String) {
    let read = |extension| fs::read_to_string(format!("{EXAMPLES}/{name}.{extension}")).unwrap();
    (read("in"), read("out"))
}

fn lines(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_answers() {
    for (clean, answers) in ["means", "thresholds", "online"].map(example) {
        let utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{clean}").encode_utf16().flat_map(to_bytes).collect()
        };
        let saved: [Vec<u8>; 11] = [
            clean.clone().into(),
            format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
            clean.replace('\n', "\r").into(),
            format!("\n \n{}", clean.replace('\n', " \t\n\n  ")).into(),
            clean.replace(' ', "\t ").replace('\n', "\u{a0}\n").into(),
            clean.replace('.', ",").into(),
            clean.replace(".500", ".5").into(),
            clean.trim_end().into(),
            format!("{clean}\x1a").into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for bytes in saved {
            assert_eq!(
                run_on(&["solve"], &bytes).ok(),
                answers,
                "{:?}",
                String::from_utf8_lossy(&bytes)
            );
        }
    }
}

#[test]
fn the_problem_is_worked_out_and_never_guessed() {
    for (input, answers) in [
        ("2\n5\n-1\n1\n1 2 0\n", "1\n"),
        ("2\n1.0\n2.0\n2\n-1\n", "0\n1\n"),
        ("2\n1.0\n2.0\n2\n -1 \n\n", "0\n1\n"),
        ("1.0\n2.0\n2\n", "1\n"),
        ("1\n1.0\n2.0\n2\n", "0\n1\n"),
        ("2\n1.0\n2.0\n2\n0\n", "0\n1\n0\n"),
        ("-1.000\n-1\n", ""),
        ("-1\n", ""),
    ] {
        assert_eq!(run_on(&["solve"], input).ok(), answers, "{input:?}");
    }
    for input in ["5\n4.500\n3.333\n", "2\n1.0\n2.0\n2\n", "2\n1.0\n2.0\n2\n1", "7\n"] {
        run_on(&["solve"], input).fails(1, "--problem");
    }
    assert_eq!(run_on(&["solve", "--problem", "4"], "2\n1.0\n2.0\n2\n").ok(), "0\n1\n");
}

#[test]
fn bad_input_is_named_by_its_line_with_what_was_expected_and_found() {
    for (input, message) in [
        ("", "the input is empty"),
        ("\n\n1 2\n", "line 3: expected `n m p`, a count or a reading"),
        (
            "2\r\n1.000\r\n\r\n2.0x0\r\n1\r\n1 2 1\r\n",
            r#"line 4: expected reading 2 of 2, a number of magnitude below 1000000000, found "2.0x0""#,
        ),
        (
            "2\n1.000\n2.000\n1\n1 3 1.000\n",
            r#"line 5: expected a range with 1 <= a <= b <= 2, found "1 3""#,
        ),
        ("2\n1.000\n2.000\n1\n1 2\n", r#"line 5: expected a query `a b p`, found "1 2""#),
        (
            "1\n1.000\n2\n1 1 0\n",
            "line 4: expected query 2 of 2 after this line, found the end of the file",
        ),
        ("1\n1.000\n1\n1 1 0\n1 1 0\n", "line 5: expected the end of the file after 1 queries"),
        ("1\n1.000\n2.000\n1\n1 1 0\n", r#"line 3: expected the number of queries, found "2.000""#),
        ("2 3 4.0\n123\n45\n1\n1 2\n", "line 3: expected a day of 3 digits, found 2 digits"),
        ("2 3 4.0\n123\n4o6\n1\n1 2\n", r#"line 3: expected a digit for point 2 of 3, found "o6""#),
        ("99999999999999999999999 3 4.0\n123\n", "line 2: expected day 2 of"),
        ("1 99999999999 4.0\n123\n", "line 1: expected 1 to 16777216 points"),
        (
            "1.000\n-7\n-1\n",
            r#"line 2: expected a reading with a decimal point, a query k of 0 or more, or -1, found "-7""#,
        ),
        ("1.000\n-1\n3\n", r#"line 3: expected the end of the file after -1, found "3""#),
        ("1.0\n\x1b[2J.\n", r#"found "\u{1b}[2J.""#),
    ] {
        let ran = run_on(&["solve"], input);
        ran.fails(1, "error: standard input: ");
        ran.fails(1, message);
    }
    run(&["solve", "absent.in"]).fails(1, "absent.in: No such file");
    run(&["solve", "--problem", "2"]).fails(2, "invalid value");
}

#[test]
fn online_files_agree_with_brute_force() {
    oracle::check(25, (oracle::steps(1_500), any::<bool>()), async |(mut steps, three_places)| {
        steps.retain(|step| !matches!(step, Step::Reading(None)));
        let line = |step: &Step| match *step {
            Step::Query(k) => k.to_string(),
            Step::Reading(value) => {
                let full = spelled(value.unwrap());
                full.strip_suffix("000000").filter(|_| three_places).unwrap_or(&full).to_owned()
            }
        };
        let input = lines(steps.iter().map(line)) + "-1\n";
        assert_eq!(run_on(&["solve"], input).ok(), lines(oracle::counts(&steps)));
    });
}

#[test]
fn files_longer_than_any_buffer_or_message_keep_their_answers_and_line_numbers() {
    let cycle = |len: usize| (0..len).map(|at| format!("{}.000\r\n", at % 10)).collect::<String>();
    let thresholds =
        format!("1200000\r\n{}2\r\n1 1200000 4.5\r\n199999 200003 0\r\n", cycle(1_200_000));
    assert_eq!(run_on(&["solve"], thresholds).ok(), "600000\n4\n");
    let online = run_on(&["solve"], format!("{}200000\r\nx\r\n", cycle(200_000)));
    online.fails(1, "line 200002: ");
    assert_eq!(online.stdout, "100000\n");
    let wide = format!(
        "3 400000 4.5\n{}3\n1 3\n2 2\n3 3\n",
        lines(["45", "55", "91"].map(|pair| pair.repeat(200_000)))
    );
    assert_eq!(run_on(&["solve"], wide).ok(), "2\n1\n1\n");
}

#[test]
fn a_long_file_of_days_is_read_alike_however_regular_it_is() {
    let days: Vec<_> = (0..2_001).map(|at| ["45", "55", "91"][at % 3].repeat(500)).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    let solve = |days: &[String], ending: &str, last: &str| {
        let content = format!("2001 1000 4.5\n{}2\n1 2001\n{last}\n", lines(days));
        fs::write(&file, content.replace('\n', ending)).unwrap();
        run(&["solve", text(file.path())])
    };
    for ending in ["\n", "\r\n", " \n"] {
        assert_eq!(solve(&days, ending, "1000 1001").ok(), "1334\n1\n");
        solve(&days, ending, "0 1").fails(1, "line 2005: ");
        solve(&days[..1_500], ending, "1 1").fails(1, "line 1502: ");
    }
    for at in [5, 1_999] {
        let mut odd = days.clone();
        odd[at].push('\n');
        assert_eq!(solve(&odd, "\n", "1000 1001").ok(), "1334\n1\n");
        odd[at] = days[at].replacen(['5', '9'], "x", 1);
        solve(&odd, "\n", "1 1").fails(1, &format!("line {}: ", at + 2));
    }
}

#[test]
fn problem_4_answers_each_query_as_it_arrives_and_ends_at_minus_1() {
    let mut child = exceed(["solve", "--problem", "4"]).spawn().unwrap();
    let (mut stdin, mut stdout) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for (input, answer) in [("0\n", "0"), ("1.0\r\n2.0\r\n2\r", "1"), ("\n3.0\n3.0\n3\n", "2")] {
        stdin.write_all(input.as_bytes()).unwrap();
        assert_eq!(stdout.next().unwrap().unwrap(), answer);
    }
    stdin.write_all(b"-1\n").unwrap();
    Ran::of(child).ok();
}

#[test]
fn a_closed_output_ends_quietly() {
    let mut child = exceed(["solve"]).spawn().unwrap();
    drop(child.stdout.take());
    child.stdin.take().unwrap().write_all(example("online").0.as_bytes()).unwrap();
    let ran = Ran::of(child);
    assert_eq!((ran.code, &*ran.stderr), (Some(0), ""));
}

#[test]
fn judge_pairs_files_and_gives_each_verdict() {
    let folder = tempfile::tempdir().unwrap();
    let (input, answers) = ("2\n1.0\n2.0\n\n2\n1 2 0\n1 2 1\n", "2 1");
    fs::create_dir(folder.path().join("in"))
        .and(fs::create_dir(folder.path().join("out")))
        .unwrap();
    run(&["judge", text(folder.path())]).fails(1, "found no case");
    for (name, content) in [
        ("a.in", input),
        ("a.ans", answers),
        ("b.in", input),
        ("b.out", "2\r\n0\r\n"),
        ("c.in", input),
        ("c.out", "2"),
        ("d.in", "1 2"),
        ("d.out", ""),
        ("e.in", input),
        ("in/f.in", input),
        ("out/f.out", answers),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let ran = run(&["judge", text(folder.path()), "--format", "json", "--time-limit", "never"]);
    let rows: Vec<serde_json::Value> = serde_json::from_str(&ran.stdout).unwrap();
    let verdicts: Vec<_> = rows.iter().map(|row| row["verdict"].as_str().unwrap()).collect();
    assert_eq!((ran.code, verdicts), (Some(1), vec!["AC", "WA", "WA", "RE", "RE", "AC"]));
    assert_eq!(rows[1]["detail"], "answer 2 (query on line 7): expected 0, got 1");
    assert_eq!(rows[2]["detail"], "answer 2 (query on line 7): expected nothing, got 1");

    let ran = run(&["judge", text(&folder.path().join("a.in")), "--time-limit", "0"]);
    assert!(ran.code == Some(1) && ran.stdout.contains("TLE"), "{ran:?}");
}

#[test]
fn judge_pairs_the_names_that_other_judges_use() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, content: &str| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and(fs::write(path, content)).unwrap();
    };
    let pairs = [
        ("01", "01.a"),
        ("2.in.txt", "2.out.txt"),
        ("in/3.txt", "out/3.txt"),
        ("in1.txt", "out1.txt"),
        ("input/input00.txt", "output/output00.txt"),
        ("input/4.in", "output/4.out"),
        ("in/5.in", "out/5.ans"),
        ("In/6.in", "Out/6.out"),
        ("Input7.txt", "Output7.txt"),
    ];
    for (count, (input, answers)) in pairs.into_iter().enumerate() {
        write(input, &format!("{}0.0\n9\n-1\n", "1.0\n".repeat(count)));
        write(answers, &count.to_string());
    }
    for other in ["main.cpp", "main.out", "index.txt", "input.txt", "._in1.txt", "._out1.txt"] {
        write(other, "no case");
    }
    let judge = ["judge", text(folder.path()), "--time-limit", "never"];
    assert!(run(&judge).ok().contains("9 of 9 accepted"));

    write("in2.txt", "1.0\n1\n-1\n");
    let ran = run(&judge);
    assert!(ran.code == Some(1) && ran.stdout.contains("9 of 10 accepted"), "{ran:?}");
}

#[test]
fn stream_explains_the_format_of_whole_numbers_without_waiting_for_the_end() {
    let server = Server::in_memory();
    let mut live = exceed(["stream", "--series", "s", "--server", &server.url]).spawn().unwrap();
    live.stdin.as_mut().unwrap().write_all(b"41\n").unwrap();
    // The answer comes after the warning, and the input is still open when the process is killed.
    live.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let _open = live.stdin.take();
    live.kill().unwrap();
    assert!(Ran::of(live).stderr.contains("write 41.0, not 41"));

    let stream = |input| server.run_on(&["stream", "--series", "s"], input);
    assert_eq!(stream("41\n42\n43\n").stderr.matches("warning").count(), 1);
    stream("41 42 43\n").fails(1, "line 1: expected a reading with a decimal point");
    assert!(!stream("41.0\n1\n").stderr.contains("warning"));
}

fn assert_all_accepted(cases: &str) {
    let judge = ["judge", cases, "--time-limit", "never"];
    for ran in [run(&judge), Server::in_memory().run(&judge)] {
        assert!(ran.ok().contains(" AC "));
    }
}

#[test]
fn the_examples_are_accepted_in_process_and_by_a_server() {
    assert_all_accepted(EXAMPLES);
}

#[test]
#[ignore = "needs the real cases"]
fn the_real_cases_are_accepted_in_process_and_by_a_server() {
    assert_all_accepted(text(&shared().join("cases/judge")));
}
