//! Conformance cases for AMQP 0-9-1 brokers and clients.
