//! The spellings of a category's levels that an exported model recognises, since it cannot run linclass's parser.

use hashbrown::HashMap;

use crate::features::Input;
use crate::memory;

/// Each level as it is named, in lower, upper and title case, as a number with `.0`, and as a boolean,
/// wherever linclass itself would take that for the level. `None` is a missing value.
pub fn level_spellings(input: &Input) -> Vec<(String, Option<u32>)> {
    let title = |name: &str| {
        name.chars()
            .take(1)
            .flat_map(char::to_uppercase)
            .chain(name.chars().skip(1).flat_map(char::to_lowercase))
            .collect::<String>()
    };
    let booleans = ["true", "false", "yes", "no", "1", "0"].map(str::to_owned);
    let variants = input.levels.names().iter().chain(&booleans).flat_map(|name| {
        [
            name.clone(),
            name.to_lowercase(),
            name.to_uppercase(),
            title(name),
            format!("{name}.0"),
            name.strip_suffix(".0").unwrap_or(name).to_owned(),
        ]
    });
    let known = variants
        .filter_map(|spelling| Some((input.levels.find(&spelling)?, spelling)))
        .map(|(level, spelling)| (spelling, Some(level)));
    let missing = input.parse_options.missing.iter().cloned().chain([String::new()]).map(|spelling| (spelling, None));
    let mut seen = HashMap::new();
    let mut spellings: Vec<(String, Option<u32>)> = Vec::new();
    for (spelling, level) in known.chain(missing) {
        memory::grow_map(&mut seen, 1);
        let index = *seen.entry(spelling.clone()).or_insert(spellings.len());
        match spellings.get_mut(index) {
            Some(earlier) => earlier.1 = level,
            None => memory::push(&mut spellings, (spelling, level)),
        }
        memory::check();
    }
    spellings
}
