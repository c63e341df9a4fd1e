use fastrand::Rng;

use super::*;

const MILLI: i64 = 1_000_000;
const WIDEST: i64 = 999_999_999_999_999_999;

/// Each gives the value at a position.
const SHAPES: [fn(&mut Rng, usize) -> i64; 10] = [
    |rng, _| rng.i64(0..=9_000) * MILLI,
    |_, _| -187 * MILLI,
    |_, position| position as i64 * 1_000,
    |rng, _| rng.i64(-WIDEST..=WIDEST),
    |rng, _| if rng.bool() { WIDEST } else { -WIDEST },
    |rng, _| if rng.u32(..1_000) == 0 { WIDEST } else { rng.i64(8_990..=9_000) * MILLI },
    |rng, _| if rng.u32(..4) == 0 { MISSING } else { rng.i64(-50..50) },
    |rng, position| if position / 70_000 % 2 == 0 { MISSING } else { rng.i64(..) >> 30 },
    |rng, position| rng.i64(0..65_533) * 10_i64.pow(position as u32 / 50_000 % 10),
    |rng, _| rng.i64(0..5_000).pow(2) * 1_913,
];

fn assert_agrees(index: &Index, model: &[i64], rng: &mut Rng, trials: usize) {
    assert_eq!(index.len(), model.len());
    for _ in 0..trials {
        let start = rng.usize(0..=model.len());
        let longest = model.len() >> rng.choice([0, 0, 4, 10]).unwrap();
        let range = start..model.len().min(start + rng.usize(0..=longest));
        let present: Vec<_> = model[range.clone()].iter().filter(|&&v| v != MISSING).collect();
        let threshold = rng.choice(&present).map_or(0, |&&value| value) + rng.i64(-1..=1);
        let queries = [threshold, -WIDEST - 1, WIDEST].map(|at| (range.clone(), at));
        let above = present.iter().filter(|&&&value| value > threshold).count();
        assert_eq!(index.count_above(range.clone(), threshold), above);
        assert_eq!(index.count_each_above(&queries), [above, present.len(), 0]);
        assert_eq!(index.present(range.clone()), present.len());

        let sum = present.iter().map(|&&value| i128::from(value)).sum();
        let scaled = present.iter().map(|&&value| i128::from(value) * present.len() as i128);
        let above = scaled.filter(|&scaled| scaled > sum).count();
        assert_eq!(index.count_above_mean(range), (above, Totals { present: present.len(), sum }));
    }
}

#[test]
fn appends_of_any_size_agree_with_a_scan() {
    for (seed, shape) in SHAPES.iter().enumerate() {
        let mut rng = Rng::with_seed(seed as u64);
        let (mut index, mut model) = (Index::default(), Vec::new());
        assert_agrees(&index, &model, &mut rng, 1);
        for largest in [1, 3, 100, 300, 3_000, 60_000] {
            for _ in 0..10 {
                let added = model.len()..model.len() + rng.usize(1..=largest);
                model.extend(added.clone().map(|position| shape(&mut rng, position)));
                index.extend(&model[added]);
                assert_agrees(&index, &model, &mut rng, 2);
            }
        }
        index.summarize();
        assert_agrees(&index, &model, &mut rng, 30);
        assert_eq!(index.read(0..model.len()), model);
    }
}

#[test]
fn edits_agree_with_a_scan_and_leave_snapshots_alone() {
    for (seed, len) in [0, 100, 5_000, 310_000].into_iter().enumerate() {
        let mut rng = Rng::with_seed(seed as u64);
        let mut model: Vec<_> = (0..len).map(|at| SHAPES[0](&mut rng, at)).collect();
        let mut index = Index::default();
        index.extend(&model);
        for (round, count) in [1, 1, 30, 1, 20_000, 2, 300, 1, 1].into_iter().enumerate() {
            index.summarize();
            let (snapshot, old_model) = (index.clone(), model.clone());
            let around = rng.usize(0..=model.len());
            let mut edits: Vec<_> = (0..count)
                .map(|_| {
                    let position = rng.usize(around..=model.len().min(around + 70_000));
                    let inserts = position == model.len() || rng.bool();
                    Edit { position, value: SHAPES[round](&mut rng, position), inserts }
                })
                .collect();
            edits.sort_by_key(|edit| (edit.position, !edit.inserts));
            edits.dedup_by(|a, b| a.position == b.position && !a.inserts && !b.inserts);
            index.edit(&edits);
            for edit in edits.iter().rev() {
                let end = edit.position + usize::from(!edit.inserts);
                model.splice(edit.position..end, [edit.value]);
            }
            assert_agrees(&index, &model, &mut rng, 8);
            assert_agrees(&snapshot, &old_model, &mut rng, 2);
        }
        assert_eq!(index.read(0..model.len()), model);
        assert_eq!(index.get(model.len() / 2), model[model.len() / 2]);
    }
}

/// How many histograms a count over `range` reads between its two ends.
fn terms(index: &Index, range: Range<usize>) -> usize {
    struct Tally(usize);
    impl summary::Terms<'_> for Tally {
        fn add_leaf(&mut self, _: &histogram::Histogram<u16>, _: usize) {
            self.0 += 1;
        }
        fn add_summary(&mut self, _: &histogram::Histogram<u32>, _: usize) {
            self.0 += 1;
        }
    }
    let mut tally = Tally(0);
    let counted_apart = index.split(range).sealed.unwrap().add_between(MISSING, &mut tally);
    assert_eq!(counted_apart, 0);
    tally.0
}

/// 66 leaves. Some stretches are on a grid, and others need a dictionary or have gaps.
fn long(rng: &mut Rng) -> (Index, Vec<i64>) {
    let shape = |at: usize| SHAPES[[0, 0, 9, 9, 2, 6, 3, 1, 4][at / 250_000]];
    let model: Vec<_> = (0..66 * 32_000).map(|at| shape(at)(rng, at)).collect();
    let mut index = Index::default();
    model.chunks(64_000).for_each(|values| index.extend(values));
    (index, model)
}

#[test]
fn summaries_spare_a_count_most_histograms_and_outlive_a_few_edits() {
    let mut rng = Rng::with_seed(1);
    let (mut index, mut model) = long(&mut rng);
    assert!(index.lacks_summaries());
    assert_agrees(&index, &model, &mut rng, 3);
    index.clone().summarize();
    assert!(!index.lacks_summaries());
    // The first 64 leaves, less the first of them, and one more.
    assert_eq!(terms(&index, 0..model.len()), 3);
    assert_agrees(&index, &model, &mut rng, 12);

    // The last round outgrows the changes that the top summary notes, but not those below it.
    for (around, count, outlives) in
        [(40_000, 1, true), (600_000, 40, true), (1_300_000, 40, false)]
    {
        let edit = |at: usize| {
            let value = SHAPES[[3, 6, 0][at % 3]](&mut rng, at);
            Edit { position: around + 10 * at, value, inserts: at % 8 == 7 }
        };
        let edits: Vec<_> = (0..count).map(edit).collect();
        index.edit(&edits);
        model = edited(&model, 0, &edits);
        assert_eq!(index.lacks_summaries(), !outlives);
        for _ in 0..2 {
            for threshold in edits.iter().take(3).flat_map(|it| [it.value, it.value.max(0) - 1]) {
                let above = model.iter().filter(|&&value| value > threshold).count();
                assert_eq!(index.count_above(0..model.len(), threshold), above);
            }
            assert_agrees(&index, &model, &mut rng, 2);
            index.summarize();
        }
    }
}

#[test]
fn counts_are_right_around_the_ends_of_chunks_and_blocks() {
    for len in [256, 383, 384, 385, 512, 769] {
        let model: Vec<_> = (0..len).map(|at| (at * 101 % len) as i64).collect();
        let mut index = Index::default();
        index.extend(&model);
        for at in 0..=len {
            for (range, threshold) in [(0..at, at), (at..len, 7 * at % len), (at / 3..at, len - at)]
            {
                let threshold = threshold as i64 - 1;
                let above = model[range.clone()].iter().filter(|&&it| it > threshold).count();
                assert_eq!(index.count_above(range, threshold), above);
            }
        }
    }
}

#[test]
fn the_longest_leaves_use_every_code_and_block() {
    let mut rng = Rng::with_seed(1);
    let mut model: Vec<_> = (0..61_440).map(|at| at * 65_534 / 61_439).collect();
    let mut index = Index::default();
    index.extend(&model);
    let insert = |at| Edit { position: 17 * at, value: rng.i64(0..=65_534), inserts: true };
    let edits: Vec<_> = (0..leaf::MAX_VALUES - model.len()).map(insert).collect();
    index.edit(&edits);
    model = edited(&model, 0, &edits);
    assert_agrees(&index, &model, &mut rng, 40);
    assert_eq!(index.count_above(64_999..65_000, 65_533), 1);
}

#[test]
fn memory_stays_within_its_bounds_whatever_the_values() {
    let distinct = |rng: &mut Rng, _| rng.i64(0..1_000_000_000) * 1_000;
    for (shape, most_bytes) in [(SHAPES[0], 5), (SHAPES[9], 7), (distinct, 11)] {
        let (mut rng, mut index) = (Rng::with_seed(1), Index::default());
        index.extend(&(0..400_000).map(|at| shape(&mut rng, at)).collect::<Vec<_>>());
        index.extend(&(0..50_000).map(|at| shape(&mut rng, at)).collect::<Vec<_>>());
        assert!(index.lacks_summaries());
        assert!(index.heap_bytes() <= most_bytes * index.len(), "{}", index.heap_bytes());
    }
}

#[test]
fn a_chain_of_windows_is_counted_as_it_is_one_by_one() {
    let mut rng = Rng::with_seed(1);
    // In the last, a window's count is all but its length, so a lane never meets its guess.
    let few = |rng: &mut Rng, at: usize| (rng.i64(-9..9) + at as i64 / 2_000) * MILLI;
    let shapes: [fn(&mut Rng, usize) -> i64; 6] =
        [few, SHAPES[0], SHAPES[1], SHAPES[3], SHAPES[6], |_, at| i64::from(at % 997 > 0)];
    let chains = [(0, 0), (9, 20), (1_024, 3), (1_027, 20), (2_002, 3_000)];
    for (shape, (len, most)) in shapes.into_iter().flat_map(|it| chains.map(|chain| (it, chain))) {
        let mut index = Index::default();
        for part in [0..9_000, 9_000..10_000, 10_000..10_100] {
            index.extend(&part.map(|at| shape(&mut rng, at)).collect::<Vec<_>>());
        }
        let window = |at| Window {
            k: rng.u64(..=most) + u64::from(at % 500 == 5) * 5_000,
            end: 10_100 - (len - 1 - at) * 2,
        };
        let windows: Vec<_> = (0..len).map(window).collect();
        let one_by_one = windows.iter().scan(7, |r, window| {
            *r = index.count_above_mean(window.range(*r)).0 as u64;
            Some(*r as i64)
        });
        assert_eq!(index.count_chain(len, |at| windows[at], 7), one_by_one.collect::<Vec<_>>());
    }
}

#[test]
fn a_band_counts_most_long_windows_and_leaves_the_rest() {
    let (mut rng, mut index) = (Rng::with_seed(1), Index::default());
    index.extend(&(0..6_400).map(|at| SHAPES[0](&mut rng, at)).collect::<Vec<_>>());
    let ranges: Vec<_> =
        (0..500).map(|_| rng.usize(1_000..3_000)..rng.usize(4_000..=6_400)).collect();
    let band = band::Band::new(&index, 1_000..6_400, ranges[..64].iter().cloned(), 4_000).unwrap();
    let counted = ranges.iter().filter_map(|range| Some((range, band.count_above_mean(range)?)));
    let counted = counted.inspect(|(range, count)| {
        assert_eq!(*count, index.count_above_mean((*range).clone()).0 as u64)
    });
    assert!(counted.count() > 450);
    assert_eq!([999..5_000, 2_000..2_000].map(|range| band.count_above_mean(&range)), [None; 2]);
}
