//! The few operations on 32-bit words from which the ring's loops are built.

/// Some 32-bit words that are worked on at once. All arithmetic wraps, and none of it branches.
///
/// A plain `u32` is one word, and leaves it to the compiler to use vector instructions. An instruction set has a type of
/// its own where the compiler does that badly, or not at all.
pub(crate) trait Words: Copy {
    /// How many words there are: a power of two, up to 16.
    const COUNT: usize;

    /// The same word in every position.
    fn splat(word: u32) -> Self;

    /// The first [`Words::COUNT`] words of a slice.
    fn load(words: &[u32]) -> Self;

    /// Sets the first [`Words::COUNT`] words of a slice.
    fn store(self, words: &mut [u32]);

    /// Each sum.
    fn plus(self, other: Self) -> Self;

    /// Each difference.
    fn minus(self, other: Self) -> Self;

    /// The low 32 bits of each product.
    fn low_product(self, other: Self) -> Self;

    /// The high 32 bits of each unsigned product.
    fn high_product(self, other: Self) -> Self;

    /// The lesser of each two unsigned words.
    fn lesser(self, other: Self) -> Self;

    /// The words of both in turn, starting with the first one's first.
    fn interleave(pair: [Self; 2]) -> [Self; 2];

    /// Undoes [`Words::interleave`].
    fn deinterleave(pair: [Self; 2]) -> [Self; 2];
}

impl Words for u32 {
    const COUNT: usize = 1;

    #[inline(always)]
    fn splat(word: u32) -> Self {
        word
    }

    #[inline(always)]
    fn load(words: &[u32]) -> Self {
        words[0]
    }

    #[inline(always)]
    fn store(self, words: &mut [u32]) {
        words[0] = self;
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        self.wrapping_sub(other)
    }

    #[inline(always)]
    fn low_product(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }

    #[inline(always)]
    fn high_product(self, other: Self) -> Self {
        (u64::from(self).wrapping_mul(other.into()) >> 32) as u32
    }

    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        self.min(other)
    }

    #[inline(always)]
    fn interleave(pair: [Self; 2]) -> [Self; 2] {
        pair
    }

    #[inline(always)]
    fn deinterleave(pair: [Self; 2]) -> [Self; 2] {
        pair
    }
}
