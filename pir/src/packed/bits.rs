//! Numbers of any width up to 56 bits, one after the other from the low end of each byte.

/// The length of `count` numbers of `bits` bits each. Zeros fill up the last byte.
pub(super) const fn length(count: usize, bits: u32) -> usize {
    (count * bits as usize).div_ceil(8)
}

/// Appends some numbers, each under 2^`bits`, to `bytes`. Its time doesn't depend on them.
pub(super) fn write(numbers: impl Iterator<Item = u64>, bits: u32, bytes: &mut Vec<u8>) {
    let mut word = 0;
    let mut filled_bits = 0;
    for number in numbers {
        word |= number << filled_bits;
        filled_bits += bits;
        if filled_bits >= u64::BITS {
            bytes.extend_from_slice(&word.to_le_bytes());
            filled_bits -= u64::BITS;
            // The next word starts with the bits that didn't fit.
            word = number >> (bits - filled_bits);
        }
    }
    bytes.extend_from_slice(&word.to_le_bytes()[..length(1, filled_bits)]);
}

/// The first `count` numbers of `bits` bits in `bytes`. Bits past the end read as zeros.
pub(super) fn read(bytes: &[u8], count: usize, bits: u32) -> impl ExactSizeIterator<Item = u64> + Clone {
    (0..count).map(move |index| {
        let first_bit = index * bits as usize;
        let rest = bytes.get(first_bit / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
        };
        word >> (first_bit % 8) & ((1 << bits) - 1)
    })
}

#[cfg(test)]
#[test]
fn numbers_of_every_width_lie_bit_after_bit_and_read_back() {
    for bits in 1..=56 {
        for count in [0, 1, 7, 8, 9, 64, 67] {
            let numbers: Vec<u64> =
                (1..=count).map(|n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)).collect();
            let mut expected = vec![0u8; length(numbers.len(), bits)];
            let all_bits = numbers.iter().flat_map(|number| (0..bits).map(move |bit| (number >> bit & 1) as u8));
            for (index, bit) in all_bits.enumerate() {
                expected[index / 8] |= bit << (index % 8);
            }
            let mut bytes = Vec::new();
            write(numbers.iter().copied(), bits, &mut bytes);
            assert_eq!(bytes, expected, "{count} of {bits} bits");
            assert!(read(&bytes, numbers.len(), bits).eq(numbers));
        }
    }
}
