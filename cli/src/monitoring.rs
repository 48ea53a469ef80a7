//! What `--metrics-listen` serves over HTTP.

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use leveret_codec::Escaped;
use leveret_connector::{Condition, Meter};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::time::sleep;

use crate::{args, passwords, stderr};

/// How often the histograms take in their samples, which would pile up if nobody asked for them.
const UPKEEP: Duration = Duration::from_secs(5);
/// Accepting fails while the process has no file descriptor to spare.
const ACCEPT_AGAIN: Duration = Duration::from_millis(100);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Monitoring")]
pub(crate) struct MetricsArgs {
    /// Serve Prometheus metrics at /metrics, and the job's condition at /health. Without HOST, on every IPv4 interface
    #[arg(long, value_name = "HOST:PORT", value_parser = args::socket_address, global = true)]
    metrics_listen: Option<SocketAddr>,
}

impl MetricsArgs {
    /// Makes a meter for each of the command's pipelines, and serves them if that was asked for.
    pub(crate) fn meters<const N: usize>(&self, pipelines: [&str; N]) -> Result<[Meter; N]> {
        let Some(address) = self.metrics_listen else { return Ok(pipelines.map(Meter::new)) };
        let start = || {
            let listener = TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            // A meter reports to the recorder that is installed when it is made.
            let metrics = PrometheusBuilder::new().install_recorder()?;
            let meters = pipelines.map(Meter::new);
            stderr::print(format_args!("Metrics are at http://{}/metrics", listener.local_addr()?));
            let pages = Pages { metrics: metrics.clone(), meters: meters.to_vec() };
            tokio::spawn(serve(listener.try_into()?, Arc::new(pages)));
            tokio::spawn(keep_up(metrics));
            anyhow::Ok(meters)
        };
        start().with_context(|| format!("cannot serve metrics on {address}"))
    }
}

struct Pages {
    metrics: PrometheusHandle,
    meters: Vec<Meter>,
}

impl Pages {
    fn get(&self, path: &str) -> Response<String> {
        let (status, text) = match path {
            "/health" => self.health(),
            _ => (StatusCode::OK, self.metrics.render()),
        };
        let mut response = Response::new(text);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        response
    }

    fn health(&self) -> (StatusCode, String) {
        match self.meters.iter().map(Meter::condition).max() {
            None | Some(Condition::Flowing) => (StatusCode::OK, "OK".to_owned()),
            Some(trouble) => {
                let cause = passwords::hide(&trouble.to_string());
                (StatusCode::SERVICE_UNAVAILABLE, Escaped::new(&cause).to_string())
            }
        }
    }
}

async fn serve(listener: tokio::net::TcpListener, pages: Arc<Pages>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(ACCEPT_AGAIN).await;
            continue;
        };
        let pages = Arc::clone(&pages);
        let service = service_fn(move |request: Request<_>| {
            std::future::ready(Ok::<_, Infallible>(pages.get(request.uri().path())))
        });
        // With a timer, hyper hangs up on a client that never finishes its request.
        let mut http = http1::Builder::new();
        tokio::spawn(http.timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service));
    }
}

async fn keep_up(metrics: PrometheusHandle) {
    loop {
        sleep(UPKEEP).await;
        metrics.run_upkeep();
    }
}
