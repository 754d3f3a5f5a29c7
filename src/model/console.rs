//! The proof that an instance prints on its serial console.

use super::{Fingerprint, InstanceId};

/// What one read of a console showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Console {
    Proof(Fingerprint),
    Silent,
    Unreadable,
}

impl Console {
    /// The last line that ends in `saltgate-fingerprint <this instance> <fingerprint>` counts.
    /// Nothing may follow, since a daemon that logs a stranger's words usually adds its own.
    pub fn read(text: &str, instance: &InstanceId) -> Self {
        let proof = |line: &str| {
            let (_, rest) = line.rsplit_once("saltgate-fingerprint ")?;
            let [id, fingerprint] = Vec::from_iter(rest.split_whitespace())[..] else { return None };
            id.eq_ignore_ascii_case(instance.as_str()).then(|| fingerprint.parse().ok())?
        };
        text.rsplit(['\n', '\r']).find_map(proof).map_or(Self::Silent, Self::Proof)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::fixtures::*;

    #[test]
    fn the_last_whole_line_for_this_instance_counts() {
        let (old, new, forged) = (key_of("old"), key_of("new"), key_of("forged"));
        let text = format!(
            "saltgate-fingerprint {ID} {old}\n\
             [  12.5] cloud-init[812]: saltgate-fingerprint {ID} {}\r\r\n\
             saltgate-fingerprint {OTHER} {forged}\n\
             sshd: Invalid user saltgate-fingerprint {ID} {forged} from 10.0.0.9\n\
             saltgate-fingerprint {ID} 9e:67",
            new.plain().to_uppercase()
        );
        assert_eq!(Console::read(&text, &ID.parse().unwrap()), Console::Proof(new));
        assert_eq!(Console::read(&text, &"i-2ca045a7".parse().unwrap()), Console::Silent);
    }
}
