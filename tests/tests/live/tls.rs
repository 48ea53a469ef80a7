//! TLS. Each node speaks one version of it, and takes every scenario in turn.

use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use leveret_conn::rustls::crypto::CryptoProvider;
use leveret_conn::rustls::pki_types::pem::PemObject;
use leveret_conn::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use leveret_conn::rustls::server::{Accepted, Acceptor};
use leveret_conn::rustls::{CipherSuite, ClientConfig, RootCertStore};
use leveret_conn::{
    Connection, ConnectionBuilder, Credentials, Error, Event, Mechanism, Queue, Route, TlsOptions,
};
use leveret_tests::{Authority, Identity, Proxy, TlsNode, unique_name};
use tokio::io::{AsyncReadExt, DuplexStream, copy_bidirectional, duplex};
use tokio::net::{TcpListener, TcpStream};

use crate::rig::{
    Outcome, assert_matches, assert_says, block_on, next, patterned, soon, until_event,
};

#[test]
fn on_tls_1_2() {
    go_through_the_scenarios("tlsv1.2", false);
}

#[test]
fn on_tls_1_3_with_client_certificates_required() {
    go_through_the_scenarios("tlsv1.3", true);
}

fn go_through_the_scenarios(protocol: &str, requires_certificate: bool) {
    let Some(node) = TlsNode::start(protocol, requires_certificate) else { return };
    let site = Site { client: node.authority().issue(&["guest"]), node };
    block_on(async {
        each_mechanism_logs_in(&site, protocol).await?;
        a_client_certificate_is_checked(&site, requires_certificate).await?;
        a_key_may_be_encrypted_or_beside_its_certificate(&site).await?;
        the_urls_query_holds_the_settings(&site).await?;
        a_wrong_ca_is_refused_and_named(&site).await?;
        a_wrong_host_name_is_refused_and_named(&site).await?;
        the_wrong_scheme_for_a_port_is_named(&site).await?;
        a_bad_file_is_named(&site).await?;
        the_callers_config_is_used(&site).await?;
        a_large_message_gets_through_a_narrow_pipe(&site).await?;
        a_reconnect_reads_the_files_again(&site).await?;
        the_systems_roots_are_the_default(&site)
    });
    assert!(CryptoProvider::get_default().is_none(), "no default is needed, and none is set");
}

async fn each_mechanism_logs_in(site: &Site, protocol: &str) -> Outcome {
    for (mechanism, password, name) in [
        (Mechanism::Plain, "guest", "PLAIN"),
        (Mechanism::AmqPlain, "guest", "AMQPLAIN"),
        (Mechanism::External, "not needed", "EXTERNAL"),
    ] {
        let builder = site.builder(site.options()).credentials(Credentials::new("guest", password));
        let seen =
            site.as_seen(builder.mechanism(mechanism), "auth_mechanism ssl_protocol").await?;
        assert_eq!(seen, format!("{name} {protocol}"));
    }
    Ok(())
}

async fn a_client_certificate_is_checked(site: &Site, is_required: bool) -> Outcome {
    let stranger = Authority::new("A stranger");
    let forged = presenting(site.trusting(), &stranger.issue(&["guest"]));
    assert_says(&site.refusal(forged).await, "client certificate");

    if is_required {
        assert_says(&site.refusal(site.trusting()).await, "client certificate");
    } else {
        works(site.builder(site.trusting())).await?;
        let anonymous = site.builder(site.trusting()).mechanism(Mechanism::External).connect();
        assert_matches!(anonymous.await, Err(Error::NoMechanism { .. } | Error::LoginRefused(_)));
    }

    let unknown = presenting(site.trusting(), &site.node.authority().issue(&["nobody"]));
    let unknown = site.builder(unknown).mechanism(Mechanism::External).connect();
    assert_matches!(unknown.await, Err(Error::LoginRefused(_)));
    Ok(())
}

async fn a_key_may_be_encrypted_or_beside_its_certificate(site: &Site) -> Outcome {
    let Identity { certificate_file, key_file, encrypted_key_file } = &site.client;
    let encrypted = site.options().key_file(encrypted_key_file);
    works(site.builder(encrypted.clone().key_password(Identity::KEY_PASSWORD))).await?;
    assert_says(&site.refusal(encrypted.clone()).await, "no password is given");
    let wrong = site.refusal(encrypted.key_password("hunter2")).await;
    assert_says(&wrong, "password does not decrypt");
    assert!(!format!("{wrong} {wrong:?}").contains("hunter2"));

    for key_file in [key_file, encrypted_key_file] {
        let both = certificate_file.with_extension("both");
        fs::write(&both, [fs::read(key_file)?, fs::read(certificate_file)?].concat())?;
        let options = site.trusting().certificate_file(both).key_password(Identity::KEY_PASSWORD);
        works(site.builder(options).mechanism(Mechanism::External)).await?;
    }
    Ok(())
}

async fn the_urls_query_holds_the_settings(site: &Site) -> Outcome {
    let url = format!("{}&auth_mechanism=external", site.url_with_identity());
    let url = url.replace("guest:guest@", "guest:unused@");
    let trusting = format!("{url}&cacertfile={}", site.node.authority().certificate_file.display());
    works(Connection::builder(format!("{trusting}&verify=verify_peer"))).await?;
    works(Connection::builder(format!("{url}&verify=verify_none"))).await?;

    let misnamed = Connection::builder(format!("{trusting}&server_name_indication=other.test"));
    assert_says(&misnamed.clone().connect().await.unwrap_err(), "other.test");
    works(misnamed.tls(TlsOptions::new().server_name("broker.test"))).await
}

async fn a_wrong_ca_is_refused_and_named(site: &Site) -> Outcome {
    // The second has the right name and the wrong key.
    for other in [Authority::new("Another CA"), Authority::new("The node's CA")] {
        let options = site.options().ca_file(&other.certificate_file);
        let refusal = site.refusal(options.clone()).await;
        assert_says(&refusal, "no CA that this client trusts");
        assert!(refusal.is_about_certificate());
        works(site.builder(options.verify(false))).await?;
    }
    Ok(())
}

async fn a_wrong_host_name_is_refused_and_named(site: &Site) -> Outcome {
    let as_host = |host| {
        let builder = Connection::builder(site.node.url().replace("127.0.0.1", host));
        builder.tls(site.options()).transport(|_, port| TcpStream::connect(("127.0.0.1", port)))
    };
    works(as_host("broker.test")).await?;
    let refusal = as_host("other.test").connect().await.unwrap_err();
    assert_matches!(&refusal, Error::Tls(_));
    assert_says(&refusal, "other.test");
    assert_says(&refusal, "broker.test");
    assert_says(&site.refusal(site.options().server_name("not a name")).await, "not a name");
    Ok(())
}

async fn the_wrong_scheme_for_a_port_is_named(site: &Site) -> Outcome {
    let plain_to_tls = Connection::connect(site.node.url().replace("amqps:", "amqp:"));
    assert_says(&plain_to_tls.await.unwrap_err(), "use amqps://");

    let plain_url = site.node.node().url();
    let tls_to_plain = Connection::builder(plain_url.replace("amqp:", "amqps:"));
    assert_says(&tls_to_plain.tls(site.options()).connect().await.unwrap_err(), "use amqp://");

    let unprotected = Connection::builder(plain_url).tls(site.options()).connect();
    assert_says(&unprotected.await.unwrap_err(), "amqps://");
    Ok(())
}

async fn a_bad_file_is_named(site: &Site) -> Outcome {
    let Identity { certificate_file, key_file, .. } = &site.client;
    let missing = key_file.with_extension("missing");
    let anothers_key = site.node.authority().issue(&["another"]).key_file;
    for (options, culprit) in [
        (site.options().ca_file(&missing), &missing),
        (site.options().ca_file(key_file), key_file),
        (site.options().certificate_file(key_file), key_file),
        (site.options().key_file(certificate_file), certificate_file),
        (site.options().key_file(&anothers_key), &anothers_key),
    ] {
        let refusal = site.refusal(options).await;
        assert_says(&refusal, &culprit.display().to_string());
        assert!(!refusal.is_about_certificate());
    }
    let key_alone = site.refusal(site.trusting().key_file(key_file)).await;
    assert_says(&key_alone, "without a client certificate");
    Ok(())
}

async fn the_callers_config_is_used(site: &Site) -> Outcome {
    let mut provider = rustls_graviola::default_provider();
    provider.cipher_suites.retain(|suite| format!("{suite:?}").contains("CHACHA20"));
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&site.node.authority().certificate_file)?)?;
    let config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_client_auth_cert(
            vec![CertificateDer::from_pem_file(&site.client.certificate_file)?],
            PrivateKeyDer::from_pem_file(&site.client.key_file)?,
        )?;
    let builder = site.builder(TlsOptions::new().rustls_config(config));
    assert_eq!(site.as_seen(builder, "ssl_cipher").await?, "chacha20_poly1305");
    Ok(())
}

/// With heartbeats off, nothing else would push out bytes that TLS has held back.
async fn a_large_message_gets_through_a_narrow_pipe(site: &Site) -> Outcome {
    let builder = site.builder(site.options()).heartbeat(Duration::ZERO).transport(|_, port| {
        let (near, mut far) = duplex(997);
        tokio::spawn(async move {
            copy_bidirectional(&mut far, &mut TcpStream::connect(("127.0.0.1", port)).await?).await
        });
        async { Ok(near) }
    });
    round_trip(&builder.recovery(None).connect().await?, 3 << 20).await
}

async fn a_reconnect_reads_the_files_again(site: &Site) -> Outcome {
    let (proxy, stranger) = (Proxy::start(&site.node.url()), Authority::new("A stranger"));
    let (right, wrong) = (&site.node.authority().certificate_file, &stranger.certificate_file);
    let ca_file = right.with_extension("changing");
    fs::copy(right, &ca_file)?;
    let builder = Connection::builder(proxy.url()).tls(site.options().ca_file(&ca_file));
    let connection = builder.connect().await?;
    let mut events = connection.events();

    fs::copy(wrong, &ca_file)?;
    proxy.cut_connections();
    until_event!(events, Event::Retrying { cause: Error::Tls(_), .. });
    fs::copy(right, &ca_file)?;
    until_event!(events, Event::Recovered { .. });
    round_trip(&connection, 10).await
}

/// The roots come from the environment, which only a child process can be given safely.
fn the_systems_roots_are_the_default(site: &Site) -> Outcome {
    let stranger = Authority::new("A stranger");
    for (roots, words) in [
        (&site.node.authority().certificate_file, "1 passed"),
        (&stranger.certificate_file, "no CA that this client trusts"),
        (&site.client.key_file, "no trusted root certificates"),
    ] {
        let mut child = Command::new(env::current_exe()?);
        child.args(["--ignored", "--exact", "tls::child_that_trusts_the_system"]);
        child.env("SSL_CERT_FILE", roots).env_remove("SSL_CERT_DIR");
        let output = child.env(CHILD_URL, site.url_with_identity()).output()?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        assert!(printed.contains(words), "{words:?} is not in: {printed}");
    }
    Ok(())
}

const CHILD_URL: &str = "LEVERET_TEST_CHILD_URL";

#[test]
#[ignore = "the other TLS tests run it as a child process"]
fn child_that_trusts_the_system() {
    block_on(async { works(Connection::builder(env::var(CHILD_URL)?)).await });
}

/// A provider is installed for the whole process, so a child does it.
#[test]
fn an_installed_provider_is_preferred_to_the_built_in_one() {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--ignored", "--exact", "tls::child_that_installs_a_provider"]);
    let printed = String::from_utf8(child.output().unwrap().stdout).unwrap();
    assert!(printed.contains("1 passed"), "{printed}");
}

#[test]
#[ignore = "another test runs it as a child process"]
fn child_that_installs_a_provider() {
    const ONLY: CipherSuite = CipherSuite::TLS13_CHACHA20_POLY1305_SHA256;
    let mut provider = rustls_graviola::default_provider();
    provider.cipher_suites.retain(|suite| suite.suite() == ONLY);
    provider.install_default().unwrap();
    block_on(async {
        let (client, mut server) = duplex(1 << 16);
        let builder = Connection::builder("amqps://broker.test");
        tokio::spawn(builder.tls(TlsOptions::new().verify(false)).connect_over(client));
        let accepted = client_hello(&mut server).await?;
        let mut offered = accepted.client_hello().cipher_suites().to_vec();
        offered.retain(|suite| *suite != CipherSuite::TLS_EMPTY_RENEGOTIATION_INFO_SCSV);
        assert_eq!(offered, [ONLY]);
        Ok(())
    });
}

pub(crate) async fn client_hello(server: &mut DuplexStream) -> Outcome<Accepted> {
    let (mut acceptor, mut byte) = (Acceptor::default(), [0]);
    loop {
        soon("the client's hello", server.read_exact(&mut byte)).await?;
        acceptor.read_tls(&mut &byte[..])?;
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| error)? {
            return Ok(accepted);
        }
    }
}

#[test]
fn a_peer_that_goes_quiet_during_tls_meets_the_deadline_and_is_hung_up_on() {
    block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let builder = Connection::builder(format!("amqps://{}", listener.local_addr()?))
            .tls(TlsOptions::new().verify(false))
            .connect_timeout(Duration::from_secs(1));
        assert_says(
            &builder.connect().await.unwrap_err(),
            "no answer within 1s during the TLS handshake",
        );

        let (mut socket, _) = soon("the connection", listener.accept()).await?;
        soon("the socket to close", socket.read_to_end(&mut Vec::new())).await?;
        Ok(())
    });
}

/// A node, and a client that it trusts.
struct Site {
    node: TlsNode,
    client: Identity,
}

impl Site {
    fn trusting(&self) -> TlsOptions {
        TlsOptions::new().ca_file(&self.node.authority().certificate_file)
    }

    fn options(&self) -> TlsOptions {
        presenting(self.trusting(), &self.client)
    }

    fn builder(&self, options: TlsOptions) -> ConnectionBuilder {
        Connection::builder(self.node.url()).tls(options)
    }

    fn url_with_identity(&self) -> String {
        let (url, password) = (self.node.url(), Identity::KEY_PASSWORD);
        let (certificate, key) =
            (self.client.certificate_file.display(), self.client.encrypted_key_file.display());
        format!("{url}?certfile={certificate}&keyfile={key}&password={password}")
    }

    async fn refusal(&self, options: TlsOptions) -> Error {
        let refusal = self.builder(options).connect().await.unwrap_err();
        assert_matches!(&refusal, Error::Tls(_));
        refusal
    }

    /// Connects, and gives these columns of what the broker shows for the connection.
    async fn as_seen(&self, builder: ConnectionBuilder, columns: &str) -> Outcome<String> {
        let name = unique_name("tls");
        let connection = builder.name(&name).connect().await?;
        round_trip(&connection, 10).await?;
        let mut command = vec!["list_connections", "client_properties"];
        command.extend(columns.split(' '));
        let table = self.node.node().ctl(&command);
        let row = table.lines().find(|row| row.contains(&name)).ok_or(&table)?;
        Ok(row.split('\t').skip(1).collect::<Vec<_>>().join(" "))
    }
}

fn presenting(options: TlsOptions, identity: &Identity) -> TlsOptions {
    options.certificate_file(&identity.certificate_file).key_file(&identity.key_file)
}

async fn works(builder: ConnectionBuilder) -> Outcome {
    let connection = builder.connect().await?;
    round_trip(&connection, 10).await?;
    Ok(connection.close().await?)
}

async fn round_trip(connection: &Connection, bytes: usize) -> Outcome {
    let (queue, message) = (connection.declare_queue(Queue::temporary()).await?, patterned(bytes));
    let publisher = connection.publisher().open().await?;
    publisher.publish(&Route::queue(&queue)?, &message).await?.await?;
    let mut consumer = connection.consumer(&queue).no_ack(true).open().await?;
    assert!(next(&mut consumer).await?.body() == message.body());
    Ok(())
}
