// Written by leveret-codegen. Do not edit.
// From amqp0-9-1.stripped.extended.xml (BSD licence, see NOTICE), SHA-256
//   1eeea0eb7e4eacb9716b160fc1d09aff2a33021f6f64541cc9215b8fef0b32fa
// and extensions.xml, SHA-256
//   ac713a70cb67258da3af254b15fd4f8d1436a1bc4bbd870b5d6262a7768539a6

use crate::method::prelude::*;

/// `confirm.select`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Select {
    /// The `nowait` field.
    pub no_wait: bool,
}

impl Arguments for Select {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "confirm.select",
        class_id: 85,
        method_id: 10,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[11],
    };

    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let [no_wait] = input.bits("nowait")?;
        Ok(Self { no_wait })
    }

    fn visit(&self, visitor: &mut impl Visitor) {
        visitor.bits([("nowait", self.no_wait)]);
    }
}

/// `confirm.select-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SelectOk;

impl Arguments for SelectOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "confirm.select-ok",
        class_id: 85,
        method_id: 11,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}
