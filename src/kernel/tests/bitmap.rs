use super::*;
use crate::kernel::bitmap::{self, Floats, ROWS, Word, slot};

#[test]
fn bitmaps_divide_sum_and_add_over_the_rows_that_they_hold() {
    for_each_length(|len, rng| {
        let words = len.div_ceil(ROWS);
        let codes: Vec<u8> = draws(rng, words * ROWS, 256).into_iter().map(|code| code as u8).collect();
        let (low, set): (u8, [u8; 32]) =
            (1 + rng.below(255) as u8, std::array::from_fn(|_| rng.bits() as u8));
        let high = low + rng.below(256 - usize::from(low)) as u8;
        let holds = |row: usize| {
            row < len
                && (low..=high).contains(&codes[row])
                && set[usize::from(codes[row] / 8)] >> (codes[row] % 8) & 1 == 1
        };
        let all: Vec<_> = (0..words)
            .map(|index| Word { bits: bitmap::first_rows(len - index * ROWS), index: index as u32 })
            .collect();
        let (mut values, mut halves) = (vec![Floats::ZERO; words], [Vec::new(), Vec::new()]);
        let value = |row: usize| (row % 19) as f32 - 4.0;
        (0..words * ROWS).for_each(|row| values[row / ROWS].0[slot(row % ROWS)] = value(row));
        dispatch!(simd => {
            let count = bitmap::divide(&all, &mut halves, len % 2 == 1, |word| {
                let codes = &codes.as_chunks().0[word.index as usize];
                bitmap::between(simd, codes, low, high) & bitmap::among(simd, codes, &set)
            });
            assert_eq!(count as usize, (0..len).filter(|&row| holds(row)).count());
            for (side, half) in halves.iter().enumerate() {
                let own = || (0..len).filter(|&row| usize::from(holds(row)) == side);
                assert_eq!(bitmap::sum_where(simd, &mut &half[..], &values, None), own().map(value).sum::<f32>());
                assert_eq!(bitmap::sum_where(simd, &mut &half[..], &values, Some(&values)), own().map(|row| value(row).powi(2)).sum::<f32>());
            }
            if len % 2 == 1 {
                bitmap::add_where(simd, &mut &halves[1][..], 0.25, &mut values);
            } else {
                bitmap::add_together(simd, [(&halves[1], 1.0), (&halves[1], -0.75)], &mut values);
            }
            let regions = [rng.bits(), rng.bits()];
            let sums = bitmap::sum_terms(simd, &regions, (&[1, 0], &[2.0, 1.0]));
            assert!((0..ROWS).all(|row| sums.0[slot(row)] == ((regions[0] >> row & 1) + 2 * (regions[1] >> row & 1)) as f32));
        });
        assert!(
            (0..words * ROWS).all(
                |row| values[row / ROWS].0[slot(row % ROWS)] == value(row) + 0.25 * f32::from(holds(row))
            )
        );
    });
}

fn floats(values: &[f32]) -> Vec<Floats> {
    let mut floats = vec![Floats::ZERO; values.len() / ROWS];
    values.iter().enumerate().for_each(|(row, &value)| floats[row / ROWS].0[slot(row % ROWS)] = value);
    floats
}

fn by_row(floats: &[Floats]) -> Vec<f32> {
    (0..floats.len() * ROWS).map(|row| bytemuck::cast_slice::<_, f32>(floats)[slot(row)]).collect()
}

#[test]
fn rows_are_listed_in_order() {
    for_each_length(|len, rng| {
        for bits in [0, rng.bits(), u64::MAX] {
            assert!(bitmap::each_row(bits).eq((0..ROWS).filter(|row| bits >> row & 1 == 1)));
        }
        assert!(bitmap::each_row(bitmap::first_rows(len)).eq(0..len.min(ROWS)));
    });
}

#[test]
fn every_byte_is_tested_against_ranges_and_sets() {
    let ends = [0, 1, 126, 127, 128, 129, 254, 255];
    for_each_of(&[0, 64, 128, 192], |first, rng| {
        let codes: [u8; ROWS] = std::array::from_fn(|row| (first + row) as u8);
        let naive = |holds: &dyn Fn(u8) -> bool| {
            codes.iter().rfold(0, |bits, &code| 2 * bits + u64::from(holds(code)))
        };
        for (low, high) in ends.into_iter().flat_map(|low| ends.map(|high| (low, high))) {
            if low <= high && (low, high) != (0, 255) {
                let found = dispatch!(simd => bitmap::between(simd, &codes, low, high));
                assert_eq!(found, naive(&|code| (low..=high).contains(&code)), "{low}..={high}");
            }
        }
        let set: [u8; 32] = std::array::from_fn(|_| rng.bits() as u8);
        let found = dispatch!(simd => bitmap::among(simd, &codes, &set));
        assert_eq!(found, naive(&|code| set[usize::from(code / 8)] >> (code % 8) & 1 == 1));
    });
}

#[test]
fn fusing_changes_no_bit_and_words_out_of_reach_are_left() {
    for_each_of(&[1, 2, 3, 9, 33], |len, rng| {
        let words: Vec<_> = (0..len as u32 + 2).map(|index| Word { bits: rng.bits(), index }).collect();
        let others: Vec<_> = words.iter().map(|&word| Word { bits: rng.bits(), ..word }).collect();
        let holds = |words: &[Word], row: usize| words[row / ROWS].bits >> (row % ROWS) & 1 == 1;
        let plain: Vec<f32> = reals(rng, len * ROWS).iter().map(|&value| value as f32).collect();
        let (values, amounts) = (floats(&plain), [rng.unit() as f32, -rng.unit() as f32]);

        let (mut rest, mut one_by_one, mut together) = (&words[..], values.clone(), values.clone());
        let sum = dispatch!(simd => bitmap::sum_where(simd, &mut rest, &values, None));
        let held = (0..plain.len()).filter(|&row| holds(&words, row));
        assert_close(sum.into(), held.map(|row| f64::from(plain[row])).sum(), 1e-5);
        assert_eq!(rest.len(), 2);

        let mut rest = &words[..];
        let terms = dispatch!(simd => {
            bitmap::add_where(simd, &mut rest, amounts[0], &mut one_by_one);
            bitmap::add_where(simd, &mut &others[..], amounts[1], &mut one_by_one);
            bitmap::add_together(simd, [(&words, amounts[0]), (&others, amounts[1])], &mut together);
            bitmap::sum_terms(simd, &[others[0].bits, words[0].bits], (&[1, 0], &amounts))
        });
        let added = |row: usize, value: f32| {
            value + amounts[0] * f32::from(holds(&words, row)) + amounts[1] * f32::from(holds(&others, row))
        };
        let naive: Vec<f32> = plain.iter().enumerate().map(|(row, &value)| added(row, value)).collect();
        assert!(by_row(&one_by_one) == naive && by_row(&together) == naive && rest.len() == 2);
        assert_eq!(by_row(&[terms]), (0..ROWS).map(|row| added(row, 0.0)).collect::<Vec<_>>());
        sum
    });
}

#[test]
fn dividing_keeps_or_drops_empty_words() {
    for_each_length(|len, rng| {
        let marks: Vec<u64> = (0..len).map(|_| [0, u64::MAX, rng.bits()][rng.below(3)]).collect();
        let whole: Vec<_> = (0..len as u32).map(|index| Word { bits: rng.bits(), index }).collect();
        let mut halves = [Vec::new(), Vec::new()];
        for compacts in [false, true] {
            dispatch!(_ => bitmap::divide(&whole, &mut halves, compacts, |word| marks[word.index as usize]));
            for (half, flip) in halves.iter().zip([u64::MAX, 0]) {
                let naive =
                    whole.iter().zip(&marks).map(|(word, mark)| (word.index, word.bits & (mark ^ flip)));
                let found = half.iter().map(|word| (word.index, word.bits));
                assert!(found.eq(naive.filter(|word| !compacts || word.1 != 0)));
            }
        }
    });
}
