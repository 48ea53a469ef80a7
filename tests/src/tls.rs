//! Certificates made on the spot, and a RabbitMQ that uses them.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use graviola::hashing::Sha256;
use graviola::signing::ecdsa::{self, P256};
use pkcs8::der::pem::{self, LineEnding};
use pkcs8::pkcs5::pbes2;
use pkcs8::{PrivateKeyInfoRef, SubjectPublicKeyInfoRef};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyIdMethod};
use tempfile::TempDir;

use crate::Node;
use crate::environment::may_start;

/// A RabbitMQ that also listens for TLS, with a certificate for `127.0.0.1` and `broker.test`.
/// It checks a client's certificate, and EXTERNAL logs in the user that the certificate names.
#[derive(Debug)]
pub struct TlsNode {
    node: Node,
    authority: Authority,
    identity: Identity,
    port: u16,
}

impl TlsNode {
    /// Starts one that speaks only `protocol`: `tlsv1.2` or `tlsv1.3`. If tests may not start
    /// RabbitMQ 4.2, the test is skipped.
    pub fn start(protocol: &str, requires_certificate: bool) -> Option<Self> {
        Self::start_version("4.2", protocol, requires_certificate)
    }

    /// As [`start`](Self::start), with another version of RabbitMQ.
    pub fn start_version(
        version: &str,
        protocol: &str,
        requires_certificate: bool,
    ) -> Option<Self> {
        let authority = may_start(version).then(|| Authority::new("The node's CA"))?;
        let identity = authority.issue(&["broker.test", "127.0.0.1"]);
        let config = format!(
            "listeners.ssl.1 = 127.0.0.1:0\n\
             ssl_options.cacertfile = {}\n\
             ssl_options.certfile = {}\n\
             ssl_options.keyfile = {}\n\
             ssl_options.versions.1 = {protocol}\n\
             ssl_options.verify = verify_peer\n\
             ssl_options.fail_if_no_peer_cert = {requires_certificate}\n\
             ssl_cert_login_from = common_name\n\
             auth_mechanisms.1 = PLAIN\n\
             auth_mechanisms.2 = AMQPLAIN\n\
             auth_mechanisms.3 = EXTERNAL",
            authority.certificate_file.display(),
            identity.certificate_file.display(),
            identity.key_file.display(),
        );
        let node =
            Node::builder(version).config(&config).plugin("rabbitmq_auth_mechanism_ssl").start()?;
        let port = node.ctl(&["eval", "ranch:get_port({acceptor, {127,0,0,1}, 0})."]);
        Some(Self { node, authority, identity, port: port.trim().parse().expect("the TLS port") })
    }

    /// Its `amqps://` URL, credentials included. A restart changes the port.
    pub fn url(&self) -> String {
        format!("amqps://guest:guest@127.0.0.1:{}", self.port)
    }

    /// Makes it show this certificate from now on.
    pub fn present(&self, certificate_file: &Path, key_file: &Path) {
        fs::copy(certificate_file, &self.identity.certificate_file).expect("the certificate");
        fs::copy(key_file, &self.identity.key_file).expect("the key");
        self.node.ctl(&["eval", "ssl:clear_pem_cache()."]);
    }

    /// The CA that signed its certificate, and the only one that it trusts.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// The node itself, whose own URL is for plain AMQP.
    pub fn node(&self) -> &Node {
        &self.node
    }
}

/// A private CA. Dropping it deletes its PEM files, and those of what it has issued.
pub struct Authority {
    /// Its own certificate.
    pub certificate_file: PathBuf,
    issuer: Issuer<'static, Key>,
    folder: TempDir,
}

/// A certificate and its key.
#[derive(Debug)]
pub struct Identity {
    /// The certificate.
    pub certificate_file: PathBuf,
    /// The key, as plain PKCS #8.
    pub key_file: PathBuf,
    /// The key, encrypted under [`KEY_PASSWORD`](Self::KEY_PASSWORD).
    pub encrypted_key_file: PathBuf,
}

impl Identity {
    /// The password of each encrypted key.
    pub const KEY_PASSWORD: &str = "open-sesame";
}

impl Authority {
    /// A CA with a new key.
    pub fn new(name: &str) -> Self {
        let folder = TempDir::with_prefix("leveret-ca.").expect("a folder for the CA");
        let (key, mut params) = (Key::generate(), params(name, &[]));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = params.self_signed(&key).expect("a valid CA");
        let certificate_file = write_pem(&folder, "CERTIFICATE", certificate.der());
        Self { certificate_file, issuer: Issuer::new(params, key), folder }
    }

    /// Certifies a server or client under these host names or addresses. The first is also its
    /// common name.
    pub fn issue(&self, names: &[&str]) -> Identity {
        let key = Key::generate();
        let certificate = params(names[0], names).signed_by(&key, &self.issuer).expect("it signs");
        let mut buffer = [0; 256];
        let plain = key.private.to_pkcs8_der(&mut buffer).expect("the key fits");
        Identity {
            certificate_file: write_pem(&self.folder, "CERTIFICATE", certificate.der()),
            key_file: write_pem(&self.folder, "PRIVATE KEY", plain),
            encrypted_key_file: write_pem(&self.folder, "ENCRYPTED PRIVATE KEY", &encrypt(plain)),
        }
    }
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Authority").field("folder", &self.folder).finish_non_exhaustive()
    }
}

fn params(common_name: &str, names: &[&str]) -> CertificateParams {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(names).expect("the names are ASCII");
    params.distinguished_name.push(DnType::CommonName, common_name);
    // Without its own cryptography, rcgen derives neither of these.
    params.serial_number = Some(fastrand::u64(1..).into());
    params.key_identifier_method = KeyIdMethod::PreSpecified(random_bytes().to_vec());
    params
}

/// Encrypts as `openssl pkcs8 -topk8` does.
fn encrypt(key: &[u8]) -> Vec<u8> {
    let scheme =
        pbes2::Parameters::generate_pbkdf2_sha256_aes256cbc(2048, &random_bytes(), random_bytes());
    let encrypted = PrivateKeyInfoRef::try_from(key)
        .and_then(|key| key.encrypt_with_params(scheme?, Identity::KEY_PASSWORD));
    encrypted.expect("the key is PKCS #8").as_bytes().to_vec()
}

fn random_bytes() -> [u8; 16] {
    fastrand::u128(..).to_be_bytes()
}

fn write_pem(folder: &TempDir, label: &str, der: &[u8]) -> PathBuf {
    let path = folder.path().join(format!("{:016x}.pem", fastrand::u64(..)));
    let text = pem::encode_string(label, LineEnding::LF, der).expect("the label is valid");
    fs::write(&path, text).expect("the CA's folder is writable");
    path
}

/// A P-256 key for rcgen, whose own keys need a C compiler.
struct Key {
    private: ecdsa::SigningKey<P256>,
    public: Vec<u8>,
}

impl Key {
    fn generate() -> Self {
        let private = ecdsa::SigningKey::generate().expect("the system has randomness");
        let mut buffer = [0; 128];
        let info = private.to_spki_der(&mut buffer).expect("the key fits");
        let info = SubjectPublicKeyInfoRef::try_from(info).expect("the key is well formed");
        Self { public: info.subject_public_key.raw_bytes().to_vec(), private }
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
