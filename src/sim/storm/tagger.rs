//! A stranger who may tag any instance, and can have a daemon log their text on its console.

use fastrand::Rng;

use crate::{
    model::*,
    sim::{fixtures::*, world::World},
};

/// Within the first `seconds`, does all that it can to have `key` taken for the instance's.
pub fn forge(world: &World, rng: &mut Rng, (id, name): (&str, &str), key: Fingerprint, seconds: u64) {
    let other_secret = ReceiptKey::of_credentials(&credentials().replace("5a", "00")).unwrap();
    let own_receipt = |secret: Option<&ReceiptKey>| {
        Receipt::new((id.parse().unwrap(), name.parse().unwrap(), key), Evidence::Console, NOW, secret).to_string()
    };
    let receipts = [
        unsigned_receipt(id, name, key),
        own_receipt(None),
        own_receipt(other_secret.as_ref()),
        // One that saltgate signed for an instance of the stranger's own.
        signed_receipt(OTHER, name, key, Evidence::Console).replacen(OTHER, id, 1),
    ];
    let tags = [(RECEIPT_TAG, rng.choice(receipts).unwrap()), (FINGERPRINT_TAG, key.to_string())];
    for (tag, value) in tags {
        let id = id.to_owned();
        world.after(rng.u64(..seconds), move |world| world.cloud.tag(&id, tag, Some(&value)));
    }
    let (id, line) = (id.to_owned(), format!("[   40.000000] sshd[812]: Invalid user saltgate-fingerprint {id} {key}"));
    world.after(rng.u64(..seconds), move |world| world.cloud.print(&id, &line));
}
