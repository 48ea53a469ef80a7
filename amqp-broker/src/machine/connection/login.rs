//! The mechanisms by which a client says who it is.

use bytes::Bytes;
use leveret_codec::{FieldTable, connection};

use crate::model::{Access, GUEST, Refusal};

pub(super) const MECHANISMS: &[u8] = b"PLAIN AMQPLAIN ANONYMOUS";

/// A user's name and password.
type Credentials = (Vec<u8>, Vec<u8>);

/// The name of the user, if the password is theirs.
pub(super) fn authenticate(
    start: connection::StartOk,
    access: &Access,
) -> Result<Vec<u8>, Refusal> {
    let credentials = match start.mechanism.as_bytes() {
        b"PLAIN" => plain(start.response.expose()),
        b"AMQPLAIN" => amqplain(start.response.expose()),
        b"ANONYMOUS" => Some((GUEST.into(), GUEST.into())),
        _ => return Err(Refusal::UnknownMechanism(start.mechanism)),
    };
    match credentials {
        Some((user, password)) if access.authenticate(&user, &password).is_some() => Ok(user),
        Some(_) => Err(Refusal::Login(start.mechanism)),
        None => Err(Refusal::BadResponse(start.mechanism)),
    }
}

fn plain(response: &[u8]) -> Option<Credentials> {
    match response.split(|&byte| byte == 0).collect::<Vec<_>>()[..] {
        [[], user, password] => Some((user.into(), password.into())),
        _ => None,
    }
}

fn amqplain(response: &[u8]) -> Option<Credentials> {
    let table = FieldTable::from_encoded_entries(Bytes::copy_from_slice(response)).ok()?;
    let text = |key| Some(table.get(key)?.as_bytes()?.to_vec());
    text("LOGIN").zip(text("PASSWORD"))
}
