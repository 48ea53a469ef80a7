//! Judges the broker's certificate. Brokers often have ones that no web server would: of version 1,
//! or signed by themselves.

use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key,
};
use tokio_rustls::rustls::pki_types::{
    CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime,
};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, Error, PeerMisbehaved, RootCertStore, SignatureScheme,
};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;

#[derive(Debug)]
pub(super) struct Verifier {
    /// With none, any certificate is accepted whose key the peer holds.
    pub(super) trust: Option<Trust>,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub(super) struct Trust {
    pub(super) roots: RootCertStore,
    /// Those that `roots` was made from.
    pub(super) certificates: Vec<CertificateDer<'static>>,
    pub(super) checks_name: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let name = trust.checks_name.then_some(name);
        let chained = ParsedCertificate::try_from(certificate).and_then(|parsed| {
            let (roots, all) = (&trust.roots, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)?;
            name.map_or(Ok(()), |name| verify_server_name(&parsed, name))
        });
        match chained {
            Err(_) if trust.certificates.contains(certificate) => {
                verify_trusted_itself(certificate, name, now)
            }
            chained => chained,
        }
        .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(malformed)?;
        let (_, algorithms) = (self.algorithms.mapping.iter())
            .find(|(scheme, _)| *scheme == signed.scheme)
            .ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
        // In TLS 1.2 a scheme leaves the curve open, so there is an algorithm for each.
        for algorithm in *algorithms {
            match key.verify_signature(*algorithm, message, signed.signature()) {
                Ok(()) => return Ok(HandshakeSignatureValid::assertion()),
                Err(webpki::Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_)) => {}
                Err(_) => return Err(CertificateError::BadSignature.into()),
            }
        }
        Err(CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext {
            signature_algorithm_id: Vec::new(),
            public_key_algorithm_id: Vec::new(),
        }
        .into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// A certificate that is trusted as it stands needs no issuer, and may be a CA's or of version 1.
/// Without alternative names, as `openssl req -x509` makes it, its common name is its name.
fn verify_trusted_itself(
    der: &CertificateDer<'_>,
    name: Option<&ServerName<'_>>,
    time: UnixTime,
) -> Result<(), Error> {
    let certificate = Certificate::from_der(der).map_err(malformed)?;
    let fields = certificate.tbs_certificate();
    let [not_before, not_after] = [fields.validity().not_before, fields.validity().not_after]
        .map(|bound| UnixTime::since_unix_epoch(bound.to_unix_duration()));
    if time < not_before {
        return Err(CertificateError::NotValidYetContext { time, not_before }.into());
    }
    if time > not_after {
        return Err(CertificateError::ExpiredContext { time, not_after }.into());
    }
    let Some(name) = name else { return Ok(()) };
    if fields.get_extension::<SubjectAltName>().map_err(malformed)?.is_some() {
        return verify_server_name(&ParsedCertificate::try_from(der)?, name);
    }
    let common_name = fields.subject().common_name().map_err(malformed)?;
    let common_name = common_name.map(|common_name| common_name.value().into_owned());
    if common_name.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(&name.to_str())) {
        return Ok(());
    }
    let presented = common_name.iter().map(|it| format!("CommonName({it:?})")).collect();
    Err(CertificateError::NotValidForNameContext { expected: name.to_owned(), presented }.into())
}

/// It is read as a trust anchor's, since webpki reads version 1 only there.
fn public_key(certificate: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let anchor = webpki::anchor_from_trusted_cert(certificate).map_err(malformed)?;
    Ok(webpki::spki_for_anchor(&anchor))
}

fn malformed<E>(_: E) -> Error {
    CertificateError::BadEncoding.into()
}
