//! The spellings of a category's levels that an exported model recognises, since it cannot run linclass's parser.

use indexmap::IndexMap;

use crate::features::Input;

/// Each level as it is named, in lower, upper and title case, as a number with `.0`, and as a boolean,
/// wherever linclass itself would take that for the level. `None` is a missing value.
pub fn level_spellings(input: &Input) -> IndexMap<String, Option<u32>> {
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
    known
        .chain(input.parse_options.missing.iter().cloned().chain([String::new()]).map(|spelling| (spelling, None)))
        .collect()
}
