use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::rc::Rc;
use std::time::{Duration, Instant};

use leveret_codec::connection::{Open, Start, StartOk, Tune, TuneOk};
use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{FieldTable, FieldValue, Frame, PROTOCOL_HEADER, Secret};

use super::channel::{Channel, Reaction};
use super::connection::Connection;
use super::requests::declare_typed;
use super::scope::{Resource, Scope};
use crate::Target;
use crate::case::DEADLINE;
use crate::report::peer_name;
use crate::verify::{Check, mismatch};
use crate::wire::{Transcript, Transport, own_properties, short, time_left};

/// How long a connection gets to close politely once its case is over.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// One run of one case: its connections, its names and its deadline.
pub(crate) struct BrokerTester {
    pub(crate) target: Target,
    deadline: Cell<Instant>,
    transcript: Transcript,
    scope: Rc<Scope>,
    /// What the broker last said of itself.
    server_properties: RefCell<FieldTable>,
    connections: RefCell<Vec<Connection>>,
}

impl BrokerTester {
    pub(crate) fn new(target: &Target, deadline: Instant, transcript: &Transcript) -> Self {
        Self {
            target: target.clone(),
            deadline: Cell::new(deadline),
            transcript: transcript.clone(),
            scope: Rc::new(Scope::new()),
            server_properties: RefCell::default(),
            connections: RefCell::default(),
        }
    }

    /// A name that nothing has yet.
    pub(crate) fn name(&self) -> String {
        self.scope.name()
    }

    /// An open channel on a new connection.
    pub(crate) fn channel(&self) -> Check<Channel> {
        self.connect()?.open()
    }

    /// An open channel on a new connection, and a new queue that holds `bodies`.
    pub(crate) fn queue(&self, bodies: &[&str]) -> Check<(Channel, String)> {
        let ch = self.channel()?;
        let queue = ch.queue()?;
        ch.fill(&queue, bodies)?;
        Ok((ch, queue))
    }

    /// An open channel on a new connection, and a new queue of this type.
    pub(crate) fn queue_of<const N: usize>(
        &self,
        kind: &str,
        arguments: [(&str, FieldValue); N],
    ) -> Check<(Channel, String)> {
        let (ch, name) = (self.channel()?, self.name());
        ch.call(declare_typed(&name, kind, arguments))?;
        Ok((ch, name))
    }

    /// Whether the broker has announced RabbitMQ 4.3 or later on one of the case's connections.
    pub(crate) fn is_rabbitmq_4_3(&self) -> bool {
        let name = peer_name(&self.server_properties.borrow());
        let version = name.strip_prefix("RabbitMQ ").unwrap_or_default();
        let mut numbers = version.split(['.', '-', '+']).map_while(|part| part.parse::<u32>().ok());
        (numbers.next(), numbers.next()) >= (Some(4), Some(3))
    }

    pub(crate) fn connect(&self) -> Check<Connection> {
        self.connect_tuned(|tuning| tuning)
    }

    pub(crate) fn connect_tuned(&self, adjust: impl FnOnce(TuneOk) -> TuneOk) -> Check<Connection> {
        let (conn, _) = self.greeted()?;
        self.open(&conn, self.start_ok(), adjust)?;
        Ok(conn)
    }

    /// A connection on which nothing has been sent.
    pub(crate) fn socket(&self) -> Check<Connection> {
        let socket = self.dial().map_err(|error| mismatch("the socket", "a connection", error))?;
        let mut connections = self.connections.borrow_mut();
        let label = ('a'..='z').nth(connections.len()).unwrap_or('?');
        let transport = Transport::new(socket, self.deadline.get(), &self.transcript, label);
        let conn = Connection::new(transport, Rc::clone(&self.scope));
        connections.push(conn.clone());
        Ok(conn)
    }

    /// A connection that has got as far as `connection.start`.
    pub(crate) fn greeted(&self) -> Check<(Connection, Start)> {
        let conn = self.socket()?;
        conn.send(&[Frame::ProtocolHeader(PROTOCOL_HEADER)]);
        let start: Start = conn.channel(0).expect()?;
        self.server_properties.replace(start.server_properties.clone());
        Ok((conn, start))
    }

    /// A connection that has got as far as `connection.tune`.
    pub(crate) fn logged_in(&self) -> Check<(Connection, Tune)> {
        let (conn, _) = self.greeted()?;
        conn.channel(0).send(self.start_ok());
        let offer = conn.channel(0).expect()?;
        Ok((conn, offer))
    }

    /// Takes a greeted connection through the rest of the handshake.
    pub(crate) fn open(
        &self,
        conn: &Connection,
        login: StartOk,
        adjust: impl FnOnce(TuneOk) -> TuneOk,
    ) -> Check {
        let control = conn.channel(0);
        control.send(login);
        conn.tune(adjust(accept(&control.expect()?)));
        control.call(self.open_request())?;
        conn.mark_open();
        Ok(())
    }

    pub(crate) fn start_ok(&self) -> StartOk {
        let (user, password) = (self.target.user.as_bytes(), self.target.password.expose());
        StartOk {
            client_properties: own_properties(),
            mechanism: short("PLAIN"),
            response: Secret::new([b"", user, password].join(&0)),
            locale: short("en_US"),
        }
    }

    pub(crate) fn open_request(&self) -> Open {
        Open { virtual_host: short(&self.target.vhost), ..Default::default() }
    }

    fn dial(&self) -> io::Result<TcpStream> {
        let mut result = Err(ErrorKind::NotFound.into());
        for address in (self.target.host.as_str(), self.target.port).to_socket_addrs()? {
            result = result.or_else(|_| match time_left(self.deadline.get()) {
                Some(left) => TcpStream::connect_timeout(&address, left),
                None => Err(ErrorKind::TimedOut.into()),
            });
        }
        result
    }

    /// Closes the connections and removes what was declared. Returns what may be left.
    pub(crate) fn finish(self) -> Vec<String> {
        let mut declared = self.scope.take_declared();
        self.transcript.unrecorded(|| {
            self.shut_down();
            self.deadline.set(Instant::now() + DEADLINE);
            let mut reusable = None;
            declared.retain(|resource| !self.remove(resource, &mut reusable).unwrap_or(false));
            self.shut_down();
        });
        declared.iter().map(Resource::to_string).collect()
    }

    /// Whether the resource is gone. `reusable` keeps a working channel for the next one.
    fn remove(&self, resource: &Resource, reusable: &mut Option<Channel>) -> Check<bool> {
        let ch = reusable.take().map_or_else(|| self.channel(), Ok)?;
        if ch.attempt(resource.deletion())? == Reaction::Accepted {
            *reusable = Some(ch);
            return Ok(true);
        }
        // A name that the broker refuses to delete is usually one that it refused to declare.
        Ok(self.channel()?.vanishes(resource.lookup()).is_ok())
    }

    fn shut_down(&self) {
        let until = Instant::now() + CLOSE_TIMEOUT;
        self.connections.take().iter().for_each(|conn| conn.shut_down(until));
    }
}

/// The broker's limits, and no heartbeats.
pub(crate) fn accept(offer: &Tune) -> TuneOk {
    let frame_max = match offer.frame_max {
        0 => DEFAULT_FRAME_BYTES,
        limit => limit.min(DEFAULT_FRAME_BYTES),
    };
    TuneOk { channel_max: offer.channel_max, frame_max, heartbeat: 0 }
}
