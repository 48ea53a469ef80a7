//! Appending to streams, reading them, and trimming them.

use std::time::Duration;

use leveret_codec::{EncodeError, FieldTable, FieldValue, Message, ShortStr};

use super::Store;
use super::backlog::Entry;
use crate::model::{ConsumerKey, MessageRef, QueueId, Removal, StoredMessage, tables};

/// RabbitMQ looks at a stream's age this often, and whenever it begins a segment.
const AGE_CHECK: Duration = Duration::from_secs(3600);
/// A segment takes at most the memory limit divided by this. Retention removes only whole
/// segments, and one of RabbitMQ's 500 MB would block publishers first.
const SEGMENTS_IN_MEMORY: u64 = 16;

impl Store {
    pub(super) fn append(&mut self, id: QueueId, stored: MessageRef) {
        let largest = (self.memory.limit() / SEGMENTS_IN_MEMORY).try_into().unwrap_or(usize::MAX);
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let Some(log) = &mut queue.log else { return };
        let segment_bytes = queue.settings.retention.segment_bytes.min(largest);
        let is_new_segment = log.append(stored, self.clock.unix_time(), segment_bytes);
        log.take_caught_up().into_iter().for_each(|reader| queue.consumers.await_message(reader));
        queue.schedule(id, &mut self.due);
        if is_new_segment {
            self.apply_retention(id);
        }
    }

    pub(super) fn start_reading(&mut self, id: QueueId, key: ConsumerKey, arguments: &FieldTable) {
        if let Some(log) = self.queues.get_mut(&id).and_then(|queue| queue.log.as_mut()) {
            log.add_reader(key, arguments, self.clock.unix_time());
        }
    }

    pub(super) fn read(&mut self, id: QueueId, reader: ConsumerKey) -> Option<Entry> {
        let (position, stored) = self.queues.get_mut(&id)?.log.as_mut()?.read(reader)?;
        Some(Entry { position, ..Entry::new(self.memory.share(stored)) })
    }

    pub(super) fn apply_retention(&mut self, id: QueueId) {
        while let Some(queue) = self.queues.get_mut(&id)
            && let Some(log) = &mut queue.log
        {
            let retention = queue.settings.retention;
            let Some(excess) = log.pop_excess(retention, self.clock.unix_time()) else {
                if retention.max_age.is_some() && log.has_closed_segment() {
                    self.wake_by(id, self.clock.now() + AGE_CHECK);
                }
                return;
            };
            excess.into_iter().for_each(|stored| self.remove(id, stored, Removal::Overflowed));
        }
    }

    pub(super) fn drop_log(&mut self, id: QueueId) {
        let log = self.queues.get_mut(&id).and_then(|queue| queue.log.as_mut());
        for stored in log.map(|log| log.clear()).unwrap_or_default() {
            self.remove(id, stored, Removal::Purged);
        }
    }
}

/// RabbitMQ keeps a stream's messages as AMQP 1.0, and cannot convert a decimal to that.
pub(super) fn can_store(stored: &StoredMessage) -> bool {
    fn has_decimal(value: &FieldValue) -> bool {
        match value {
            FieldValue::Array(array) => array.iter().any(|value| has_decimal(&value)),
            FieldValue::Table(table) => table.iter().any(|(_, value)| has_decimal(&value)),
            value => matches!(value, FieldValue::Decimal(_)),
        }
    }
    !stored.headers().iter().any(|(key, value)| is_kept(&key, &value) && has_decimal(&value))
}

/// A message as it is after the conversion to AMQP 1.0 and back.
pub(super) fn as_read(stored: &StoredMessage, offset: u64) -> Result<Message, EncodeError> {
    let mut headers = vec![(ShortStr::from_static("x-stream-offset"), (offset as i64).into())];
    for (key, value) in stored.headers().iter().filter(|(key, value)| is_kept(key, value)) {
        // Only deaths that the broker itself recorded come through.
        if key != "x-death" || stored.history.is_some() {
            headers.push((key, bytes_as_text(value)?));
        }
    }
    let properties = stored.message.properties();
    let properties = properties
        .to_builder()
        .headers(tables::sorted(headers)?)
        .persistent(stored.is_persistent())
        .without_cluster_id();
    Ok(stored.message.clone().with_properties(properties.build()?))
}

fn is_kept(key: &ShortStr, value: &FieldValue) -> bool {
    match key.as_bytes() {
        b"x-exchange" | b"x-routing-key" => false,
        key if key.starts_with(b"x-basic-") => false,
        key if key.starts_with(b"x-") || key == b"CC" => true,
        _ => !matches!(value, FieldValue::Array(_) | FieldValue::Table(_)),
    }
}

fn bytes_as_text(value: FieldValue) -> Result<FieldValue, EncodeError> {
    tables::map_leaves(value, &|leaf| match leaf {
        FieldValue::Bytes(bytes) => FieldValue::String(bytes),
        other => other,
    })
}
