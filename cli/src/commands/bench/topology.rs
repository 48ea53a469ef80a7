//! The queues, exchange and bindings of one run. What it makes, it lists, to remove it again.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use leveret_conn::{Binding, Connection, Exchange, Queue, Reason, Route};

use super::args::{Args, ExchangeType, Side};
use super::plan::Plan;
use crate::args::QueueTypeArg;
use crate::presence::Presence;
use crate::stderr;

/// A temporary queue removes itself this long after a run that was killed.
const QUEUE_EXPIRY: Duration = Duration::from_secs(10 * 60);

pub(super) struct Topology {
    /// It never publishes, so a broker that blocks publishers still lets it remove things.
    admin: Connection,
    pub(super) queues: Vec<String>,
    pub(super) routes: Vec<Route>,
    made: Vec<Made>,
}

enum Made {
    Queue(String),
    Exchange(String),
    Binding(Binding),
}

impl Topology {
    pub(super) fn new(admin: Connection) -> Self {
        Self { admin, queues: Vec::new(), routes: Vec::new(), made: Vec::new() }
    }

    /// If this fails or is dropped, [`remove`](Self::remove) still knows what it made.
    pub(super) async fn build(&mut self, args: &Args, plan: &Plan) -> Result<()> {
        let exchange = args.exchange.as_deref().unwrap_or_default();
        if let Some(key) = &args.routing_key {
            if !exchange.is_empty() {
                let inspected = self.admin.inspect_exchange(exchange).await;
                if let Presence::Missing(refusal) = Presence::of(inspected)? {
                    return Err(refusal.into());
                }
                self.check_type(exchange, args.exchange_type).await?;
            }
            self.routes.push(Route::new(exchange, key)?);
        } else if !exchange.is_empty() {
            self.ensure_exchange(exchange, args.exchange_type).await?;
        }
        for index in 0..plan.queues {
            let unique = format!("leveret.bench.{:016x}", fastrand::u64(..));
            let queue = args.queue.get(index).unwrap_or(&unique);
            match args.queue.is_empty() {
                true => self.make_temporary(queue, args, plan).await?,
                false => self.ensure_named(queue, args, plan).await?,
            }
            if exchange.is_empty() {
                self.routes.push(Route::queue(queue)?);
            } else {
                // With a key of its own, the binding cannot be one that was there before.
                let binding = Binding::new(exchange, queue).routing_key(&unique);
                self.routes.push(Route::new(exchange, &unique)?);
                self.made.push(Made::Binding(binding.clone()));
                self.admin.bind(binding).await?;
            }
            self.queues.push(queue.clone());
        }
        Ok(())
    }

    /// Spares a queue that it would have removed, and says so.
    pub(super) fn keep(&mut self, queue: &str) {
        let is_it = |thing: &Made| matches!(thing, Made::Queue(name) if name == queue);
        if let Some(index) = self.made.iter().position(is_it) {
            self.made.remove(index);
            stderr::print(format_args!(
                "note: kept queue {queue:?}, which may hold somebody else's messages"
            ));
        }
    }

    /// Removes what it made, latest first, and warns of whatever is left.
    pub(super) async fn remove(self) {
        let mut made = self.made.into_iter().rev();
        for thing in made.by_ref() {
            let removed = match &thing {
                Made::Queue(name) => self.admin.delete_queue(name).await.map(drop),
                Made::Exchange(name) => self.admin.delete_exchange(name).await,
                Made::Binding(binding) => self.admin.unbind(binding.clone()).await,
            };
            let Err(error) = removed else { continue };
            thing.warn_left(&error);
            if error.code().is_none() {
                // The broker is out of reach, and each attempt would take as long.
                return made.for_each(|thing| thing.warn_left(&error));
            }
        }
        _ = self.admin.close().await;
    }

    async fn ensure_exchange(&mut self, name: &str, kind: Option<ExchangeType>) -> Result<()> {
        if !matches!(Presence::of(self.admin.inspect_exchange(name).await)?, Presence::Missing(_)) {
            return self.check_type(name, kind).await;
        }
        let exchange = exchange(name, kind.unwrap_or(ExchangeType::Direct));
        self.made.push(Made::Exchange(name.to_owned()));
        let declared = self.admin.declare_exchange(exchange).await;
        self.unlist_if_refused(declared)
    }

    /// Only declaring an existing exchange again shows its type.
    async fn check_type(&self, name: &str, kind: Option<ExchangeType>) -> Result<()> {
        let Some(kind) = kind else { return Ok(()) };
        match self.admin.declare_exchange(exchange(name, kind)).await {
            Err(refusal) if refusal.reason() == Some(Reason::SettingDiffers) => Ok(()),
            declared => declared
                .context(format!("cannot confirm that exchange {name:?} has this --exchange-type")),
        }
    }

    async fn make_temporary(&mut self, name: &str, args: &Args, plan: &Plan) -> Result<()> {
        // Publishing does not keep a queue from expiring, and a stream cannot expire.
        let expires = plan.consuming.is_some() && !plan.uses_streams();
        let queue = QueueTypeArg::queue(plan.queue_type, name);
        self.make(name, if expires { queue.expires(QUEUE_EXPIRY) } else { queue }, args).await
    }

    async fn ensure_named(&mut self, name: &str, args: &Args, plan: &Plan) -> Result<()> {
        let queue = QueueTypeArg::queue(plan.queue_type, name);
        match Presence::of(self.admin.inspect_queue(name).await)? {
            Presence::Found(queue) => ensure!(
                !plan.is_audited() || plan.uses_streams() || queue.ready() + queue.consumers() == 0,
                "queue {name:?} has {} and {} consumers, and the audit needs a queue to itself; \
                 leave --queue out for a temporary one",
                stderr::messages(queue.ready().into()),
                queue.consumers(),
            ),
            // It may be somebody else's, so it is used as it is, and not removed.
            Presence::Unknown => {}
            Presence::Missing(refusal) if args.side == Some(Side::Consume) => {
                return Err(refusal.into());
            }
            Presence::Missing(_) if args.side == Some(Side::Publish) => {
                self.admin.declare_queue(with_arguments(queue, args)).await?;
                stderr::print(format_args!("note: made queue {name:?}, which will be left filled"));
            }
            Presence::Missing(_) => self.make(name, queue, args).await?,
        }
        Ok(())
    }

    async fn make(&mut self, name: &str, queue: Queue, args: &Args) -> Result<()> {
        self.made.push(Made::Queue(name.to_owned()));
        let declared = self.admin.declare_queue(with_arguments(queue, args)).await;
        self.unlist_if_refused(declared.map(drop))
    }

    /// What the broker refused to make may be somebody else's.
    fn unlist_if_refused(&mut self, declared: leveret_conn::Result<()>) -> Result<()> {
        if declared.as_ref().is_err_and(|error| error.code().is_some()) {
            self.made.pop();
        }
        Ok(declared?)
    }
}

impl Made {
    fn warn_left(&self, cause: &leveret_conn::Error) {
        let thing = match self {
            Self::Queue(name) => format!("queue {name:?}"),
            Self::Exchange(name) => format!("exchange {name:?}"),
            Self::Binding(_) => "a binding".to_owned(),
        };
        stderr::print(format_args!("warning: cannot remove {thing}: {cause}"));
    }
}

fn exchange(name: &str, kind: ExchangeType) -> Exchange {
    match kind {
        ExchangeType::Direct => Exchange::direct(name),
        ExchangeType::Topic => Exchange::topic(name),
        ExchangeType::Fanout => Exchange::fanout(name),
    }
}

fn with_arguments(queue: Queue, args: &Args) -> Queue {
    args.queue_arg.iter().fold(queue, |queue, it| queue.argument(&it.key, it.value.clone()))
}
