//! What is run.

use leveret_benches::driver::Scenario;

/// One command line of one driver, but for its count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Case {
    pub(crate) client: Client,
    pub(crate) scenario: Scenario,
    pub(crate) variant: Variant,
    pub(crate) venue: Venue,
    pub(crate) tasks: usize,
    pub(crate) window: u16,
    pub(crate) size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub(crate) enum Client {
    Leveret,
    Lapin,
    Amqprs,
    Librabbitmq,
    Bare,
}

/// A way to set a client up, which may suit it better than another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Variant {
    Plain,
    MultiThread,
    Nagle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Venue {
    Counting,
    /// The counting broker, with the driver that counts allocations.
    Allocations,
    /// The counting broker, over TLS.
    Tls,
    RabbitMq,
}

impl Case {
    pub(crate) fn program(self) -> &'static str {
        match self.client {
            Client::Leveret if self.venue == Venue::Allocations => "leveret-allocations",
            Client::Leveret => "leveret-driver",
            Client::Lapin => "lapin-driver",
            Client::Amqprs => "amqprs-driver",
            Client::Librabbitmq => "librabbitmq-driver",
            Client::Bare => "bare-driver",
        }
    }

    pub(crate) fn needs_rabbitmq(self) -> bool {
        self.venue == Venue::RabbitMq
    }

    pub(crate) fn publishes(self) -> bool {
        use Scenario::*;
        matches!(self.scenario, Publish | PublishLoop | PublishTasks | Latency | Pipeline)
            || self.scenario.awaits_confirms_in_tasks()
    }

    pub(crate) fn consumes(self) -> bool {
        use Scenario::*;
        matches!(
            self.scenario,
            Consume | ConsumeLoop | ConsumeTasks | DrainPlain | DrainFile | DrainNull | Pipeline
        )
    }
}

impl Variant {
    pub(crate) fn flag(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::MultiThread => Some("--multi-thread"),
            Self::Nagle => Some("--nagle"),
        }
    }

    pub(crate) fn note(self) -> &'static str {
        match self {
            Self::Plain => "",
            Self::MultiThread => " (multi-thread)",
            Self::Nagle => " (Nagle)",
        }
    }
}
