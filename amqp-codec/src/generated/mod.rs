// Written by leveret-codegen. Do not edit.
// From amqp0-9-1.stripped.extended.xml (BSD licence, see NOTICE), SHA-256
//   1eeea0eb7e4eacb9716b160fc1d09aff2a33021f6f64541cc9215b8fef0b32fa
// and extensions.xml, SHA-256
//   ac713a70cb67258da3af254b15fd4f8d1436a1bc4bbd870b5d6262a7768539a6

use crate::method::prelude::*;

/// The methods of class 10, `connection`.
pub mod connection;

/// The methods of class 20, `channel`.
pub mod channel;

/// The methods of class 40, `exchange`.
pub mod exchange;

/// The methods of class 50, `queue`.
pub mod queue;

/// The methods of class 60, `basic`.
pub mod basic;

/// The methods of class 90, `tx`.
pub mod tx;

/// The methods of class 85, `confirm`.
pub mod confirm;
pub(crate) mod properties;

mod reply_codes;

/// Any method, of either direction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// `connection.start`
    ConnectionStart(connection::Start),
    /// `connection.start-ok`
    ConnectionStartOk(connection::StartOk),
    /// `connection.secure`
    ConnectionSecure(connection::Secure),
    /// `connection.secure-ok`
    ConnectionSecureOk(connection::SecureOk),
    /// `connection.tune`
    ConnectionTune(connection::Tune),
    /// `connection.tune-ok`
    ConnectionTuneOk(connection::TuneOk),
    /// `connection.open`
    ConnectionOpen(connection::Open),
    /// `connection.open-ok`
    ConnectionOpenOk(connection::OpenOk),
    /// `connection.close`
    ConnectionClose(connection::Close),
    /// `connection.close-ok`
    ConnectionCloseOk(connection::CloseOk),
    /// `connection.blocked`
    ConnectionBlocked(connection::Blocked),
    /// `connection.unblocked`
    ConnectionUnblocked(connection::Unblocked),
    /// `connection.update-secret`
    ConnectionUpdateSecret(connection::UpdateSecret),
    /// `connection.update-secret-ok`
    ConnectionUpdateSecretOk(connection::UpdateSecretOk),
    /// `channel.open`
    ChannelOpen(channel::Open),
    /// `channel.open-ok`
    ChannelOpenOk(channel::OpenOk),
    /// `channel.flow`
    ChannelFlow(channel::Flow),
    /// `channel.flow-ok`
    ChannelFlowOk(channel::FlowOk),
    /// `channel.close`
    ChannelClose(channel::Close),
    /// `channel.close-ok`
    ChannelCloseOk(channel::CloseOk),
    /// `exchange.declare`
    ExchangeDeclare(exchange::Declare),
    /// `exchange.declare-ok`
    ExchangeDeclareOk(exchange::DeclareOk),
    /// `exchange.delete`
    ExchangeDelete(exchange::Delete),
    /// `exchange.delete-ok`
    ExchangeDeleteOk(exchange::DeleteOk),
    /// `exchange.bind`
    ExchangeBind(exchange::Bind),
    /// `exchange.bind-ok`
    ExchangeBindOk(exchange::BindOk),
    /// `exchange.unbind`
    ExchangeUnbind(exchange::Unbind),
    /// `exchange.unbind-ok`
    ExchangeUnbindOk(exchange::UnbindOk),
    /// `queue.declare`
    QueueDeclare(queue::Declare),
    /// `queue.declare-ok`
    QueueDeclareOk(queue::DeclareOk),
    /// `queue.bind`
    QueueBind(queue::Bind),
    /// `queue.bind-ok`
    QueueBindOk(queue::BindOk),
    /// `queue.unbind`
    QueueUnbind(queue::Unbind),
    /// `queue.unbind-ok`
    QueueUnbindOk(queue::UnbindOk),
    /// `queue.purge`
    QueuePurge(queue::Purge),
    /// `queue.purge-ok`
    QueuePurgeOk(queue::PurgeOk),
    /// `queue.delete`
    QueueDelete(queue::Delete),
    /// `queue.delete-ok`
    QueueDeleteOk(queue::DeleteOk),
    /// `basic.qos`
    BasicQos(basic::Qos),
    /// `basic.qos-ok`
    BasicQosOk(basic::QosOk),
    /// `basic.consume`
    BasicConsume(basic::Consume),
    /// `basic.consume-ok`
    BasicConsumeOk(basic::ConsumeOk),
    /// `basic.cancel`
    BasicCancel(basic::Cancel),
    /// `basic.cancel-ok`
    BasicCancelOk(basic::CancelOk),
    /// `basic.publish`
    BasicPublish(basic::Publish),
    /// `basic.return`
    BasicReturn(basic::Return),
    /// `basic.deliver`
    BasicDeliver(basic::Deliver),
    /// `basic.get`
    BasicGet(basic::Get),
    /// `basic.get-ok`
    BasicGetOk(basic::GetOk),
    /// `basic.get-empty`
    BasicGetEmpty(basic::GetEmpty),
    /// `basic.ack`
    BasicAck(basic::Ack),
    /// `basic.reject`
    BasicReject(basic::Reject),
    /// `basic.recover-async`
    BasicRecoverAsync(basic::RecoverAsync),
    /// `basic.recover`
    BasicRecover(basic::Recover),
    /// `basic.recover-ok`
    BasicRecoverOk(basic::RecoverOk),
    /// `basic.nack`
    BasicNack(basic::Nack),
    /// `tx.select`
    TxSelect(tx::Select),
    /// `tx.select-ok`
    TxSelectOk(tx::SelectOk),
    /// `tx.commit`
    TxCommit(tx::Commit),
    /// `tx.commit-ok`
    TxCommitOk(tx::CommitOk),
    /// `tx.rollback`
    TxRollback(tx::Rollback),
    /// `tx.rollback-ok`
    TxRollbackOk(tx::RollbackOk),
    /// `confirm.select`
    ConfirmSelect(confirm::Select),
    /// `confirm.select-ok`
    ConfirmSelectOk(confirm::SelectOk),
}

impl Method {
    /// What the specification says of this method.
    pub fn spec(&self) -> &'static MethodSpec {
        match self {
            Self::ConnectionStart(_) => connection::Start::SPEC,
            Self::ConnectionStartOk(_) => connection::StartOk::SPEC,
            Self::ConnectionSecure(_) => connection::Secure::SPEC,
            Self::ConnectionSecureOk(_) => connection::SecureOk::SPEC,
            Self::ConnectionTune(_) => connection::Tune::SPEC,
            Self::ConnectionTuneOk(_) => connection::TuneOk::SPEC,
            Self::ConnectionOpen(_) => connection::Open::SPEC,
            Self::ConnectionOpenOk(_) => connection::OpenOk::SPEC,
            Self::ConnectionClose(_) => connection::Close::SPEC,
            Self::ConnectionCloseOk(_) => connection::CloseOk::SPEC,
            Self::ConnectionBlocked(_) => connection::Blocked::SPEC,
            Self::ConnectionUnblocked(_) => connection::Unblocked::SPEC,
            Self::ConnectionUpdateSecret(_) => connection::UpdateSecret::SPEC,
            Self::ConnectionUpdateSecretOk(_) => connection::UpdateSecretOk::SPEC,
            Self::ChannelOpen(_) => channel::Open::SPEC,
            Self::ChannelOpenOk(_) => channel::OpenOk::SPEC,
            Self::ChannelFlow(_) => channel::Flow::SPEC,
            Self::ChannelFlowOk(_) => channel::FlowOk::SPEC,
            Self::ChannelClose(_) => channel::Close::SPEC,
            Self::ChannelCloseOk(_) => channel::CloseOk::SPEC,
            Self::ExchangeDeclare(_) => exchange::Declare::SPEC,
            Self::ExchangeDeclareOk(_) => exchange::DeclareOk::SPEC,
            Self::ExchangeDelete(_) => exchange::Delete::SPEC,
            Self::ExchangeDeleteOk(_) => exchange::DeleteOk::SPEC,
            Self::ExchangeBind(_) => exchange::Bind::SPEC,
            Self::ExchangeBindOk(_) => exchange::BindOk::SPEC,
            Self::ExchangeUnbind(_) => exchange::Unbind::SPEC,
            Self::ExchangeUnbindOk(_) => exchange::UnbindOk::SPEC,
            Self::QueueDeclare(_) => queue::Declare::SPEC,
            Self::QueueDeclareOk(_) => queue::DeclareOk::SPEC,
            Self::QueueBind(_) => queue::Bind::SPEC,
            Self::QueueBindOk(_) => queue::BindOk::SPEC,
            Self::QueueUnbind(_) => queue::Unbind::SPEC,
            Self::QueueUnbindOk(_) => queue::UnbindOk::SPEC,
            Self::QueuePurge(_) => queue::Purge::SPEC,
            Self::QueuePurgeOk(_) => queue::PurgeOk::SPEC,
            Self::QueueDelete(_) => queue::Delete::SPEC,
            Self::QueueDeleteOk(_) => queue::DeleteOk::SPEC,
            Self::BasicQos(_) => basic::Qos::SPEC,
            Self::BasicQosOk(_) => basic::QosOk::SPEC,
            Self::BasicConsume(_) => basic::Consume::SPEC,
            Self::BasicConsumeOk(_) => basic::ConsumeOk::SPEC,
            Self::BasicCancel(_) => basic::Cancel::SPEC,
            Self::BasicCancelOk(_) => basic::CancelOk::SPEC,
            Self::BasicPublish(_) => basic::Publish::SPEC,
            Self::BasicReturn(_) => basic::Return::SPEC,
            Self::BasicDeliver(_) => basic::Deliver::SPEC,
            Self::BasicGet(_) => basic::Get::SPEC,
            Self::BasicGetOk(_) => basic::GetOk::SPEC,
            Self::BasicGetEmpty(_) => basic::GetEmpty::SPEC,
            Self::BasicAck(_) => basic::Ack::SPEC,
            Self::BasicReject(_) => basic::Reject::SPEC,
            Self::BasicRecoverAsync(_) => basic::RecoverAsync::SPEC,
            Self::BasicRecover(_) => basic::Recover::SPEC,
            Self::BasicRecoverOk(_) => basic::RecoverOk::SPEC,
            Self::BasicNack(_) => basic::Nack::SPEC,
            Self::TxSelect(_) => tx::Select::SPEC,
            Self::TxSelectOk(_) => tx::SelectOk::SPEC,
            Self::TxCommit(_) => tx::Commit::SPEC,
            Self::TxCommitOk(_) => tx::CommitOk::SPEC,
            Self::TxRollback(_) => tx::Rollback::SPEC,
            Self::TxRollbackOk(_) => tx::RollbackOk::SPEC,
            Self::ConfirmSelect(_) => confirm::Select::SPEC,
            Self::ConfirmSelectOk(_) => confirm::SelectOk::SPEC,
        }
    }

    pub(crate) fn read_arguments(
        id: (u16, u16),
        input: &mut Reader<'_>,
    ) -> Option<Result<Self, DecodeError>> {
        Some(
            match id {
                (10, 10) => input.arguments().map(Self::ConnectionStart),
                (10, 11) => input.arguments().map(Self::ConnectionStartOk),
                (10, 20) => input.arguments().map(Self::ConnectionSecure),
                (10, 21) => input.arguments().map(Self::ConnectionSecureOk),
                (10, 30) => input.arguments().map(Self::ConnectionTune),
                (10, 31) => input.arguments().map(Self::ConnectionTuneOk),
                (10, 40) => input.arguments().map(Self::ConnectionOpen),
                (10, 41) => input.arguments().map(Self::ConnectionOpenOk),
                (10, 50) => input.arguments().map(Self::ConnectionClose),
                (10, 51) => input.arguments().map(Self::ConnectionCloseOk),
                (10, 60) => input.arguments().map(Self::ConnectionBlocked),
                (10, 61) => input.arguments().map(Self::ConnectionUnblocked),
                (10, 70) => input.arguments().map(Self::ConnectionUpdateSecret),
                (10, 71) => input.arguments().map(Self::ConnectionUpdateSecretOk),
                (20, 10) => input.arguments().map(Self::ChannelOpen),
                (20, 11) => input.arguments().map(Self::ChannelOpenOk),
                (20, 20) => input.arguments().map(Self::ChannelFlow),
                (20, 21) => input.arguments().map(Self::ChannelFlowOk),
                (20, 40) => input.arguments().map(Self::ChannelClose),
                (20, 41) => input.arguments().map(Self::ChannelCloseOk),
                (40, 10) => input.arguments().map(Self::ExchangeDeclare),
                (40, 11) => input.arguments().map(Self::ExchangeDeclareOk),
                (40, 20) => input.arguments().map(Self::ExchangeDelete),
                (40, 21) => input.arguments().map(Self::ExchangeDeleteOk),
                (40, 30) => input.arguments().map(Self::ExchangeBind),
                (40, 31) => input.arguments().map(Self::ExchangeBindOk),
                (40, 40) => input.arguments().map(Self::ExchangeUnbind),
                (40, 51) => input.arguments().map(Self::ExchangeUnbindOk),
                (50, 10) => input.arguments().map(Self::QueueDeclare),
                (50, 11) => input.arguments().map(Self::QueueDeclareOk),
                (50, 20) => input.arguments().map(Self::QueueBind),
                (50, 21) => input.arguments().map(Self::QueueBindOk),
                (50, 50) => input.arguments().map(Self::QueueUnbind),
                (50, 51) => input.arguments().map(Self::QueueUnbindOk),
                (50, 30) => input.arguments().map(Self::QueuePurge),
                (50, 31) => input.arguments().map(Self::QueuePurgeOk),
                (50, 40) => input.arguments().map(Self::QueueDelete),
                (50, 41) => input.arguments().map(Self::QueueDeleteOk),
                (60, 10) => input.arguments().map(Self::BasicQos),
                (60, 11) => input.arguments().map(Self::BasicQosOk),
                (60, 20) => input.arguments().map(Self::BasicConsume),
                (60, 21) => input.arguments().map(Self::BasicConsumeOk),
                (60, 30) => input.arguments().map(Self::BasicCancel),
                (60, 31) => input.arguments().map(Self::BasicCancelOk),
                (60, 40) => input.arguments().map(Self::BasicPublish),
                (60, 50) => input.arguments().map(Self::BasicReturn),
                (60, 60) => input.arguments().map(Self::BasicDeliver),
                (60, 70) => input.arguments().map(Self::BasicGet),
                (60, 71) => input.arguments().map(Self::BasicGetOk),
                (60, 72) => input.arguments().map(Self::BasicGetEmpty),
                (60, 80) => input.arguments().map(Self::BasicAck),
                (60, 90) => input.arguments().map(Self::BasicReject),
                (60, 100) => input.arguments().map(Self::BasicRecoverAsync),
                (60, 110) => input.arguments().map(Self::BasicRecover),
                (60, 111) => input.arguments().map(Self::BasicRecoverOk),
                (60, 120) => input.arguments().map(Self::BasicNack),
                (90, 10) => input.arguments().map(Self::TxSelect),
                (90, 11) => input.arguments().map(Self::TxSelectOk),
                (90, 20) => input.arguments().map(Self::TxCommit),
                (90, 21) => input.arguments().map(Self::TxCommitOk),
                (90, 30) => input.arguments().map(Self::TxRollback),
                (90, 31) => input.arguments().map(Self::TxRollbackOk),
                (85, 10) => input.arguments().map(Self::ConfirmSelect),
                (85, 11) => input.arguments().map(Self::ConfirmSelectOk),
                _ => return None,
            },
        )
    }

    pub(crate) fn visit(&self, visitor: &mut impl Visitor) {
        match self {
            Self::ConnectionStart(method) => method.visit(visitor),
            Self::ConnectionStartOk(method) => method.visit(visitor),
            Self::ConnectionSecure(method) => method.visit(visitor),
            Self::ConnectionSecureOk(method) => method.visit(visitor),
            Self::ConnectionTune(method) => method.visit(visitor),
            Self::ConnectionTuneOk(method) => method.visit(visitor),
            Self::ConnectionOpen(method) => method.visit(visitor),
            Self::ConnectionOpenOk(method) => method.visit(visitor),
            Self::ConnectionClose(method) => method.visit(visitor),
            Self::ConnectionCloseOk(method) => method.visit(visitor),
            Self::ConnectionBlocked(method) => method.visit(visitor),
            Self::ConnectionUnblocked(method) => method.visit(visitor),
            Self::ConnectionUpdateSecret(method) => method.visit(visitor),
            Self::ConnectionUpdateSecretOk(method) => method.visit(visitor),
            Self::ChannelOpen(method) => method.visit(visitor),
            Self::ChannelOpenOk(method) => method.visit(visitor),
            Self::ChannelFlow(method) => method.visit(visitor),
            Self::ChannelFlowOk(method) => method.visit(visitor),
            Self::ChannelClose(method) => method.visit(visitor),
            Self::ChannelCloseOk(method) => method.visit(visitor),
            Self::ExchangeDeclare(method) => method.visit(visitor),
            Self::ExchangeDeclareOk(method) => method.visit(visitor),
            Self::ExchangeDelete(method) => method.visit(visitor),
            Self::ExchangeDeleteOk(method) => method.visit(visitor),
            Self::ExchangeBind(method) => method.visit(visitor),
            Self::ExchangeBindOk(method) => method.visit(visitor),
            Self::ExchangeUnbind(method) => method.visit(visitor),
            Self::ExchangeUnbindOk(method) => method.visit(visitor),
            Self::QueueDeclare(method) => method.visit(visitor),
            Self::QueueDeclareOk(method) => method.visit(visitor),
            Self::QueueBind(method) => method.visit(visitor),
            Self::QueueBindOk(method) => method.visit(visitor),
            Self::QueueUnbind(method) => method.visit(visitor),
            Self::QueueUnbindOk(method) => method.visit(visitor),
            Self::QueuePurge(method) => method.visit(visitor),
            Self::QueuePurgeOk(method) => method.visit(visitor),
            Self::QueueDelete(method) => method.visit(visitor),
            Self::QueueDeleteOk(method) => method.visit(visitor),
            Self::BasicQos(method) => method.visit(visitor),
            Self::BasicQosOk(method) => method.visit(visitor),
            Self::BasicConsume(method) => method.visit(visitor),
            Self::BasicConsumeOk(method) => method.visit(visitor),
            Self::BasicCancel(method) => method.visit(visitor),
            Self::BasicCancelOk(method) => method.visit(visitor),
            Self::BasicPublish(method) => method.visit(visitor),
            Self::BasicReturn(method) => method.visit(visitor),
            Self::BasicDeliver(method) => method.visit(visitor),
            Self::BasicGet(method) => method.visit(visitor),
            Self::BasicGetOk(method) => method.visit(visitor),
            Self::BasicGetEmpty(method) => method.visit(visitor),
            Self::BasicAck(method) => method.visit(visitor),
            Self::BasicReject(method) => method.visit(visitor),
            Self::BasicRecoverAsync(method) => method.visit(visitor),
            Self::BasicRecover(method) => method.visit(visitor),
            Self::BasicRecoverOk(method) => method.visit(visitor),
            Self::BasicNack(method) => method.visit(visitor),
            Self::TxSelect(method) => method.visit(visitor),
            Self::TxSelectOk(method) => method.visit(visitor),
            Self::TxCommit(method) => method.visit(visitor),
            Self::TxCommitOk(method) => method.visit(visitor),
            Self::TxRollback(method) => method.visit(visitor),
            Self::TxRollbackOk(method) => method.visit(visitor),
            Self::ConfirmSelect(method) => method.visit(visitor),
            Self::ConfirmSelectOk(method) => method.visit(visitor),
        }
    }
}

variant!(ConnectionStart, connection::Start);
variant!(ConnectionStartOk, connection::StartOk);
variant!(ConnectionSecure, connection::Secure);
variant!(ConnectionSecureOk, connection::SecureOk);
variant!(ConnectionTune, connection::Tune);
variant!(ConnectionTuneOk, connection::TuneOk);
variant!(ConnectionOpen, connection::Open);
variant!(ConnectionOpenOk, connection::OpenOk);
variant!(ConnectionClose, connection::Close);
variant!(ConnectionCloseOk, connection::CloseOk);
variant!(ConnectionBlocked, connection::Blocked);
variant!(ConnectionUnblocked, connection::Unblocked);
variant!(ConnectionUpdateSecret, connection::UpdateSecret);
variant!(ConnectionUpdateSecretOk, connection::UpdateSecretOk);
variant!(ChannelOpen, channel::Open);
variant!(ChannelOpenOk, channel::OpenOk);
variant!(ChannelFlow, channel::Flow);
variant!(ChannelFlowOk, channel::FlowOk);
variant!(ChannelClose, channel::Close);
variant!(ChannelCloseOk, channel::CloseOk);
variant!(ExchangeDeclare, exchange::Declare);
variant!(ExchangeDeclareOk, exchange::DeclareOk);
variant!(ExchangeDelete, exchange::Delete);
variant!(ExchangeDeleteOk, exchange::DeleteOk);
variant!(ExchangeBind, exchange::Bind);
variant!(ExchangeBindOk, exchange::BindOk);
variant!(ExchangeUnbind, exchange::Unbind);
variant!(ExchangeUnbindOk, exchange::UnbindOk);
variant!(QueueDeclare, queue::Declare);
variant!(QueueDeclareOk, queue::DeclareOk);
variant!(QueueBind, queue::Bind);
variant!(QueueBindOk, queue::BindOk);
variant!(QueueUnbind, queue::Unbind);
variant!(QueueUnbindOk, queue::UnbindOk);
variant!(QueuePurge, queue::Purge);
variant!(QueuePurgeOk, queue::PurgeOk);
variant!(QueueDelete, queue::Delete);
variant!(QueueDeleteOk, queue::DeleteOk);
variant!(BasicQos, basic::Qos);
variant!(BasicQosOk, basic::QosOk);
variant!(BasicConsume, basic::Consume);
variant!(BasicConsumeOk, basic::ConsumeOk);
variant!(BasicCancel, basic::Cancel);
variant!(BasicCancelOk, basic::CancelOk);
variant!(BasicPublish, basic::Publish);
variant!(BasicReturn, basic::Return);
variant!(BasicDeliver, basic::Deliver);
variant!(BasicGet, basic::Get);
variant!(BasicGetOk, basic::GetOk);
variant!(BasicGetEmpty, basic::GetEmpty);
variant!(BasicAck, basic::Ack);
variant!(BasicReject, basic::Reject);
variant!(BasicRecoverAsync, basic::RecoverAsync);
variant!(BasicRecover, basic::Recover);
variant!(BasicRecoverOk, basic::RecoverOk);
variant!(BasicNack, basic::Nack);
variant!(TxSelect, tx::Select);
variant!(TxSelectOk, tx::SelectOk);
variant!(TxCommit, tx::Commit);
variant!(TxCommitOk, tx::CommitOk);
variant!(TxRollback, tx::Rollback);
variant!(TxRollbackOk, tx::RollbackOk);
variant!(ConfirmSelect, confirm::Select);
variant!(ConfirmSelectOk, confirm::SelectOk);
