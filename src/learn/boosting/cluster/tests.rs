use super::message::Step;
use super::{Answer, Cluster, Piece, Plan, Request};
use crate::data::bins::Edges;
use crate::data::{Census, Dataset, Table, Target};
use crate::rng::{Purpose, Rng};
use crate::{Boosting, EarlyStopping, Exec, Loss, Result, Saved, Validation, wire};

const COLUMNS: usize = 4;
const CLASSES: usize = 3;
const LEVELLED: [usize; 1] = [3];

/// Serves each piece alone, and loses one before some requests.
struct Flaky<'a> {
    make: &'a dyn Fn(usize) -> Piece,
    pieces: Vec<Piece>,
    loses_every: usize,
    requests: usize,
    /// Roots that came with the gradients, and those that took a round trip of their own.
    roots: [usize; 2],
}

impl Cluster for Flaky<'_> {
    fn ask(&mut self, request: &Request) -> Result<Answer> {
        self.requests += 1;
        if let [.., before, Step::Grow(batch)] | [before @ Step::Grow(batch)] = &request.steps[..]
            && batch.begins_tree
            && batch.output == 0
        {
            self.roots[usize::from(!matches!(before, Step::Differentiate))] += 1;
        }
        if self.requests.is_multiple_of(self.loses_every) {
            let lost = self.requests / self.loses_every % self.pieces.len();
            self.pieces[lost] = (self.make)(lost);
            // As if it had been spilled to disk.
            self.pieces[0] = wire::read(&wire::write(&self.pieces[0]))?;
        }
        let (request, exec): (Request, _) = (wire::read(&wire::write(request))?, Exec::new(2));
        let answers = self.pieces.iter_mut().rev().map(|piece| Piece::serve(vec![piece], &request, &exec));
        let joined = answers.collect::<Result<Vec<_>>>()?.into_iter().reduce(Answer::join);
        request.conclude(joined.expect("pieces"), &exec)
    }
}

fn rows(count: usize) -> (Vec<f32>, Vec<u32>) {
    let mut rng = Rng::new(0, Purpose::Shuffle, 0);
    let mut row = |_| [rng.unit() as f32, rng.unit() as f32, rng.below(3) as f32, rng.below(12) as f32];
    let values: Vec<_> = (0..count).map(&mut row).collect();
    let label = |row: &[f32; COLUMNS]| (row[0] + row[1] * row[2] + row[3] % 2.0) as u32 % CLASSES as u32;
    (values.concat(), values.iter().map(label).collect())
}

fn on_pieces(
    settings: &Boosting,
    (values, labels): &(Vec<f32>, Vec<u32>),
    ends: &[usize],
    loses_every: usize,
) -> (Vec<u8>, [usize; 2]) {
    let (exec, sizes) = (Exec::new(2), Vec::from_iter(ends.windows(2).map(|ends| ends[1] - ends[0])));
    let table =
        |ends: &[usize]| Table::from_rows(&values[ends[0] * COLUMNS..ends[1] * COLUMNS], COLUMNS).unwrap();
    let tables: Vec<_> = ends.windows(2).map(table).collect();
    let own = |part: usize| &labels[ends[part]..ends[part + 1]];
    let target = |part| Target::classes(own(part).to_vec(), CLASSES);
    let census = |part| Census::of(&tables[part], target(part), None, &LEVELLED, &exec).unwrap();
    let census = (0..tables.len()).map(census).reduce(|all, more| all.join(&more).unwrap());
    let agreement = census.unwrap().agree(&LEVELLED).unwrap();
    let data = |part| Dataset::agreed(&tables[part], target(part), None, &agreement, &exec).unwrap();

    let counts = (0..CLASSES as u32).map(|class| labels.iter().filter(|&&label| label == class).count());
    let mut holding =
        settings.early_stopping.unwrap().holding(counts.collect(), settings.seed).unwrap().unwrap();
    let before = |part| (holding.clone(), holding.deal(Some(own(part)), sizes[part])).0;
    let holdings = (0..tables.len()).map(before).collect();
    let plan = Plan::new(settings, agreement.clone(), &sizes, holdings, &exec).unwrap();
    let mut sketches =
        (0..tables.len()).map(|part| plan.sketch(part, &data(part), 1, &exec).unwrap().0.remove(0));
    let mut whole = sketches.next().unwrap();
    sketches.for_each(|later| whole.append(later, &plan.binning));
    let edges: Vec<Edges> = plan.edges(whole, &exec).unwrap();

    let make = |part| Piece::new(&plan, part, &data(part), &edges, &exec).unwrap();
    let mut cluster = Flaky {
        make: &make,
        pieces: (0..tables.len()).map(make).collect(),
        loses_every,
        requests: 0,
        roots: [0; 2],
    };
    let model = plan.fit((settings, Some(CLASSES)), edges.clone(), &mut cluster, &exec).unwrap().0;
    (model.to_bytes(), cluster.roots)
}

fn settings(subsample: f64) -> Boosting {
    let stopping = EarlyStopping { validation: Validation::Share(0.1), patience: 3, tolerance: 0.0 };
    Boosting { loss: Loss::Log, rounds: 5, subsample, early_stopping: Some(stopping), ..Boosting::default() }
}

#[test]
fn pieces_fit_the_bytes_of_one_machine_whenever_one_is_lost() {
    let (rows, exec) = (rows(20_000), Exec::new(1));
    let table = Table::from_rows(&rows.0, COLUMNS).unwrap();
    let data =
        Dataset::new(&table, Target::classes(rows.1.clone(), CLASSES), None, &LEVELLED, &exec).unwrap();
    let settings = Boosting { rounds: 10, ..settings(1.0) };
    let local = settings.fit(&data, &exec).unwrap().model.to_bytes();
    for loses_every in [usize::MAX, 7, 10] {
        let (model, [guessed, asked]) = on_pieces(&settings, &rows, &[0, 1, 9000, 9100, 20_000], loses_every);
        assert!(model == local, "{loses_every}");
        // Some guesses were right and some wrong. The last one has no round.
        assert!(loses_every < usize::MAX || (asked < 10 && guessed + asked > 11), "{guessed} {asked}");
    }
}

#[test]
fn a_lost_piece_draws_the_same_rows_again() {
    let fit = |loses_every| on_pieces(&settings(0.5), &rows(3000), &[0, 1, 1000, 3000], loses_every).0;
    assert!([2, 3, 5].map(fit) == [(); 3].map(|()| fit(usize::MAX)));
}
