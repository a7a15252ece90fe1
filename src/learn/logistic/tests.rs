use super::likelihood::Outcomes;
use super::*;
use crate::data::{Coding, Column, Rows, Table, Target};
use crate::kernel::on_each_instruction_set;
use crate::linalg::{add_scaled, difference};
use crate::{Linear, Saved};

const ROWS: usize = 203;

fn wave(len: usize, pitch: f64) -> Vec<f64> {
    (0..len).map(|at| ((at * at) as f64 * pitch).sin()).collect()
}

/// Two columns of numbers and one of levels, with weights.
fn with_data<R>(classes: usize, test: impl FnOnce(&Table, &Dataset, &Exec) -> R) -> R {
    let (first, second, exec) = (wave(ROWS, 0.7), wave(ROWS, 1.3), Exec::new(1));
    let codes: Vec<i32> = (0..ROWS as i32).map(|row| row % 4 - 1).collect();
    let values = ["a", "b", "c"].map(Into::into).to_vec();
    let table = Table::from_columns(vec![
        Column::Numbers(first[..].into()),
        Column::Coded { codes: codes[..].into(), values, coding: Coding::Text },
        Column::Numbers(second[..].into()),
    ])
    .unwrap();
    let labels = wave(ROWS, 2.9).iter().map(|value| ((value + 1.0) * 50.0) as u32 % classes as u32).collect();
    let weights = wave(ROWS, 0.2).iter().map(|value| 1.5 + value).collect();
    let data = Dataset::new(&table, Target::classes(labels, classes), Some(weights), &[], &exec).unwrap();
    test(&table, &data, &exec)
}

fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    assert!(
        difference(found, expected).iter().all(|error| error.abs() < tolerance),
        "{found:?} {expected:?}"
    );
}

#[test]
fn the_derivatives_are_those_of_the_loss() {
    for classes in [2, 3] {
        with_data(classes, |_, data, exec| {
            let (settings, penalties) = (Logistic::default(), [Penalty::l2(1.0)]);
            let terms = settings.terms(data, &penalties, exec).unwrap();
            let sample = Sample::new(data, None, None).unwrap();
            let encoded = Encoded::new(&terms, &data.features);
            let (design, first, _) = settings.begin(&encoded, &sample, &penalties, None, exec).unwrap();
            let likelihood = Likelihood { design: &design, outcomes: sample.outcomes(), exec };
            // The first pass was taken about other centres.
            assert_close(&first.gradient, &likelihood.evaluate(first.parameters).unwrap().gradient, 1e-12);

            let (at, along) = (wave(likelihood.size(), 0.4), wave(likelihood.size(), 1.9));
            let [below, here, above] = [-1e-5, 0.0, 1e-5].map(|length| {
                let mut moved = at.clone();
                add_scaled(&mut moved, length, &along);
                likelihood.evaluate(moved).unwrap()
            });
            assert_close(
                &[crate::linalg::dot(&here.gradient, &along)],
                &[(above.loss - below.loss) / 2e-5],
                1e-6,
            );
            let bend: Vec<_> =
                difference(&above.gradient, &below.gradient).iter().map(|v| v / 2e-5).collect();
            assert_close(&likelihood.hessian(&at, usize::MAX).unwrap().times(&along), &bend, 1e-6);
            assert_close(
                &likelihood.product(&likelihood.curvature(&at).unwrap(), &along).unwrap(),
                &bend,
                1e-6,
            );
        });
    }
}

#[test]
fn the_sums_of_two_parts_of_a_table_add_up() {
    with_data(3, |_, data, exec| {
        let terms = Terms::learn(data, Reference::None, false, exec).unwrap();
        let (encoded, sample) =
            (Encoded::new(&terms, &data.features), Sample::new(data, None, None).unwrap());
        let [mut first, second, whole] = [0..90, 90..ROWS, 0..ROWS].map(|rows| {
            let all = sample.outcomes();
            let outcomes = Outcomes {
                labels: &all.labels[rows.clone()],
                weights: all.weights.map(|all| &all[rows.clone()]),
                ..all
            };
            let design = Design::new(&encoded, Rows::Range(rows), Intercept::Penalised, false, exec).unwrap();
            let likelihood = Likelihood { design: &design, outcomes, exec };
            let at = likelihood.evaluate(wave(likelihood.size(), 0.4)).unwrap();
            [vec![at.loss], at.gradient, likelihood.hessian(&at.parameters, usize::MAX).unwrap().values]
                .concat()
        });
        add_scaled(&mut first, 1.0, &second);
        assert_close(&first, &whole, 1e-11);
    });
}

#[test]
fn a_saved_model_predicts_the_same_bits_on_every_instruction_set() {
    with_data(3, |table, data, exec| {
        let model = Logistic::default().fit(data, Penalty::NONE, None, None, exec).unwrap().model;
        let mut loaded = Linear::from_bytes(&model.to_bytes()).unwrap();
        for predicted in on_each_instruction_set(|| loaded.predict(table, exec)) {
            assert_eq!(predicted, model.predict(table, exec));
        }
        loaded.coefficients.slopes.to_mut().pop();
        assert!(
            Linear::from_bytes(&loaded.to_bytes()).is_err_and(|error| error.to_string().contains("damaged"))
        );
    });
}
