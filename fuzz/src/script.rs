use arbitrary::{Arbitrary, Result, Unstructured};

/// Longer runs are slower and reach little that is new.
const MAX_OPS: usize = 400;

/// The input of a machine's target. Its `Debug` form can be pasted into a regression test.
#[derive(Debug)]
pub struct Script<Op> {
    /// Decides the machine's settings and its jitter.
    pub seed: u64,
    /// What happens.
    pub ops: Vec<Op>,
}

impl<'a, Op: for<'b> Arbitrary<'b>> Arbitrary<'a> for Script<Op> {
    /// Every operation takes three bytes, so that a change to one leaves the others as they were.
    fn arbitrary(input: &mut Unstructured<'a>) -> Result<Self> {
        let seed = input.arbitrary()?;
        let (frames, _) = input.bytes(input.len())?.as_chunks();
        let ops = frames.iter().take(MAX_OPS).map(|&[variant, first, second]| {
            // A derived `Arbitrary` reads four bytes to choose a variant.
            Unstructured::new(&[variant, variant, variant, variant, first, second]).arbitrary()
        });
        Ok(Self { seed, ops: ops.collect::<Result<_>>()? })
    }
}
