//! Any text, as an AMQP URI, a Qpid connection URL, a binding URL and a password.
#![no_main]

use leveret_conn::{BindingUrl, Url};
use leveret_fuzz::assert_printable;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = str::from_utf8(bytes) else { return };
    connection_url(text);
    binding_url(text);

    // Whatever else a password holds, nothing that is shown depends on it.
    let (inside, after) = text.rsplit_once('@').unwrap_or(("", text));
    let with = |secret| shown(&format!("amqp://ann:{secret}{inside}{secret}@{after}"));
    assert_eq!(with("1234"), with("5678"));
});

fn connection_url(text: &str) {
    assert_printable(&shown(text));
    let Ok(url) = text.parse::<Url>() else { return };
    url.ignored_options().for_each(assert_printable);

    let plain = url.to_string();
    assert_eq!(plain.parse::<Url>().map(|url| url.to_string()), Ok(plain));
}

fn binding_url(text: &str) {
    match text.parse::<BindingUrl>() {
        Ok(url) => {
            assert!(BindingUrl::is_one(text) && text.parse::<Url>().is_err());
            url.ignored_options().for_each(assert_printable);
            let name = str::from_utf8(url.queue().name().unwrap_or_default()).unwrap();
            assert!(text.contains(name) && !name.contains(['/', '?']));
            // An exchange that is declared and not bound would route nothing to the queue.
            assert!(url.exchange().is_none() || url.bindings("q").count() > 0);
        }
        Err(error) => assert_printable(&error.to_string()),
    }
}

fn shown(text: &str) -> String {
    match text.parse::<Url>() {
        Ok(url) => format!("{url} {url:?}"),
        Err(error) => format!("{error} {error:?}"),
    }
}
