//! The compact forms in which cells are stored give every cell back.

use linclass::formats::{Source, read_table};
use linclass::limits::Limits;
use linclass::table::Floats;
use proptest::prelude::*;

use crate::formats::seeded;
use crate::tables::csv;

/// Columns of counts, prices, times and anything else, with missing cells.
fn numbers() -> impl Strategy<Value = Vec<f64>> {
    let scaled = (prop::sample::select(vec![0i64, -300, 1_700_000_000_000, 1 << 53]), 0..40u32, 0..12i32);
    let decimals = scaled.prop_flat_map(|(base, bits, places)| {
        let cell = (0..1i64 << bits).prop_map(move |code| (base + code) as f64 / 10f64.powi(places));
        prop::collection::vec(prop_oneof![9 => cell, 1 => Just(f64::NAN)], 0..900)
    });
    let singles = prop::collection::vec(any::<f32>().prop_map(f64::from), 0..50);
    prop_oneof![6 => decimals, 1 => singles, 1 => prop::collection::vec(any::<f64>(), 0..50)]
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn packed_numbers_come_back_exactly(values in numbers()) {
        let packed = Floats::pack(values.clone());
        let mut mapped = Vec::new();
        packed.zip_map(0..values.len(), 0.., |value| value, |_, value| mapped.push(value));
        let each = (0..values.len()).map(|row| packed.get(row)).collect();
        for found in [packed.unpack(0..values.len(), &mut Vec::new()).to_vec(), mapped, each] {
            let is_same = |(a, b): (&f64, &f64)| a == b || (a.is_nan() && b.is_nan());
            prop_assert!(found.len() == values.len() && found.iter().zip(&values).all(is_same));
        }
    }
}

#[test]
fn words_come_back_whether_they_are_few_or_many_and_short_or_long() {
    // The columns need codes of one, two and four bytes. The words of the last differ only at their ends.
    let file = csv("few,more,most,long", 150_000, 1, |random, index| {
        let few = random.pick(&["a", "ab", "é", "abcdefg", "abcdefgh", "abcdefghi", ""]);
        let (more, most) = (random.below(1 + index / 100), random.below(120_000));
        format!("{few},w{more},x{most},a-long-name-that-they-all-share-{}", random.below(300))
    });
    let source = Source::memory(file.clone().into_bytes(), std::env::temp_dir().into());
    let table = read_table(source, &Default::default(), &Limits::default()).unwrap().0;
    for column in 0..4 {
        let expected = file.lines().skip(1).map(|line| line.split(',').nth(column).unwrap());
        assert!(table.cells(column).map(|cell| cell.spelling()).eq(expected), "column {column}");
    }
}
