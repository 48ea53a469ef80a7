use std::path::Path;

use leveret_codec::{Method, queue};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn url(text: &str) -> Url {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn error(text: &str) -> UrlError {
    text.parse::<Url>().expect_err(text)
}

fn addresses(url: &Url) -> Vec<String> {
    url.endpoints.iter().map(Endpoint::address).collect()
}

fn qpid(options: &str) -> Url {
    url(&format!("amqp://ann:pw@client/test?{options}"))
}

#[test]
fn each_part_of_a_uri_is_decoded_or_takes_its_default() {
    for (text, user, password, address, vhost) in [
        ("amqp://ann:p%23w@mq:5000/prod", "ann", "p#w", "mq:5000", "prod"),
        ("amqp://%61nn:%70w@m%71/a%2fb", "ann", "pw", "mq:5672", "a/b"),
        ("amqp://", "guest", "guest", "localhost:5672", "/"),
        ("amqp://:@/", "", "", "localhost:5672", ""),
        ("amqp://ann@", "ann", "guest", "localhost:5672", "/"),
        ("amqp://:5000", "guest", "guest", "localhost:5000", "/"),
        ("amqp:///prod", "guest", "guest", "localhost:5672", "prod"),
        ("amqp://mq/", "guest", "guest", "mq:5672", ""),
        ("amqp://mq/%2F", "guest", "guest", "mq:5672", "/"),
        ("amqp://mq//", "guest", "guest", "mq:5672", "/"),
        ("amqp://ann:pw@mq:5000//pr%6Fd?heartbeat=5", "ann", "pw", "mq:5000", "/prod"),
        ("amqp://[::1]", "guest", "guest", "[::1]:5672", "/"),
        ("amqp://[fe80::1%25eth0]:1", "guest", "guest", "[fe80::1%eth0]:1", "/"),
        ("amqp://ann:p%40ss%2F@mq", "ann", "p@ss/", "mq:5672", "/"),
        ("amqp://ann:%2540@mq:", "ann", "%40", "mq:5672", "/"),
        ("amqp://ann:a:b@c+d@mq", "ann", "a:b@c+d", "mq:5672", "/"),
        (" AMQPS://mq\n", "guest", "guest", "mq:5671", "/"),
    ] {
        let url = url(text);
        assert_eq!(addresses(&url), [address], "{text}");
        assert_eq!(url.endpoints[0].credentials, Credentials::new(user, password), "{text}");
        assert_eq!(url.endpoints[0].vhost, vhost, "{text}");
    }
}

#[test]
fn each_fault_is_named() {
    use UrlError::*;
    let hosts = |count| vec!["h"; count];
    for (text, expected) in [
        ("mq:5672", Scheme),
        ("http://mq", Scheme),
        (&format!("amqp://{}", "h".repeat(UrlError::MAX_BYTES)), TooLong),
        ("amqp://ann:p%4@mq", Escape("password")),
        ("amqp://ann:p%zz@mq", Escape("password")),
        ("amqp://a%@mq", Escape("user name")),
        ("amqp://mq/%", Escape("virtual host")),
        ("amqp://mq?password=%g0", Escape("query")),
        ("amqp://ann:12/34@mq", Unescaped),
        ("amqp://ann:12?a=4@mq", Unescaped),
        ("amqp://ann:p#w@mq", Unescaped),
        ("amqp://mq/a/b", Vhost),
        ("amqp://mq//a/b", Vhost),
        ("amqp://mq///", Vhost),
        (&format!("amqp://mq/{}", "v".repeat(256)), Vhost),
        ("amqp://mq:0", Port),
        ("amqp://mq:65536", Port),
        ("amqp://mq:+80", Port),
        ("amqp://mq:http", Port),
        ("amqp://::1", Host),
        ("amqp://fe80::1", Host),
        ("amqp://%3A%3A1", Host),
        ("amqp://[::1", Host),
        ("amqp://[::1]5672", Host),
        ("amqp://[]", Host),
        ("amqp://[mq]", Host),
        ("amqp://m q", Host),
        ("amqp://m%1Bq", Host),
        ("amqp://m%ffq", Host),
        ("amqp://a,", Host),
        ("amqp://a,,b", Host),
        (&format!("amqp://{}", hosts(257).join(",")), TooManyBrokers),
        (&format!("amqp://?brokerlist='{}'", hosts(257).join(";")), TooManyBrokers),
        ("amqp://?brokerlist='tcp://a", Quoting),
        ("amqp://?brokerlist='tcp://a?retries='5'", Quoting),
        ("amqp://?brokerlist='tcp://a'&ssl", Quoting),
    ] {
        assert_eq!(error(text), expected, "{text:.80}");
    }
    assert_eq!(url(&format!("amqp://{}", hosts(256).join(","))).endpoints.len(), 256);
}

#[test]
fn a_bad_value_names_its_option() {
    for (query, option) in [
        ("heartbeat=65536", "heartbeat"),
        ("connection_timeout=-1", "connection_timeout"),
        ("channel_max=", "channel_max"),
        ("frame_max=1k", "frame_max"),
        ("auth_mechanism=gssapi", "auth_mechanism"),
        ("verify=false", "verify"),
        ("brokerlist=''", "brokerlist"),
        ("brokerlist='vm://:1'", "brokerlist"),
        ("brokerlist='tcp://a?retries='x''", "retries"),
        ("brokerlist=a&maxprefetch='65536'", "maxprefetch"),
        ("brokerlist=a&ssl='yes'", "ssl"),
        ("brokerlist=a&sync_publish='some'", "sync_publish"),
        ("brokerlist=a&failover='random'", "failover"),
    ] {
        let error = error(&format!("amqp://mq?{query}"));
        assert!(matches!(error, UrlError::Option { name, .. } if name == option), "{error}");
    }
}

#[test]
fn the_query_applies_to_every_host() {
    let url = url("amqps://a,[::1]:2,:3/v?heartbeat=0&connection_timeout=1500&channel_max=7\
        &frame_max=8192&auth_mechanism=external&auth_mechanism=PLAIN&auth_mechanism=external\
        &cacertfile=/a%20b/ca&certfile=me&keyfile=key&password=k%26y&verify=verify_none\
        &server_name_indication=mq&colour=red");

    assert_eq!(addresses(&url), ["a:5671", "[::1]:2", "localhost:3"]);
    assert!(url.ignored_options().eq(["colour"]));
    for endpoint in &url.endpoints {
        let Endpoint { heartbeat, channel_max, frame_max, tls, .. } = endpoint;
        assert_eq!((*heartbeat, *channel_max, *frame_max), (Some(0), Some(7), Some(8192)));
        assert_eq!(endpoint.connect_timeout, Some(Duration::from_millis(1500)));
        assert_eq!(endpoint.mechanisms, [Mechanism::External, Mechanism::Plain]);
        let files = [&tls.ca_file, &tls.certificate_file, &tls.key_file].map(Option::as_deref);
        assert_eq!(files, ["/a b/ca", "me", "key"].map(|path| Some(Path::new(path))));
        assert_eq!(tls.key_password.as_ref().unwrap().expose(), b"k&y");
        assert_eq!(tls.verify, Some(false));
        assert_eq!(tls.server_name, Some(crate::tls::Sni::Name("mq".to_owned())));
    }
}

#[test]
fn what_is_displayed_parses_to_the_same_brokers() {
    for text in ["amqps://a%40b@x:1,[::1]:2/%2F", "amqp://@[fe80::1%25eth0]:5672/"] {
        assert_eq!(url(text).to_string(), text);
    }
}

#[test]
fn a_qpid_url_takes_its_brokers_from_the_list() {
    let url = url("amqp://user:pass@clientid/test?brokerlist='tcp://a:5672?retries='5';\
        tcp://b:5672'&maxprefetch=2000&sync_persistence=true");

    assert_eq!(url.to_string(), "amqp://user@a:5672,b:5672/test");
    assert_eq!(url.endpoints[1].credentials, Credentials::new("user", "pass"));
    assert_eq!([url.endpoints[0].retries, url.endpoints[1].retries], [5, 0]);
    assert_eq!((url.prefetch(), url.confirms_each()), (Some(2000), true));
    assert_eq!(url.ignored_options().count(), 0);
    assert_eq!(self::url("amqp://client/?brokerlist=a").endpoints[0].vhost, "/");
}

#[test]
fn qpid_values_may_be_bare_quoted_or_nested() {
    for options in [
        "brokerlist=tcp://a:1?retries=5",
        "brokerlist='a:1?retries=5'",
        "brokerlist='tcp://a:1?retries='5''",
        "brokerlist='tcp://a:1?retries='5';'&other=''",
        "brokerlist='tcp://a:1?other=''&retries='5''",
        "brokerlist='tcp://a:1?retries='5',other='''",
        "brokerlist='tcp://a:1?retries='5'&other='cGFzcw==''",
        "other='x&y',brokerlist='tcp://a:1?retries='5''",
    ] {
        let url = qpid(options);
        assert_eq!(addresses(&url), ["a:1"], "{options}");
        assert_eq!(url.endpoints[0].retries, 5, "{options}");
    }
}

#[test]
fn qpid_options_are_honoured_or_named() {
    let url = qpid(
        "brokerlist='tcp://a?heartbeat='5'&connectdelay='20'&connecttimeout='300'&ssl='true'\
        &tcp_nodelay='true';tcp://b'&failover='roundrobin?cyclecount='2''&sync_publish='all'\
        &rejectbehaviour='server'",
    );
    let first = &url.endpoints[0];

    assert_eq!(addresses(&url), ["a:5671", "b:5672"]);
    assert_eq!((first.heartbeat, first.retry_delay.as_millis()), (Some(5), 20));
    assert_eq!(first.connect_timeout, Some(Duration::from_millis(300)));
    assert!(url.confirms_each() && !url.forbids_recovery);
    assert!(url.ignored_options().eq(["cyclecount", "rejectbehaviour", "tcp_nodelay"]));
}

#[test]
fn qpid_failover_can_keep_to_the_first_broker() {
    for (method, forbids_recovery) in [("singlebroker", false), ("nofailover", true)] {
        let url = qpid(&format!("brokerlist='a;b'&failover='{method}'"));
        assert_eq!(addresses(&url), ["a:5672"]);
        assert_eq!(url.forbids_recovery, forbids_recovery);
    }
}

#[test]
fn the_connections_ssl_overrides_a_brokers_but_not_the_scheme() {
    assert!(qpid("brokerlist='a?ssl='false''&ssl='true'").endpoints[0].secure);
    assert!(!qpid("brokerlist='a?ssl='true''&ssl='false'").endpoints[0].secure);
    assert!(url("amqps://?brokerlist='a?ssl='false''&ssl='false'").endpoints[0].secure);
}

#[test]
fn the_name_of_an_ignored_option_cannot_drive_a_terminal() {
    let escaped = ["\\u{1b}c"];
    assert!(url("amqp://?\x1bc=1").ignored_options().eq(escaped));
    assert!(qpid("brokerlist='a?\x1bc=1'").ignored_options().eq(escaped));
    assert!("direct:///q?\x1bc=1".parse::<BindingUrl>().unwrap().ignored_options().eq(escaped));
}

/// The queue's name, and each binding as `exchange key`.
fn binds(text: &str) -> (String, Vec<String>) {
    assert!(BindingUrl::is_one(text));
    let url: BindingUrl = text.parse().unwrap();
    let name = url.queue().name().unwrap_or(b"amq.gen");
    let bindings = url.bindings(name).map(|binding| match binding.to_bind().unwrap() {
        Method::QueueBind(bind) => format!("{} {}", bind.exchange, bind.routing_key),
        other => panic!("{other:?}"),
    });
    (Escaped::new(name).to_string(), bindings.collect())
}

#[test]
fn a_binding_url_names_a_queue_and_its_keys() {
    let weather = "topic://amq.topic/WeatherQueue?bindingkey='us.*'&bindingkey='ca.#'";
    for (text, queue, bindings) in [
        (weather, "WeatherQueue", &["amq.topic us.*", "amq.topic ca.#"][..]),
        ("fanout://amq.fanout/WeatherQueue", "WeatherQueue", &["amq.fanout "]),
        (
            "direct://amq.direct/to/q?routingkey='orders'&durable='true'",
            "q",
            &["amq.direct orders"],
        ),
        ("direct://amq.direct/to/q", "q", &["amq.direct q"]),
        ("direct://amq.direct//", "amq.gen", &["amq.direct amq.gen"]),
        ("topic://news/uk.*/", "amq.gen", &["news uk.*"]),
        ("direct:///q", "q", &[]),
        ("direct:///q/q?routingkey='q'", "q", &[]),
    ] {
        let (name, bound) = binds(text);
        assert_eq!(name, queue, "{text}");
        assert_eq!(bound, bindings, "{text}");
    }
    assert!(!BindingUrl::is_one("orders") && !BindingUrl::is_one("amqp://mq"));
}

#[test]
fn a_binding_url_says_what_to_declare() {
    let parsed = |text: &str| text.parse::<BindingUrl>().unwrap();
    let flags = |text| {
        let queue::Declare { durable, exclusive, auto_delete, .. } =
            parsed(text).queue().to_declare().unwrap();
        [durable, exclusive, auto_delete]
    };
    assert_eq!(flags("fanout://x/q"), [true, false, false]);
    assert_eq!(flags("fanout://x"), [false, true, false]);
    assert_eq!(
        flags("fanout://x/q?durable=false&exclusive='TRUE'&autodelete='true'"),
        [false, true, true]
    );

    let own = parsed("topic://news/q").exchange().unwrap().to_declare().unwrap();
    assert!(own.exchange == "news" && own.kind == "topic");
    assert!(parsed("topic://amq.topic/q").exchange().is_none());
    assert!(parsed("direct:///q").exchange().is_none());
}

#[test]
fn a_binding_url_that_cannot_be_honoured_is_refused() {
    for (text, fault) in [
        ("queue://x/q", "no class"),
        ("direct://x/a/b/c", "too many segments"),
        ("topic://x/q?routingkey='a'&bindingkey='b'", "both"),
        ("topic:///q?bindingkey='a.*'", "default exchange"),
        ("direct:///q?routingkey='other'", "default exchange"),
        ("direct://x/q?durable='maybe'", "durable"),
        ("direct://x/q?routingkey='a", "quote"),
    ] {
        let error = text.parse::<BindingUrl>().expect_err(text).to_string();
        assert!(error.contains(fault), "{text}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(91),
        failure_persistence: None,
        ..Default::default()
    })]

    /// The password is not escaped, so it may cut the URL anywhere.
    #[test]
    fn no_part_of_a_password_is_shown(
        password in "(4711|zq|[/?#@:%,&=';\\[\\] ]|brokerlist=){1,6}",
        after in prop::sample::select(vec![
            "mq", "mq:x", "a,b/v?heartbeat=1", "mq?verify=no", "id/v?brokerlist='tcp://a'",
            "id?brokerlist='a", "mq?password=zq4711",
        ]),
    ) {
        let shown = match format!("amqp://ann:{password}@{after}").parse::<Url>() {
            Ok(url) => format!("{url} {url:?}"),
            Err(error) => format!("{error} {error:?}"),
        };
        prop_assert!(!shown.contains("zq") && !shown.contains("4711"), "{shown}");
    }

    #[test]
    fn any_escaped_bytes_come_back(user: Vec<u8>, password: Vec<u8>, vhost: Vec<u8>) {
        let [a, b, c] = [&user, &password, &vhost].map(|part| percent_encode(part, RESERVED));
        let url = url(&format!("amqp://{a}:{b}@mq/{c}"));
        prop_assert_eq!(&url.endpoints[0].credentials, &Credentials::new(user, password));
        prop_assert_eq!(url.endpoints[0].vhost.as_bytes(), vhost);
    }
}
