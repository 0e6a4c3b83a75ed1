//! A map from short strings, such as levels and keys, which are looked up once for every cell.

use hashbrown::HashTable;

/// Enough of a name to tell it from any other of up to 16 bytes, without a call to compare memory.
#[derive(Clone, Copy, PartialEq, Hash)]
struct Ends(u64, u64, usize);

impl Ends {
    #[inline(always)]
    fn of(name: &str) -> Self {
        let bytes = name.as_bytes();
        let (first, last) = match (bytes.first_chunk().zip(bytes.last_chunk()), bytes.len()) {
            (Some((&first, &last)), _) => (u64::from_le_bytes(first), u64::from_le_bytes(last)),
            (None, 0) => (0, 0),
            // Every byte is one of these, with no branch on the length.
            (None, length) => {
                let pick = |eighths: [usize; 4]| {
                    eighths.iter().fold(0, |word, eighth| word << 8 | u64::from(bytes[eighth * length / 8]))
                };
                (pick([0, 1, 2, 3]), pick([4, 5, 6, 7]))
            }
        };
        Self(first, last, bytes.len())
    }
}

/// `Name` is a borrowed or an owned string.
#[derive(Clone)]
pub struct NameMap<Name, T> {
    entries: HashTable<(Ends, Name, T)>,
    hasher: foldhash::fast::RandomState,
}

impl<Name, T> Default for NameMap<Name, T> {
    fn default() -> Self {
        Self { entries: HashTable::new(), hasher: Default::default() }
    }
}

#[inline(always)]
fn hash(hasher: &impl std::hash::BuildHasher, ends: Ends, name: &str) -> u64 {
    if name.len() <= 16 { hasher.hash_one(ends) } else { hasher.hash_one(name) }
}

impl<Name: AsRef<str>, T: Copy> NameMap<Name, T> {
    #[inline(always)]
    pub fn get(&self, name: &str) -> Option<T> {
        let ends = Ends::of(name);
        let is_it = |entry: &(Ends, Name, T)| entry.0 == ends && (name.len() <= 16 || entry.1.as_ref() == name);
        self.entries.find(hash(&self.hasher, ends, name), is_it).map(|entry| entry.2)
    }

    /// The first value that a name is given stays.
    #[inline(always)]
    pub fn get_or_insert(&mut self, name: Name, value: impl FnOnce() -> T) -> T {
        self.get(name.as_ref()).unwrap_or_else(|| {
            let (entry, hash) = ((Ends::of(name.as_ref()), name, value()), |entry: &(Ends, Name, T)| {
                hash(&self.hasher, entry.0, entry.1.as_ref())
            });
            self.entries.insert_unique(hash(&entry), entry, hash).get().2
        })
    }
}

/// A column's name without its case, spaces and punctuation, so that `Monthly Charge` equals `monthly_charge`.
pub fn loose_name(name: &str) -> String {
    let is_kept = |c: &char| !c.is_whitespace() && !matches!(c, '_' | '-' | '.');
    name.chars().filter(is_kept).flat_map(char::to_lowercase).collect()
}
