//! The steps of a run. Each takes three bytes, and those that end something are rare.

use arbitrary::{Arbitrary, Unstructured};
use leveret_codec::{Method, Route, ShortStr, basic, confirm, exchange, queue, tx};
use leveret_fuzz::model::{Fate, Move};

#[derive(Debug)]
pub enum Step {
    /// The first byte picks among the things so far, ended ones included. The second gives details.
    User(Action, u8, u8),
    /// One task is polled. If it was not woken, it must have nothing to do.
    Poll(u8),
    /// The tasks that were woken are polled.
    Run,
    /// One task is dropped.
    Drop(u8, u8),
    Wait(u8),
    /// The session's output reaches the broker.
    Write,
    /// Some of the broker's output reaches the session.
    Read(u8),
    /// The broker handles one command.
    Handle(Fate),
    /// All that is in transit arrives and is handled. With `true`, the tasks keep up.
    Flush(Fate, bool),
    Cut,
    /// Time passes until the session asks for a dial, which succeeds or fails.
    Dial(bool),
    Broker(u16, Move),
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Open,
    CloseChannel,
    ReleaseChannel,
    Call,
    Consume,
    Cancel,
    ReleaseConsumer,
    Publisher,
    Publish,
    TryPublish,
    PublishUnconfirmed,
    Batch,
    Flush,
    Settle,
    Forget,
    Close,
}

impl Arbitrary<'_> for Step {
    fn arbitrary(input: &mut Unstructured) -> arbitrary::Result<Self> {
        let [kind, which, detail]: [u8; 3] = input.arbitrary()?;
        let user = |action| Self::User(action, which, detail);
        // Most of a conversation must succeed for a run to get far.
        let fate = if detail < 0xa0 { Fate::Enqueued } else { Fate::from_byte(detail) };
        Ok(match kind {
            0..30 => Self::Flush(fate, which % 2 == 0),
            30..36 => Self::Write,
            36..44 => Self::Handle(fate),
            44..50 => Self::Read(detail),
            50..58 => Self::Poll(which),
            58..66 => Self::Run,
            66..74 => Self::Drop(which, detail),
            74..84 => Self::Wait(detail),
            84..88 => Self::Cut,
            88..98 => Self::Dial(detail < 0xc0),
            98..103 => user(Action::Open),
            103..106 => user(Action::CloseChannel),
            106..108 => user(Action::ReleaseChannel),
            108..132 => user(Action::Call),
            132..139 => user(Action::Consume),
            139..142 => user(Action::Cancel),
            142..145 => user(Action::ReleaseConsumer),
            145..148 => user(Action::Publisher),
            148..164 => user(Action::Publish),
            164..167 => user(Action::TryPublish),
            167..171 => user(Action::PublishUnconfirmed),
            171..176 => user(Action::Batch),
            176..180 => user(Action::Flush),
            180..188 => user(Action::Settle),
            188 => user(Action::Forget),
            189 => user(Action::Close),
            190.. => Self::Broker(u16::from(which % 4) + 1, Move::from_bytes(kind, which, detail)),
        })
    }
}

/// Few names, so that they meet. The broker names the empty one.
pub fn queue_name(choice: u8) -> ShortStr {
    ShortStr::from_static(["q", "r", "", "amq.gen-2"][usize::from(choice % 4)])
}

pub fn route(choice: u8) -> Route {
    Route::new(if choice & 0x10 == 0 { "" } else { "x" }, "q").unwrap()
}

pub fn request(choice: u8) -> Method {
    let (queue, exchange) = (queue_name(choice >> 4), ShortStr::from_static("x"));
    let (auto_delete, exclusive) = (choice & 0x40 != 0, choice & 0x80 != 0);
    match choice % 16 {
        0..3 => queue::Declare { queue, auto_delete, exclusive, ..Default::default() }.into(),
        3 => exchange::Declare { exchange, auto_delete, ..Default::default() }.into(),
        4 | 5 => queue::Bind { queue, exchange, ..Default::default() }.into(),
        6 => queue::Unbind { queue, exchange, ..Default::default() }.into(),
        7 => queue::Delete { queue, ..Default::default() }.into(),
        8 => exchange::Delete { exchange, ..Default::default() }.into(),
        9 => basic::Get { queue, no_ack: choice >= 0xf0, ..Default::default() }.into(),
        10 => basic::Qos { prefetch_size: 0, prefetch_count: 2, global: true }.into(),
        11 => basic::Recover { requeue: true }.into(),
        12 if exclusive => confirm::Select::default().into(),
        12 => tx::Select.into(),
        13 | 14 => tx::Commit.into(),
        _ => tx::Rollback.into(),
    }
}
