//! Whole fits: prediction against a naive walk, and the same bits everywhere.

use crate::data::{Csr, Dataset, Indices, Table, Target};
use crate::kernel::on_each_instruction_set;
use crate::model::{Child, Nodes, Test};
use crate::rng::{Purpose, Rng};
use crate::{
    AdaBoost, Boosting, Exec, Forest, Growth, Histogram, Loss, Model, Sampling, Saved, Size, Subspace,
    Thresholds, Trees,
};

const COLUMNS: usize = 4;

/// Two numbers, one with gaps, then two columns of codes; and a target of three classes.
fn sample(rows: usize) -> (Vec<f64>, Target) {
    let mut rng = Rng::new(7, Purpose::Features, 0);
    let mut row = |_| {
        let gappy = if rng.below(9) == 0 { f64::NAN } else { rng.unit() };
        [rng.unit(), gappy, rng.below(12) as f64, rng.below(400) as f64]
    };
    let rows: Vec<[f64; COLUMNS]> = (0..rows).map(&mut row).collect();
    let class = |row: &[f64; COLUMNS]| {
        (u32::from(row[0] + row[1] > 1.0) + row[2] as u32 % 2 + u32::from(row[3] % 5.0 == 0.0)).min(2)
    };
    (rows.concat(), Target::classes(rows.iter().map(class).collect(), 3))
}

fn models(values: &[f64], target: &Target, categorical: &[usize], exec: &Exec) -> [Model; 6] {
    let table = Table::from_rows(values, COLUMNS).unwrap();
    let data = Dataset::new(&table, target.clone(), None, categorical, exec).unwrap();
    let fine = Trees::Histogram(Histogram { max_bins: 1000, ..Histogram::default() });
    let classic = Trees::Classic(AdaBoost::default().growth);
    let stumpy = Growth { size: Size { max_depth: Some(5), max_leaves: None }, ..Growth::default() };
    [
        Forest { trees: 3, ..Forest::default() }.fit(&data, exec).unwrap(),
        Forest { trees: 1, ..Forest::default() }.fit(&data, exec).unwrap(),
        AdaBoost { rounds: 7, ..AdaBoost::default() }.fit(&data, exec).unwrap().model,
        Boosting { loss: Loss::Log, rounds: 3, subsample: 0.7, trees: classic, ..Boosting::default() }
            .fit(&data, exec)
            .unwrap()
            .model,
        Forest { trees: 6, growth: stumpy, ..Forest::default() }.fit(&data, exec).unwrap(),
        Boosting { loss: Loss::Log, rounds: 5, trees: fine, ..Boosting::default() }
            .fit(&data, exec)
            .unwrap()
            .model,
    ]
}

fn naive_raw(model: &Model, row: &[f64]) -> Vec<f64> {
    let (mut sums, mut next) = (model.baseline().to_vec(), 0);
    for tree in model.trees() {
        let mut node = tree.splits().root();
        while let Child::Split(split) = node {
            let rule = tree.splits().rule(split);
            let value = row[rule.feature];
            let right = match &rule.test {
                _ if value.is_nan() => rule.missing_right,
                Test::Threshold(threshold) => value > *threshold,
                Test::Levels(codes) => {
                    let code = model
                        .schema()
                        .levels(rule.feature)
                        .unwrap()
                        .code(&crate::data::Level::number(value).unwrap());
                    code.is_some_and(|code| codes.contains(&code)) != rule.missing_right
                }
            };
            node = tree.splits().children(split)[usize::from(right)];
        }
        let Child::Leaf(leaf) = node else { unreachable!() };
        for value in tree.values(leaf) {
            sums[next] += value;
            next = (next + 1) % sums.len();
        }
    }
    sums
}

#[test]
fn every_predictor_equals_a_naive_walk() {
    let ((values, target), exec) = (sample(3000), Exec::new(1));
    for categorical in [&[][..], &[2], &[2, 3]] {
        for model in models(&values, &target, categorical, &exec) {
            for rows in [1, 23, 700] {
                let values = &values[..rows * COLUMNS];
                let naive: Vec<f64> = values.chunks(COLUMNS).flat_map(|row| naive_raw(&model, row)).collect();
                let table = Table::from_rows(values, COLUMNS).unwrap();
                on_each_instruction_set(|| {
                    assert_eq!(model.predict_raw(&table, &exec).unwrap().values, naive)
                });
            }
        }
    }
}

/// Trees that go on below their crowns, rows that are read in strips, and many trees for a row.
#[test]
fn boosted_trees_of_any_size_on_long_rows_equal_a_naive_walk() {
    const WIDTH: usize = 19;
    let (exec, mut rng) = (Exec::new(1), Rng::new(7, Purpose::Shuffle, 0));
    for (gaps, categorical, classes) in [(0, &[][..], 2), (1, &[], 3), (1, &[2], 2)] {
        let mut value = |at: usize| match rng.below(40) {
            _ if at % WIDTH == 2 => rng.below(12) as f32,
            odd if odd < 4 * gaps => [f32::NAN, f32::NAN, f32::INFINITY, f32::NEG_INFINITY][odd],
            _ => rng.unit() as f32,
        };
        let single: Vec<f32> = (0..3000 * WIDTH).map(&mut value).collect();
        let double: Vec<f64> = single.iter().map(|&value| value.into()).collect();
        let target = Target::classes((0..3000).map(|_| rng.below(classes) as u32).collect(), classes);
        let table = Table::from_rows(&double, WIDTH).unwrap();
        let data = Dataset::new(&table, target, None, categorical, &exec).unwrap();
        for (rounds, leaves) in [(4, 400), (135, 7)] {
            let size = Size { max_depth: None, max_leaves: Some(leaves) };
            let trees = Trees::Histogram(Histogram { size, min_samples_leaf: 1, ..Histogram::default() });
            let boosting = Boosting { loss: Loss::Log, rounds, trees, ..Boosting::default() };
            let model = boosting.fit(&data, &exec).unwrap().model;
            assert!(leaves < 256 || model.trees()[0].splits().len() > 256);
            for end in [1, 7, 256, 1031].map(|rows| rows * WIDTH) {
                let naive: Vec<f64> =
                    double[..end].chunks(WIDTH).flat_map(|row| naive_raw(&model, row)).collect();
                for table in
                    [Table::from_rows(&single[..end], WIDTH), Table::from_rows(&double[..end], WIDTH)]
                {
                    let table = table.unwrap();
                    on_each_instruction_set(|| {
                        assert_eq!(model.predict_raw(&table, &exec).unwrap().values, naive)
                    });
                }
            }
        }
    }
}

#[test]
fn repeated_and_sparse_rows_are_predicted_as_they_are_alone() {
    const WORDS: usize = 600;
    let (exec, mut rng) = (Exec::new(2), Rng::new(7, Purpose::Shuffle, 0));
    let check = |table: &Table, dense: &[f64], trees, rng: &mut Rng| {
        let noise = Target::values((0..table.rows()).map(|_| rng.unit()).collect());
        let data = Dataset::new(table, noise, None, &[], &exec).unwrap();
        let model = Forest { trees, ..Forest::default() }.fit(&data, &exec).unwrap();
        let naive: Vec<f64> = dense.chunks(table.columns()).flat_map(|row| naive_raw(&model, row)).collect();
        assert_eq!(model.predict_raw(table, &exec).unwrap().values, naive);
        model
    };
    let code = |_| [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, f64::NAN][rng.below(7)];
    let codes: Vec<f64> = (0..COLUMNS * 3000).map(code).collect();
    check(&Table::from_rows(&codes, COLUMNS).unwrap(), &codes, 16, &mut rng);

    let starts: Vec<i32> = (0..=500).map(|row| 3 * row).collect();
    let words: Vec<i32> = (0..1500).map(|_| rng.below(WORDS) as i32).collect();
    let mut counts: Vec<f64> = words.iter().map(|_| rng.below(5) as f64 - 1.0).collect();
    counts[0] = f64::NAN;
    let mut dense = vec![0.0; 500 * WORDS];
    (0..words.len()).for_each(|at| dense[at / 3 * WORDS + words[at] as usize] += counts[at]);
    let sparse = Csr::new(Indices::I32(&starts), Indices::I32(&words), counts[..].into(), WORDS).unwrap();
    let model = check(&Table::from_sparse(sparse), &dense, 3, &mut rng);
    assert!(model.trees().iter().all(|tree| crate::kernel::flock::depth_of_zeros(tree.splits()) >= 64));
}

/// A lone tree grows in pieces, and one of several does not. A least weight that binds nowhere
/// keeps twigs out.
#[test]
fn pieces_and_twigs_give_the_tree_that_grows_node_by_node() {
    let (mut rng, exec) = (Rng::new(7, Purpose::Shuffle, 0), Exec::new(3));
    let value = |at: usize| match rng.below([2, 5000, 3, 40, 300, 2, 9, 5000, 4, 70, 6][at % 11]) {
        0 if at % 11 > 6 => f64::NAN,
        code => code as f64,
    };
    let values: Vec<f64> = (0..11 * 1500).map(value).collect();
    let amounts: Vec<f64> =
        values.chunks(11).map(|row| row[0] + row[2] + rng.below(9) as f64 / 3.0).collect();
    let classes = |count| {
        Target::classes(amounts.iter().map(|&amount| amount as u32 % count).collect(), count as usize)
    };
    let table = Table::from_rows(&values, 11).unwrap();
    let (usual, some) = (Growth::default, Subspace { features: 9, with_replacement: false });
    let size = Size { max_depth: Some(9), max_leaves: None };
    for (target, categorical) in [
        (Target::values(amounts.clone()), &[][..]),
        (classes(2), &[]),
        (classes(4), &[]),
        (Target::values(amounts.clone()), &[2, 6]),
    ] {
        let data = Dataset::new(&table, target, None, categorical, &exec).unwrap();
        for (growth, sampling, subspace) in [
            (Growth { thresholds: Thresholds::All, ..usual() }, Sampling::All, None),
            (Growth { max_features: Some(3), ..usual() }, Sampling::WithReplacement(None), None),
            (
                Growth { min_samples_leaf: 2, size, ..usual() },
                Sampling::WithReplacement(Some(9000)),
                Some(some),
            ),
            (Growth { monotonic: [vec![1], vec![0; 10]].concat(), ..usual() }, Sampling::All, None),
        ] {
            if data.target.width() > 2 && !growth.monotonic.is_empty() {
                continue;
            }
            let nodes = |trees, min_weight_fraction_leaf| {
                let growth = Growth { min_weight_fraction_leaf, ..growth.clone() };
                let model = Forest { trees, growth, sampling, subspace, ..Forest::default() }
                    .fit(&data, &exec)
                    .unwrap();
                let tree = &model.trees()[0];
                let Nodes { kinds, supports, values, .. } = Nodes::new(tree, &Default::default());
                let rules: Vec<_> =
                    kinds.iter().map(|kind| kind.split().map(|split| tree.splits().rule(split))).collect();
                (rules, supports, values)
            };
            assert!(nodes(1, 0.0) == nodes(2, 1e-9), "{growth:?}");
        }
    }
}

#[test]
fn instruction_sets_and_thread_counts_give_the_same_bytes() {
    let (values, target) = sample(17_000);
    let bytes = |threads| models(&values, &target, &[2], &Exec::new(threads)).map(|model| model.to_bytes());
    let [best, baseline] = on_each_instruction_set(|| bytes(1));
    assert!(best == baseline && best == bytes(3));
}

/// A change that is meant to alter these models, or their encoding, copies the new checksums from
/// the failure. A failure on one platform alone is a fault.
#[test]
fn every_platform_fits_the_same_bytes() {
    let (values, classes) = sample(17_000);
    let repeated: Vec<f64> = values.iter().map(|value| (value * 16.0).floor()).collect();
    let mut rng = Rng::new(7, Purpose::Shuffle, 0);
    let amounts: Vec<f64> = values.chunks(COLUMNS).map(|row| row[0] * row[2] + 4.0 * rng.unit()).collect();
    let weights: Vec<f64> = amounts.iter().map(|_| 0.5 + rng.unit()).collect();
    let two = Target::classes(amounts.iter().map(|&amount| u32::from(amount > 4.0)).collect(), 2);
    let (numbers, exec) = (Target::values(amounts), Exec::new(1));
    let [table, repeated] = [&values, &repeated].map(|values| Table::from_rows(values, COLUMNS).unwrap());
    let [three, two, numbers] =
        [(&table, classes, None), (&repeated, two, None), (&table, numbers, Some(weights))]
            .map(|(table, target, weights)| Dataset::new(table, target, weights, &[2], &exec).unwrap());

    let forest = |data| Forest { trees: 2, ..Forest::default() }.fit(data, &exec).unwrap();
    let adaboost = |data| AdaBoost { rounds: 8, ..AdaBoost::default() }.fit(data, &exec).unwrap().model;
    let boosting = |data, loss, trees| {
        Boosting { loss, rounds: 4, trees, ..Boosting::default() }.fit(data, &exec).unwrap().model
    };
    let size = Size { max_depth: Some(3), max_leaves: None };
    let classic = || Trees::Classic(Growth { size, ..AdaBoost::default().growth });
    let histogram = || Trees::Histogram(Histogram::default());
    let models = [
        ("forest, classes", forest(&three), 1188894130),
        ("forest, numbers", forest(&numbers), 2727339426),
        ("AdaBoost, two classes", adaboost(&two), 3580830850),
        ("AdaBoost, numbers", adaboost(&numbers), 2230085191),
        ("classic boosting, two classes", boosting(&two, Loss::Log, classic()), 3331529632),
        ("classic boosting, numbers", boosting(&numbers, Loss::Squared, classic()), 3863659370),
        ("histogram boosting, classes", boosting(&three, Loss::Log, histogram()), 390616186),
        ("histogram boosting, Poisson", boosting(&numbers, Loss::Tweedie(1.0), histogram()), 3949322474),
    ];
    assert_eq!(
        models.each_ref().map(|(name, model, _)| (*name, crc32fast::hash(&model.to_bytes()))),
        models.map(|(name, _, checksum)| (name, checksum))
    );
}

#[test]
fn a_saved_model_returns_whole_and_damage_is_an_error() {
    let ((values, target), exec) = (sample(200), Exec::new(1));
    let table = Table::from_rows(&values, COLUMNS).unwrap();
    for model in models(&values, &target, &[2], &exec) {
        let mut bytes = model.to_bytes();
        assert_eq!(Model::from_bytes(&bytes).unwrap().predict(&table, &exec), model.predict(&table, &exec));
        assert!(Model::from_bytes(&bytes[..bytes.len() - 1]).is_err());
        bytes[40] ^= 1;
        assert!(Model::from_bytes(&bytes).is_err_and(|error| error.to_string().contains("checksum")));
    }
}
