//! The minions' boot script, filled in for this master and this stack.

use sha2::{Digest, Sha256};

use crate::{
    model::{Admission, Template},
    settings::Settings,
};

pub const USER_DATA: &str = "user-data.sh";
const SCRIPT: &str = include_str!("../../deploy/minion-user-data.sh");
const HEADING: &str = "\n# From saltgate init.\n";
/// The SHA-256 of `SCRIPT` in each earlier release, whose files are still in operators' folders.
const EARLIER_SCRIPTS: [&str; 1] = ["66c59d7ecf20a7b82f03ab0ec11cea2d6ae001abd161d0e964319af7206ca2fd"];
const FILLED_IN: [&str; 4] = ["SALT_MASTER='", "ADMISSION='", "MINION_ID='", "PRESEED_PATH='"];

pub fn render(master: &str, settings: &Settings) -> String {
    // For a name that AWS does not know, the script takes the host's own.
    let id =
        |one: &Template| if one.is_unknown_name() { one.to_string() } else { one.to_string().replace('*', "minion") };
    let mut values = vec![
        ("SALT_MASTER", master.into()),
        ("ADMISSION", settings.rules.admission.to_string()),
        ("MINION_ID", settings.rules.templates.0.first().map(id).unwrap_or_default()),
    ];
    if settings.rules.admission == Admission::Preseed {
        values.push(("PRESEED_PATH", settings.preseed_path.clone()));
    }
    let lines =
        String::from_iter(values.iter().map(|(name, value)| format!("{name}='{}'\n", value.replace('\'', r"'\''"))));
    SCRIPT.replacen("\nset -eu\n", &format!("\nset -eu\n{HEADING}{lines}"), 1)
}

/// Whether `render` wrote all of it.
pub fn is_unedited(text: &str) -> bool {
    let Some((start, rest)) = text.split_once(HEADING) else { return false };
    let end = rest.split_inclusive('\n').skip_while(|line| FILLED_IN.iter().any(|name| line.starts_with(name)));
    let script = String::from_iter([start].into_iter().chain(end));
    script == SCRIPT || EARLIER_SCRIPTS.contains(&hex::encode(Sha256::digest(script)).as_str())
}

#[cfg(test)]
mod tests {
    use super::is_unedited;

    #[test]
    fn the_script_that_an_earlier_release_wrote_is_known_until_it_is_edited() {
        let written = include_str!("testdata/earlier-user-data.sh");
        assert!(is_unedited(written));
        assert!(!is_unedited(&written.replace("TRIES:=180", "TRIES:=360")));
    }
}
