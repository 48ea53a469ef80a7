//! The broker's users and vhosts, and the URLs that log a command in.

use std::fmt::Display;

use anyhow::Result;
use leveret_broker::{Broker, BrokerBuilder, Permissions};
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

    /// Confine a user to the vhosts of their permits, and there to the names that match these patterns. It may be repeated
    #[arg(long, num_args = 5, value_names = ["USER", "VHOST", "CONFIGURE", "WRITE", "READ"])]
    permit: Vec<String>,
}

impl Logins {
    pub(super) fn add_to(&self, mut builder: BrokerBuilder) -> Result<BrokerBuilder> {
        for (name, password) in self.users()? {
            builder = builder.user(name, password);
        }
        for [user, vhost, configure, write, read] in self.permit.as_chunks().0 {
            let wrong = |problem: &dyn Display| Usage::new(format_args!("--permit: {problem}"));
            if !self.users()?.iter().any(|(name, _)| name == user) {
                return Err(wrong(&format_args!("no --user is called '{user}'")).into());
            }
            let permissions =
                Permissions::matching(configure, write, read).map_err(|it| wrong(&it))?;
            builder =
                builder.permit(user, &vhost_name(vhost).map_err(|it| wrong(&it))?, permissions);
        }
        Ok(self.vhost.iter().fold(builder, |builder, vhost| builder.vhost(vhost)))
    }

    /// The environment in which a command finds `broker`.
    pub(super) fn variables(&self, broker: &Broker) -> Result<Vec<(&'static str, String)>> {
        let encode = |text| utf8_percent_encode(text, RESERVED);
        let (name, password) = self.users()?[0];
        let login = format!("://{}:{}@", encode(name), encode(password));
        let path = self.vhost.first().map(|vhost| format!("/{}", encode(vhost)));
        let amqp = ("AMQP_URL", broker.url().replace("://", &login) + &path.unwrap_or_default());
        let http = broker.http_url().map(|url| ("AMQP_MANAGEMENT_URL", url.replace("://", &login)));
        Ok([amqp].into_iter().chain(http).collect())
    }

    /// There is at least one.
    fn users(&self) -> Result<Vec<(&str, &str)>, Usage> {
        if self.user.is_empty() {
            return Ok(vec![GUEST]);
        }
        let users = self.user.iter().map(|user| user.split_once(':'));
        let users = users.map(|user| user.filter(|(name, _)| !name.is_empty()));
        users.collect::<Option<_>>().ok_or_else(|| Usage::new("--user takes NAME:PASSWORD"))
    }
}

fn vhost_name(name: &str) -> Result<String, &'static str> {
    let fits = (1..=255).contains(&name.len());
    fits.then(|| name.to_owned()).ok_or("a vhost's name has from 1 to 255 bytes")
}
