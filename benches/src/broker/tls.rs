//! TLS with a certificate made for the run.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use graviola::hashing::Sha256;
use graviola::signing::ecdsa::{self, P256};
use pkcs8::SubjectPublicKeyInfoRef;
use pkcs8::der::pem::{self, LineEnding};
use rcgen::{CertificateParams, KeyIdMethod};
use tempfile::NamedTempFile;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

/// An acceptor for 127.0.0.1, and the PEM file of its self-signed certificate.
pub(super) fn acceptor() -> Result<(TlsAcceptor, NamedTempFile)> {
    let (key, mut params) = (Key::generate()?, CertificateParams::new(["127.0.0.1".to_owned()])?);
    // Without its own cryptography, rcgen derives neither of these.
    params.serial_number = Some(1.into());
    params.key_identifier_method = KeyIdMethod::PreSpecified(vec![1]);
    let certificate = params.self_signed(&key)?;

    let mut file = NamedTempFile::with_prefix("counting-broker.")?;
    let text = pem::encode_string("CERTIFICATE", LineEnding::LF, certificate.der());
    file.write_all(text.expect("the label is valid").as_bytes())?;

    let private = PrivateKeyDer::Pkcs8(key.private.to_pkcs8_der(&mut [0; 256])?.to_vec().into());
    let config = ServerConfig::builder_with_provider(Arc::new(rustls_graviola::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], private)?;
    Ok((Arc::new(config).into(), file))
}

/// A P-256 key for rcgen, whose own keys need a C compiler.
struct Key {
    private: ecdsa::SigningKey<P256>,
    public: Vec<u8>,
}

impl Key {
    fn generate() -> Result<Self> {
        let (private, mut buffer) = (ecdsa::SigningKey::generate()?, [0; 128]);
        let info = SubjectPublicKeyInfoRef::try_from(private.to_spki_der(&mut buffer)?);
        let public = info.expect("the key is well formed").subject_public_key.raw_bytes().to_vec();
        Ok(Self { private, public })
    }
}

impl rcgen::PublicKeyData for Key {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let mut buffer = [0; 128];
        let signature = self.private.sign_asn1::<Sha256>(&[message], &mut buffer);
        signature.map(<[u8]>::to_vec).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
