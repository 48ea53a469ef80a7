//! Any text, as `A's value|B's value|the value of an option` in a SQL script.
#![no_main]

// The crate that it belongs to would bring in DataFusion.
#[path = "../../sql/src/variables.rs"]
mod variables;

/// What `variables` takes from that crate.
mod error {
    pub(crate) type Result<T> = std::result::Result<T, String>;

    macro_rules! refuse {
        ($($format:tt)*) => { return Err(format!($($format)*)) };
    }
    pub(crate) use refuse;
}

use leveret_codec::Escaped;

use crate::variables::{Lookup, Variables};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(input) = str::from_utf8(bytes) else { return };
    let [a, b, text] = input.splitn(3, '|').collect::<Vec<_>>()[..] else { return };
    let lookup = |name: &str| match name {
        "A" => Some(a.to_owned()),
        "B" => Some(b.to_owned()),
        _ => None,
    };
    let mut variables = Variables::new(&lookup);
    assert_eq!(variables.expand(&text.replace("${", "$${")).as_deref(), Ok(text));
    assert_eq!(variables.secrets.hide(input), input, "no variable has been used yet");
    assert_eq!(variables.expand(text).ok(), model(text, &lookup));

    variables.expand("${A}${B}").unwrap();
    let escaped = |text| Escaped::new(text).to_string();
    let hidden = variables.secrets.hide(&format!("{input} {}", escaped(input)));
    for value in [a, b, &escaped(a), &escaped(b)].into_iter().filter(|value| value.len() >= 4) {
        let mut shown = hidden.split("${A}").flat_map(|part| part.split("${B}"));
        assert!(!shown.any(|part| part.contains(value)), "{value:?} shows in {hidden:?}");
    }
});

/// Expands a character at a time.
fn model(mut text: &str, lookup: Lookup) -> Option<String> {
    let mut expanded = String::new();
    while let Some(next) = text.chars().next() {
        if let Some(rest) = text.strip_prefix("$${") {
            expanded += "${";
            text = rest;
        } else if let Some(rest) = text.strip_prefix("${") {
            let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let (name, rest) = rest.split_at(end.filter(|&end| end > 0)?);
            let (suffix, rest) = rest.split_once('}')?;
            expanded += &match suffix.strip_prefix(":-") {
                Some(default) => {
                    lookup(name).filter(|set| !set.is_empty()).unwrap_or(default.into())
                }
                None => lookup(name).filter(|_| suffix.is_empty())?,
            };
            text = rest;
        } else {
            expanded.push(next);
            text = &text[next.len_utf8()..];
        }
    }
    Some(expanded)
}
