// Written by leveret-codegen. Do not edit.
// From amqp0-9-1.stripped.extended.xml (BSD licence, see NOTICE), SHA-256
//   1eeea0eb7e4eacb9716b160fc1d09aff2a33021f6f64541cc9215b8fef0b32fa
// and extensions.xml, SHA-256
//   ac713a70cb67258da3af254b15fd4f8d1436a1bc4bbd870b5d6262a7768539a6

use crate::method::prelude::*;

/// `tx.select`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Select;

impl Arguments for Select {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "tx.select",
        class_id: 90,
        method_id: 10,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[11],
    };
}

/// `tx.select-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SelectOk;

impl Arguments for SelectOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "tx.select-ok",
        class_id: 90,
        method_id: 11,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}

/// `tx.commit`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commit;

impl Arguments for Commit {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "tx.commit",
        class_id: 90,
        method_id: 20,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[21],
    };
}

/// `tx.commit-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommitOk;

impl Arguments for CommitOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "tx.commit-ok",
        class_id: 90,
        method_id: 21,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}

/// `tx.rollback`, sent by the client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rollback;

impl Arguments for Rollback {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "tx.rollback",
        class_id: 90,
        method_id: 30,
        has_content: false,
        sent_by_client: true,
        sent_by_server: false,
        replies: &[31],
    };
}

/// `tx.rollback-ok`, sent by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RollbackOk;

impl Arguments for RollbackOk {
    const SPEC: &'static MethodSpec = &MethodSpec {
        name: "tx.rollback-ok",
        class_id: 90,
        method_id: 31,
        has_content: false,
        sent_by_client: false,
        sent_by_server: true,
        replies: &[],
    };
}
