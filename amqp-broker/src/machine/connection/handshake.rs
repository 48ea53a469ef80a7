//! From the protocol header to `connection.open-ok`.

use std::mem;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{
    EncodeError, FieldTable, FieldValue, Method, PROTOCOL_HEADER, ShortStr, connection,
};

use super::{Connection, Phase, login};
use crate::machine::outbox::FRAMING_BYTES;
use crate::model::{Caller, Refusal};
use crate::store::Store;

/// What clients of AMQP 0-9 open with, Qpid's among them.
const OLDER_HEADER: [u8; 8] = *b"AMQP\x01\x01\x00\x09";
pub(super) const MIN_FRAME_BYTES: u32 = 8192;
const OFFER: connection::Tune =
    connection::Tune { channel_max: 2047, frame_max: DEFAULT_FRAME_BYTES, heartbeat: 60 };

/// What the broker expects next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Header,
    StartOk,
    TuneOk,
    Open { heartbeat: u16 },
}

/// The events that a client asked to be told of.
#[derive(Debug, Default)]
pub(super) struct Capabilities {
    pub(super) blocked: bool,
    pub(super) cancel: bool,
    pub(super) login_failure: bool,
}

impl Connection {
    pub(super) fn greet(&mut self, header: Option<[u8; 8]>, store: &Store) -> Result<(), Refusal> {
        if !matches!(header, Some(PROTOCOL_HEADER | OLDER_HEADER)) {
            self.outbox.protocol_header();
            return Err(Refusal::WrongProtocol);
        }
        let start = connection::Start {
            version_major: 0,
            version_minor: 9,
            server_properties: server_properties(store).expect("its keys are short"),
            mechanisms: Bytes::from_static(login::MECHANISMS),
            locales: Bytes::from_static(b"en_US"),
        };
        self.outbox.method(0, &start);
        self.phase = Phase::Opening(Step::StartOk);
        Ok(())
    }

    pub(super) fn shake_hands(
        &mut self,
        step: Step,
        method: Method,
        store: &Store,
        now: Instant,
    ) -> Result<(), Refusal> {
        self.phase = match (step, method) {
            (Step::StartOk, Method::ConnectionStartOk(start)) => {
                self.capabilities = Capabilities::new(&start.client_properties);
                self.introduction.note_start(&start);
                self.user = login::authenticate(start, &store.access)?;
                self.outbox.method(0, &OFFER);
                Phase::Opening(Step::TuneOk)
            }
            (Step::TuneOk, Method::ConnectionTuneOk(tuned)) => {
                self.tune(&tuned)?;
                self.introduction.note_tuning(&tuned);
                Phase::Opening(Step::Open { heartbeat: tuned.heartbeat })
            }
            (Step::Open { heartbeat }, Method::ConnectionOpen(open)) => {
                self.enter(open.virtual_host.detached(), store)?;
                self.outbox.method(0, &connection::OpenOk::default());
                self.timers.opened(heartbeat, now);
                Phase::Open
            }
            (_, method) => return Err(Refusal::UnexpectedOnZero(method.spec().name())),
        };
        Ok(())
    }

    fn enter(&mut self, vhost_name: ShortStr, store: &Store) -> Result<(), Refusal> {
        let user = mem::take(&mut self.user);
        let Some(vhost) = store.find_vhost(vhost_name.as_bytes()) else {
            return Err(Refusal::NoVhost(vhost_name));
        };
        if !store.access.may_enter(&user, vhost_name.as_bytes()) {
            return Err(Refusal::ForbiddenVhost { vhost: vhost_name, user });
        }
        let caller = Caller { connection: Some(self.id), ..store.caller(Some(user), vhost) };
        self.caller = Some(Arc::new(caller));
        Ok(())
    }

    fn tune(&mut self, tuned: &connection::TuneOk) -> Result<(), Refusal> {
        check_range("frame_max", tuned.frame_max, MIN_FRAME_BYTES..=OFFER.frame_max)?;
        check_range("channel_max", tuned.channel_max.into(), 1..=OFFER.channel_max.into())?;
        self.channel_max = tuned.channel_max;
        self.outbox.frame_max = tuned.frame_max;
        // As RabbitMQ does, it tolerates clients that leave the framing out of their sums.
        self.decoder.set_max_frame_bytes(tuned.frame_max + FRAMING_BYTES);
        Ok(())
    }
}

impl Capabilities {
    fn new(client_properties: &FieldTable) -> Self {
        let Some(FieldValue::Table(listed)) = client_properties.get("capabilities") else {
            return Self::default();
        };
        let has = |name| listed.get(name) == Some(FieldValue::Bool(true));
        Self {
            blocked: has("connection.blocked"),
            cancel: has("consumer_cancel_notify"),
            login_failure: has("authentication_failure_close"),
        }
    }
}

fn server_properties(store: &Store) -> Result<FieldTable, EncodeError> {
    let (product, version) = store.product();
    let capabilities = FieldTable::builder()
        .entry("publisher_confirms", true)
        .entry("exchange_exchange_bindings", true)
        .entry("basic.nack", true)
        .entry("consumer_cancel_notify", true)
        .entry("connection.blocked", true)
        .entry("authentication_failure_close", true)
        .entry("consumer_priorities", true)
        .entry("per_consumer_qos", true)
        .entry("direct_reply_to", true);
    FieldTable::builder()
        .entry("capabilities", capabilities.build()?)
        .entry("product", product)
        .entry("version", version)
        .entry("platform", "Rust")
        .entry("information", "Leveret's test broker. It keeps nothing on disk.")
        .build()
}

fn check_range(field: &'static str, value: u32, range: RangeInclusive<u32>) -> Result<(), Refusal> {
    range.contains(&value).then_some(()).ok_or(Refusal::Tuning { field, value })
}
