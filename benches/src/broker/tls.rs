//! TLS with a certificate made for the run.

use std::sync::Arc;

use anyhow::Result;
use leveret_tests::Authority;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// An acceptor for 127.0.0.1, and the CA that signed its certificate.
pub(super) fn acceptor() -> Result<(TlsAcceptor, Authority)> {
    let authority = Authority::new("The counting broker's CA");
    let identity = authority.issue(&["127.0.0.1"]);
    let certificate = CertificateDer::from_pem_file(&identity.certificate_file)?;
    let config = ServerConfig::builder_with_provider(Arc::new(rustls_graviola::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], PrivateKeyDer::from_pem_file(&identity.key_file)?)?;
    Ok((Arc::new(config).into(), authority))
}
