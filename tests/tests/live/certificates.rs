//! Certificates and keys as people make them with the `openssl` command.

use std::path::PathBuf;
use std::process::Command;

use leveret_conn::{Connection, Error, TlsOptions};
use leveret_tests::TlsNode;
use tempfile::TempDir;
use tokio::io::duplex;

use crate::rig::{Outcome, assert_matches, assert_says, block_on};
use crate::tls::client_hello;

const RSA: &str = "rsa:2048";
const P_256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
const P_521: &str = "ec -pkeyopt ec_paramgen_curve:P-521";
const RSA_PSS: &str = "rsa-pss -pkeyopt rsa_keygen_bits:2048";
const NAMED: &str = "-addext subjectAltName=IP:127.0.0.1";

#[test]
fn on_rabbitmq_4_2_with_tls_1_3() {
    go_through_the_scenarios("4.2", "tlsv1.3");
}

#[test]
fn on_rabbitmq_3_10_with_tls_1_2() {
    go_through_the_scenarios("3.10", "tlsv1.2");
}

fn go_through_the_scenarios(version: &str, protocol: &str) {
    let Some(node) = TlsNode::start_version(version, protocol, false) else { return };
    let site = Site { node, folder: TempDir::new().unwrap() };
    block_on(async {
        a_file_of_another_form_is_named_with_a_command_that_converts_it(&site).await?;
        a_client_key_of_a_rare_algorithm_is_named(&site).await?;
        a_version_1_certificate_needs_no_more_than_verification_off(&site).await?;
        a_self_signed_certificate_may_be_the_ca(&site).await?;
        without_sni_a_private_ca_vouches_for_any_name(&site).await?;
        a_broker_or_ca_key_of_a_rare_algorithm_is_named(&site).await
    });
}

async fn a_file_of_another_form_is_named_with_a_command_that_converts_it(site: &Site) -> Outcome {
    let (ca, me) = (&site.node.authority().certificate_file, site.node.authority().issue(&["me"]));
    let options =
        TlsOptions::new().ca_file(ca).certificate_file(&me.certificate_file).key_file(&me.key_file);
    let (ca, certificate, key) =
        (ca.display(), me.certificate_file.display(), me.key_file.display());
    type Setter = fn(TlsOptions, PathBuf) -> TlsOptions;
    let both: Setter = |options, file| options.certificate_file(&file).key_file(file);
    let cases: [(_, Setter, _); 5] = [
        (format!("x509 -in {ca} -outform der"), TlsOptions::ca_file, "DER"),
        (format!("x509 -in {ca} -addtrust serverAuth"), TlsOptions::ca_file, "TRUSTED CERTIFICATE"),
        (format!("x509 -in {certificate} -outform der"), TlsOptions::certificate_file, "DER"),
        (format!("pkey -in {key} -outform der"), TlsOptions::key_file, "DER"),
        (format!("pkcs12 -export -in {certificate} -inkey {key} -passout pass:"), both, "PKCS #12"),
    ];
    for (making, set, form) in cases {
        site.openssl(&format!("{making} -out FILE"));
        let refusal = site.refusal(set(options.clone(), site.path("FILE"))).await;
        assert_says(&refusal, form);
        let advice = refusal.to_string();
        let command = advice.split('`').nth(1).and_then(|it| it.strip_prefix("openssl "));
        site.openssl(&format!("{} -passin pass:", command.ok_or(&*advice)?));
        site.connect("", set(options.clone(), site.path("NEW.pem"))).await?;
    }
    Ok(())
}

async fn a_client_key_of_a_rare_algorithm_is_named(site: &Site) -> Outcome {
    for (key, words) in [(P_521, "its key is P-521"), (RSA_PSS, "its key is RSA-PSS")] {
        site.self_sign("me", key, "");
        let options = unverified().certificate_file(site.path("me.pem"));
        let refusal = site.refusal(options.key_file(site.path("me.key"))).await;
        assert_says(&refusal, words);
        assert_says(&refusal, "openssl genpkey");
    }
    Ok(())
}

async fn a_version_1_certificate_needs_no_more_than_verification_off(site: &Site) -> Outcome {
    // From version 3.2 on, OpenSSL makes these only when it is asked to.
    let fixtures = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../amqp-conn/src/tls/fixtures");
    std::fs::copy(fixtures.join("version-1.pem"), site.path("old.pem"))?;
    std::fs::copy(fixtures.join("triple-des.key"), site.path("locked.key"))?;
    site.openssl("pkey -in locked.key -passin pass:fixture -out old.key");
    site.present("old");
    site.connect("", unverified()).await?;
    let another_ca = TlsOptions::new().ca_file(&site.node.authority().certificate_file);
    assert_says(&site.refusal(another_ca).await, "version 1");
    Ok(())
}

async fn a_self_signed_certificate_may_be_the_ca(site: &Site) -> Outcome {
    let trusting = || site.trusting("broker");
    site.self_sign("broker", RSA, NAMED);
    site.present("broker");
    site.connect("", trusting()).await?;
    // The common name counts only where there is no other.
    assert_says(&site.refusal(trusting().server_name("broker")).await, "not valid for name");

    site.self_sign("broker", P_256, "");
    site.present("broker");
    site.connect("", trusting().server_name("Broker")).await?;
    assert_says(&site.refusal(trusting()).await, "only valid for CommonName(\"broker\")");

    site.openssl("x509 -in broker.pem -signkey broker.key -days -1 -out expired.pem");
    site.node.present(&site.path("expired.pem"), &site.path("broker.key"));
    assert_says(&site.refusal(site.trusting("expired").server_name("broker")).await, "expired");
    assert!(site.refusal(trusting().server_name("broker")).await.is_about_certificate());
    Ok(())
}

async fn without_sni_a_private_ca_vouches_for_any_name(site: &Site) -> Outcome {
    const QUERY: &str = "?server_name_indication=disable";
    let elsewhere = site.node.authority().issue(&["elsewhere.test"]);
    site.node.present(&elsewhere.certificate_file, &elsewhere.key_file);
    let trusting = TlsOptions::new().ca_file(&site.node.authority().certificate_file);
    assert_says(&site.refusal(trusting.clone()).await, "not valid for name");
    site.connect(QUERY, trusting).await?;

    site.self_sign("stranger", P_256, "");
    let refusal = site.connect(QUERY, site.trusting("stranger")).await.unwrap_err();
    assert_says(&refusal, "no CA that this client trusts");
    Ok(())
}

async fn a_broker_or_ca_key_of_a_rare_algorithm_is_named(site: &Site) -> Outcome {
    for (key, name) in [(P_521, "P-521"), (RSA_PSS, "RSA-PSS")] {
        site.self_sign("rare", key, NAMED);
        site.openssl(&format!(
            "req -x509 -newkey {RSA} -nodes -subj /CN=issued {NAMED} -CA rare.pem -CAkey rare.key \
             -addext basicConstraints=CA:FALSE -keyout issued.key -out issued.pem"
        ));
        site.present("issued");
        let refusal = site.refusal(site.trusting("rare")).await;
        assert_says(&refusal, name);
        assert_says(&refusal, "openssl genpkey");

        // Some brokers send an alert, and others hang up.
        site.present("rare");
        assert_says(&site.connect("", site.trusting("rare")).await.unwrap_err(), name);
    }
    Ok(())
}

#[test]
fn sni_is_sent_unless_it_is_disabled() {
    block_on(async {
        for (query, name) in [("", Some("broker.test")), ("?server_name_indication=disable", None)]
        {
            let (client, mut server) = duplex(1 << 16);
            let builder = Connection::builder(format!("amqps://broker.test{query}"));
            tokio::spawn(builder.tls(unverified()).connect_over(client));
            assert_eq!(client_hello(&mut server).await?.client_hello().server_name(), name);
        }
        Ok(())
    });
}

fn unverified() -> TlsOptions {
    TlsOptions::new().verify(false)
}

/// A node, and a folder in which `name.pem` is a certificate and `name.key` is its key.
struct Site {
    node: TlsNode,
    folder: TempDir,
}

impl Site {
    fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    fn openssl(&self, line: &str) {
        let mut command = Command::new("openssl");
        command.args(line.split_whitespace()).current_dir(&self.folder);
        let output = command.output().expect("openssl is installed");
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn self_sign(&self, name: &str, key: &str, flags: &str) {
        self.openssl(&format!(
            "req -x509 -newkey {key} -nodes -subj /CN={name} {flags} -keyout {name}.key -out {name}.pem"
        ));
    }

    fn present(&self, name: &str) {
        self.node.present(&self.path(&format!("{name}.pem")), &self.path(&format!("{name}.key")));
    }

    fn trusting(&self, name: &str) -> TlsOptions {
        TlsOptions::new().ca_file(self.path(&format!("{name}.pem")))
    }

    async fn connect(&self, query: &str, options: TlsOptions) -> Result<(), Error> {
        Connection::builder(self.node.url() + query).tls(options).connect().await?.close().await
    }

    async fn refusal(&self, options: TlsOptions) -> Error {
        let refusal = self.connect("", options).await.unwrap_err();
        assert_matches!(&refusal, Error::Tls(_));
        refusal
    }
}
