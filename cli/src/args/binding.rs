use std::fmt;

use leveret_conn::{Binding, HeaderMatch};

use super::Field;
use crate::stderr;

/// Which of an exchange's messages a binding takes.
#[derive(Debug, clap::Args)]
pub(crate) struct BindingArgs {
    /// The exchange that the messages come from
    #[arg(short, long)]
    pub(crate) exchange: String,

    /// The key, or on a topic exchange the pattern, that a message's routing key must match
    #[arg(short, long, value_name = "KEY", default_value = "")]
    routing_key: String,

    /// On a headers exchange, a header that a message must have; may be repeated. It is text, unless it has a type, as in KEY::int=2
    #[arg(short = 'H', long, value_name = "KEY=VALUE", value_parser = super::header)]
    header: Vec<Field>,

    /// Take a message that has any one of the headers, and not only one that has all
    #[arg(long)]
    match_any: bool,

    /// Any other argument; may be repeated. A whole number, true or false is sent as such, unless the key is known or has a type, as in KEY::string=2
    #[arg(long, value_name = "KEY=VALUE", value_parser = super::argument)]
    arg: Vec<Field>,
}

impl BindingArgs {
    pub(crate) fn complete(&self, binding: Binding) -> Binding {
        let fields = self.header.iter().chain(&self.arg);
        let binding =
            fields.fold(binding, |binding, it| binding.argument(&it.key, it.value.clone()));
        let binding = binding.routing_key(&self.routing_key);
        if self.match_any { binding.header_match(HeaderMatch::Any) } else { binding }
    }

    /// A headers exchange never matches the number 2 with the text "2".
    pub(crate) fn hint_at_types(&self) {
        let is_matched = |field: &&Field| field.is_ambiguous && !field.key.starts_with("x-");
        for Field { key, value, .. } in self.arg.iter().filter(is_matched) {
            let kind = if value.as_bool().is_some() { "bool" } else { "int" };
            stderr::print(format_args!(
                "hint: --arg made {key} of type {kind}, which matches no text header; publish with \
                 -H {key}::{kind}=VALUE, or bind to text with -H {key}=VALUE"
            ));
        }
    }
}

impl fmt::Display for BindingArgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exchange {:?} with key {:?}", self.exchange, self.routing_key)
    }
}
