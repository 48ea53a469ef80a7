use anyhow::Result;
use leveret_conn::ConnectionBuilder;
use leveret_connector::{OnError, RabbitSink};

use crate::failure::Usage;

/// What becomes of messages that cannot be delivered.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Bad messages")]
pub(crate) struct PolicyArgs {
    /// What to do with a message that matches no queue
    #[arg(long, value_name = "ACTION", default_value = "fail")]
    on_unroutable: Action,

    #[command(flatten)]
    bad: OnErrorArgs,
}

/// The same, for a command that has no choice about unroutable messages.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Bad messages")]
pub(crate) struct OnErrorArgs {
    /// What to do with a message that cannot be read, or that the broker refuses for what it is
    #[arg(long, value_name = "ACTION", default_value = "fail")]
    on_error: Action,

    /// Send dead letters to this queue, which must exist
    #[arg(long, value_name = "QUEUE", conflicts_with = "dead_letter_exchange")]
    #[arg(value_parser = super::queue_name)]
    dead_letter_queue: Option<String>,

    /// Send dead letters to this exchange, with their own routing keys
    #[arg(long, value_name = "EXCHANGE")]
    dead_letter_exchange: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    /// Stop, and say which message and why
    Fail,
    /// Drop it, and count it
    Skip,
    /// Publish it elsewhere, with the reason in the header x-leveret-error
    #[value(alias = "dead_letter")]
    DeadLetter,
}

impl PolicyArgs {
    pub(crate) fn on_error(&self, broker: &ConnectionBuilder) -> Result<OnError> {
        self.bad.policy(self.bad.on_error, self.on_unroutable, broker)
    }

    pub(crate) fn on_unroutable(&self, broker: &ConnectionBuilder) -> Result<OnError> {
        self.bad.policy(self.on_unroutable, self.bad.on_error, broker)
    }
}

impl OnErrorArgs {
    pub(crate) fn on_error(&self, broker: &ConnectionBuilder) -> Result<OnError> {
        self.policy(self.on_error, Action::Fail, broker)
    }

    fn policy(&self, action: Action, other: Action, broker: &ConnectionBuilder) -> Result<OnError> {
        let sink = RabbitSink::new(broker.clone()).content_type("").must_exist(true);
        let destination = match (&self.dead_letter_queue, &self.dead_letter_exchange) {
            (Some(queue), _) => Some(sink.queue(queue)),
            (_, Some(exchange)) => Some(sink.exchange(exchange)),
            _ => None,
        };
        let is_used = [action, other].contains(&Action::DeadLetter);
        let problem = match (action, destination) {
            (_, Some(_)) if !is_used => {
                "a place for dead letters needs --on-error or --on-unroutable to be dead-letter"
            }
            (Action::Fail, _) => return Ok(OnError::Fail),
            (Action::Skip, _) => return Ok(OnError::Skip),
            (Action::DeadLetter, Some(sink)) => return Ok(OnError::dead_letter(sink)),
            (Action::DeadLetter, None) => {
                "dead-letter needs --dead-letter-queue or --dead-letter-exchange"
            }
        };
        Err(Usage::new(problem).into())
    }
}
