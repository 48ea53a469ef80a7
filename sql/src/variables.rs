//! `${NAME}` in the value of an option.

use std::cmp::Reverse;

use leveret_codec::Escaped;

use crate::error::{Result, refuse};

/// A shorter value is likely to be part of some innocent word or number.
const DISTINCTIVE_BYTES: usize = 4;

pub(crate) type Lookup<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

/// Puts variables into values, and remembers what it has put there.
pub(crate) struct Variables<'a> {
    lookup: Lookup<'a>,
    pub(crate) secrets: Secrets,
}

impl<'a> Variables<'a> {
    pub(crate) fn new(lookup: Lookup<'a>) -> Self {
        Self { lookup, secrets: Secrets::default() }
    }

    pub(crate) fn get(&mut self, name: &str) -> Option<String> {
        (self.lookup)(name).inspect(|value| self.secrets.add(name, value))
    }

    /// Replaces `${NAME}` and `${NAME:-default}`, and turns `$${` into `${`.
    pub(crate) fn expand(&mut self, mut text: &str) -> Result<String> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            expanded += before;
            if before.ends_with('$') {
                expanded.push('{');
                text = after;
                continue;
            }
            // It may be a password that only looks like a variable, so it is not quoted.
            let Some((name, default, rest)) = split_reference(after) else {
                refuse!("a variable is written ${{NAME}}, and a plain ${{ is written $${{");
            };
            match (self.get(name), default) {
                (Some(value), None) => expanded += &value,
                (Some(value), Some(_)) if !value.is_empty() => expanded += &value,
                (_, Some(default)) => expanded += default,
                (None, None) => refuse!("the variable {name} is not set"),
            }
            text = rest;
        }
        Ok(expanded + text)
    }
}

/// The name, the default, and what follows the closing brace.
fn split_reference(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (inside, rest) = text.split_once('}')?;
    let (name, default) =
        inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some((name, default, rest))
}

/// The values of variables with their names, longest first.
#[derive(Default)]
pub(crate) struct Secrets(Vec<(String, String)>);

impl Secrets {
    fn add(&mut self, name: &str, value: &str) {
        for spelling in [value.to_owned(), Escaped::new(value).to_string()] {
            if !spelling.is_empty() && self.0.iter().all(|(known, _)| *known != spelling) {
                self.0.push((spelling, name.to_owned()));
            }
        }
        self.0.sort_by_key(|(value, _)| Reverse(value.len()));
    }

    /// Puts `${NAME}` back wherever `text` has a variable's value.
    pub(crate) fn hide(&self, text: &str) -> String {
        let (mut hidden, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let in_word = hidden.ends_with(char::is_alphanumeric);
            let found = self.0.iter().find_map(|(value, name)| {
                let after = rest.strip_prefix(value.as_str())?;
                let stands_alone = !in_word && !after.starts_with(char::is_alphanumeric);
                (value.len() >= DISTINCTIVE_BYTES || stands_alone).then_some((name, after))
            });
            match found {
                Some((name, after)) => {
                    hidden.extend(["${", name, "}"]);
                    rest = after;
                }
                None => {
                    hidden.push(next);
                    rest = &rest[next.len_utf8()..];
                }
            }
        }
        hidden
    }
}
