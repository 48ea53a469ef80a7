//! A URL that is given in the wrong place, say as a file, is quoted in the error. Since it may be
//! malformed too, these functions would rather hide too much than parse it.

const MASK: &str = "***";

/// Hides the passwords of any URL in `text`.
pub(crate) fn hide(text: &str) -> String {
    let hide_in_line = |line: &str| {
        let Some((before, urls)) = line.split_once("://") else { return line.to_owned() };
        let urls: Vec<_> = urls.split("://").map(hide_login).collect();
        format!("{before}://{}", hide_options(&urls.join("://")))
    };
    text.split('\n').map(hide_in_line).collect::<Vec<_>>().join("\n")
}

/// Hides the password of any `USER:PASSWORD@HOST` in `text`, for a URL that lacks its scheme.
pub(crate) fn hide_in_logins(text: &str) -> String {
    let hide_in_word =
        |word: &str| if word.contains("://") { hide(word) } else { hide_login(word) };
    hide(text).split(' ').map(hide_in_word).collect::<Vec<_>>().join(" ")
}

fn hide_login(url: &str) -> String {
    let login = url.rsplit_once('@').and_then(|(login, host)| Some((login.split_once(':')?, host)));
    login.map_or_else(|| url.to_owned(), |((user, _), host)| format!("{user}:{MASK}@{host}"))
}

/// Such as the `password` of a key file, or Qpid's `key_store_password`.
fn hide_options(url: &str) -> String {
    const OPTION: &str = "password=";
    let mut pieces = url.split(OPTION);
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |shown, value| {
        let end = value.find('&').or_else(|| value.find(": ")).unwrap_or(value.len());
        format!("{shown}{OPTION}{MASK}{}", &value[end..])
    })
}
