//! Range counts in the index alone, beside sdsl's `wt_int::lex_count` on the same queries.
//!
//! `cargo bench --bench index` needs a C++ compiler and sdsl (Debian's `libsdsl-dev`).

// The index is no part of the library's API, and depends on nothing else in it.
#[allow(dead_code, unused_imports, reason = "this uses a part of it, and none of its tests")]
#[path = "../src/index/mod.rs"]
mod index;

use std::{
    io::{BufRead, BufReader, Write},
    ops::Range,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Instant,
};

use fastrand::Rng;
use index::Index;

const QUERIES: usize = 100_000;
/// Many and short, so that on a shared machine both sides meet a quiet moment.
const ROUNDS: usize = 60;

/// Nanoseconds a query, and a digest of the answers.
#[derive(Clone, Copy)]
struct Pass {
    singly: f64,
    batch: f64,
    digest: u64,
    bytes: usize,
}

impl Pass {
    fn best(self, other: Self) -> Self {
        Self { singly: self.singly.min(other.singly), batch: self.batch.min(other.batch), ..self }
    }
}

struct Sdsl(Child);

impl Sdsl {
    fn compile() -> PathBuf {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sdsl");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/sdsl.cpp");
        let mut compiler = Command::new("c++");
        compiler.args(["-O3", "-march=native", "-DNDEBUG", source, "-lsdsl", "-o"]).arg(&program);
        assert!(
            compiler.status().is_ok_and(|it| it.success()),
            "install a C++ compiler and libsdsl-dev"
        );
        program
    }

    fn start(program: &Path, symbols: &[u64], queries: &[(Range<usize>, u64)]) -> Self {
        let child = Command::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut sdsl = Self(child.expect("the peer starts"));
        let triples =
            queries.iter().flat_map(|(range, at)| [range.start as u64, range.end as u64, *at]);
        sdsl.send(&[symbols.len() as u64, queries.len() as u64]);
        sdsl.send(symbols);
        sdsl.send(&triples.collect::<Vec<_>>());
        sdsl
    }

    fn send(&mut self, words: &[u64]) {
        let stdin = self.0.stdin.as_mut().expect("it is piped");
        stdin.write_all(bytemuck::cast_slice(words)).expect("the peer reads");
    }

    fn pass(&mut self) -> Pass {
        self.send(&[0]);
        let mut line = String::new();
        let mut stdout = BufReader::new(self.0.stdout.as_mut().expect("it is piped"));
        stdout.read_line(&mut line).expect("the peer answers");
        let words: Vec<_> = line.split_whitespace().collect();
        let [singly, batch] = [0, 1].map(|at| words[at].parse().expect("a time"));
        let [digest, bytes] = [2, 3].map(|at| words[at].parse().expect("a number"));
        Pass { singly, batch, digest, bytes: bytes as usize }
    }
}

fn pass(index: &Index, queries: &[(Range<usize>, i64)]) -> Pass {
    let mix = |digest: u64, count: usize| digest.wrapping_mul(31).wrapping_add(count as u64);
    let each = |started: Instant| started.elapsed().as_nanos() as f64 / queries.len() as f64;

    let (started, mut count, mut digest) = (Instant::now(), 0_usize, 0);
    for (range, threshold) in queries {
        // No count has its top bit set, but the processor must wait to know that.
        count = index.count_above(range.start + (count >> 63)..range.end, *threshold);
        digest = mix(digest, count);
    }
    let singly = each(started);

    let started = Instant::now();
    let counts = queries.chunks(10_000).flat_map(|batch| index.count_each_above(batch));
    assert_eq!(counts.fold(0, mix), digest);
    Pass { singly, batch: each(started), digest, bytes: index.heap_bytes() }
}

/// sdsl gets the `symbols`, and the index gets the `alphabet`'s values for them.
fn compare(program: &Path, name: &str, alphabet: &[i64], symbols: &[u64], rng: &mut Rng) {
    let values: Vec<i64> = symbols.iter().map(|&symbol| alphabet[symbol as usize]).collect();
    let (mut index, started) = (Index::default(), Instant::now());
    values.chunks(100_000).for_each(|values| index.extend(values));
    index.summarize();
    let build = started.elapsed().as_nanos() as f64 / values.len() as f64;

    let query = |_| {
        let (a, b) = (rng.usize(..values.len()), rng.usize(..values.len()));
        (a.min(b)..a.max(b) + 1, rng.u64(..alphabet.len() as u64))
    };
    let queries: Vec<_> = (0..QUERIES).map(query).collect();
    let mut sdsl = Sdsl::start(program, symbols, &queries);
    let queries: Vec<_> =
        queries.into_iter().map(|(range, at)| (range, alphabet[at as usize])).collect();
    let rounds = (0..ROUNDS).map(|_| (sdsl.pass(), pass(&index, &queries)));
    let (peer, ours) = rounds.reduce(|a, b| (a.0.best(b.0), a.1.best(b.1))).expect("a round");
    sdsl.0.wait().expect("the peer ends with its input");
    assert_eq!(ours.digest, peer.digest, "the answers differ");

    let len = values.len();
    println!("{name}, {len} readings: built in {build:.1} ns a reading");
    for (how, ours, peer) in
        [("singly", ours.singly, peer.singly), ("in batches", ours.batch, peer.batch)]
    {
        println!("  {how}: {ours:.0} ns, sdsl {peer:.0} ns, {:.1} times as fast", peer / ours);
    }
    let [ours, peer] = [ours, peer].map(|pass| pass.bytes as f64 / len as f64);
    println!("  {ours:.1} B a reading, sdsl {peer:.1} B");
}

fn main() {
    let (program, mut rng) = (Sdsl::compile(), Rng::with_seed(1));
    for len in [100_000, 10_000_000] {
        let alphabet: Vec<i64> = (0..=9_000).map(|thousandths| thousandths * 1_000_000).collect();
        let symbols: Vec<u64> = (0..len).map(|_| rng.u64(0..=9_000)).collect();
        compare(&program, "0 to 9.000", &alphabet, &symbols, &mut rng);

        // Six decimals, up to about 1000.
        let mut millionths = 0;
        let next = |_| {
            millionths += rng.i64(1..2_000_000_000 / len);
            millionths * 1_000
        };
        let alphabet: Vec<i64> = (0..len).map(next).collect();
        let mut symbols: Vec<u64> = (0..len as u64).collect();
        rng.shuffle(&mut symbols);
        compare(&program, "all distinct", &alphabet, &symbols, &mut rng);
    }
}
