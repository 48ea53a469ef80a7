//! Finds the route of a request.

use hyper::header::ALLOW;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use super::call::{Call, Needs};
use super::reply::Reply;
use super::routes::ROUTES;
use crate::management::failure::{Failure, Result};

/// A method and a path in which `{name}` stands for any one part, who may ask for it, and what
/// answers.
pub(super) struct Route(pub(super) &'static str, pub(super) Needs, pub(super) Handler);

type Handler = fn(&mut Call) -> Result<Reply>;

/// The parts of a path that its route has names for.
pub(crate) struct Path(Vec<(&'static str, String)>);

/// If there is no such route, gives the reply that says so.
pub(super) fn find(method: &Method, path: &str) -> Result<(&'static Route, Path), Box<Reply>> {
    let refuse = |status, error, reason: String| Reply::from(Failure::new(status, error, reason));
    let parts = decode(path).map_err(Reply::from)?;
    let method = if method == Method::HEAD { "GET" } else { method.as_str() };
    let mut allowed = Vec::new();
    for route in ROUTES {
        match route.matches(&parts) {
            Some((wanted, path)) if wanted == method => return Ok((route, path)),
            Some((wanted, _)) => allowed.push(wanted),
            None => {}
        }
    }
    Err(Box::new(if allowed.is_empty() {
        let reason = format!("Leveret's test broker has no route for {path}");
        refuse(StatusCode::NOT_FOUND, "Object Not Found", reason)
    } else {
        let allowed = allowed.join(", ");
        let reason = format!("{path} takes {allowed}, and not {method}");
        refuse(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", reason).header(ALLOW, &allowed)
    }))
}

fn decode(path: &str) -> Result<Vec<String>> {
    let parts = path.strip_suffix('/').unwrap_or(path).split('/');
    let parts = parts.map(|part| percent_decode_str(part).decode_utf8().map(String::from));
    parts.collect::<Result<_, _>>().map_err(|_| Failure::bad_request("the path is not UTF-8"))
}

impl Route {
    pub(super) fn run(&self, call: &mut Call) -> Result<Reply> {
        let Self(_, needs, handler) = self;
        call.authorise(*needs)?;
        handler(call)
    }

    /// Gives its method too.
    fn matches(&self, parts: &[String]) -> Option<(&'static str, Path)> {
        let (method, pattern) = self.0.split_once(' ')?;
        if pattern.split('/').count() != parts.len() {
            return None;
        }
        let mut named = Vec::new();
        for (expected, part) in pattern.split('/').zip(parts) {
            match expected.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
                Some(name) => named.push((name, part.clone())),
                None if expected == part => {}
                None => return None,
            }
        }
        Some((method, Path(named)))
    }
}

impl Path {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| *known == name).map(|(_, part)| part.as_str())
    }
}
