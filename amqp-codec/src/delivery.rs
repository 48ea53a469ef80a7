use bytes::Bytes;

use crate::frame::{BODY, CONTENT_CLASS, END, HEADER, METHOD, OVERHEAD_BYTES, PREFIX_BYTES};
use crate::small_bytes::SmallBytes;
use crate::wire::{Arguments, Reader};
use crate::{DecodeError, Message, MethodSpec, Properties, Route, basic};

/// A `basic.deliver` that has arrived whole: its method, its header, and its body in one frame.
///
/// Nearly all of a consumer's input has this shape, and reading it in one step costs a fraction of
/// making three [`Frame`](crate::Frame)s and assembling them. Until it is [taken](Self::take) the
/// decoder has not moved, and can still give it frame by frame.
///
/// ```
/// # use bytes::{BufMut, BytesMut};
/// # use leveret_codec::{Assembler, FrameDecoder, Message, WriteQueue, basic};
/// # let (mut output, mut input) = (WriteQueue::new(), BytesMut::new());
/// # output.push_message(1, &basic::Deliver::default(), &Message::new("hello"), 4096)?;
/// # input.put(output);
/// let (mut decoder, mut channel) = (FrameDecoder::new(), Assembler::default());
/// loop {
///     if let Some(delivery) = decoder.whole_delivery(&mut input)
///         && channel.may_be_bypassed(delivery.body_size())
///     {
///         let (_route, message) = delivery.take();
///         assert_eq!(message.body(), "hello");
///     } else if let Some(frame) = decoder.decode(&mut input)? {
///         let _command = channel.push(frame)?;
///     } else {
///         break;
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct WholeDelivery<'a> {
    block: &'a Bytes,
    cursor: &'a mut usize,
    end: usize,
    channel: u16,
    head: Head<'a>,
    properties: &'a [u8],
    body: &'a [u8],
}

#[derive(Debug)]
struct Head<'a> {
    consumer_tag: &'a [u8],
    delivery_tag: u64,
    redelivered: bool,
    route: &'a [u8],
}

impl<'a> WholeDelivery<'a> {
    /// Anything unusual or malformed is left to the decoder, which says what is wrong with it.
    #[inline(always)]
    pub(crate) fn find(block: &'a Bytes, cursor: &'a mut usize, frame_max: u32) -> Option<Self> {
        const DELIVER: &MethodSpec = basic::Deliver::SPEC;
        let mut rest = &block[*cursor..];
        let channel = u16::from_be_bytes(*rest.get(1..)?.first_chunk()?);
        let mut frame = |kind| next_payload(&mut rest, kind, channel, frame_max);

        let fields = after_ids(frame(METHOD)?, DELIVER.class_id, DELIVER.method_id)?;
        let (size, properties) =
            after_ids(frame(HEADER)?, CONTENT_CLASS, 0)?.split_first_chunk()?;
        let body = match u64::from_be_bytes(*size) {
            0 => &[],
            size => frame(BODY).filter(|body| body.len() as u64 == size)?,
        };
        let head = read_head(Reader::new(block, fields)).ok()?;
        let properties = Properties::check(&mut Reader::new(block, properties)).ok()?;
        Some(Self { block, cursor, end: block.len() - rest.len(), channel, head, properties, body })
    }

    /// The channel that it is on.
    #[inline]
    pub fn channel(&self) -> u16 {
        self.channel
    }

    /// The consumer that it is for.
    #[inline]
    pub fn consumer_tag(&self) -> &'a [u8] {
        self.head.consumer_tag
    }

    /// The number by which it is settled.
    #[inline]
    pub fn delivery_tag(&self) -> u64 {
        self.head.delivery_tag
    }

    /// Whether the broker may have delivered it before.
    #[inline]
    pub fn redelivered(&self) -> bool {
        self.head.redelivered
    }

    /// The length of its body.
    #[inline]
    pub fn body_size(&self) -> u64 {
        self.body.len() as u64
    }

    /// Moves the decoder past it, and gives the route and the message. The body is not copied.
    #[inline(always)]
    pub fn take(self) -> (Route, Message) {
        *self.cursor = self.end;
        let properties = Properties::keep(self.block, self.properties);
        let message = Message::from_parts(properties, self.block.slice_ref(self.body));
        (Route { encoded: SmallBytes::keep(self.block, self.head.route) }, message)
    }
}

#[inline(always)]
fn next_payload<'a>(
    input: &mut &'a [u8],
    kind: u8,
    channel: u16,
    frame_max: u32,
) -> Option<&'a [u8]> {
    let (&[found, high, low, size @ ..], rest) = input.split_first_chunk::<PREFIX_BYTES>()?;
    let (payload, [END, rest @ ..]) = rest.split_at_checked(u32::from_be_bytes(size) as usize)?
    else {
        return None;
    };
    *input = rest;
    let fits = payload.len() + OVERHEAD_BYTES <= frame_max as usize;
    (found == kind && u16::from_be_bytes([high, low]) == channel && fits).then_some(payload)
}

/// The rest of a payload that starts with these two numbers.
#[inline(always)]
fn after_ids(payload: &[u8], first: u16, second: u16) -> Option<&[u8]> {
    payload.strip_prefix(&(u32::from(first) << 16 | u32::from(second)).to_be_bytes())
}

#[inline(always)]
fn read_head(mut input: Reader<'_>) -> Result<Head<'_>, DecodeError> {
    let consumer_tag = input.short_bytes("consumer-tag")?;
    let delivery_tag = input.field("delivery-tag")?;
    let [redelivered] = input.bits("redelivered")?;
    let route = input.rest();
    input.short_bytes("exchange")?;
    input.short_bytes("routing-key")?;
    input.finish("the fields")?;
    Ok(Head { consumer_tag, delivery_tag, redelivered, route })
}
