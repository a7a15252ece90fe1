use super::*;
use crate::kernel::memory::{prefetch, prefetch_far, read_strided, zeros};

#[test]
fn strided_reads_reach_both_ends_and_no_further() {
    for_each_of(&LENGTHS[..15], |len, rng| {
        for stride in [-13, -4, 0, 1, 4, 7, 64isize] {
            let reach = (len - 1) * stride.unsigned_abs();
            let bytes: Vec<u8> = (0..reach + 4).map(|_| rng.bits() as u8).collect();
            let (start, mut out) = (if stride < 0 { reach } else { 0 }, vec![0; len]);
            let mut read = |start| dispatch!(_ => read_strided(&bytes, start, stride, &mut out, |value: u32| u64::from(value)));
            assert!(panics(|| read(start + 1)) && panics(|| read(start.wrapping_sub(1))));
            read(start);
            let places = (0..len as isize).map(|step| start.wrapping_add_signed(step * stride));
            assert!(places.map(|at| u64::from(u32::from_le_bytes(bytes[at..].as_chunks().0[0]))).eq(out));
        }
    });
}

#[test]
fn a_reach_that_overflows_is_refused() {
    read_strided(&[], 9, 9, &mut [], |byte: u8| byte);
    assert!(panics(|| read_strided(&[0; 8], 0, isize::MIN, &mut [0; 3], |byte: u8| byte)));
    assert!(panics(|| read_strided(&[0; 8], 4, 1, &mut [(); usize::MAX], |_: u8| ())));
}

#[test]
fn hints_leave_memory_as_it_is() {
    // The longest has a whole huge page, wherever it begins.
    for len in [0, 1, 513, (1 << 19) + 1] {
        let values = zeros::<u64>(len);
        for address in [values.as_ptr(), values.as_ptr().wrapping_add(len + 99), std::ptr::null()] {
            prefetch(address);
            prefetch_far(address);
        }
        assert!(values.len() == len && values.iter().all(|&value| value == 0));
    }
}
