use crate::Target;

#[test]
fn a_url_gives_each_part_decoded_once() {
    for (url, expected) in [
        ("amqp://", Target::new("localhost", 5672)),
        ("AMQP://mq:5000/", Target::new("mq", 5000).vhost("")),
        ("amqp://[::1]", Target::new("::1", 5672)),
        ("amqp://ann@[::1]:1/%2F", Target::new("::1", 1).login("ann", "guest")),
        ("amqp://%61:p%2540:@mq/a%2fb", Target::new("mq", 5672).login("a", "p%40:").vhost("a/b")),
    ] {
        assert_eq!(url.parse::<Target>().unwrap(), expected, "{url}");
    }
}

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    for (url, cause) in [
        ("amqps://a:hunter2@mq", "plain TCP"),
        ("a:hunter2@mq", "amqp://"),
        ("amqp://a:hunter2@mq?heartbeat=1", "no ?"),
        ("amqp://hunter2:1/x@mq", "%2F"),
        ("amqp://a:hunter2%@mq", "escape"),
        ("amqp://a:hunter2%ff@mq", "UTF-8"),
        ("amqp://a:hunter2", "port"),
        ("amqp://a:hunter2@[mq]", "host"),
        (&format!("amqp://mq/{}", "v".repeat(256)), "255 bytes"),
    ] {
        let error = url.parse::<Target>().unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
    }
}
