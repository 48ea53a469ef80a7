//! The broker's users and vhosts, and the URLs that log a command in.

use anyhow::Result;
use leveret_broker::{Broker, BrokerBuilder};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::failure::Usage;

const GUEST: (&str, &str) = ("guest", "guest");
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A login stays a string here, since clap would quote a bad one.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Access")]
pub(super) struct Logins {
    /// Add a user, in place of guest. It may be repeated; a COMMAND logs in as the first
    #[arg(long, value_name = "NAME:PASSWORD")]
    user: Vec<String>,

    /// Add a vhost beside /. It may be repeated; a COMMAND's URL names the first
    #[arg(long, value_name = "NAME", value_parser = vhost_name)]
    vhost: Vec<String>,
}

impl Logins {
    pub(super) fn add_to(&self, mut builder: BrokerBuilder) -> Result<BrokerBuilder> {
        for (name, password) in self.users()? {
            builder = builder.user(name, password);
        }
        Ok(self.vhost.iter().fold(builder, |builder, vhost| builder.vhost(vhost)))
    }

    /// The environment in which a command finds `broker`.
    pub(super) fn variables(&self, broker: &Broker) -> Result<Vec<(&'static str, String)>> {
        let encode = |text| utf8_percent_encode(text, RESERVED);
        let (name, password) = self.users()?.first().copied().unwrap_or(GUEST);
        let login = format!("://{}:{}@", encode(name), encode(password));
        let path = self.vhost.first().map(|vhost| format!("/{}", encode(vhost)));
        Ok(vec![("AMQP_URL", broker.url().replace("://", &login) + &path.unwrap_or_default())])
    }

    fn users(&self) -> Result<Vec<(&str, &str)>, Usage> {
        let users = self.user.iter().map(|user| user.split_once(':'));
        let users = users.map(|user| user.filter(|(name, _)| !name.is_empty()));
        users.collect::<Option<_>>().ok_or_else(|| Usage::new("--user takes NAME:PASSWORD"))
    }
}

fn vhost_name(name: &str) -> Result<String, &'static str> {
    let fits = (1..=255).contains(&name.len());
    fits.then(|| name.to_owned()).ok_or("a vhost's name has from 1 to 255 bytes")
}
