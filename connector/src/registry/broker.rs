//! The options that say where the broker is.

use std::time::Duration;

use leveret_conn::{Connection, ConnectionBuilder, Credentials, Mechanism, TlsOptions, Url};

use super::options::{Maybe, Options};

const DEFAULT_HEARTBEAT_SECONDS: u16 = 60;

pub(super) fn broker(options: &mut Options) -> ConnectionBuilder {
    let (host, port) =
        (options.text("host"), options.parsed("port", "from 1 to 65535", parse_port));
    let (user, password) = (options.text("user"), options.text("password"));
    let mut heartbeat = options.number("heartbeat_s");
    let builder = match options.text("url") {
        Some(urls) => {
            if host.is_some() || port.is_some() {
                options.refuse("url", "it cannot be given together with host or port");
            }
            if user.is_some() != password.is_some() {
                options.refuse("url", "user and password replace its login only together");
            }
            from_urls(&urls, options)
        }
        None => {
            heartbeat.get_or_insert(DEFAULT_HEARTBEAT_SECONDS);
            Connection::builder(Url::from_host(
                host.unwrap_or("localhost".into()),
                port.unwrap_or(5672),
            ))
        }
    };
    let or_guest = |text: Option<String>| text.unwrap_or("guest".into());
    let has_login = user.is_some() || password.is_some();
    let mechanisms = [
        ("plain", Mechanism::Plain),
        ("amqplain", Mechanism::AmqPlain),
        ("external", Mechanism::External),
    ];
    let vhost = options
        .parsed("vhost", "at most 255 bytes", |name| (name.len() <= 255).then(|| name.to_owned()));
    builder
        .maybe(
            has_login.then(|| Credentials::new(or_guest(user), or_guest(password))),
            ConnectionBuilder::credentials,
        )
        .maybe(vhost, ConnectionBuilder::vhost)
        .maybe(
            heartbeat.map(|seconds: u16| Duration::from_secs(seconds.into())),
            ConnectionBuilder::heartbeat,
        )
        .maybe(options.choice("auth_mechanism", &mechanisms), ConnectionBuilder::mechanism)
        .tls(tls(options))
}

fn from_urls(urls: &str, options: &mut Options) -> ConnectionBuilder {
    let mut urls = urls.split_whitespace();
    let first = urls.next().unwrap_or_default();
    if let Some(error) = urls.clone().chain([first]).find_map(|url| url.parse::<Url>().err()) {
        options.refuse("url", error.to_string());
    }
    urls.fold(Connection::builder(first), ConnectionBuilder::fallback)
}

fn tls(options: &mut Options) -> TlsOptions {
    TlsOptions::new()
        .maybe(options.text("tls_ca_file"), TlsOptions::ca_file)
        .maybe(options.text("tls_certificate_file"), TlsOptions::certificate_file)
        .maybe(options.text("tls_key_file"), TlsOptions::key_file)
        .maybe(options.text("tls_key_password"), TlsOptions::key_password)
        .maybe(options.text("tls_server_name"), TlsOptions::server_name)
        .maybe(options.flag("tls_verify"), TlsOptions::verify)
}

fn parse_port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|&port| port != 0)
}
