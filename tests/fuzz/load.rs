//! Gives any bytes a right header and checksum, and uses whatever then loads. Errors are welcome;
//! a panic, a bad access, a hang or a huge allocation is a fault. `docs/format.md` has the command.

#![no_main]

use std::sync::LazyLock;

use weald::bart::{Bart, Sampled};
use weald::data::{Dataset, Table, Target, Terms};
use weald::interval::{Calibration, Predicted, QuantileForest};
use weald::model::{Additive, Coefficients, Dependence, Query};
use weald::{AdaBoost, Boosting, Exec, Forest, Logistic, Loss, Model, Penalty, Saved, format};

const ROWS: usize = 40;
const COLUMNS: usize = 3;
const KINDS: [&str; 5] = [Model::KIND, Sampled::KIND, Terms::KIND, Calibration::KIND, QuantileForest::KIND];

/// A number, a number with gaps, and a level.
static VALUES: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let row = |row: usize| {
        [(row * 7 % 11) as f64, if row.is_multiple_of(9) { f64::NAN } else { row as f64 }, (row % 4) as f64]
    };
    (0..ROWS).flat_map(row).collect()
});
static FOREST: LazyLock<Model> = LazyLock::new(|| {
    with_data(None, |data, exec| Forest { trees: 2, ..Forest::default() }.fit(data, exec).unwrap())
});

fn with_data<R>(classes: Option<usize>, f: impl FnOnce(&Dataset, &Exec) -> R) -> R {
    let (table, exec) = (Table::from_rows(&VALUES, COLUMNS).unwrap(), Exec::new(1));
    let signal = (0..ROWS).map(|row| row % 4 / 2 + row / 25);
    let target = match classes {
        Some(classes) => Target::classes(signal.map(|signal| (signal % classes) as u32).collect(), classes),
        None => Target::values(signal.map(|signal| signal as f64).collect()),
    };
    f(&Dataset::new(&table, target, None, &[2], &exec).unwrap(), &exec)
}

fn bart(draws: usize) -> Bart {
    Bart { trees: 2, burn: 8, draws, chains: 1, ..Bart::default() }
}

/// Small real models, each as the number of its kind and then its body.
fn write_seeds() {
    let mut saved = Vec::new();
    for classes in [None, Some(2), Some(3)] {
        with_data(classes, |data, exec| {
            let loss = if classes.is_some() { Loss::Log } else { Loss::Squared };
            let models = [
                Forest { trees: 2, ..Forest::default() }.fit(data, exec),
                AdaBoost { rounds: 2, ..AdaBoost::default() }.fit(data, exec).map(|fit| fit.model),
                Boosting { loss, rounds: 2, ..Boosting::default() }.fit(data, exec).map(|fit| fit.model),
            ];
            saved.extend(models.map(|model| (0, model.unwrap().to_bytes())));
            saved.push((1, bart(2).fit(data, exec).unwrap().to_bytes()));
            if classes.is_some() {
                let logistic = Logistic { fill_missing: true, ..Logistic::default() };
                let fit = logistic.fit(data, Penalty::NONE, None, None, exec).unwrap();
                saved.push((2, fit.model.terms.to_bytes()));
            } else {
                let table = Table::from_rows(&VALUES, COLUMNS).unwrap();
                let predicted = Predicted { values: &[0.5; ROWS], has_spreads: false };
                saved.push((3, Calibration::new(&table, data, predicted, &[], exec).unwrap().to_bytes()));
                saved.push((4, QuantileForest::new(&FOREST, data, exec).unwrap().to_bytes()));
            }
        });
    }
    let corpus = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus/load");
    std::fs::create_dir_all(&corpus).unwrap();
    for (number, (kind, bytes)) in saved.into_iter().enumerate() {
        let body = format::unseal(KINDS[kind], &bytes).unwrap();
        std::fs::write(corpus.join(format!("seed-{number}")), [&[kind as u8], body].concat()).unwrap();
    }
}

fn explain(sum: &Additive, table: &Table, exec: &Exec) {
    let grid = &Table::from_rows(&[1.0, 2.0, f64::NAN], 1).unwrap();
    _ = sum.shap(table, &[0], exec);
    for (feature, table) in [(0, None), (2, Some(table))] {
        _ = sum.dependence(&Dependence { features: &[feature], grid, table, weights: None }, exec);
    }
}

fn use_model(model: &Model, table: &Table, exec: &Exec) {
    _ = (model.predict(table, exec), model.leaves(table, exec), model.contributions(table, 0..1, exec));
    _ = (model.importances(None, exec), model.member(0, Some(&[2, 1, 0])).map(|tree| tree.pruning_path()));
    model.additive().iter().for_each(|sum| explain(sum, table, exec));
}

fn use_sampled(sampled: &Sampled, table: &Table, exec: &Exec) {
    let posterior = sampled.posterior();
    _ = (posterior.predict(table, exec), posterior.predict_draws(table, exec));
    _ = (posterior.mean_interval(table, 0.9, exec), posterior.observation_interval(table, 0.9, None, exec));
    _ = (posterior.split_counts(), sampled.moves(), sampled.watched());
    explain(&posterior.additive(), table, exec);
    for classes in [None, Some(2), Some(3)] {
        _ = with_data(classes, |data, exec| bart(3).extend(Some(sampled), data, exec));
    }
}

fn load_and_use(kind: usize, bytes: &[u8], table: &Table, exec: &Exec) -> weald::Result<()> {
    // A model's width is checked against the table's, and memory for each column is its due.
    match kind {
        0 => Some(Model::from_bytes(bytes)?)
            .filter(|model| model.schema().features() == COLUMNS)
            .iter()
            .for_each(|model| use_model(model, table, exec)),
        1 => Some(Sampled::from_bytes(bytes)?)
            .filter(|sampled| sampled.posterior().schema().features() == COLUMNS)
            .iter()
            .for_each(|sampled| use_sampled(sampled, table, exec)),
        2 => {
            let terms = Terms::from_bytes(bytes)?;
            let ones = Coefficients {
                slopes: vec![1.0; terms.count().min(99)].into(),
                intercepts: vec![1.0].into(),
            };
            ones.apply(&terms, table, &Query::default(), exec)?;
        }
        3 => {
            let predicted = Predicted { values: &[0.5; ROWS][..table.rows()], has_spreads: false };
            Calibration::from_bytes(bytes)?.intervals(table, predicted, (0.8, f64::NEG_INFINITY), exec)?;
        }
        _ => _ = QuantileForest::from_bytes(bytes)?.predict(&FOREST, table, &[0.0, 0.4, 1.0], exec)?,
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    let [kind, body @ ..] = input else { return };
    let kind = usize::from(*kind) % KINDS.len();
    let bytes = format::seal(KINDS[kind], |start| [&start[..], body].concat());
    // One row and many take different paths.
    for rows in [1, ROWS] {
        let table = Table::from_rows(&VALUES[..rows * COLUMNS], COLUMNS).unwrap();
        _ = load_and_use(kind, &bytes, &table, &Exec::new(1));
    }
});
