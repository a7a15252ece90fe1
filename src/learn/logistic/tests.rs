use super::passes::Request;
use super::unordered::Unordered;
use super::*;
use crate::data::{Coding, Column, Table, Target};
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
            let (matrix, mut design) = settings.design(&encoded, sample.rows(), &penalties, exec).unwrap();
            let (classes, source) = (&sample.classes, Source::Here(&matrix, sample.outcomes()));
            let (first, _) = begin(&mut design, (classes, source), &terms, None, exec).unwrap();
            let likelihood = Likelihood { design: &design, classes, source, exec };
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
            let product = likelihood.product(&likelihood.curvature(&at).unwrap(), &along).unwrap();
            assert_close(&product, &bend, 1e-6);
            let afresh =
                Request::Product { parameters: at.into(), vector: along.into(), by_tile: Cow::default() };
            assert_eq!(likelihood.ask(afresh).unwrap().sums, [product]);
        });
    }
}

#[test]
fn an_unordered_sum_is_close_and_the_same_in_any_grouping() {
    let of = |values: &[f64]| {
        let mut sum = Unordered::default();
        values.iter().for_each(|&value| sum.add(value.into()));
        sum
    };
    for value in [0.0, 5e-324, -f64::MIN_POSITIVE, 0.1, -3e77, f64::MAX, f64::INFINITY, f64::NEG_INFINITY] {
        assert_eq!(of(&[value]).value(), value);
    }
    assert_eq!(of(&[1e20, 3.0, -1e20]).value(), 3.0);
    assert!(
        of(&[f64::INFINITY, 1.0, f64::NEG_INFINITY]).value().is_nan()
            && of(&[1.0, f64::NAN]).value().is_nan()
    );

    // These are multiples of 2⁻⁴⁰, so integers give their exact sum.
    let units: Vec<i128> =
        wave(500, 0.7).iter().zip(0..).map(|(value, at)| ((value * 1e15) as i128) << (at % 25)).collect();
    let values: Vec<f64> = units.iter().map(|&units| units as f64 * 2_f64.powi(-40)).collect();
    assert_eq!(of(&values).value(), units.iter().sum::<i128>() as f64 * 2_f64.powi(-40));

    let mut values: Vec<f64> =
        wave(500, 0.7).iter().zip(wave(500, 1.3)).map(|(a, b)| a * (60.0 * b).exp()).collect();
    let expected = of(&values).value();
    values.sort_by(f64::total_cmp);
    for size in [1, 7, 200] {
        let mut sum = Unordered::default();
        values.rchunks(size).for_each(|group| sum.add(of(group)));
        assert_eq!(sum.value().to_bits(), expected.to_bits());
    }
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
