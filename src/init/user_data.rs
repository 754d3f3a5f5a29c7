//! The minions' boot script, filled in for this master and this stack.

use crate::{
    model::{Admission, Template},
    settings::Settings,
};

pub const USER_DATA: &str = "user-data.sh";
const SCRIPT: &str = include_str!("../../deploy/minion-user-data.sh");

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
    SCRIPT.replacen("\nset -eu\n", &format!("\nset -eu\n\n# From saltgate init.\n{lines}"), 1)
}
