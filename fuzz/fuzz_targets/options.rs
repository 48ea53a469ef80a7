//! Any text, as `name=value|name=value` for the registry's factories. No end is opened.
#![no_main]

use leveret_connector::registry::{self, AnySource};
use leveret_connector::{Enumerator, Error, Result};
use leveret_fuzz::assert_printable;

type Pairs<'a> = [(&'a str, &'a str)];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let pairs: Vec<_> = text.split('|').filter_map(|pair| pair.split_once('=')).collect();
    check(&pairs, |pairs| source(pairs).map(|source| format!("{source:?}")));
    check(&pairs, |pairs| {
        registry::sink("rabbitmq_sink", pairs.iter().copied()).map(|sink| format!("{sink:?}"))
    });
    if let Ok(AnySource::Bytes { source, .. }) = source(&pairs) {
        let splits = Enumerator::restore(&source.enumerator().state()).unwrap().assign();
        let queue = pairs.iter().find(|(name, _)| *name == "queue");
        assert!(queue.is_none_or(|(_, queue)| splits[0].queue() == *queue));
    }
});

fn source(pairs: &Pairs) -> Result<AnySource> {
    registry::source("rabbitmq_source", pairs.iter().copied())
}

/// `build` gives all the settings of the end that it has built.
fn check(pairs: &Pairs, build: impl Fn(&Pairs) -> Result<String>) {
    let with = |more: &Pairs| build(&[pairs, more].concat());
    let with_secret =
        |secret| format!("{:?}", with(&[("password", secret), ("tls_key_password", secret)]));
    assert_eq!(with_secret("1234"), with_secret("5678"));

    let reversed = build(&pairs.iter().copied().rev().collect::<Vec<_>>());
    match build(pairs) {
        Ok(settings) => {
            assert_eq!(reversed.unwrap(), settings);
            assert!(with(&[("unknown", "")]).is_err());
            assert!(pairs.last().is_none_or(|&repeat| with(&[repeat]).is_err()));
        }
        Err(error) => {
            assert!(reversed.is_err());
            assert!(matches!(error, Error::Option { .. }), "no option is named in: {error}");
            assert_printable(&error.to_string());
        }
    }
}
