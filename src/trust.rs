//! Checks a server's certificate against those that the user trusts.
//!
//! The web's rules refuse what `openssl req -x509` makes: it is marked as an authority, and may
//! name its host only in its common name. Both are accepted here, but only if the server presents
//! the very certificate that is trusted. Its dates and its name are still checked.

use std::{error::Error, sync::Arc};

use tokio_rustls::rustls::{
    self, CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::ring,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

#[derive(Debug)]
pub(crate) struct CaFileVerifier {
    trusted: Vec<CertificateDer<'static>>,
    standard: Arc<WebPkiServerVerifier>,
}

impl CaFileVerifier {
    pub(crate) fn from_pem(pem: &[u8]) -> Result<Self, Box<dyn Error>> {
        let trusted = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()?;
        let mut roots = RootCertStore::empty();
        if roots.add_parsable_certificates(trusted.iter().cloned()).0 == 0 {
            return Err("expected a certificate in PEM form".into());
        }
        #[allow(deprecated, reason = "it is the provider that the server uses")]
        let provider = Arc::new(ring::default_provider());
        let standard =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?;
        Ok(Self { trusted, standard })
    }
}

impl ServerCertVerifier for CaFileVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let is_trusted = self.trusted.contains(certificate);
        let result =
            match self.standard.verify_server_cert(certificate, intermediates, name, ocsp, now) {
                // webpki gives this error only after it has checked the dates.
                Err(rustls::Error::InvalidCertificate(CertificateError::Other(error)))
                    if error.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) =>
                {
                    if !is_trusted {
                        return Err(CertificateError::UnknownIssuer.into());
                    }
                    verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
                }
                result => result.map(drop),
            };
        match result {
            Err(rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext {
                presented,
                ..
            })) if is_trusted && presented.is_empty() && has_common_name(certificate, name) => {}
            result => result?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}

fn has_common_name(certificate: &CertificateDer<'_>, name: &ServerName<'_>) -> bool {
    /// The DER of the identifier 2.5.4.3. A string follows it, as a tag, a length and its bytes.
    const COMMON_NAME: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else { return false };
    let subject = certificate.subject();
    memchr::memmem::find_iter(subject, &COMMON_NAME).any(|at| {
        let [_tag, len, rest @ ..] = &subject[at + COMMON_NAME.len()..] else { return false };
        let found = rest.get(..usize::from(*len));
        found.is_some_and(|found| found.eq_ignore_ascii_case(name.to_str().as_bytes()))
    })
}
