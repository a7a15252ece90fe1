//! Numbers the distinct values of a column in order of appearance.

/// An open-addressing table of 64-bit keys. It is several times quicker than a general map,
/// and this lookup is made for every cell of a table.
pub struct Distinct {
    keys: Vec<u64>,
    /// 0, or one more than an index into `keys`.
    slots: Vec<u32>,
    shift: u32,
}

impl Distinct {
    pub fn new() -> Self {
        Self { keys: Vec::new(), slots: vec![0; 64], shift: 64 - 6 }
    }

    pub fn keys(&self) -> &[u64] {
        &self.keys
    }

    /// The key's number. A new key gets the next one.
    #[inline(always)]
    pub fn number(&mut self, key: u64) -> usize {
        let mut at = ((key ^ key >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> self.shift) as usize;
        loop {
            match self.slots[at] as usize {
                0 => return self.insert(key, at),
                slot if self.keys[slot - 1] == key => return slot - 1,
                _ => at = (at + 1) & (self.slots.len() - 1),
            }
        }
    }

    #[cold]
    fn insert(&mut self, key: u64, at: usize) -> usize {
        self.keys.push(key);
        self.slots[at] = self.keys.len() as u32;
        // A collision costs a mispredicted branch, so small tables are kept very sparse.
        if self.keys.len() * if self.slots.len() < 1 << 15 { 16 } else { 2 } > self.slots.len() {
            let (slots, keys) = (vec![0; 4 * self.slots.len()], std::mem::take(&mut self.keys));
            (self.slots, self.shift) = (slots, self.shift - 2);
            keys.into_iter().for_each(|key| _ = self.number(key));
        }
        self.keys.len() - 1
    }
}
