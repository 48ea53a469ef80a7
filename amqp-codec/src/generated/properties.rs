// Written by leveret-codegen. Do not edit.
// From amqp0-9-1.stripped.extended.xml (BSD licence, see NOTICE), SHA-256
//   1eeea0eb7e4eacb9716b160fc1d09aff2a33021f6f64541cc9215b8fef0b32fa
// and extensions.xml, SHA-256
//   ac713a70cb67258da3af254b15fd4f8d1436a1bc4bbd870b5d6262a7768539a6

use crate::properties::Shape;
use crate::{DecodeError, FieldTable, Properties, PropertiesBuilder, ShortStr};

/// The properties in wire order.
pub(crate) const LAYOUT: [(&str, Shape); 14] = [
    ("content-type", Shape::Text),
    ("content-encoding", Shape::Text),
    ("headers", Shape::Table),
    ("delivery-mode", Shape::Octet),
    ("priority", Shape::Octet),
    ("correlation-id", Shape::Text),
    ("reply-to", Shape::Text),
    ("expiration", Shape::Text),
    ("message-id", Shape::Text),
    ("timestamp", Shape::Timestamp),
    ("type", Shape::Text),
    ("user-id", Shape::Text),
    ("app-id", Shape::Text),
    ("reserved", Shape::Text),
];

pub(crate) const HEADERS: usize = 2;
pub(crate) const DELIVERY_MODE: usize = 3;

impl Properties {
    /// The `content-type` property.
    pub fn content_type(&self) -> Option<ShortStr> {
        self.get(0).ok()?
    }

    /// The `content-encoding` property.
    pub fn content_encoding(&self) -> Option<ShortStr> {
        self.get(1).ok()?
    }

    /// The `headers` property, which is first parsed here and so can fail.
    pub fn headers(&self) -> Result<Option<FieldTable>, DecodeError> {
        self.get(2)
    }

    /// The `delivery-mode` property.
    pub fn delivery_mode(&self) -> Option<u8> {
        self.get(3).ok()?
    }

    /// The `priority` property.
    pub fn priority(&self) -> Option<u8> {
        self.get(4).ok()?
    }

    /// The `correlation-id` property.
    pub fn correlation_id(&self) -> Option<ShortStr> {
        self.get(5).ok()?
    }

    /// The `reply-to` property.
    pub fn reply_to(&self) -> Option<ShortStr> {
        self.get(6).ok()?
    }

    /// The `expiration` property.
    pub fn expiration(&self) -> Option<ShortStr> {
        self.get(7).ok()?
    }

    /// The `message-id` property.
    pub fn message_id(&self) -> Option<ShortStr> {
        self.get(8).ok()?
    }

    /// The `timestamp` property.
    pub fn timestamp(&self) -> Option<u64> {
        self.get(9).ok()?
    }

    /// The `type` property.
    pub fn kind(&self) -> Option<ShortStr> {
        self.get(10).ok()?
    }

    /// The `user-id` property.
    pub fn user_id(&self) -> Option<ShortStr> {
        self.get(11).ok()?
    }

    /// The `app-id` property.
    pub fn app_id(&self) -> Option<ShortStr> {
        self.get(12).ok()?
    }

    /// The `reserved` property.
    pub fn cluster_id(&self) -> Option<ShortStr> {
        self.get(13).ok()?
    }
}

impl PropertiesBuilder {
    /// Sets the `content-type` property.
    #[inline]
    pub fn content_type(self, value: impl AsRef<[u8]>) -> Self {
        self.set_text(0, value.as_ref())
    }

    /// Removes the `content-type` property.
    #[inline]
    pub fn without_content_type(self) -> Self {
        self.unset(0)
    }

    /// Sets the `content-encoding` property.
    #[inline]
    pub fn content_encoding(self, value: impl AsRef<[u8]>) -> Self {
        self.set_text(1, value.as_ref())
    }

    /// Removes the `content-encoding` property.
    #[inline]
    pub fn without_content_encoding(self) -> Self {
        self.unset(1)
    }

    /// Sets the `headers` property.
    #[inline]
    pub fn headers(self, value: FieldTable) -> Self {
        self.set_headers(value)
    }

    /// Removes the `headers` property.
    #[inline]
    pub fn without_headers(self) -> Self {
        self.unset(2)
    }

    /// Sets the `delivery-mode` property.
    #[inline]
    pub fn delivery_mode(self, value: u8) -> Self {
        self.set(3, value.to_be_bytes())
    }

    /// Removes the `delivery-mode` property.
    #[inline]
    pub fn without_delivery_mode(self) -> Self {
        self.unset(3)
    }

    /// Sets the `priority` property.
    #[inline]
    pub fn priority(self, value: u8) -> Self {
        self.set(4, value.to_be_bytes())
    }

    /// Removes the `priority` property.
    #[inline]
    pub fn without_priority(self) -> Self {
        self.unset(4)
    }

    /// Sets the `correlation-id` property.
    #[inline]
    pub fn correlation_id(self, value: impl AsRef<[u8]>) -> Self {
        self.set_text(5, value.as_ref())
    }

    /// Removes the `correlation-id` property.
    #[inline]
    pub fn without_correlation_id(self) -> Self {
        self.unset(5)
    }

    /// Sets the `reply-to` property.
    #[inline]
    pub fn reply_to(self, value: impl AsRef<[u8]>) -> Self {
        self.set_text(6, value.as_ref())
    }

    /// Removes the `reply-to` property.
    #[inline]
    pub fn without_reply_to(self) -> Self {
        self.unset(6)
    }

    /// Sets the `expiration` property.
    #[inline]
    pub fn expiration(self, value: impl AsRef<[u8]>) -> Self {
        self.set_text(7, value.as_ref())
    }

    /// Removes the `expiration` property.
    #[inline]
    pub fn without_expiration(self) -> Self {
        self.unset(7)
    }

    /// Sets the `message-id` property.
    #[inline]
    pub fn message_id(self, value: impl AsRef<[u8]>) -> Self {
        self.set_text(8, value.as_ref())
    }

    /// Removes the `message-id` property.
    #[inline]
    pub fn without_message_id(self) -> Self {
        self.unset(8)
    }

    /// Sets the `timestamp` property.
    #[inline]
    pub fn timestamp(self, value: u64) -> Self {
        self.set(9, value.to_be_bytes())
    }

    /// Removes the `timestamp` property.
    #[inline]
    pub fn without_timestamp(self) -> Self {
        self.unset(9)
    }

    /// Sets the `type` property.
    #[inline]
    pub fn kind(self, value: impl AsRef<[u8]>) -> Self {
        self.set_text(10, value.as_ref())
    }

    /// Removes the `type` property.
    #[inline]
    pub fn without_kind(self) -> Self {
        self.unset(10)
    }

    /// Sets the `user-id` property.
    #[inline]
    pub fn user_id(self, value: impl AsRef<[u8]>) -> Self {
        self.set_text(11, value.as_ref())
    }

    /// Removes the `user-id` property.
    #[inline]
    pub fn without_user_id(self) -> Self {
        self.unset(11)
    }

    /// Sets the `app-id` property.
    #[inline]
    pub fn app_id(self, value: impl AsRef<[u8]>) -> Self {
        self.set_text(12, value.as_ref())
    }

    /// Removes the `app-id` property.
    #[inline]
    pub fn without_app_id(self) -> Self {
        self.unset(12)
    }

    /// Sets the `reserved` property.
    #[inline]
    pub fn cluster_id(self, value: impl AsRef<[u8]>) -> Self {
        self.set_text(13, value.as_ref())
    }

    /// Removes the `reserved` property.
    #[inline]
    pub fn without_cluster_id(self) -> Self {
        self.unset(13)
    }
}
