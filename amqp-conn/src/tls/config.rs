//! From options and their files to a rustls configuration.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leveret_codec::{Escaped, Secret};
use pkcs8::{EncryptedPrivateKeyInfoRef, SecretDocument};
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};

use super::TlsOptions;
use super::unverified::Unverified;

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum SetupError {
    #[error("cannot use {}: {problem}", Escaped::new(path.as_os_str().as_encoded_bytes()))]
    File { path: PathBuf, problem: String },
    #[error("a client key is given without a client certificate")]
    KeyWithoutCertificate,
    #[error("the system has no trusted root certificates; name a CA file")]
    NoRoots,
    #[error(
        "the built-in cryptography needs x86_64 with AVX2 and ADX, or aarch64 with the crypto \
         extensions; install a default rustls provider, or supply a rustls configuration"
    )]
    NoProvider,
    #[error(transparent)]
    Rustls(#[from] rustls::Error),
}

/// Reads files, so it may block.
pub(super) fn build(options: &TlsOptions) -> Result<Arc<ClientConfig>, SetupError> {
    if let Some(config) = &options.config {
        return Ok(config.clone());
    }
    let provider = provider().ok_or(SetupError::NoProvider)?;
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let builder = match options.verify {
        Some(false) => {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(Unverified(provider)))
        }
        _ => builder.with_root_certificates(roots(options.ca_file.as_deref())?),
    };
    Ok(Arc::new(match (&options.certificate_file, &options.key_file) {
        (None, None) => builder.with_no_client_auth(),
        (None, Some(_)) => return Err(SetupError::KeyWithoutCertificate),
        (Some(certificate_file), key_file) => {
            let key_file = key_file.as_ref().unwrap_or(certificate_file);
            let (chain, key) = (
                certificates(certificate_file)?,
                private_key(key_file, options.key_password.as_ref())?,
            );
            builder.with_client_auth_cert(chain, key).map_err(|error| unusable(key_file, error))?
        }
    }))
}

/// Never relies on the process default alone: with two providers linked, rustls has none.
fn provider() -> Option<Arc<CryptoProvider>> {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if CryptoProvider::get_default().is_none() && graviola::util::is_cpu_supported() {
        return Some(Arc::new(rustls_graviola::default_provider()));
    }
    CryptoProvider::get_default().cloned()
}

fn roots(ca_file: Option<&Path>) -> Result<RootCertStore, SetupError> {
    let mut roots = RootCertStore::empty();
    match ca_file {
        Some(path) => {
            for certificate in certificates(path)? {
                roots.add(certificate).map_err(|error| unusable(path, error))?;
            }
        }
        None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    }
    if roots.is_empty() { Err(SetupError::NoRoots) } else { Ok(roots) }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, SetupError> {
    // The parser's own errors quote the file, which may hold a key.
    let certificates =
        CertificateDer::pem_slice_iter(read(path)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    let certificates = certificates.ok().filter(|certificates| !certificates.is_empty());
    certificates.ok_or_else(|| unusable(path, "it holds no valid PEM certificate"))
}

fn private_key(
    path: &Path,
    password: Option<&Secret>,
) -> Result<PrivateKeyDer<'static>, SetupError> {
    let pem = read(path)?;
    let Some(section) = encrypted_section(&pem) else {
        let expected = "it holds no PEM private key that is plain, or encrypted as PKCS #8";
        return PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| unusable(path, expected));
    };
    let password =
        password.ok_or_else(|| unusable(path, "its key is encrypted, and no password is given"))?;
    let decrypt = || -> pkcs8::Result<SecretDocument> {
        let (_, encrypted) = SecretDocument::from_pem(section)?;
        EncryptedPrivateKeyInfoRef::try_from(encrypted.as_bytes())?.decrypt(password.expose())
    };
    let key = decrypt().map_err(|error| {
        unusable(path, format!("the password does not decrypt its key ({error})"))
    })?;
    Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
}

fn encrypted_section(pem: &str) -> Option<&str> {
    const END: &str = "-----END ENCRYPTED PRIVATE KEY-----";
    let rest = &pem[pem.find("-----BEGIN ENCRYPTED PRIVATE KEY-----")?..];
    Some(&rest[..rest.find(END)? + END.len()])
}

fn read(path: &Path) -> Result<String, SetupError> {
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(|error| unusable(path, error))?;
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(|error| unusable(path, error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(unusable(path, format!("it is longer than {MAX_FILE_BYTES} bytes")));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

fn unusable(path: &Path, problem: impl Display) -> SetupError {
    SetupError::File { path: path.to_owned(), problem: problem.to_string() }
}
