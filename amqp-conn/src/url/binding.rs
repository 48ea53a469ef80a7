use std::str::FromStr;

use super::{UrlError, boolean, printable, qpid, split_scheme};
use crate::{Binding, Exchange, Queue};

/// A Qpid binding URL: a queue, and how it is bound to an exchange.
///
/// The form is `class://exchange/[destination]/[queue]?options`, where a lone segment is the queue.
/// The options are `routingkey`, `bindingkey` (repeatable), `durable`, `exclusive` and `autodelete`.
///
/// ```
/// # use leveret_conn::BindingUrl;
/// let url: BindingUrl = "topic://amq.topic/weather?bindingkey='us.*'&bindingkey='ca.*'".parse()?;
/// assert_eq!(url.queue().name(), Some(&b"weather"[..]));
/// assert_eq!(url.bindings("weather").count(), 2);
/// # Ok::<(), leveret_conn::UrlError>(())
/// ```
#[derive(Clone, Debug)]
pub struct BindingUrl {
    class: String,
    exchange: String,
    queue: Queue,
    /// `None` stands for the queue's name, which the broker may be the one to choose.
    keys: Vec<Option<String>>,
    ignored: Vec<String>,
}

impl BindingUrl {
    /// Whether `text`, given where a queue is named, is meant as a binding URL.
    pub fn is_one(text: &str) -> bool {
        split_scheme(text).is_ok_and(|(class, _)| CLASSES.contains(&class))
    }

    /// The queue. A named one is durable unless the URL says otherwise. With no name it is
    /// [temporary](Queue::temporary).
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// The exchange, unless it is one that every broker has and that cannot be declared.
    pub fn exchange(&self) -> Option<Exchange> {
        let predeclared = self.exchange.is_empty() || self.exchange.starts_with("amq.");
        (!predeclared).then(|| Exchange::new(&self.exchange, &self.class))
    }

    /// The bindings, given the name that the queue has turned out to have.
    pub fn bindings(&self, queue: impl AsRef<[u8]>) -> impl Iterator<Item = Binding> {
        // The default exchange has every queue bound already, and refuses to bind.
        self.keys.iter().filter(|_| !self.exchange.is_empty()).map(move |key| {
            let key = key.as_ref().map_or(queue.as_ref(), String::as_bytes);
            Binding::new(&self.exchange, &queue).routing_key(key)
        })
    }

    /// The names of the options that mean nothing here.
    pub fn ignored_options(&self) -> impl Iterator<Item = &str> {
        self.ignored.iter().map(String::as_str)
    }
}

const CLASSES: [&str; 4] = ["direct", "fanout", "topic", "headers"];

impl FromStr for BindingUrl {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let known = split_scheme(text).ok().filter(|(class, _)| CLASSES.contains(class));
        let (class, rest) =
            known.ok_or(UrlError::Binding("has no class of direct, fanout, topic or headers"))?;
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (exchange, destination, name) = match path.split('/').collect::<Vec<_>>()[..] {
            [exchange] => (exchange, "", ""),
            [exchange, queue] => (exchange, "", queue),
            [exchange, destination, queue] => (exchange, destination, queue),
            _ => return Err(UrlError::Binding("has too many segments")),
        };

        let mut queue = if name.is_empty() { Queue::temporary() } else { Queue::new(name) };
        let (mut routing_key, mut keys, mut ignored) = (None, Vec::new(), Vec::new());
        for (option, value) in qpid::options(query)? {
            match option {
                "routingkey" => routing_key = Some(value),
                "bindingkey" => keys.push(Some(value.to_owned())),
                "durable" => queue = queue.durable(boolean("durable", value)?),
                "exclusive" => queue = queue.exclusive(boolean("exclusive", value)?),
                "autodelete" => queue = queue.auto_delete(boolean("autodelete", value)?),
                _ => ignored.push(printable(option)),
            }
        }
        if routing_key.is_some() && !keys.is_empty() {
            return Err(UrlError::Binding("has both routingkey and bindingkey"));
        }
        if keys.is_empty() {
            let default = (class != "direct").then_some(destination);
            keys.push(routing_key.or(default).map(str::to_owned));
        }
        let is_implied = |key: &Option<String>| key.as_ref().is_none_or(|key| key == name);
        if exchange.is_empty() && (class != "direct" || !keys.iter().all(is_implied)) {
            return Err(UrlError::Binding(
                "binds to the default exchange, which takes no bindings",
            ));
        }
        Ok(Self { class: class.to_owned(), exchange: exchange.to_owned(), queue, keys, ignored })
    }
}
