use std::collections::BTreeMap;

use bytes::{BufMut, BytesMut};
use leveret_codec::{Assembler, Command, Frame, FrameDecoder, WriteQueue};

/// Reads what a machine writes, which must be whole frames in a valid order, whatever it was sent.
#[derive(Default)]
pub struct Reader {
    decoder: FrameDecoder,
    channels: BTreeMap<u16, Assembler>,
}

impl Reader {
    pub fn set_max_frame_bytes(&mut self, bytes: u32) {
        self.decoder.set_max_frame_bytes(bytes);
    }

    /// Drains `output`, and gives each command with its channel.
    pub fn read(&mut self, output: &mut WriteQueue) -> Vec<(u16, Command)> {
        let (mut bytes, mut commands) = (BytesMut::new(), Vec::new());
        bytes.put(output);
        while let Some(frame) = self.decoder.decode(&mut bytes).expect("the output is AMQP") {
            commands.extend(self.assemble(frame));
        }
        assert!(bytes.is_empty(), "a frame is cut");
        commands
    }

    fn assemble(&mut self, frame: Frame) -> Option<(u16, Command)> {
        let number = frame.channel();
        let command = self.channels.entry(number).or_default().push(frame);
        Some((number, command.expect("a message's frames are together")?))
    }
}
