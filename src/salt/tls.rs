//! Whom to trust as the master.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, ServerName, UnixTime},
};

use super::credentials::Identity;
use crate::model::*;

pub fn config(trusted: Vec<CertificateDer<'static>>, identity: Option<Identity>) -> Fallible<ClientConfig> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    if trusted.is_empty() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    } else {
        roots.add_parsable_certificates(trusted.iter().cloned());
    }
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build().ok();
    let verifier = Arc::new(Verifier { pinned: trusted, chains, provider: provider.clone() });
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| explain(&error))?.dangerous().with_custom_certificate_verifier(verifier);
    match identity {
        None => Ok(builder.with_no_client_auth()),
        Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(|error| {
            Fault::BadParameter.because(format!("client_certificate and client_key are not a usable pair: {error}"))
        }),
    }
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
    provider: Arc<CryptoProvider>,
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
        let chains = self.chains.as_ref().ok_or(CertificateError::UnknownIssuer)?;
        chains.verify_server_cert(leaf, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

pub fn explain(error: &Error) -> Failure {
    use CertificateError::*;
    let fix = match error {
        Error::InvalidCertificate(Expired | ExpiredContext { .. }) => "renew the master's certificate",
        Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "use a name from the certificate in SaltApiUrls, or pin the certificate itself in CaParameter"
        }
        Error::InvalidCertificate(_) => {
            "the master's certificate is not trusted, so put its CA, or the certificate itself, in CaParameter"
        }
        Error::AlertReceived(_) => {
            "if the master asks for a client certificate, check client_certificate and client_key in CredentialsParameter"
        }
        _ => "check that salt-api speaks TLS 1.2 or later on this port (ssl_crt and ssl_key, and no disable_ssl)",
    };
    Fault::SaltTls.because(format!("TLS to salt-api failed ({error}); {fix}"))
}
