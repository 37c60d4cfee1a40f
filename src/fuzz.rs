//! A seeded mutation fuzzer for the parsers. `FUZZ_CASES` and `FUZZ_SEED` ask for more cases, or others.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

/// Separated by `‖`.
const PIECES: &str = "\n‖\r\n‖\r‖\t‖ ‖  ‖: ‖- ‖? ‖---\n‖...\n‖#‖&a ‖*a‖<<: ‖!!binary ‖!!float ‖!‖|‖>-‖|9‖%‖%2‖\"‖'‖\\‖\\u‖\
    [‖]‖{‖}‖{{‖,‖.‖..‖/‖://‖@‖=‖*‖~‖+‖-‖_‖0‖0x‖e‖Z‖99999999999999999999‖2147483647‖é‖🚀‖\u{feff}‖\u{a0}‖\u{85}‖\u{2028}‖\0";

/// Gives `parse` mutations of the samples, and names the one that makes it panic.
pub fn run(samples: &[&str], parse: impl Fn(&[u8])) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut rng = Rng::with_seed(setting("FUZZ_SEED", 1));
    let pieces: Vec<_> = PIECES.split('‖').collect();
    for _ in 0..setting("FUZZ_CASES", 2000) {
        let mut bytes = rng.choice(samples).unwrap().as_bytes().to_vec();
        for _ in 0..rng.usize(1..6) {
            mutate(&mut bytes, &pieces, &mut rng);
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| parse(&bytes)));
        assert!(outcome.is_ok(), "on b\"{}\"", bytes.escape_ascii());
    }
}

fn mutate(bytes: &mut Vec<u8>, pieces: &[&str], rng: &mut Rng) {
    let mut span = || {
        let start = rng.usize(..=bytes.len());
        start..bytes.len().min(start + rng.usize(..12))
    };
    let (here, there) = (span(), span());
    let (replaced, new) = match rng.u8(..16) {
        0 => (here.start..bytes.len(), Vec::new()),
        1 => (here, vec![rng.u8(..)]),
        2..5 => (here, Vec::new()),
        5..8 => (here.start..here.start, bytes[there].to_vec()),
        8..10 => (here, rng.choice(pieces).unwrap().as_bytes().to_vec()),
        _ => (here.start..here.start, rng.choice(pieces).unwrap().as_bytes().to_vec()),
    };
    bytes.splice(replaced, new);
}
