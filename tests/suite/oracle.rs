//! Brute force, on whole numbers of 10⁻⁹. It shares no code with the product.

use proptest::{
    prelude::*,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

pub const WIDEST: i64 = 999_999_999_999_999_999;
pub const MILLI: i64 = 1_000_000;

/// `None` is a missing reading.
pub type Reading = Option<i64>;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Reading(Reading),
    Query(i64),
}

/// With all nine decimal places.
pub fn spelled(nanos: impl Into<i128>) -> String {
    let nanos = nanos.into();
    let sign = if nanos < 0 { "-" } else { "" };
    format!("{sign}{}.{:09}", nanos.abs() / 1_000_000_000, nanos.abs() % 1_000_000_000)
}

pub fn above(readings: &[Reading], threshold: i64) -> i64 {
    readings.iter().flatten().filter(|&&value| value > threshold).count() as i64
}

/// For each query: the count, how many readings are present, and their sum.
pub fn windows(steps: &[Step]) -> Vec<(i64, i64, i128)> {
    let (mut seen, mut answers, mut r) = (Vec::new(), Vec::new(), 0);
    for step in steps {
        match *step {
            Step::Reading(reading) => seen.push(reading),
            Step::Query(k) => {
                let window = seen.iter().rev().take(k.saturating_add(r) as usize).flatten();
                let window: Vec<i128> = window.map(|&value| value.into()).collect();
                let sum: i128 = window.iter().sum();
                r = window.iter().filter(|&&value| value * window.len() as i128 > sum).count()
                    as i64;
                answers.push((r, window.len() as i64, sum));
            }
        }
    }
    answers
}

pub fn counts(steps: &[Step]) -> Vec<i64> {
    windows(steps).into_iter().map(|answer| answer.0).collect()
}

/// Readings of one kind: narrow, nearly constant, gappy, of the whole range, or at its ends.
pub fn readings(longest: usize) -> impl Strategy<Value = Vec<Reading>> {
    let of = |reading: BoxedStrategy<Reading>| proptest::collection::vec(reading, 1..longest);
    prop_oneof![
        of((0..=9_000_i64).prop_map(|value| Some(value * MILLI)).boxed()),
        of((-1..=1_i64).prop_map(|value| Some(value - 187 * MILLI)).boxed()),
        of(proptest::option::of(-20..20_i64).boxed()),
        of((-WIDEST..=WIDEST).prop_map(Some).boxed()),
        of(prop_oneof![Just(Some(WIDEST)), Just(Some(WIDEST - 1)), Just(Some(-WIDEST))].boxed()),
    ]
}

pub fn steps(longest: usize) -> impl Strategy<Value = Vec<Step>> {
    let k = prop_oneof![6 => 0..40_i64, 3 => 0..3_000_i64, 1 => Just(i64::MAX)];
    let queries = proptest::collection::vec((any::<prop::sample::Index>(), k), 0..60);
    (readings(longest), queries).prop_map(|(readings, queries)| {
        let mut steps: Vec<_> = readings.into_iter().map(Step::Reading).collect();
        for (place, k) in queries {
            steps.insert(place.index(steps.len() + 1), Step::Query(k));
        }
        steps
    })
}

/// Runs `test` on the same generated cases every time.
pub fn check<S: Strategy>(cases: u32, strategy: S, test: impl AsyncFn(S::Value)) {
    let config =
        Config { cases, failure_persistence: None, max_shrink_iters: 300, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let result = runner.run(&strategy, |case| {
        runtime.block_on(test(case));
        Ok(())
    });
    result.unwrap();
}
