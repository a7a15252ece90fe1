//! Finds the columns that earlier ones explain, whose coefficients no data can tell apart.

use super::likelihood::Likelihood;
use crate::Result;
use crate::linalg::{Cholesky, Symmetric};

/// A variance inflation past this is rounding error in the Gram matrix.
const MOST_INFLATION: f64 = 1e13;
/// Only a pivot under this can come with such an inflation.
const SUSPECT_PIVOT: f64 = 1e-6;
/// The sources of just this many terms are worked out.
const EXPLAINED: usize = 10;

/// A term whose coefficient was set to 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collinear {
    pub term: usize,
    /// The terms that it is a combination of, none if it is constant. Only the first few have this.
    pub sources: Option<Vec<usize>>,
}

/// Which columns to leave out, and their terms. As in R, a later term gives way to earlier ones.
pub fn find(likelihood: &Likelihood) -> Result<(Vec<bool>, Vec<Collinear>)> {
    let design = likelihood.design;
    let mut omitted: Vec<bool> = design.squares.iter().map(|squares| !squares.is_normal()).collect();
    let mut links: Vec<_> =
        design.links().filter(|link| !omitted[link.1]).map(|link| (link.0, link.1)).collect();
    links.sort_unstable();
    let mut found: Vec<_> = (0..design.terms())
        .filter(|&term| links.binary_search_by_key(&term, |link| link.0).is_err())
        .map(|term| Collinear { term, sources: Some(Vec::new()) })
        .collect();
    if !likelihood.has_hessian() {
        return Ok((omitted, found));
    }
    let order: Vec<usize> = design.intercept.into_iter().chain(links.iter().map(|link| link.1)).collect();
    let term_at = |place: usize| Some(links[place.checked_sub(order.len() - links.len())?].0);
    let gram = likelihood.gram(usize::MAX)?.select(&order);
    let factor = loop {
        likelihood.exec.check()?;
        let factor = Cholesky::new(gram.clone(), |place| omitted[order[place]]);
        let is_noise = |&place: &usize| {
            factor.pivot(place) < SUSPECT_PIVOT && inflation(&factor, &gram, place) > MOST_INFLATION
        };
        let noise: Vec<usize> = factor.kept().filter(is_noise).collect();
        // A pivot of noise magnifies the errors of later ones, so doubtful ones are judged again.
        let is_clear = |place: &usize| factor.pivot(*place) < 1.0 / MOST_INFLATION;
        noise
            .iter()
            .take(1)
            .chain(noise.iter().filter(|place| is_clear(place)))
            .for_each(|&place| omitted[order[place]] = true);
        if noise.is_empty() {
            break factor;
        }
    };
    for (index, place) in (0..order.len()).filter(|&place| factor.skips(place)).enumerate() {
        omitted[order[place]] = true;
        let sources = (index < EXPLAINED).then(|| {
            let mut shares = gram.row(place).to_vec();
            factor.solve(&mut shares);
            let matters = |&other: &usize| {
                shares[other].powi(2) * gram.row(other)[other] > 1e-10 * gram.row(place)[place]
            };
            (0..order.len()).filter(matters).filter_map(term_at).collect()
        });
        found.extend(term_at(place).map(|term| Collinear { term, sources }));
    }
    found.sort_by_key(|collinear| collinear.term);
    Ok((omitted, found))
}

/// How much regressing a column on the earlier ones magnifies the matrix's rounding errors.
fn inflation(factor: &Cholesky, gram: &Symmetric, place: usize) -> f64 {
    factor
        .root_row(place)
        .iter()
        .enumerate()
        .map(|(other, value)| value * value * gram.row(other)[other])
        .sum()
}
