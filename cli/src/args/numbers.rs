//! Counts, sizes, durations and rates, as people type them.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;

/// A parser of whole numbers such as `500`, `10_000`, `10,000` and `1.5k`.
pub(crate) fn count<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String> + Clone
where
    T: TryFrom<u64> + PartialOrd + Display + Clone,
{
    move |text| {
        refuse_minutes(text)?;
        let (least, most) = (range.start(), range.end());
        within(whole_number(text), &range).ok_or_else(|| {
            format!("expected a whole number from {least} to {most}; k is a thousand, M a million")
        })
    }
}

/// A parser of numbers of bytes such as `65536`, `500MB` and `2 GiB`.
pub(crate) fn size<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String> + Clone
where
    T: TryFrom<u64> + TryInto<u64> + PartialOrd + Copy,
{
    let show = |bytes: T| format!("{:.0}", ByteSize(bytes.try_into().unwrap_or(u64::MAX)));
    move |text| {
        let text = tidy(text);
        // `ByteSize` gives its greatest value for any that is greater.
        let with_unit = || text.parse().ok().map(|ByteSize(it)| it).filter(|&it| it < u64::MAX);
        within(text.parse().ok().or_else(with_unit), &range).ok_or_else(|| {
            let [least, most] = [*range.start(), *range.end()].map(|it| show(it).replace(' ', ""));
            format!("expected a size such as 65536, 500MB or 2GiB, from {least} to {most}")
        })
    }
}

/// Seconds, or a time with units such as `500ms` and `1h 30m`.
pub(crate) fn duration_or_zero(text: &str) -> Result<Duration, &'static str> {
    let text = tidy(text);
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err("M could be minutes or months; write min or months");
    }
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => sum_of_terms(&text.to_lowercase()),
    };
    duration.ok_or("expected seconds, or a duration such as 500ms, 5m or 1h30m")
}

/// humantime would add them up itself, but panics at a sum just past the greatest `Duration`.
fn sum_of_terms(text: &str) -> Option<Duration> {
    let mut terms =
        text.as_bytes().chunk_by(|a, b| !a.is_ascii_alphabetic() || b.is_ascii_alphabetic());
    let parse = |term| humantime::parse_duration(str::from_utf8(term).ok()?).ok();
    let first = parse(terms.next()?)?;
    terms.try_fold(first, |sum, term| sum.checked_add(parse(term)?))
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    Some(duration_or_zero(text)?).filter(|it| !it.is_zero()).ok_or("expected a duration above zero")
}

/// Messages a second, from such as `500`, `0.5`, `10k/s` and `30/min`.
pub(crate) fn rate(text: &str) -> Result<f64, &'static str> {
    let text = tidy(text);
    let (messages, period) = text.split_once('/').unwrap_or((&text, "s"));
    refuse_minutes(messages)?;
    let (digits, zeros) = split_multiplier(messages.trim());
    let messages = digits.parse::<f64>().ok().map(|it| it * 10_f64.powi(zeros.into()));
    let one = if period.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
    let period = duration(&format!("{one}{period}")).ok();
    let rate = messages.zip(period).map(|(messages, period)| messages / period.as_secs_f64());
    rate.filter(|rate| rate.is_finite() && *rate > 0.0)
        .ok_or("expected messages a second above zero, such as 500, 0.5, 10k or 30/min")
}

fn within<T>(number: Option<u64>, range: &RangeInclusive<T>) -> Option<T>
where
    T: TryFrom<u64> + PartialOrd,
{
    number?.try_into().ok().filter(|number| range.contains(number))
}

/// It works on the digits, since a float would round a large count.
fn whole_number(text: &str) -> Option<u64> {
    let text = tidy(text);
    if let Some((first, thousands)) = text.split_once(',') {
        let is_grouped =
            (1..=3).contains(&first.len()) && thousands.split(',').all(|group| group.len() == 3);
        return text.replace(',', "").parse().ok().filter(|_| is_grouped);
    }
    let (digits, zeros) = split_multiplier(&text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (fraction, zeros) = (fraction.trim_end_matches('0'), usize::from(zeros));
    let is_whole = whole.ends_with(|c: char| c.is_ascii_digit()) && fraction.len() <= zeros;
    format!("{whole}{fraction:0<zeros$}").parse().ok().filter(|_| is_whole)
}

fn refuse_minutes(text: &str) -> Result<(), &'static str> {
    match tidy(text).strip_suffix('m').map(|digits| digits.trim_end().parse::<f64>()) {
        Some(Ok(_)) => Err("m means minutes, and this is a count; write M for millions"),
        _ => Ok(()),
    }
}

/// The digits, and how many zeros the letter after them stands for.
fn split_multiplier(text: &str) -> (&str, u8) {
    let split = |(letter, zeros)| Some((text.strip_suffix(letter)?.trim_end(), zeros));
    let multipliers = [('k', 3), ('K', 3), ('M', 6), ('G', 9)];
    multipliers.into_iter().find_map(split).unwrap_or((text, 0))
}

/// Without the spaces around it, and the underscores that group its digits.
fn tidy(text: &str) -> String {
    text.trim().replace('_', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_exact() {
        let any = count(0..=u64::MAX);
        for (text, number) in [
            ("0", 0),
            ("+7", 7),
            (" 12 ", 12),
            ("10_000", 10_000),
            ("1,234,567", 1_234_567),
            ("10k", 10_000),
            ("10 K", 10_000),
            ("1.001k", 1001),
            ("2.50M", 2_500_000),
            ("18446744073.709551615G", u64::MAX),
        ] {
            assert_eq!(any(text), Ok(number), "{text}");
        }
        for text in ["", "k", ".", "-1", "1.5", "1.0001k", "1,5", "1,500k", "1 0", "0x10", "5s"] {
            assert!(any(text).is_err(), "{text}");
        }
        assert!(any("5m").unwrap_err().contains("minutes") && any("5g").is_err());
        assert!(any("18446744073709551616").is_err() && any("99999999999G").is_err());
        assert!(count(1..=u16::MAX)("66k").unwrap_err().contains("from 1 to 65535"));
    }

    #[test]
    fn a_size_that_overflows_is_refused() {
        let any = size(1..=u64::MAX);
        for (text, bytes) in [("65_536", 65_536), (" 2 gib ", 2 << 30), ("1.5k", 1500)] {
            assert_eq!(any(text), Ok(bytes), "{text}");
        }
        assert_eq!(any("18446744073709551615"), Ok(u64::MAX));
        for text in ["", "0", "-1", "1.5", "16EiB", "99999999999999999999GB", "5 parsecs"] {
            assert!(any(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_duration_without_a_unit_is_in_seconds() {
        for (text, millis) in [
            ("30", 30_000),
            (" 0.5 ", 500),
            ("1e3", 1_000_000),
            ("1_000", 1_000_000),
            ("500ms", 500),
            ("500MS", 500),
            ("5m", 300_000),
            ("1.5h", 5_400_000),
            ("1H 30min", 5_400_000),
            ("7D", 604_800_000),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "0", "0s", "-1", "-1s", "5M", "nan", "inf", "1e30", "1,5", "5k", "s"] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert!(duration("18446744073709551615s 1000ms").is_err());
        assert_eq!(duration_or_zero("0s"), Ok(Duration::ZERO));
    }

    #[test]
    fn a_rate_without_a_period_is_for_a_second() {
        for (text, each_second) in [
            ("0.5", 0.5),
            ("1e3", 1e3),
            ("10k", 1e4),
            ("1_000/s", 1e3),
            ("30 / min", 0.5),
            ("5/10s", 0.5),
        ] {
            assert_eq!(rate(text), Ok(each_second), "{text}");
        }
        for text in ["", "0", "-5", "inf", "nan", "1e308k", "5/", "5/0", "5/0s", "5/week/s", "/s"] {
            assert!(rate(text).is_err(), "{text}");
        }
    }
}
