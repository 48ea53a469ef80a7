//! From options and their files to a rustls configuration.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leveret_codec::{Escaped, Secret};
use pkcs8::{EncryptedPrivateKeyInfoRef, SecretDocument, pkcs5};
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{self, ClientConfig, InconsistentKeys, RootCertStore};

use super::TlsOptions;
use super::unverified::Unverified;

const MAX_FILE_BYTES: u64 = 16 << 20;
const UNSUPPORTED_ENCRYPTION: &str =
    "its key is encrypted in a way that is not supported; convert it with `openssl pkcs8 -topk8`";

#[derive(Debug, thiserror::Error)]
pub(super) enum SetupError {
    #[error("cannot use {}: {problem}", Escaped::new(path.as_os_str().as_encoded_bytes()))]
    File { path: PathBuf, problem: String },
    #[error("\"{}\" is not a valid server name", Escaped::new(.0))]
    ServerName(String),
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
            let verifier = Arc::new(Unverified(provider.clone()));
            builder.dangerous().with_custom_certificate_verifier(verifier)
        }
        _ => builder.with_root_certificates(roots(options.ca_file.as_deref())?),
    };
    Ok(Arc::new(match identity(options, &provider)? {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(identity)),
        None => builder.with_no_client_auth(),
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

fn identity(
    options: &TlsOptions,
    provider: &CryptoProvider,
) -> Result<Option<SingleCertAndKey>, SetupError> {
    let (certificate_file, key_file) = match (&options.certificate_file, &options.key_file) {
        (None, None) => return Ok(None),
        (None, Some(_)) => return Err(SetupError::KeyWithoutCertificate),
        (Some(certificate), key) => (certificate, key.as_ref().unwrap_or(certificate)),
    };
    let chain = certificates(certificate_file)?;
    let key = private_key(key_file, options.key_password.as_ref())?;
    let key = provider.key_provider.load_private_key(key).map_err(|why| unusable(key_file, why))?;
    let identity = CertifiedKey::new(chain, key);
    // A certificate that rustls cannot read, such as X.509 version 1, is for the broker to judge.
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err(unusable(key_file, "its key does not belong to the client certificate"));
    }
    Ok(Some(identity.into()))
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
        let problem = match pem.contains("Proc-Type: 4,ENCRYPTED") {
            true => UNSUPPORTED_ENCRYPTION,
            false => "it holds no valid PEM private key",
        };
        return PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| unusable(path, problem));
    };
    let password =
        password.ok_or_else(|| unusable(path, "its key is encrypted, and no password is given"))?;
    let (_, encrypted) = SecretDocument::from_pem(section)
        .map_err(|_| unusable(path, "its encrypted key is malformed"))?;
    let key = EncryptedPrivateKeyInfoRef::try_from(encrypted.as_bytes())
        .map_err(|_| unusable(path, UNSUPPORTED_ENCRYPTION))?
        .decrypt(password.expose())
        .map_err(|error| match error {
            pkcs8::Error::EncryptedPrivateKey(
                pkcs5::Error::UnsupportedAlgorithm { .. } | pkcs5::Error::NoPbes1CryptSupport,
            ) => unusable(path, UNSUPPORTED_ENCRYPTION),
            _ => unusable(path, "the password does not decrypt its key"),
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The fixtures are one throwaway key, as OpenSSL 3.0 writes it in several ways.
    fn build_with_key(name: &str) -> Result<Arc<ClientConfig>, SetupError> {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tls/fixtures");
        let options = TlsOptions::new().verify(false).key_password("fixture");
        build(
            &options.certificate_file(fixtures.join("version-1.pem")).key_file(fixtures.join(name)),
        )
    }

    #[test]
    fn what_openssl_makes_by_default_is_accepted() {
        assert!(build_with_key("triple-des.key").unwrap().client_auth_cert_resolver.has_certs());
    }

    #[test]
    fn unsupported_encryption_is_not_blamed_on_the_password() {
        for name in ["camellia.key", "legacy.key", "sha-1.key"] {
            let error = build_with_key(name).unwrap_err().to_string();
            assert!(error.ends_with(UNSUPPORTED_ENCRYPTION), "{error}");
        }
    }
}
