//! A worker's side of a fit on partitions. Every reply is a function of the rows and the request.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::check_numbers;
use super::design::middle_places;
use super::entries::{self, Compressed, Link, Plan, Read};
use super::matrix::Matrix;
use super::passes::{Block, Request, Vector};
use super::reply::{Counts, Outline, Reply, Sums};
use super::sample::{Classes, Outcomes, class_totals, labels_of};
use crate::data::{Dataset, Encoded, Kept, Rows, Table, Terms, Usage};
use crate::{Exec, Result, wire};

/// What the client asks before the columns are agreed.
#[derive(Serialize, Deserialize)]
pub enum Question {
    Usage { fill_missing: bool },
    Counts { terms: Arc<Terms>, merge: bool },
}

/// How every partition arranges its rows.
#[derive(Serialize, Deserialize)]
pub struct Arrangement {
    pub terms: Arc<Terms>,
    pub classes: Classes,
    pub plan: Plan,
    /// The places of the rows that have a merged column, ascending.
    pub merged: Vec<usize>,
}

impl Arrangement {
    pub fn columns(&self) -> usize {
        self.plan.first_merged as usize + self.merged.len()
    }
}

/// What the client asks of arranged partitions.
#[derive(Serialize, Deserialize)]
pub enum Order<'a> {
    /// Given the rows of all.
    Outline(usize),
    /// Given the centres.
    Pass(Vector<'a>, Request<'a>),
}

/// Some rows of a table, ready for passes.
#[derive(Serialize, Deserialize)]
pub struct Partition {
    /// The place of its first row among all.
    first: usize,
    /// Its table's rows that have weight, unless that is all of them.
    listed: Option<Vec<u32>>,
    numbers: Kept,
    sparse: Compressed,
    columns: usize,
    /// Those of its merged columns.
    links: Vec<Link>,
    labels: Vec<u32>,
    weights: Option<Vec<f64>>,
    classes: usize,
}

impl Partition {
    /// The reply to [`super::partitioned::Cluster::survey`]. `first` rows with weight come before `data`.
    pub fn survey(data: &Dataset, first: usize, request: &[u8], exec: &Exec) -> Result<Vec<u8>> {
        let reply = match wire::read(request)? {
            Question::Usage { fill_missing } => {
                let labels = labels_of(data)?;
                let totals = class_totals(&labels.labels, data.weights.as_deref(), labels.classes);
                Reply::Usage(Usage::of(data, fill_missing, exec)?, totals)
            }
            Question::Counts { terms, merge } => {
                let encoded = Encoded::new(&terms, &data.features);
                let Read { counts, last_seen, .. } = entries::read(&encoded, &data.rows(), exec)?;
                let lone = (0..counts.len()).filter(|&term| merge && counts[term] == 1);
                let lone = lone.map(|term| (term as u32, first + last_seen[term] as usize)).collect();
                Reply::Counts(Counts { dense_terms: encoded.dense_terms(), counts, lone })
            }
        };
        Ok(wire::write(&reply))
    }

    /// What [`super::partitioned::Cluster::arrange`] asks for.
    pub fn new(data: &Dataset, first: usize, request: &[u8], exec: &Exec) -> Result<Self> {
        let arrangement: Arrangement = wire::read(request)?;
        let Arrangement { terms, classes, plan, merged } = &arrangement;
        let (encoded, rows) = (Encoded::new(terms, &data.features), data.rows());
        let (mut sparse, mut links) = (entries::read(&encoded, &rows, exec)?.by_row, Vec::new());
        let next = plan.first_merged + merged.partition_point(|&place| place < first) as u32;
        let (numbers, _) = plan.arrange((&encoded, &rows), &mut sparse, next, &mut links);
        let centres = vec![0.0; numbers.tile_width()];
        let partition = Self {
            first,
            listed: matches!(rows, Rows::List(_)).then(|| rows.to_vec()),
            numbers: Kept::new(numbers, &data.features)?,
            sparse,
            columns: arrangement.columns(),
            links,
            labels: classes.renumber(labels_of(data)?.labels[..].into()).into_owned(),
            weights: data.weights.clone(),
            classes: classes.present.len(),
        };
        // Only now can a bad number still be traced to its row and feature.
        let matrix = partition.matrix(Some(encoded.table()))?;
        let block = partition.block(&matrix, &centres, exec);
        let squares = block.sum(&matrix.pass(1, partition.columns), |tile, sums, ones| {
            tile.gather(None, ones);
            tile.add_squares(ones, sums);
        })?;
        check_numbers(&squares, &encoded, &rows)?;
        Ok(partition)
    }

    /// Whether passes read the table that it was made from.
    pub fn needs_table(&self) -> bool {
        self.numbers.needs_table()
    }

    /// Its size in memory, without that table.
    pub fn bytes(&self) -> usize {
        let by_row = 4 + self.listed.as_ref().map_or(0, |_| 4) + self.weights.as_ref().map_or(0, |_| 8);
        self.numbers.bytes() + self.sparse.bytes() + size_of_val(&self.links[..]) + by_row * self.labels.len()
    }

    /// The reply of some partitions, each with any table that it needs, to [`super::partitioned::Cluster::ask`].
    pub fn reply(partitions: &[(&Self, Option<Table>)], request: &[u8], exec: &Exec) -> Result<Vec<u8>> {
        let reply = match wire::read(request)? {
            Order::Outline(all) => {
                let mut outline = Outline::default();
                for (partition, table) in partitions {
                    let own =
                        middle_places(all).into_iter().filter_map(|place| place.checked_sub(partition.first));
                    let matrix = partition.matrix(table.as_ref())?;
                    own.filter(|&place| place < partition.labels.len())
                        .for_each(|place| outline.taken.extend(matrix.dense_at(&[place])));
                    outline.entries += partition.sparse.entries();
                    outline.links.extend_from_slice(&partition.links);
                }
                Reply::Outline(outline)
            }
            Order::Pass(centres, request) => {
                let sums = Mutex::new(Sums::default());
                let add = |(partition, table): &(&Self, Option<Table>), _| {
                    let matrix = partition.matrix(table.as_ref())?;
                    let answer = partition.block(&matrix, &centres, exec).answer(&request)?;
                    sums.lock().expect("no sum panics").add(answer.sums, answer.maxima);
                    Ok(())
                };
                // A few partitions take their turns with all threads.
                let added = exec.map_if(partitions.len() >= 4 * exec.threads(), partitions, add);
                added.into_iter().collect::<Result<()>>()?;
                Reply::Sums(sums.into_inner().expect("no sum panics"))
            }
        };
        Ok(wire::write(&reply))
    }

    fn matrix<'a>(&'a self, table: Option<&Table<'a>>) -> Result<Matrix<'a>> {
        let rows = self.listed.as_deref().map_or(Rows::Range(0..self.labels.len()), Rows::List);
        Ok(Matrix::new(rows, self.numbers.numbers(table)?, Cow::Borrowed(&self.sparse), self.columns))
    }

    fn block<'a>(&'a self, matrix: &'a Matrix, centres: &'a [f64], exec: &'a Exec) -> Block<'a> {
        let (labels, weights) = (&self.labels, self.weights.as_deref());
        let outcomes = Outcomes { labels, weights, offset: None, classes: self.classes };
        Block { matrix, outcomes, centres, first: self.first, exec }
    }
}
