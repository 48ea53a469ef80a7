//! The steps of a run. Each takes three bytes, and those that end something are rare.

use arbitrary::{Arbitrary, Unstructured};
use leveret_codec::{Method, ShortStr, basic, channel, confirm, connection, tx};
use leveret_proto::machine::Disposition;

/// A `u8` picks among the channels, consumers or deliveries so far, ended ones included.
#[derive(Debug)]
pub enum Step {
    Open,
    Close(u8),
    CloseConnection {
        seconds: u8,
    },
    Call(u8, Method),
    Consume {
        channel: u8,
        no_ack: bool,
    },
    Cancel(u8),
    Publish {
        channel: u8,
        body: u8,
        mandatory: bool,
    },
    Settle {
        delivery: u8,
        how: Disposition,
    },
    AckThrough(u8),
    Wait {
        seconds: u8,
    },
    /// The machine's output reaches the broker.
    Write,
    /// Some of the broker's output reaches the machine.
    Read {
        bytes: u8,
    },
    /// The broker handles one command.
    Handle(Fate),
    /// All that is in transit arrives and is handled.
    Flush(Fate),
    Broker(u8, Move),
}

/// What becomes of a publish.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Enqueued,
    Refused,
    Unroutable,
}

/// What the broker does unasked.
#[derive(Debug)]
pub enum Move {
    Deliver {
        consumer: u8,
        too_large: bool,
    },
    Confirm {
        publish: u8,
        multiple: bool,
    },
    Cancel {
        consumer: u8,
        no_wait: bool,
    },
    Flow(bool),
    Block(bool),
    CloseChannel,
    CloseConnection,
    /// Sends a method whether or not it is due.
    Lie(Method),
}

impl Arbitrary<'_> for Step {
    fn arbitrary(input: &mut Unstructured) -> arbitrary::Result<Self> {
        use Disposition::{Ack, AckAlone, HandBack, Reject, Requeue};
        let [kind, which, detail]: [u8; 3] = input.arbitrary()?;
        let (flag, rare) = (detail & 0x80 != 0, detail >= 0xe0);
        let fate = [Fate::Enqueued, Fate::Refused, Fate::Unroutable][usize::from(detail % 3)];
        let how = [Ack, Ack, AckAlone, Reject, Requeue, HandBack][usize::from(detail % 6)];
        Ok(match kind {
            0..32 => Self::Flush(fate),
            32..44 => Self::Write,
            44..60 => Self::Handle(fate),
            60..72 => Self::Read { bytes: detail },
            72..108 => Self::Publish { channel: which, body: detail, mandatory: !rare },
            108..132 => Self::Settle { delivery: which, how },
            132..138 => Self::AckThrough(which),
            138..162 => Self::Call(which, request(detail)),
            162..168 => Self::Consume { channel: which, no_ack: rare },
            168..172 => Self::Cancel(which),
            172..182 => Self::Open,
            182..186 => Self::Close(which),
            186 => Self::CloseConnection { seconds: detail },
            187..190 => Self::Wait { seconds: detail },
            190..226 => Self::Broker(which, Move::Deliver { consumer: detail, too_large: rare }),
            226..246 => Self::Broker(which, Move::Confirm { publish: detail, multiple: flag }),
            246..248 => Self::Broker(which, Move::Cancel { consumer: detail, no_wait: flag }),
            248 => Self::Broker(which, Move::Flow(flag)),
            249 => Self::Broker(which, Move::Block(flag)),
            250..254 => Self::Broker(which, Move::CloseChannel),
            254 => Self::Broker(which, Move::CloseConnection),
            255 => Self::Broker(which, Move::Lie(lie(detail, (which / 2).into(), flag))),
        })
    }
}

fn request(choice: u8) -> Method {
    match choice % 12 {
        0 => basic::Qos::default().into(),
        1..5 => confirm::Select::default().into(),
        5..=7 => basic::Get::default().into(),
        8 => basic::Recover { requeue: true }.into(),
        9 => tx::Select.into(),
        10 => tx::Commit.into(),
        _ => tx::Rollback.into(),
    }
}

fn lie(choice: u8, delivery_tag: u64, flag: bool) -> Method {
    let consumer_tag = ShortStr::truncated(&(delivery_tag % 4).to_string());
    let routing_key = ShortStr::from_static(if flag { "q" } else { "other" });
    let delivery_tag = if delivery_tag > 125 { u64::MAX - delivery_tag % 2 } else { delivery_tag };
    match choice % 16 {
        0 => basic::Ack { delivery_tag, multiple: flag }.into(),
        1 => basic::Nack { delivery_tag, multiple: flag, requeue: false }.into(),
        2 => basic::Return { routing_key, ..Default::default() }.into(),
        3 => basic::Deliver { consumer_tag, delivery_tag, ..Default::default() }.into(),
        4 => basic::GetOk { delivery_tag, ..Default::default() }.into(),
        5 => basic::ConsumeOk { consumer_tag }.into(),
        6 => basic::Cancel { consumer_tag, no_wait: flag }.into(),
        7 => basic::CancelOk { consumer_tag }.into(),
        8 => basic::RecoverOk.into(),
        9 => confirm::SelectOk.into(),
        10 => channel::OpenOk::default().into(),
        11 => channel::Close::default().into(),
        12 => channel::CloseOk.into(),
        13 => channel::Flow { active: flag }.into(),
        14 => connection::Close::default().into(),
        _ => connection::CloseOk.into(),
    }
}
