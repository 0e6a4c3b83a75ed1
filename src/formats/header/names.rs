//! Gives every column a name of its own.

use hashbrown::{HashMap, HashSet};

use crate::memory;

/// An empty name becomes `column_` and its position. A repeated one gets `_2`, `_3` and so on.
pub fn distinct_names(names: Vec<String>) -> Vec<String> {
    let given: HashSet<String> = names.iter().cloned().collect();
    let mut uses: HashMap<String, usize> = HashMap::new();
    let rename = |(index, name): (usize, String)| {
        memory::grow_map(&mut uses, 1);
        let is_generated = name.is_empty();
        let base = if is_generated { format!("column_{}", index + 1) } else { name };
        let count = uses.entry(base.clone()).or_default();
        loop {
            *count += 1;
            let name = if *count == 1 { base.clone() } else { format!("{base}_{count}") };
            if (*count == 1 && !is_generated) || !given.contains(&name) {
                return name;
            }
        }
    };
    names.into_iter().enumerate().map(rename).collect()
}
