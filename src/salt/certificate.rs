//! Saying which certificate a server showed, and what is wrong with it.

use std::net::IpAddr;

use jiff::Timestamp;
use rustls::{
    CertificateError, Error,
    pki_types::{CertificateDer, UnixTime},
};
use sha2::{Digest, Sha256};
use x509_cert::{
    Certificate,
    der::Decode,
    ext::pkix::{SubjectAltName, name::GeneralName},
};

use crate::model::{Failure, Fault, quoted, some_of};

pub fn expiry(der: &[u8]) -> Option<Timestamp> {
    let not_after = Certificate::from_der(der).ok()?.tbs_certificate().validity().not_after;
    Some(timestamp(UnixTime::since_unix_epoch(not_after.to_unix_duration())))
}

/// `trusted` is what `CaParameter` holds.
pub fn refusal(shown: &CertificateDer, trusted: &[CertificateDer], error: &Error) -> Failure {
    let day = |time: &UnixTime| timestamp(*time).strftime("%Y-%m-%d").to_string();
    let (wrong, fix) = match error {
        Error::InvalidCertificate(CertificateError::ExpiredContext { not_after, .. }) => {
            let whose = if expiry(shown) == Some(timestamp(*not_after)) { "" } else { "has a CA certificate that " };
            (format!("{whose}expired on {}", day(not_after)), "renew it")
        }
        Error::InvalidCertificate(CertificateError::NotValidYetContext { not_before, .. }) => {
            (format!("is not valid before {}", day(not_before)), "check the clock of the machine that made it")
        }
        Error::InvalidCertificate(CertificateError::NotValidForNameContext { expected, .. }) => (
            format!("is not for {} (its names: {})", expected.to_str(), names(shown).unwrap_or("none".into())),
            "use a name from the certificate in SaltApiUrls, or pin the certificate itself in CaParameter",
        ),
        Error::InvalidCertificate(CertificateError::Other(_)) if is_self_signed(shown) => {
            (unknown(trusted), "if it is the master's, put it in CaParameter")
        }
        Error::InvalidCertificate(CertificateError::Other(_)) => (
            format!("{}, and no CA can vouch for one of X.509 version 1 or one marked as a CA", unknown(trusted)),
            "if it is the master's, put the certificate itself in CaParameter",
        ),
        Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => (
            format!("{}, and no trusted CA signed it", unknown(trusted)),
            "if it is the master's, put its CA, or the certificate itself, in CaParameter",
        ),
        other => (format!("was refused ({other})"), "make a new one, or pin the certificate itself in CaParameter"),
    };
    Fault::SaltTls.because(format!("salt-api's certificate {} {wrong}; {fix}", describe(shown)))
}

fn is_self_signed(der: &[u8]) -> bool {
    Certificate::from_der(der).is_ok_and(|one| one.tbs_certificate().subject() == one.tbs_certificate().issuer())
}

fn unknown(trusted: &[CertificateDer]) -> String {
    match trusted {
        [] => "is not pinned, as CaParameter is not set".into(),
        _ => format!("is not what CaParameter holds, which is {}", some_of(trusted.iter().map(describe))),
    }
}

/// A new certificate often has the old one's names, so the start of its hash is shown too.
fn describe(der: &CertificateDer) -> String {
    let hash = Vec::from_iter(Sha256::digest(der).iter().take(6).map(|byte| format!("{byte:02X}"))).join(":");
    let Ok(certificate) = Certificate::from_der(der) else { return format!("(unreadable, SHA-256 {hash}…)") };
    let (subject, issuer) = (certificate.tbs_certificate().subject(), certificate.tbs_certificate().issuer());
    let signer = if subject == issuer { "self-signed".into() } else { format!("from {}", quoted(&issuer.to_string())) };
    format!("{} ({signer}, SHA-256 {hash}…)", quoted(&subject.to_string()))
}

/// The host names and addresses that a certificate is for.
fn names(der: &[u8]) -> Option<String> {
    let (_, SubjectAltName(names)) = Certificate::from_der(der).ok()?.tbs_certificate().get_extension().ok()??;
    let names = names.iter().filter_map(|name| match name {
        GeneralName::DnsName(host) => Some(host.to_string()),
        GeneralName::IpAddress(address) => {
            let v4 = <[u8; 4]>::try_from(address.as_bytes()).map(IpAddr::from);
            Some(v4.or(<[u8; 16]>::try_from(address.as_bytes()).map(IpAddr::from)).ok()?.to_string())
        }
        _ => None,
    });
    Some(some_of(names.map(|name| quoted(&name)))).filter(|names| !names.is_empty())
}

fn timestamp(time: UnixTime) -> Timestamp {
    // A certificate that never expires names a day just past the last that a Timestamp holds.
    time.as_secs().try_into().ok().and_then(|second| Timestamp::from_second(second).ok()).unwrap_or(Timestamp::MAX)
}
