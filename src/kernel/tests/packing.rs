use super::*;
use crate::kernel::packing::{Packer, Unpacker};

#[test]
fn numbers_of_every_length_are_written_as_postcard_writes_them() {
    for_each_length(|len, rng| {
        let numbers: Vec<u32> = (0..len).map(|_| (rng.bits() >> 32 >> rng.below(33)) as u32).collect();
        let (floats, count) = (reals(rng, len), rng.bits() as usize >> (len % 40));
        let mut packer = Packer::new(vec![7]);
        packer.count(count);
        packer.floats(&floats);
        packer.array(&numbers);
        let bytes = packer.finish();
        assert_eq!(bytes, postcard::to_stdvec(&(7u8, count, &floats, &numbers)).unwrap());
        let read = |bytes| {
            let mut rest = Unpacker(bytes);
            Ok::<_, &str>((rest.count()?, rest.floats()?, rest.array::<u32>()?, rest.0.len()))
        };
        assert_eq!(read(&bytes[1..]), Ok((count, floats, numbers, 0)));
        assert!((1..bytes.len()).rev().take(50).all(|end| read(&bytes[1..end]).is_err()));
    });
}

#[test]
fn arbitrary_bytes_are_read_or_refused_as_postcard_would() {
    let mut rng = Rng::new(1, Purpose::Features, 0);
    for _ in 0..20_000 {
        let bytes: Vec<u8> = (0..rng.below(12))
            .map(|_| [0, 1, 2, 15, 16, 0x7f, 0x80, 0x81, 0xff, 0xff][rng.below(10)])
            .collect();
        let mut rest = Unpacker(&bytes);
        let found = rest.array::<u32>().map(|numbers| (numbers, rest.0));
        assert_eq!(found.ok(), postcard::take_from_bytes::<Vec<u32>>(&bytes).ok(), "{bytes:?}");
    }
}

#[test]
fn links_are_accepted_exactly_if_they_form_a_tree() {
    let (mut rng, mut accepted) = (Rng::new(1, Purpose::Features, 0), 0);
    for _ in 0..20_000 {
        let mut link = || [-1, -2, -1, -9, 5, 5, 10, 15, 0, 3, i32::MAX, i32::MIN][rng.below(12)];
        let splits: Vec<_> = (0..4).map(|_| (0.5, 0u32, [link(), link()])).collect();
        let splits = &splits[..rng.below(5)];
        let targets = splits.iter().zip(0..).flat_map(|(split, index)| {
            let inner = split.2.into_iter().filter(|&link| link >= 0);
            inner.map(move |link| (link > 0 && link % 5 == 0).then_some(index + link as usize / 5))
        });
        let mut targets: Vec<_> = targets.collect();
        targets.sort();
        let bytes = postcard::to_stdvec(&(splits, 0u8)).unwrap();
        let is_tree = targets.into_iter().eq((1..splits.len()).map(Some));
        assert_eq!(Unpacker(&bytes).splits().is_ok(), is_tree, "{splits:?}");
        accepted += usize::from(is_tree && splits.len() > 2);
    }
    assert!(accepted > 20);
}
