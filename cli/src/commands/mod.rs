//! The commands. Each is a module with its `Args` and its `run`.

mod broker;
mod conformance;
mod decode;

use anyhow::Result;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    Conformance(conformance::Args),
    Decode(decode::Args),
    Broker(broker::Args),
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Conformance(args) => conformance::run(args).await,
            Self::Decode(args) => decode::run(args),
            Self::Broker(args) => broker::run(args).await,
        }
    }
}
