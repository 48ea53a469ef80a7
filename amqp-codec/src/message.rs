use bytes::Bytes;

use crate::{EncodeError, FieldValue, Properties};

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

    /// A message that a durable queue writes to disk, so that it survives a broker restart.
    ///
    /// ```
    /// # use leveret_codec::{Message, Properties};
    /// let properties = Properties::builder().persistent(true).build()?;
    /// assert_eq!(Message::persistent("hello"), Message::new("hello").with_properties(properties));
    /// # Ok::<(), leveret_codec::EncodeError>(())
    /// ```
    #[inline]
    pub fn persistent(body: impl Into<Bytes>) -> Self {
        Self::from_parts(Properties::only_persistent(), body)
    }

    /// A message with exactly these properties, byte for byte.
    #[inline]
    pub fn from_parts(properties: Properties, body: impl Into<Bytes>) -> Self {
        Self { properties, body: body.into() }
    }

    /// Replaces the properties. A persistent message stays so, unless they name a delivery mode.
    ///
    /// ```
    /// # use leveret_codec::{Message, Properties};
    /// let json = Properties::builder().content_type("application/json").build()?;
    /// let message = Message::persistent("{}").with_properties(json);
    /// assert_eq!(message.properties().delivery_mode(), Some(2));
    /// # Ok::<(), leveret_codec::EncodeError>(())
    /// ```
    #[inline]
    #[must_use]
    pub fn with_properties(self, properties: Properties) -> Self {
        if self.properties.is_empty() {
            return Self { properties, ..self };
        }
        Self { properties: properties.or_persistent_as(&self.properties), ..self }
    }

    /// Sets or replaces one header, as [`PropertiesBuilder::header`](crate::PropertiesBuilder::header)
    /// does. Each call copies the properties, so set several headers through the builder.
    ///
    /// ```
    /// # use leveret_codec::Message;
    /// # let received = Message::persistent("{}");
    /// let attempt = received.properties().header_i64("attempt").unwrap_or(0);
    /// let retry = received.with_header("attempt", attempt + 1)?;
    /// assert_eq!(retry.properties().header_i64("attempt"), Some(1));
    /// # Ok::<(), leveret_codec::EncodeError>(())
    /// ```
    pub fn with_header(
        self,
        key: impl AsRef<[u8]>,
        value: impl Into<FieldValue>,
    ) -> Result<Self, EncodeError> {
        Ok(Self { properties: self.properties.to_builder().header(key, value).build()?, ..self })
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

    /// The bytes of the body and the properties together, as limits on memory count them.
    #[inline]
    pub fn size(&self) -> usize {
        self.body.len() + self.properties.encoded_len()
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
