use bytes::Bytes;

use crate::Properties;

/// A body and its properties. Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    properties: Properties,
    body: Bytes,
}

impl Message {
    /// A message with no properties. The broker treats it as transient.
    #[inline]
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self { properties: Properties::default(), body: body.into() }
    }

    #[inline]
    pub(crate) fn from_parts(properties: Properties, body: Bytes) -> Self {
        Self { properties, body }
    }

    /// Replaces the properties.
    #[inline]
    #[must_use]
    pub fn with_properties(self, properties: Properties) -> Self {
        Self { properties, ..self }
    }

    /// The body.
    #[inline]
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The properties.
    #[inline]
    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// Takes the body.
    #[inline]
    pub fn into_body(self) -> Bytes {
        self.body
    }

    /// A copy to keep for long. A received message is a slice of a read buffer, and holds all
    /// of that buffer in memory: see [`READ_BLOCK_BYTES`](crate::limits::READ_BLOCK_BYTES).
    #[must_use]
    pub fn detached(&self) -> Self {
        Self { properties: self.properties.detached(), body: Bytes::copy_from_slice(&self.body) }
    }
}
