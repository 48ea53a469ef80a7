use std::fmt;

use leveret_conn::{Binding, FieldValue, HeaderMatch};

/// Which of an exchange's messages a binding takes.
#[derive(Debug, clap::Args)]
pub(crate) struct BindingArgs {
    /// The exchange that the messages come from
    #[arg(short, long)]
    pub(crate) exchange: String,

    /// The key, or on a topic exchange the pattern, that a message's routing key must match
    #[arg(short, long, value_name = "KEY", default_value = "")]
    routing_key: String,

    /// On a headers exchange, a text header that a message must have; may be repeated
    #[arg(short = 'H', long, value_name = "KEY=VALUE", value_parser = super::pair)]
    header: Vec<(String, String)>,

    /// Take a message that has any one of the headers, and not only one that has all
    #[arg(long)]
    match_any: bool,

    /// Any other argument; a whole number, true or false is sent as such. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = super::pair)]
    arg: Vec<(String, String)>,
}

impl BindingArgs {
    pub(crate) fn complete(&self, binding: Binding) -> Binding {
        let headers = self.header.iter().map(|(key, value)| (key, value.as_str().into()));
        let arguments = self.arg.iter().map(|(key, value)| (key, FieldValue::infer(value)));
        let binding = headers
            .chain(arguments)
            .fold(binding, |binding, (key, value)| binding.argument(key, value));
        let binding = binding.routing_key(&self.routing_key);
        if self.match_any { binding.header_match(HeaderMatch::Any) } else { binding }
    }
}

impl fmt::Display for BindingArgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exchange {:?} with key {:?}", self.exchange, self.routing_key)
    }
}
