//! The sparse part of a design: indicators, flags and the columns of a sparse table.

use serde::{Deserialize, Serialize};

use crate::data::{Encoded, Numbers, Rows};
use crate::{Exec, Result};

const CHECK_EVERY: usize = 1024;
const NOWHERE: u32 = u32::MAX;

/// Sparse vectors end to end, none with a place twice.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Compressed {
    ends: Vec<usize>,
    places: Vec<u32>,
    values: Vec<f64>,
}

/// A term's coefficient is its column's, times `share`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    pub term: u32,
    pub column: u32,
    pub share: f64,
}

impl Compressed {
    pub fn entries(&self) -> usize {
        self.values.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.ends[..]) + size_of_val(&self.places[..]) + size_of_val(&self.values[..])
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

/// Which column each term goes to.
///
/// Terms that never occur get none. Those of a sparse table that are mostly nonzero go with the
/// dense numbers, to be centred.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    column_of: Vec<u32>,
    /// The term of each dense column.
    pub dense_terms: Vec<usize>,
    /// Where the columns that merge a row's terms begin.
    pub first_merged: u32,
}

impl Plan {
    /// From [`Encoded::dense_terms`], and in how many rows each other term occurs.
    /// Also gives the links of all but the merged columns.
    ///
    /// With `merge`, the terms that occur in just one row share a column for that row. Under an L2
    /// penalty that is exact, as their coefficients are in proportion to their values.
    pub fn new(numbers: Option<Vec<usize>>, counts: &[u32], rows: usize, merge: bool) -> (Self, Vec<Link>) {
        let mut column_of = vec![NOWHERE; counts.len()];
        let dense_terms = numbers.unwrap_or_else(|| {
            let full: Vec<usize> =
                (0..counts.len()).filter(|&term| 2 * counts[term] as usize > rows).collect();
            full.iter().zip(0..).for_each(|(&term, column)| column_of[term] = column);
            full
        });
        let (mut links, mut next) =
            (Vec::with_capacity(counts.len()), Numbers::width_for(dense_terms.len()) as u32);
        // The commonest terms come first, so that they share cache lines.
        let has_own =
            |&term: &u32| counts[term as usize] > u32::from(merge) && column_of[term as usize] == NOWHERE;
        let mut own: Vec<u32> = (0..counts.len() as u32).filter(has_own).collect();
        own.sort_by_key(|&term| counts[term as usize].leading_zeros());
        for term in own {
            links.push(Link { term, column: next, share: 1.0 });
            (column_of[term as usize], next) = (next, next + 1);
        }
        (Self { column_of, dense_terms, first_merged: next }, links)
    }

    /// Turns the terms that [`read`] gave into columns, and returns the dense ones and the next that
    /// is free. Merged columns are numbered from `next`, and their links added to `links`.
    pub fn arrange<'a>(
        &self,
        (encoded, rows): (&Encoded<'a>, &Rows),
        by_row: &mut Compressed,
        mut next: u32,
        links: &mut Vec<Link>,
    ) -> (Numbers<'a>, usize) {
        let (column_of, stride) =
            (&self.column_of[..], if encoded.is_sparse() { self.dense_terms.len() } else { 0 });
        let mut dense = vec![0.0; (rows.get(rows.len() - 1) + 1) * stride];
        let Compressed { ends, places, values } = by_row;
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
        let numbers =
            if stride > 0 { Numbers::owned(dense, self.dense_terms.clone()) } else { encoded.numbers() };
        (numbers, next as usize)
    }
}

/// The entries of some rows, by term. All is empty if the table has none.
#[derive(Default)]
pub struct Read {
    pub by_row: Compressed,
    /// For each term, how many rows have it, and the place of the last.
    pub counts: Vec<u32>,
    pub last_seen: Vec<u32>,
}

pub fn read(encoded: &Encoded, rows: &Rows, exec: &Exec) -> Result<Read> {
    if !encoded.has_entries() {
        return Ok(Read::default());
    }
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
    Ok(Read { by_row, counts, last_seen })
}
