use fastrand::Rng;

use super::*;

const MILLI: i64 = 1_000_000;
const WIDEST: i64 = 999_999_999_999_999_999;

/// Each gives the value at a position.
const SHAPES: [fn(&mut Rng, usize) -> i64; 9] = [
    |rng, _| rng.i64(0..=9_000) * MILLI,
    |_, _| -187 * MILLI,
    |_, position| position as i64 * 1_000,
    |rng, _| rng.i64(-WIDEST..=WIDEST),
    |rng, _| if rng.bool() { WIDEST } else { -WIDEST },
    |rng, _| if rng.u32(..1_000) == 0 { WIDEST } else { rng.i64(8_990..=9_000) * MILLI },
    |rng, _| if rng.u32(..4) == 0 { MISSING } else { rng.i64(-50..50) },
    |rng, position| if position / 70_000 % 2 == 0 { MISSING } else { rng.i64(..) >> 30 },
    |rng, position| rng.i64(0..65_533) * 10_i64.pow(position as u32 / 50_000 % 10),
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

#[test]
fn a_count_reads_few_histograms_once_they_are_summarized() {
    let mut rng = Rng::with_seed(1);
    // Some stretches are on a grid, and others need a dictionary or have gaps.
    let shape = |at: usize| SHAPES[[0, 0, 0, 2, 0, 6, 3, 1][at / 100_000 % 8]];
    let model: Vec<_> = (0..66 * 32_000).map(|at| shape(at)(&mut rng, at)).collect();
    let mut index = Index::default();
    model.chunks(64_000).for_each(|values| index.extend(values));
    let read = |index: &Index| index.split(0..model.len()).sealed.unwrap().between().count();
    assert!(index.lacks_summaries());
    assert_eq!(read(&index), 64);
    assert_agrees(&index, &model, &mut rng, 3);

    index.clone().summarize();
    assert!(!index.lacks_summaries());
    // Between the ends lie three leaves, three groups of 4, three of 16, and one more leaf.
    assert_eq!(read(&index), 3 + 3 + 3 + 1);
    assert_agrees(&index, &model, &mut rng, 12);
}
