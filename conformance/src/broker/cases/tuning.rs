use leveret_codec::connection::{Tune, TuneOk};
use leveret_codec::limits::MIN_FRAME_BYTES;

use super::prelude::*;
use crate::broker::tester::accept;
use crate::wire::{Event, Received};

/// Small, and accepted by every broker in use.
const SMALL_FRAME: u32 = 8192;

pub(super) const CASES: Cases =
    &[
        must("offer", &["connection.tune.frame-max/minimum"])
            .says("The frame size offered is unlimited, or at least 4096")
            .check(|t| {
                let size = t.logged_in()?.1.frame_max;
                satisfies(
                    "frame-max",
                    size,
                    size == 0 || size >= MIN_FRAME_BYTES,
                    "0, or 4096 and up",
                )
            }),
        must("large-frame-before-tuning", &["connection.tune.frame-max/minimum"])
            .says("A frame of 4096 bytes is accepted before tuning")
            .check(|t| {
                let login = |padding| connection::StartOk {
                    client_properties: entry("information", " ".repeat(padding)),
                    ..t.start_ok()
                };
                let used = raw::payload(login(0)).len() + raw::OVERHEAD;
                let login = login((MIN_FRAME_BYTES as usize).saturating_sub(used));
                t.open(&t.greeted()?.0, login, |tuning| tuning)
            }),
        must("smallest-frame", &["connection.tune-ok.frame-max/minimum"])
            .says("A client may choose frames of 4096 bytes")
            .check(|t| {
                let tuned = tune(t, |offer| Some(TuneOk { frame_max: 4096, ..accept(offer) }))?;
                tuned.reacts(Accepted).or_known(Disconnect, "RabbitMQ 4.1 and later need 8192")
            }),
        must("frame-too-small", &["connection.tune-ok.frame-max/minimum"])
            .says("Choosing frames of under 4096 bytes ends the connection")
            .check(|t| {
                tune(t, |offer| Some(TuneOk { frame_max: 4095, ..accept(offer) }))?
                    .reacts_with_any(&[Disconnect, ConnectionError(502), ConnectionError(530)])
            }),
        must("frame-above-offer", &["connection.tune-ok.frame-max/upper-limit"])
            .says("Choosing larger frames than offered gets a disconnect, with no close before it")
            .check(|t| {
                tune(t, |offer| {
                    let frame_max = offer.frame_max.checked_add(1).filter(|&size| size > 1)?;
                    Some(TuneOk { frame_max, ..accept(offer) })
                })?
                .reacts(Disconnect)
            }),
        must("channels-above-offer", &["connection.tune-ok.channel-max/upper-limit"])
            .says("Choosing more channels than offered gets a disconnect, with no close before it")
            .check(|t| {
                tune(t, |offer| {
                    let channel_max =
                        offer.channel_max.checked_add(1).filter(|&count| count > 1)?;
                    Some(TuneOk { channel_max, ..accept(offer) })
                })?
                .reacts(Disconnect)
            }),
        must("channel-limit", &["connection.tune-ok"])
            .says("Opening more channels than agreed is a connection error")
            .check(|t| {
                let conn = t.connect_tuned(|tuning| TuneOk { channel_max: 2, ..tuning })?;
                conn.open()?;
                conn.open()?;
                let third = conn.unopened();
                third.send(channel::Open::default());
                third.reacts_with_any(&[504, 506, 530].map(ConnectionError))
            }),
        must("highest-channel", &["connection.tune"])
            .says("The highest channel number agreed can be used")
            .check(|t| {
                let conn = t.connect()?;
                let ch = conn.channel(if conn.channel_max() == 0 {
                    u16::MAX
                } else {
                    conn.channel_max()
                });
                ch.call(channel::Open::default())?;
                ch.is_usable()
            }),
        must("body-resplit", &["connection.tune-ok"])
            .says("A body sent in large frames reaches a client in the small frames that it chose")
            .check(|t| {
                let (publisher, q) = t.queue(&[])?;
                let body = pattern(0, 50_000);
                publisher.send_message(to("", &q), &Message::new(body.clone()));
                same_bytes(small_frames(t)?.take(&q)?.1.body(), &body)
            }),
        must("header-too-large", &["connection.tune-ok"])
            .says("A client is sent no header frame larger than the size that it chose")
            .check(|t| {
                let (publisher, q) = t.queue(&[])?;
                if publisher.conn.payload_max() < 20_000 {
                    return Err(Finding::Skipped("the broker's own frames are too small".into()));
                }
                let headers = entry("padding", " ".repeat(10_000));
                publisher.send_message(to("", &q), &with_headers("a", headers));
                publisher.has_ready(&q, 1)?;
                let ch = small_frames(t)?;
                ch.send(get(&q));
                let is_sent = match ch.reply()? {
                    Event::Received(Received { method: Method::BasicGetOk(_), .. }) => true,
                    Event::Received(Received {
                        method:
                            Method::BasicGetEmpty(_)
                            | Method::ChannelClose(_)
                            | Method::ConnectionClose(_),
                        ..
                    }) => false,
                    other => {
                        return Err(other.instead_of("basic.get-empty, or an error with a code"));
                    }
                };
                same("an oversized header was sent", is_sent, false)
                    .or_known(true, "RabbitMQ sends headers whole, because they cannot be split")
            }),
        must("frame-over-limit", &["frame-error"])
            .says("A frame larger than agreed is connection error 501")
            .check(|t| {
                let ch = small_frames(t)?;
                let message = Message::new(pattern(0, 2 * SMALL_FRAME as usize));
                ch.conn.send(&raw::content(ch.id, to("", &t.name()), &message, usize::MAX));
                ch.reacts(ConnectionError(501))
            }),
    ];

/// Tunes as `choose` says, and sends `connection.open`. Returns channel 0.
fn tune(t: &BrokerTester, choose: impl FnOnce(&Tune) -> Option<TuneOk>) -> Check<Channel> {
    let (conn, offer) = t.logged_in()?;
    conn.tune(choose(&offer).ok_or_else(|| Finding::Skipped("the broker sets no limit".into()))?);
    conn.channel(0).send(t.open_request());
    Ok(conn.channel(0))
}

fn small_frames(t: &BrokerTester) -> Check<Channel> {
    t.connect_tuned(|tuning| TuneOk { frame_max: tuning.frame_max.min(SMALL_FRAME), ..tuning })?
        .open()
}
