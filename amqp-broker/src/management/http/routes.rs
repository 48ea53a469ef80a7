//! Every route. Those under `/api` are RabbitMQ's, and those under `/broker` are our own.

use super::call::Needs::*;
use super::router::Route;
use crate::management::api::*;

#[rustfmt::skip]
pub(super) const ROUTES: &[Route] = &[
    Route("GET /api/overview", Management, overview::show),
    Route("GET /api/nodes", Monitoring, overview::nodes),
    Route("GET /api/whoami", Management, users::whoami),
    Route("GET /api/aliveness-test/{vhost}", Management, health::aliveness),
    Route("GET /api/health/checks/alarms", Management, health::alarms),
    Route("GET /api/health/checks/local-alarms", Management, health::alarms),
    Route("GET /api/health/checks/virtual-hosts", Management, health::ok),
    Route("GET /api/health/checks/is-in-service", Management, health::ok),
    Route("GET /api/health/checks/ready-to-serve-clients", Management, health::ok),
    Route("GET /api/health/checks/node-is-quorum-critical", Management, health::quorum),
    Route("GET /api/health/checks/port-listener/{port}", Management, health::port),
    Route("GET /api/health/checks/protocol-listener/{protocols}", Management, health::protocols),

    Route("GET /api/definitions", Administrator, definitions::export),
    Route("POST /api/definitions", Administrator, definitions::import),
    Route("GET /api/definitions/{vhost}", Administrator, definitions::export_vhost),
    Route("POST /api/definitions/{vhost}", Administrator, definitions::import),

    Route("GET /api/vhosts", Management, vhosts::list),
    Route("GET /api/vhosts/{vhost}", Administrator, vhosts::get),
    Route("PUT /api/vhosts/{vhost}", Administrator, vhosts::put),
    Route("DELETE /api/vhosts/{vhost}", Administrator, vhosts::delete),

    Route("GET /api/users", Administrator, users::list),
    Route("GET /api/users/{user}", Administrator, users::get),
    Route("PUT /api/users/{user}", Administrator, users::put),
    Route("DELETE /api/users/{user}", Administrator, users::delete),

    Route("GET /api/permissions", Administrator, permissions::list),
    Route("GET /api/users/{user}/permissions", Administrator, permissions::list),
    Route("GET /api/vhosts/{vhost}/permissions", Administrator, permissions::list),
    Route("GET /api/permissions/{vhost}/{user}", Administrator, permissions::get),
    Route("PUT /api/permissions/{vhost}/{user}", Administrator, permissions::put),
    Route("DELETE /api/permissions/{vhost}/{user}", Administrator, permissions::delete),

    Route("GET /api/queues", Management, queues::list),
    Route("GET /api/queues/{vhost}", Management, queues::list),
    Route("GET /api/queues/{vhost}/{queue}", Management, queues::get),
    Route("PUT /api/queues/{vhost}/{queue}", Management, queues::put),
    Route("DELETE /api/queues/{vhost}/{queue}", Management, queues::delete),
    Route("DELETE /api/queues/{vhost}/{queue}/contents", Management, queues::purge),
    Route("POST /api/queues/{vhost}/{queue}/get", Management, messages::get),

    Route("GET /api/exchanges", Management, exchanges::list),
    Route("GET /api/exchanges/{vhost}", Management, exchanges::list),
    Route("GET /api/exchanges/{vhost}/{exchange}", Management, exchanges::get),
    Route("PUT /api/exchanges/{vhost}/{exchange}", Management, exchanges::put),
    Route("DELETE /api/exchanges/{vhost}/{exchange}", Management, exchanges::delete),
    Route("POST /api/exchanges/{vhost}/{exchange}/publish", Management, messages::publish),

    Route("GET /api/bindings", Management, bindings::list),
    Route("GET /api/bindings/{vhost}", Management, bindings::list),
    Route("GET /api/queues/{vhost}/{queue}/bindings", Management, bindings::list),
    Route("GET /api/exchanges/{vhost}/{source}/bindings/source", Management, bindings::list),
    Route("GET /api/exchanges/{vhost}/{exchange}/bindings/destination", Management, bindings::list),
    Route("GET /api/bindings/{vhost}/e/{source}/q/{queue}", Management, bindings::list),
    Route("GET /api/bindings/{vhost}/e/{source}/e/{exchange}", Management, bindings::list),
    Route("POST /api/bindings/{vhost}/e/{source}/q/{queue}", Management, bindings::post),
    Route("POST /api/bindings/{vhost}/e/{source}/e/{exchange}", Management, bindings::post),
    Route("GET /api/bindings/{vhost}/e/{source}/q/{queue}/{key}", Management, bindings::get),
    Route("GET /api/bindings/{vhost}/e/{source}/e/{exchange}/{key}", Management, bindings::get),
    Route("DELETE /api/bindings/{vhost}/e/{source}/q/{queue}/{key}", Management, bindings::delete),
    Route("DELETE /api/bindings/{vhost}/e/{source}/e/{exchange}/{key}", Management, bindings::delete),

    Route("GET /api/policies", Management, policies::list),
    Route("GET /api/policies/{vhost}", Management, policies::list),
    Route("GET /api/policies/{vhost}/{policy}", Policymaker, policies::get),
    Route("PUT /api/policies/{vhost}/{policy}", Policymaker, policies::put),
    Route("DELETE /api/policies/{vhost}/{policy}", Policymaker, policies::delete),

    Route("GET /api/connections", Management, connections::list),
    Route("GET /api/vhosts/{vhost}/connections", Management, connections::list),
    Route("GET /api/connections/{connection}", Management, connections::get),
    Route("DELETE /api/connections/{connection}", Management, connections::close),
    Route("GET /api/connections/username/{user}", Management, connections::list),
    Route("DELETE /api/connections/username/{user}", Management, connections::close),
    Route("GET /api/channels", Management, connections::channels),
    Route("GET /api/consumers", Management, connections::consumers),
    Route("GET /api/consumers/{vhost}", Management, connections::consumers),

    Route("GET /broker/messages/{vhost}/{queue}", Administrator, messages::show_ready),
    Route("POST /broker/block", Administrator, faults::block),
    Route("POST /broker/unblock", Administrator, faults::unblock),
    Route("POST /broker/nack-publishes", Administrator, faults::nack_publishes),
    Route("POST /broker/go-silent", Administrator, faults::go_silent),
    Route("POST /broker/drop-connections", Administrator, faults::drop_connections),
    Route("POST /broker/close-channels", Administrator, faults::close_channels),
    Route("POST /broker/cancel-consumers", Administrator, faults::cancel_consumers),
    Route("POST /broker/restart", Administrator, faults::restart),
];
