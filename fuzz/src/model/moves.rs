//! The choices that the input makes for the broker.

use leveret_codec::{Method, ShortStr, basic, channel, confirm, connection};

/// What becomes of a publish. For a call, the last two are a refusal and "not found".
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

impl Fate {
    pub fn from_byte(byte: u8) -> Self {
        [Self::Enqueued, Self::Refused, Self::Unroutable][usize::from(byte % 3)]
    }
}

impl Move {
    /// The kinds below 190 are left for a target's own steps.
    pub fn from_bytes(kind: u8, which: u8, detail: u8) -> Self {
        let (flag, rare) = (detail & 0x80 != 0, detail >= 0xe0);
        match kind {
            ..226 => Self::Deliver { consumer: detail, too_large: rare },
            226..246 => Self::Confirm { publish: detail, multiple: flag },
            246..248 => Self::Cancel { consumer: detail, no_wait: flag },
            248 => Self::Flow(flag),
            249 => Self::Block(flag),
            250..254 => Self::CloseChannel,
            254 => Self::CloseConnection,
            255 => Self::Lie(lie(detail, (which / 2).into(), flag)),
        }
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
