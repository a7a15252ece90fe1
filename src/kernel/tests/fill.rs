use super::*;
use crate::kernel::fill::{
    Addend, Listed, PANEL_SLACK, Panel, Workspace, fill_directly, fill_listed, fill_panel, fill_words,
};
use crate::kernel::quantize::{Extent, Pair, Quantizer, sum_squares};

/// In two calls, as for two shards.
fn fill_halves<C: Addend>(panel: Panel, rows: &[u32], stats: &[C], quantizer: &Quantizer, out: &mut [Cell]) {
    let mut work = Workspace::default();
    dispatch!(simd => {
        for half in rows.chunks(rows.len().div_ceil(2)) {
            fill_panel(simd, panel, half, stats, quantizer, &mut work, out);
        }
        work.flush(simd, panel.cells, quantizer, out);
    });
}

#[test]
fn every_layout_and_cell_width_fills_the_same_histogram() {
    for_each_length(|len, rng| {
        for width in [1, 5, 12, 13, 17, 25, 32] {
            // Mostly one bin and one extreme gradient, so that narrow cells fill to the brim.
            let bin = |rng: &mut Rng| if rng.below(500) == 0 { rng.below(256) as u8 } else { 255 };
            let bins: Vec<u8> = (0..2 * len * width + PANEL_SLACK).map(|_| bin(rng)).collect();
            let pair = |rng: &mut Rng| {
                if rng.below(500) == 0 { [rng.unit() as f32, rng.unit() as f32] } else { [0.99999, -0.99999] }
            };
            let pairs: Vec<Pair> = (0..2 * len).map(|_| pair(rng)).collect();
            let rows: Vec<u32> = (0..len).map(|row| (2 * row + rng.below(2)) as u32).collect();
            let slots: Vec<_> = (0..width).map(|column| 256 * column..256 * (column + 1)).collect();
            let cells: Vec<u32> = bins
                .iter()
                .enumerate()
                .map(|(at, &bin)| (at % width * 256) as u32 + u32::from(bin))
                .collect();
            let starts: Vec<usize> = (0..=2 * len).map(|row| row * width).collect();
            let words: Vec<u16> = bins.iter().map(|&bin| bin.into()).collect();
            let firsts: Vec<usize> = slots.iter().map(|slot| slot.start).collect();
            let (panel, extent) = (
                Panel { bins: &bins, stride: width, cells: &slots },
                dispatch!(simd => Extent::of(simd, &pairs)),
            );
            for quantizer in
                [Quantizer::wide(&extent, 2 * len), Quantizer::narrow(&extent, 2 * len).expect("even sizes")]
            {
                let [mut naive, mut by_panel, mut by_list, mut by_words, mut directly] =
                    [(); 5].map(|()| vec![Cell::default(); 256 * width]);
                for &row in &rows {
                    cells[row as usize * width..][..width]
                        .iter()
                        .for_each(|&cell| naive[cell as usize] += quantizer.cell(pairs[row as usize]));
                }
                dispatch!(simd => {
                    fill_listed(simd, Listed { starts: &starts, cells: &cells }, &rows, &pairs, &quantizer, &mut by_list);
                    fill_words(simd, (&words, &firsts), &rows, &pairs, &quantizer, &mut Workspace::default(), &mut by_words);
                    fill_directly(simd, panel, &rows, &pairs, &quantizer, &mut directly);
                    if quantizer.is_narrow() {
                        let mut stats = vec![0; pairs.len()];
                        quantizer.pack(simd, &pairs, &mut stats);
                        fill_halves(panel, &rows, &stats, &quantizer, &mut by_panel);
                    } else {
                        let mut stats = vec![Cell::default(); pairs.len()];
                        quantizer.cells(simd, &pairs, &mut stats);
                        fill_halves(panel, &rows, &stats, &quantizer, &mut by_panel);
                    }
                });
                assert!(
                    [by_panel, by_list, by_words, directly].iter().all(|cells| *cells == naive),
                    "{len} rows of {width} with {quantizer:?}"
                );
            }
        }
    });
}

#[test]
fn a_panel_that_lacks_a_row_or_its_slack_is_refused() {
    let quantizer = Quantizer::wide(&Extent { largest: [1.0; 2], total: [4.0; 2] }, 4);
    let fill = |bytes: usize, stride: usize, row: u32| {
        let (bins, stats, mut out) = (vec![0; bytes], [Cell::default(); 4], [Cell::default(); 2]);
        let panel = Panel { bins: &bins, stride, cells: &[0..1, 1..2] };
        dispatch!(simd => fill_panel(simd, panel, &[row], &stats, &quantizer, &mut Workspace::default(), &mut out));
    };
    let enough = 8 + PANEL_SLACK;
    fill(enough, 2, 3);
    assert!(panics(|| fill(enough - 1, 2, 3)) && panics(|| fill(enough, 2, 4)));
    assert!(panics(|| fill(enough, usize::MAX / 4 + 1, 3)));
}

#[test]
fn gradients_are_measured_and_rounded_as_one_at_a_time() {
    for_each_length(|len, rng| {
        [false, true].map(|unit_hessians| {
            let pair = |row: usize| {
                let hessian = if row % 5 == 4 { 0.0 } else { rng.unit() };
                [if unit_hessians { 1.0 } else { hessian }, 2.0 * rng.unit() - 1.0].map(|value| value as f32)
            };
            let pairs: Vec<Pair> = (0..len).map(pair).collect();
            let extent = dispatch!(simd => Extent::of(simd, &pairs));
            for half in 0..2 {
                let sizes = || pairs.iter().map(|pair| f64::from(pair[half].abs()));
                assert_eq!(extent.largest[half], sizes().fold(0.0, f64::max));
                assert_close(extent.total[half], sizes().sum(), 1e-5);
            }
            for quantizer in
                [Quantizer::wide(&extent, len), Quantizer::narrow(&extent, len).expect("even sizes")]
            {
                let naive = |pair: &Pair| {
                    let [hessian, gradient] = [0, 1].map(|half| {
                        (f64::from(pair[half]) * quantizer.scales[half]).round_ties_even() as i64
                    });
                    Cell::new(gradient, hessian.max(1), 1, quantizer.count_bits)
                };
                let (naive, mut cells): (Vec<Cell>, _) =
                    (pairs.iter().map(naive).collect(), vec![Cell([9; 2]); len]);
                dispatch!(simd => quantizer.cells(simd, &pairs, &mut cells));
                assert!(cells == naive && pairs.iter().map(|&pair| quantizer.cell(pair)).eq(cells));
                if quantizer.is_narrow() {
                    let (mut packed, mut cells) = (vec![0; len + 4], vec![Cell::default(); len]);
                    dispatch!(simd => {
                        quantizer.pack(simd, &pairs, &mut packed);
                        quantizer.unpack(simd, &mut packed, &mut cells);
                    });
                    assert!(cells == naive && packed.iter().all(|&cell| cell == 0));
                }
            }
            extent.total
        })
    });
}

#[test]
fn squares_are_rounded_as_one_at_a_time() {
    for_each_length(|len, rng| {
        let pairs: Vec<Pair> = (0..2 * len).map(|_| [rng.unit() as f32, rng.unit() as f32 - 0.5]).collect();
        let (rows, scales) = (some_rows(rng, len), [256.0, 1024.0, 4096.0]);
        let naive = [(0, 0, 0), (1, 0, 1), (2, 1, 1)].map(|(at, first, second)| {
            let product = |pair: Pair| f64::from(pair[first]) * f64::from(pair[second]) * scales[at];
            rows.iter().map(|&row| product(pairs[row as usize]).round_ties_even() as i64).sum::<i64>()
        });
        assert_eq!(dispatch!(simd => sum_squares(simd, &pairs, &rows, &scales)), naive);
    });
}
