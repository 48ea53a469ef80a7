use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{self, AlertDescription, CertificateError};

use super::TlsOptions;
use super::config::{self, SetupError};
use crate::{Error, Result};

/// A failure of TLS itself, with what usually lies behind it.
#[derive(Debug, thiserror::Error)]
#[error("{0}{hint}", hint = hint(.0))]
struct Refusal(#[source] rustls::Error);

/// Runs the TLS handshake with `host` over `stream`.
pub(crate) async fn secure<S>(stream: S, host: &str, options: TlsOptions) -> Result<TlsStream<S>>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let name = options.server_name.as_deref().unwrap_or(host);
    let name = ServerName::try_from(name.to_owned())
        .map_err(|_| Error::Tls(Arc::new(SetupError::ServerName(name.to_owned()))))?;
    let config = tokio::task::spawn_blocking(move || config::build(&options))
        .await
        .map_err(|error| Error::link(error.into()))?;
    let connector = TlsConnector::from(config.map_err(|error| Error::Tls(Arc::new(error)))?);
    connector.connect(name, stream).await.map_err(explain)
}

/// Tells a refusal by TLS from a failure of the link. Under TLS 1.3 the broker's verdict on the
/// client's certificate comes after the handshake, as an error in reading.
pub(crate) fn explain(cause: io::Error) -> Error {
    match cause.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
        Some(refusal) => Error::Tls(Arc::new(Refusal(refusal.clone()))),
        None => Error::link(cause),
    }
}

pub(super) fn is_about_certificate(cause: &(dyn std::error::Error + 'static)) -> bool {
    match cause.downcast_ref() {
        Some(Refusal(rustls::Error::InvalidCertificate(_))) => true,
        Some(Refusal(rustls::Error::AlertReceived(alert))) => may_be_about_our_certificate(*alert),
        _ => matches!(
            cause.downcast_ref(),
            Some(SetupError::NoRoots | SetupError::KeyWithoutCertificate)
        ),
    }
}

fn may_be_about_our_certificate(alert: AlertDescription) -> bool {
    use AlertDescription::{BadCertificate, CertificateRequired, HandshakeFailure, UnknownCA};
    matches!(alert, BadCertificate | CertificateRequired | HandshakeFailure | UnknownCA)
}

fn hint(error: &rustls::Error) -> &'static str {
    match error {
        rustls::Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        ) => "; no CA that this client trusts has signed the broker's certificate",
        rustls::Error::InvalidCertificate(CertificateError::Other(_)) => {
            "; the broker's certificate must be X.509 version 3, and not itself a CA"
        }
        rustls::Error::AlertReceived(alert) if may_be_about_our_certificate(*alert) => {
            "; the broker may require a client certificate from a CA that it trusts"
        }
        rustls::Error::InvalidMessage(_) => "; if this port is not for TLS, use amqp://",
        _ => "",
    }
}
