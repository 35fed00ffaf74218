//! `parse_url`, which cuts a URL as Java's `URL` class does: nothing is decoded or tidied.

use datafusion::logical_expr::Expr;

use super::rowwise::Rowwise;
use super::{Call, Function};
use crate::error::Result;

pub(super) const FUNCTIONS: &[Function] = &[Function::new(
    "parse_url",
    2..=3,
    "parse_url(url, 'HOST' | 'PATH' | 'QUERY' | 'REF' | 'PROTOCOL' | 'FILE' | 'AUTHORITY' | 'USERINFO'[, key])",
    parse_url,
)];

/// Java refuses a URL of any other kind.
const PROTOCOLS: [&str; 5] = ["http", "https", "ftp", "file", "mailto"];

fn parse_url(call: &Call) -> Result<Expr> {
    let args = (0..call.args.len()).map(|at| call.text(at));
    let by_key = call.args.len() > 2;
    Ok(
        Rowwise::new(call.name, args.collect::<Result<Vec<_>>>()?).text(move |row, out| {
            let mut found = part(row.text(0), row.text(1))?;
            if by_key {
                let mut pairs = (row.text(1) == "QUERY").then_some(found)?.split('&');
                found = pairs.find_map(|pair| pair.strip_prefix(row.text(2))?.strip_prefix('='))?;
            }
            out.push_str(found);
            Some(())
        }),
    )
}

fn cut(text: &str, at: char) -> (&str, Option<&str>) {
    text.split_once(at)
        .map_or((text, None), |(before, after)| (before, Some(after)))
}

fn part<'a>(url: &'a str, name: &str) -> Option<&'a str> {
    let (protocol, rest) = url.trim_matches(|c| c <= ' ').split_once(':')?;
    let protocol = PROTOCOLS
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(protocol))?;
    let (rest, fragment) = cut(rest, '#');
    let (authority, file) = match rest.strip_prefix("//") {
        Some(rest) if !rest.starts_with("//") => {
            let (authority, file) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            (Some(authority), file)
        }
        _ => (None, rest),
    };
    let (user, address) = match cut(authority.unwrap_or_default(), '@') {
        (address, None) => (None, address),
        (_, Some(address)) if address.contains('@') => (None, ""),
        (user, Some(address)) => (Some(user), address),
    };
    let (host, port) = match address.starts_with('[') {
        true => address.split_at(address.find(']')? + 1),
        false => address.split_at(address.find(':').unwrap_or(address.len())),
    };
    if !matches!(port, "" | ":") {
        port.strip_prefix(':')?
            .parse::<i32>()
            .ok()
            .filter(|port| *port >= -1)?;
    }
    match name {
        "PROTOCOL" => Some(protocol),
        "AUTHORITY" => authority,
        "USERINFO" => user,
        "HOST" => Some(host),
        "FILE" => Some(file),
        "PATH" => Some(cut(file, '?').0),
        "QUERY" => cut(file, '?').1,
        "REF" => fragment,
        _ => None,
    }
}
