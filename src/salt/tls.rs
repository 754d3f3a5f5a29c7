//! Whom to trust as the master.

use std::{fmt::Display, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime},
    sign::{CertifiedKey, SingleCertAndKey},
};
use x509_cert::der::{AnyRef, Encode, Tag};

use super::{certificate, credentials::Identity};
use crate::model::{Failure, Fallible, Fault};

pub fn config(trusted: Vec<CertificateDer<'static>>, identity: Option<Identity>) -> Fallible<ClientConfig> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let anchors = if trusted.is_empty() { rustls_native_certs::load_native_certs().certs } else { trusted.clone() };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(anchors);
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build().ok();
    let verifier =
        Arc::new(Verifier { pinned: trusted, chains, algorithms: provider.signature_verification_algorithms });
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| explain(&error))?.dangerous().with_custom_certificate_verifier(verifier);
    let Some((chain, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    let unusable = |why: &dyn Display| {
        Fault::BadParameter.because(format!("client_certificate and client_key are not a usable pair: {why}"))
    };
    // Paired here, since rustls would refuse a certificate of X.509 version 1.
    let key = provider.key_provider.load_private_key(key).map_err(|error| unusable(&error))?;
    if chain.first().and_then(|certificate| public_key(certificate).ok()) != key.public_key() {
        return Err(unusable(&"the certificate is for another key"));
    }
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)))))
}

/// `openssl x509 -req` makes certificates of X.509 version 1, which webpki reads only as trust anchors.
fn public_key(certificate: &CertificateDer) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
    let anchor = webpki::anchor_from_trusted_cert(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let der = AnyRef::new(Tag::Sequence, &anchor.subject_public_key_info).and_then(|info| info.to_der());
    der.map(Into::into).map_err(|_| CertificateError::BadEncoding)
}

/// Takes a certificate that is pinned, or that a trusted CA signed.
///
/// The usual checks refuse the self-signed certificates that masters have: openssl marks its as a
/// CA, and Salt gives its no subjectAltName. So a pinned one is compared byte for byte. Either
/// way the handshake signature is checked, which proves that the server holds the key.
#[derive(Debug)]
struct Verifier {
    pinned: Vec<CertificateDer<'static>>,
    chains: Option<Arc<WebPkiServerVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.pinned.contains(leaf) {
            return Ok(ServerCertVerified::assertion());
        }
        let chains = self.chains.as_ref().ok_or(CertificateError::UnknownIssuer.into());
        chains.and_then(|chains| chains.verify_server_cert(leaf, intermediates, name, ocsp, now)).map_err(|error| {
            // The certificate is known only here, so the message is written now, and `explain` takes it out again.
            let failure = certificate::refusal(leaf, &self.pinned, &error);
            CertificateError::Other(OtherError(Arc::new(failure))).into()
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let schemes = self.algorithms.mapping.iter();
        let mut algorithms = schemes.filter(|(scheme, _)| *scheme == signature.scheme).flat_map(|scheme| scheme.1);
        let is_signed = algorithms.any(|one| key.verify_signature(*one, message, signature.signature()).is_ok());
        is_signed.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

pub fn explain(error: &Error) -> Failure {
    if let Error::InvalidCertificate(CertificateError::Other(OtherError(cause))) = error
        && let Some(failure) = cause.downcast_ref::<Failure>()
    {
        return failure.clone();
    }
    let fix = match error {
        Error::InvalidCertificate(_) => "check that the master's ssl_key is the key of its ssl_crt",
        Error::AlertReceived(_) => {
            "if the master asks for a client certificate, check client_certificate and client_key in CredentialsParameter"
        }
        _ => "check that salt-api speaks TLS 1.2 or later on this port (ssl_crt and ssl_key, and no disable_ssl)",
    };
    Fault::SaltTls.because(format!("TLS to salt-api failed ({error}); {fix}"))
}
