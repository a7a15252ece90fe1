//! The engine's stages on one thread, with throughput in cells or rows.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use weald::data::bins::{Binning, Bins};
use weald::data::ranks::rank_columns;
use weald::data::{Dataset, Table, Target};
use weald::kernel::cells::{Cell, Prefixes};
use weald::kernel::fill::{PANEL_SLACK, Panel, Workspace, fill_panel};
use weald::kernel::partition::{SLACK, Sides, partition};
use weald::kernel::quantize::{Extent, Quantizer};
use weald::kernel::scan::{Least, NO_SCORE, scan};
use weald::kernel::scores::Newton;
use weald::kernel::sieve::sieved_scan;
use weald::metrics::{Sample, Scores};
use weald::{
    AdaBoost, Boosting, Exec, Forest, Growth, Logistic, Loss, Model, Penalty, Sampling, Saved, Size,
    Thresholds, Trees, dispatch,
};

const ROWS: usize = 100_000;
const COLUMNS: usize = 28;

fn uniform(len: usize) -> Vec<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(len as u64);
    (0..len).map(|_| (rng.next_u32() >> 8) as f32 / (1 << 24) as f32).collect()
}

fn bench<R>(
    criterion: &mut Criterion,
    group: &str,
    name: &str,
    elements: usize,
    mut work: impl FnMut() -> R,
) {
    let mut group = criterion.benchmark_group(group);
    group.throughput(Throughput::Elements(elements as u64)).sample_size(10);
    group.bench_function(name, |bencher| bencher.iter(&mut work));
}

/// What the kernels could at best approach on this machine.
fn limits(criterion: &mut Criterion) {
    const TILE: usize = 8;
    let bins: Vec<u8> = uniform(1024 * TILE).iter().map(|value| (value * 255.0) as u8).collect();
    let mut cells = [[0u64; 256 + 8]; TILE];
    bench(criterion, "limit", "an add to a cell in cache", bins.len(), || {
        for (row, bins) in black_box(&bins).as_chunks::<TILE>().0.iter().enumerate() {
            cells.iter_mut().zip(bins).for_each(|(column, &bin)| column[usize::from(bin)] += row as u64);
        }
        black_box(&mut cells);
    });
    let memory = vec![1u32; 1 << 27];
    bench(
        criterion,
        "limit",
        "four bytes from memory",
        memory.len(),
        || dispatch!(_ => black_box(&memory).iter().fold(0, |all, value| all | value)),
    );
}

fn kernels(criterion: &mut Criterion) {
    let bins: Vec<u8> =
        uniform(ROWS * COLUMNS + PANEL_SLACK).iter().map(|value| (value * 255.0) as u8).collect();
    let pairs: Vec<[f32; 2]> =
        uniform(ROWS).iter().map(|&value| [value * (1.0 - value), value - 0.5]).collect();
    let extent = dispatch!(simd => Extent::of(simd, &pairs));
    let (narrow, wide) =
        (Quantizer::narrow(&extent, ROWS).expect("even gradients"), Quantizer::wide(&extent, ROWS));
    let (mut packed, mut unpacked) = (vec![0; ROWS], vec![Cell::default(); ROWS]);
    dispatch!(simd => (narrow.pack(simd, &pairs, &mut packed), wide.cells(simd, &pairs, &mut unpacked)));
    let slots: Vec<_> = (0..COLUMNS).map(|column| 256 * column..256 * (column + 1)).collect();
    let (panel, mut cells) =
        (Panel { bins: &bins, stride: COLUMNS, cells: &slots }, vec![Cell::default(); 256 * COLUMNS]);
    let (mut narrow_work, mut wide_work) = (Workspace::default(), Workspace::default());
    for step in [1, 8] {
        let rows: Vec<u32> = (0..ROWS as u32).step_by(step).collect();
        bench(criterion, "histogram", &format!("narrow, 1 row in {step}"), rows.len() * COLUMNS, || {
            dispatch!(simd => {
                fill_panel(simd, panel, &rows, &packed, &narrow, &mut narrow_work, &mut cells);
                narrow_work.flush(simd, &slots, &narrow, &mut cells);
            });
        });
        bench(criterion, "histogram", &format!("wide, 1 row in {step}"), rows.len() * COLUMNS, || {
            dispatch!(simd => {
                fill_panel(simd, panel, &rows, &unpacked, &wide, &mut wide_work, &mut cells);
                wide_work.flush(simd, &slots, &wide, &mut cells);
            });
        });
    }

    let (mut cells, mut prefixes) = (unpacked[..1024].to_vec(), Prefixes::new(3, 1024));
    let total = Cell::sum(&cells).totals(wide.count_bits);
    dispatch!(simd => prefixes.accumulate(simd, &mut cells, wide.count_bits));
    let least = Least { count: 20.0, weight: 1.0 };
    bench(
        criterion,
        "scan",
        "newton",
        1024,
        || dispatch!(simd => scan::<_, false>(simd, Newton { l2: 0.0 }, black_box(&prefixes), 0..1024, &total, least, NO_SCORE)),
    );
    bench(
        criterion,
        "scan",
        "newton, sieved",
        1024,
        || dispatch!(simd => sieved_scan(simd, Newton { l2: 0.0 }, black_box(&prefixes), 0..1024, &total, least, NO_SCORE)),
    );

    let rows: Vec<u32> = (0..(ROWS + SLACK) as u32).map(|row| 3 * row).collect();
    let (mut order, mut spare, mut sides) = (rows.clone(), rows.clone(), Sides::default());
    bench(criterion, "partition", "by a byte column", ROWS, || {
        dispatch!(simd => {
            sides.set_from_bytes(simd, &rows[..ROWS], &bins, 100, 255);
            partition(simd, &mut order, 0..ROWS, &sides, &mut spare)
        })
    });
}

fn models(criterion: &mut Criterion) {
    let (values, exec) = (uniform(ROWS * COLUMNS), Exec::new(1));
    let label = |(row, noise): (&[f32], f32)| u32::from(row[0] + row[1] * row[2] + 0.5 * noise > 1.0);
    let target = Target::classes(values.chunks(COLUMNS).zip(uniform(ROWS)).map(label).collect(), 2);
    let table = Table::from_rows(&values, COLUMNS).unwrap();
    let one_row = Table::from_rows(&values[..COLUMNS], COLUMNS).unwrap();
    let data = Dataset::new(&table, target, None, &[], &exec).unwrap();

    let binning = Binning { max_bins: 255, least_rows: 20, seed: 0 };
    bench(criterion, "binning", "bins", values.len(), || {
        Bins::fit(data.features(), data.schema(), data.rows(), None, binning, &exec)
    });
    bench(criterion, "binning", "ranks", values.len(), || rank_columns(&data, &exec));

    let boosting = || Boosting { loss: Loss::Log, ..Boosting::default() }.fit(&data, &exec).unwrap().model;
    let forest = || {
        Forest {
            trees: 10,
            growth: Growth { max_features: Some(5), ..Default::default() },
            ..Forest::default()
        }
        .fit(&data, &exec)
        .unwrap()
    };
    let exact = Growth { thresholds: Thresholds::All, ..Growth::default() };
    let tree = || {
        let single = Forest { trees: 1, growth: exact.clone(), sampling: Sampling::All, ..Forest::default() };
        single.fit(&data, &exec).unwrap()
    };
    let adaboost = || AdaBoost::default().fit(&data, &exec).unwrap().model;
    let classic = || {
        let growth = Growth { size: Size { max_depth: Some(3), max_leaves: None }, ..exact.clone() };
        let settings =
            Boosting { loss: Loss::Log, rounds: 10, trees: Trees::Classic(growth), ..Boosting::default() };
        settings.fit(&data, &exec).unwrap().model
    };
    let some_rows = Table::from_rows(&values[..64 * COLUMNS], COLUMNS).unwrap();
    let fits: [(_, &dyn Fn() -> _); 5] = [
        ("boosting", &boosting),
        ("forest", &forest),
        ("tree", &tree),
        ("adaboost", &adaboost),
        ("classic boosting", &classic),
    ];
    for (name, fit) in fits {
        bench(criterion, "fit", name, ROWS, fit);
        let model = fit();
        bench(criterion, "predict", name, ROWS, || model.predict(&table, &exec));
        bench(criterion, "predict one row", name, 1, || model.predict(&one_row, &exec));
        bench(criterion, "shap", name, 64, || model.additive()?.shap(&some_rows, &[0], &exec));
        let bytes = model.to_bytes();
        bench(criterion, "save", name, bytes.len(), || model.to_bytes());
        bench(criterion, "load", name, bytes.len(), || Model::from_bytes(&bytes));
    }
}

fn metrics(criterion: &mut Criterion) {
    let (scores, exec) = (uniform(ROWS), Exec::new(1));
    let positive: Vec<u8> = scores.iter().zip(scores.iter().rev()).map(|(a, b)| u8::from(a > b)).collect();
    let sample = Sample::new(&positive, Scores::F32(&scores), None).unwrap();
    bench(criterion, "metrics", "summary", ROWS, || sample.summary(0.5, f64::EPSILON, &exec));
}

fn bart(criterion: &mut Criterion) {
    let (values, exec) = (uniform(ROWS * COLUMNS), Exec::new(1));
    let y = values.chunks(COLUMNS).map(|row| f64::from(row[0] * row[1] + row[2])).collect();
    let table = Table::from_rows(&values, COLUMNS).unwrap();
    let data = Dataset::new(&table, Target::values(y), None, &[], &exec).unwrap();
    let some_rows = Table::from_rows(&values[..1024 * COLUMNS], COLUMNS).unwrap();
    let settings = weald::bart::Bart { chains: 1, burn: 20, draws: 30, ..Default::default() };
    bench(criterion, "fit", "bart", ROWS, || settings.fit(&data, &exec));
    let sampled = settings.fit(&data, &exec).unwrap();
    bench(criterion, "predict", "bart", 1024, || sampled.posterior().predict(&some_rows, &exec));
    bench(criterion, "predict", "bart interval", 1024, || {
        sampled.posterior().observation_interval(&some_rows, 0.9, None, &exec)
    });
}

fn logistic(criterion: &mut Criterion) {
    let (values, exec) = (uniform(ROWS * COLUMNS), Exec::new(1));
    let table = Table::from_rows(&values, COLUMNS).unwrap();
    let one_row = Table::from_rows(&values[..COLUMNS], COLUMNS).unwrap();
    let lasso = Penalty::ElasticNet { l1: 1.0, l2: 0.0 };
    for (name, classes, penalty) in [
        ("logistic", 2, Penalty::l2(1.0)),
        ("unpenalised logistic", 2, Penalty::NONE),
        ("lasso", 2, lasso),
        ("multinomial", 4, Penalty::l2(1.0)),
    ] {
        let label = |(row, noise): (&[f32], f32)| ((0.2 * row[0] + 0.79 * noise) * classes as f32) as u32;
        let target = Target::classes(values.chunks(COLUMNS).zip(uniform(ROWS)).map(label).collect(), classes);
        let data = Dataset::new(&table, target, None, &[], &exec).unwrap();
        let fit = || Logistic::default().fit(&data, penalty, None, None, &exec).unwrap().model;
        bench(criterion, "fit", name, ROWS, fit);
        if penalty == Penalty::l2(1.0) {
            let model = fit();
            bench(criterion, "predict", name, ROWS, || model.predict(&table, &exec));
            bench(criterion, "predict one row", name, 1, || model.predict(&one_row, &exec));
        }
    }
}

criterion_group!(benches, limits, kernels, models, metrics, bart, logistic);
criterion_main!(benches);
