//! From a certificate's and a key's files to a TLS acceptor.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{InconsistentKeys, ServerConfig};

use crate::file::{self, unusable};

const NO_PROVIDER: &str = "the built-in cryptography needs x86_64 with AVX2 and ADX, or aarch64 \
    with the crypto extensions; install a default rustls provider";

#[derive(Clone, Debug)]
pub(crate) struct Files {
    pub(crate) certificate: PathBuf,
    pub(crate) key: PathBuf,
}

impl Files {
    pub(crate) fn acceptor(&self) -> io::Result<TlsAcceptor> {
        let provider = provider().ok_or_else(|| io::Error::other(NO_PROVIDER))?;
        let chain = self.chain()?;
        let key = provider.key_provider.load_private_key(self.key()?).map_err(|_| {
            unusable(&self.key, "its key is not RSA of 2048 bits or more, P-256, P-384 or Ed25519")
        })?;
        let identity = CertifiedKey::new(chain, key);
        // A certificate that rustls cannot read, such as X.509 version 1, is for clients to judge.
        if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            return Err(unusable(&self.key, "its key does not belong to the first certificate"));
        }
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        Ok(Arc::new(config).into())
    }

    fn chain(&self) -> io::Result<Vec<CertificateDer<'static>>> {
        let pem = read_pem(&self.certificate)?;
        // The parser's own errors quote the file, which may hold a key.
        match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(chain) if !chain.is_empty() => Ok(chain),
            _ => Err(unusable(&self.certificate, "it holds no valid PEM certificate")),
        }
    }

    fn key(&self) -> io::Result<PrivateKeyDer<'static>> {
        let pem = read_pem(&self.key)?;
        let problem = match pem.contains("ENCRYPTED") {
            true => "its key is encrypted; decrypt it with `openssl pkey -in FILE -out NEW.pem`",
            false => "it holds no valid PEM private key",
        };
        PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| unusable(&self.key, problem))
    }
}

/// The notes around a PEM section may be in any encoding.
fn read_pem(path: &Path) -> io::Result<String> {
    let bytes = file::read(path)?;
    Ok(file::text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes)).into_owned())
}

/// The process's own provider if it has installed one, as in the client.
fn provider() -> Option<Arc<CryptoProvider>> {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if CryptoProvider::get_default().is_none() && graviola::util::is_cpu_supported() {
        return Some(Arc::new(rustls_graviola::default_provider()));
    }
    CryptoProvider::get_default().cloned()
}
