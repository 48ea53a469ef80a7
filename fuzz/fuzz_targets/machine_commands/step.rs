//! The steps of a run. Each takes three bytes, and those that end something are rare.

use arbitrary::{Arbitrary, Unstructured};
use leveret_codec::{Method, basic, confirm, tx};
use leveret_fuzz::model::{Fate, Move};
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

impl Arbitrary<'_> for Step {
    fn arbitrary(input: &mut Unstructured) -> arbitrary::Result<Self> {
        use Disposition::{Ack, AckAlone, HandBack, Reject, Requeue};
        let [kind, which, detail]: [u8; 3] = input.arbitrary()?;
        let rare = detail >= 0xe0;
        let fate = Fate::from_byte(detail);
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
            190.. => Self::Broker(which, Move::from_bytes(kind, which, detail)),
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
