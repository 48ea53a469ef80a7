//! Makes a broker refuse requests in words of the test's choice.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use crate::scene::Scene;

/// A method's class and number.
pub(crate) type MethodId = [u8; 4];

pub(crate) const QUEUE_DECLARE: MethodId = [0, 50, 0, 10];
pub(crate) const QUEUE_DELETE: MethodId = [0, 50, 0, 40];
pub(crate) const QUEUE_PURGE: MethodId = [0, 50, 0, 30];
pub(crate) const EXCHANGE_DECLARE: MethodId = [0, 40, 0, 10];
const CHANNEL_CLOSE: MethodId = [0, 20, 0, 40];
const MISSING: &[u8] = b"missing.for.the.relay";

/// The URL of a relay to the scene's broker, which refuses these methods. Of declarations it
/// refuses only passive ones.
///
/// The broker is asked about a missing queue instead, and its refusal is reworded, so that both
/// sides agree that the channel is closed.
pub(crate) fn refusing(scene: &Scene, methods: &[MethodId], code: u16, text: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("amqp://{}", listener.local_addr().unwrap());
    let broker = scene.broker().address();
    let question = [&QUEUE_DECLARE[..], &[0, 0], &short(MISSING), &[1, 0, 0, 0, 0]].concat();
    let refusal =
        [&CHANNEL_CLOSE[..], &code.to_be_bytes(), &short(text.as_bytes()), &[0; 4]].concat();
    let methods = methods.to_vec();
    let ask = move |method: &[u8]| {
        let is = |id: &MethodId| method.starts_with(id);
        (methods.iter().any(is) && !declares(method)).then(|| question.clone())
    };
    let answer = move |method: &[u8]| {
        method.windows(MISSING.len()).any(|it| it == MISSING).then(|| refusal.clone())
    };
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (client, mut broker) = (listener.accept()?.0, TcpStream::connect(broker)?);
            io::copy(&mut (&client).take(8), &mut broker)?;
            pass(client.try_clone()?, broker.try_clone()?, ask.clone());
            pass(broker, client, answer.clone());
        }
    });
    url
}

fn declares(method: &[u8]) -> bool {
    let after_name = |method: &[u8], at: usize| at + 1 + usize::from(method[at]);
    let flags = match method.first_chunk() {
        Some(&QUEUE_DECLARE) => after_name(method, 6),
        Some(&EXCHANGE_DECLARE) => after_name(method, after_name(method, 6)),
        _ => return false,
    };
    method[flags] & 1 == 0
}

fn short(text: &[u8]) -> Vec<u8> {
    [&[text.len().try_into().unwrap()], text].concat()
}

/// Copies frames, with the methods that `replace` gives in place of the original ones.
fn pass(
    mut from: TcpStream,
    mut to: TcpStream,
    replace: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + 'static,
) {
    thread::spawn(move || {
        let mut pass_frame = || {
            let mut head = [0; 7];
            from.read_exact(&mut head)?;
            let mut rest = vec![0; u32::from_be_bytes(*head.last_chunk().unwrap()) as usize + 1];
            from.read_exact(&mut rest)?;
            let (payload, end) = rest.split_at(rest.len() - 1);
            let replaced = if head[0] == 1 { replace(payload) } else { None };
            let payload = replaced.as_deref().unwrap_or(payload);
            to.write_all(
                &[&head[..3], &(payload.len() as u32).to_be_bytes(), payload, end].concat(),
            )
        };
        while pass_frame().is_ok() {}
        _ = to.shutdown(Shutdown::Both);
    });
}
