//! The sparse part of a design: indicators, flags and the columns of a sparse table.

use crate::data::{Encoded, Numbers, Rows};
use crate::{Exec, Result};

const CHECK_EVERY: usize = 1024;
const NOWHERE: u32 = u32::MAX;

/// Sparse vectors end to end, none with a place twice.
#[derive(Default)]
pub struct Compressed {
    ends: Vec<usize>,
    places: Vec<u32>,
    values: Vec<f64>,
}

/// A term's coefficient is its column's, times `share`.
pub struct Link {
    pub term: u32,
    pub column: u32,
    pub share: f64,
}

impl Compressed {
    pub fn entries(&self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    pub fn get(&self, vector: usize) -> (&[u32], &[f64]) {
        let range = vector.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[vector];
        (&self.places[range.clone()], &self.values[range])
    }

    /// The same entries by place, of which there are `count`.
    pub fn transposed(&self, count: usize) -> Self {
        let mut ends = vec![0; count + 1];
        self.places.iter().for_each(|&place| ends[place as usize + 1] += 1);
        (0..count).for_each(|place| ends[place + 1] += ends[place]);
        let (mut places, mut values) = (vec![0; self.entries()], vec![0.0; self.entries()]);
        for vector in 0..self.ends.len() {
            let (own_places, own_values) = self.get(vector);
            for (&place, &value) in own_places.iter().zip(own_values) {
                let end = &mut ends[place as usize];
                (places[*end], values[*end]) = (vector as u32, value);
                *end += 1;
            }
        }
        ends.pop();
        Self { ends, places, values }
    }
}

pub struct Entries {
    /// Each row's columns, which are numbered on from the dense ones.
    pub rows: Compressed,
    pub links: Vec<Link>,
    /// Dense and sparse together.
    pub columns: usize,
}

impl Entries {
    pub fn none(numbers: &Numbers) -> Self {
        Self { rows: Compressed::default(), links: Vec::new(), columns: numbers.tile_width() }
    }

    /// Terms that never occur get no column. Those of a sparse table that are mostly nonzero go
    /// with the dense numbers, to be centred.
    ///
    /// With `merge`, the terms that occur in just one row share a column for that row. Under an L2
    /// penalty that is exact, as their coefficients are in proportion to their values.
    pub fn split<'a>(
        encoded: &Encoded<'a>,
        rows: &Rows,
        merge: bool,
        exec: &Exec,
    ) -> Result<(Numbers<'a>, Self)> {
        let mut numbers = encoded.numbers();
        if !encoded.has_entries() {
            let entries = Self::none(&numbers);
            return Ok((numbers, entries));
        }
        let (mut by_row, counts) = read(encoded, rows, exec)?;
        let mut column_of = vec![NOWHERE; counts.len()];
        let is_full = |&term: &usize| encoded.is_sparse() && 2 * counts[term] as usize > rows.len();
        let full: Vec<usize> = (0..counts.len()).filter(is_full).collect();
        full.iter().zip(0..).for_each(|(&term, column)| column_of[term] = column);
        let (stride, mut dense) = (full.len(), Vec::new());
        if stride > 0 {
            numbers = Numbers::owned(Vec::new(), full);
            dense = vec![0.0; (rows.get(rows.len() - 1) + 1) * stride];
        }

        let (mut links, mut next) = (Vec::with_capacity(counts.len()), numbers.tile_width() as u32);
        // The commonest terms come first, so that they share cache lines.
        let has_own =
            |&term: &u32| counts[term as usize] > u32::from(merge) && column_of[term as usize] == NOWHERE;
        let mut own: Vec<u32> = (0..counts.len() as u32).filter(has_own).collect();
        own.sort_by_key(|&term| counts[term as usize].leading_zeros());
        for term in own {
            links.push(Link { term, column: next, share: 1.0 });
            (column_of[term as usize], next) = (next, next + 1);
        }
        let Compressed { ends, places, values } = &mut by_row;
        let (mut start, mut kept) = (0, 0);
        for (end, row) in ends.iter_mut().zip(rows.iter()) {
            let first_single = links.len();
            for at in start..*end {
                let (term, value) = (places[at], values[at]);
                match column_of[term as usize] {
                    NOWHERE => links.push(Link { term, column: next, share: value }),
                    column if (column as usize) < stride => dense[row * stride + column as usize] = value,
                    column => (places[kept], values[kept], kept) = (column, value, kept + 1),
                }
            }
            let singles = &mut links[first_single..];
            let length = singles.iter().map(|link| link.share * link.share).sum::<f64>().sqrt();
            if length == 0.0 {
                links.truncate(first_single);
            } else {
                singles.iter_mut().for_each(|link| link.share /= length);
                (places[kept], values[kept]) = (next, length);
                (kept, next) = (kept + 1, next + 1);
            }
            (start, *end) = (*end, kept);
        }
        places.truncate(kept);
        values.truncate(kept);
        if stride > 0 {
            numbers = Numbers::owned(dense, numbers.terms);
        }
        Ok((numbers, Self { rows: by_row, links, columns: next as usize }))
    }
}

/// Each row's terms, and how many rows have each term.
fn read(encoded: &Encoded, rows: &Rows, exec: &Exec) -> Result<(Compressed, Vec<u32>)> {
    let (mut by_row, terms) = (Compressed::default(), encoded.terms.count());
    let (mut counts, mut last_seen) = (vec![0; terms], vec![NOWHERE; terms]);
    let Compressed { ends, places, values } = &mut by_row;
    for (place, row) in rows.iter().enumerate() {
        if place % CHECK_EVERY == 0 {
            exec.check()?;
        }
        let start = places.len();
        encoded.entries(row, |term, value| {
            if last_seen[term] == place as u32 {
                let earlier = places[start..].iter().rposition(|&other| other as usize == term);
                values[start + earlier.expect("seen in this row")] += value;
            } else if value != 0.0 {
                (last_seen[term], counts[term]) = (place as u32, counts[term] + 1);
                places.push(term as u32);
                values.push(value);
            }
        });
        ends.push(places.len());
    }
    Ok((by_row, counts))
}
