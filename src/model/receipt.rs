//! The one thing that saltgate stores: which key an instance joined with.

use std::fmt;

use super::{Fingerprint, Instance, InstanceId, MinionId};

pub const RECEIPT_TAG: &str = "saltgate:receipt";

/// Stored as `v1 <instance id> <fingerprint, plain hex> <minion id>`. At its longest that is 248
/// of the 256 characters that a tag may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub instance: InstanceId,
    pub fingerprint: Fingerprint,
    pub minion: MinionId,
}

impl Receipt {
    pub fn parse(text: &str) -> Option<Self> {
        let ["v1", instance, fingerprint, minion] = Vec::from_iter(text.split(' '))[..] else { return None };
        Some(Self {
            instance: instance.parse().ok()?,
            fingerprint: fingerprint.parse().ok()?,
            minion: minion.parse().ok()?,
        })
    }

    pub fn is_for(&self, id: &MinionId, fingerprint: Fingerprint) -> bool {
        self.minion == *id && self.fingerprint == fingerprint
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "v1 {} {} {}", self.instance, self.fingerprint.plain(), self.minion)
    }
}

impl Instance {
    /// Tags get cloned, so a receipt is void on any instance but the one that it names.
    pub fn receipt(&self) -> Option<Receipt> {
        Receipt::parse(self.tag(RECEIPT_TAG)?).filter(|receipt| receipt.instance == self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::fixtures::*;

    /// Tags in this form are on users' instances, so it must never change.
    const STORED: &str = "v1 i-0abc123def4567890 00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff web1";

    #[test]
    fn a_stored_receipt_opens_whole_and_only_on_its_own_instance() {
        assert_eq!(instance(ID).tagged(RECEIPT_TAG, STORED).receipt().unwrap().to_string(), STORED);
        assert_eq!(instance(OTHER).tagged(RECEIPT_TAG, STORED).receipt(), None);
    }

    #[test]
    fn a_damaged_receipt_is_void() {
        for text in
            [STORED.replace("v1", "v2"), STORED.replace("web1", "*"), STORED[..60].into(), format!("{STORED} x")]
        {
            assert_eq!(Receipt::parse(&text), None, "{text}");
        }
    }
}
