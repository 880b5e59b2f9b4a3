//! Numbers as programs print them: C, Fortran, with digit groups or a decimal comma.

use super::excerpt;

/// Marks that only ever separate digit groups: the apostrophes and fixed spaces of Swiss and French locales.
const GROUP_MARKS: [char; 4] = ['\'', '\u{2019}', '\u{a0}', '\u{202f}'];

/// The finite number that `text` stands for. The error is a sentence that quotes the text.
pub fn parse(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let refuse = |why: &str| format!("{} {why}", excerpt(text));
    let lettered = with_exponent_letter(text).map_err(refuse)?;
    let text = lettered.as_deref().unwrap_or(text);
    let value = match text.parse::<f64>() {
        Ok(value) => value,
        Err(_) => plain(text).map_err(refuse)?.parse().map_err(|_| refuse(MALFORMED))?,
    };
    if !value.is_finite() {
        return Err(refuse("is not a finite number"));
    }
    if value == 0.0 && split_exponent(text).0.contains(|c| matches!(c, '1'..='9')) {
        return Err(refuse("is too small for a 64-bit number"));
    }
    Ok(value)
}

const MALFORMED: &str = "is not a number";
const AMBIGUOUS: &str = "is ambiguous: the comma may separate thousands or be a decimal comma; \
                         run the program with LC_ALL=C, or have it print a decimal point";

const MAYBE_A_RANGE: &str = "is ambiguous: it may be a range or have a Fortran exponent; print more decimals";

/// Fortran leaves the letter out of an exponent from 100 on, as in `1.5000-120`. Its mantissa then has a point with
/// at most one digit before it, which a date, or a range of whole numbers, has not. The `EN` format puts up to three
/// there, and is believed only with at least three decimals.
fn with_exponent_letter(text: &str) -> Result<Option<String>, &'static str> {
    let Some((mantissa, exponent)) = text.len().checked_sub(4).and_then(|at| text.split_at_checked(at))
    else {
        return Ok(None);
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let Some((whole, fraction)) = unsigned.split_once('.') else { return Ok(None) };
    let is_fortran = exponent.strip_prefix(['-', '+']).is_some_and(is_leading_group)
        && (whole.len() <= 1 || whole.len() <= 3 && fraction.len() >= 3)
        && all_digits(whole)
        && unsigned != "."
        && all_digits(fraction);
    if is_fortran && fraction.len() == 1 && exponent.starts_with('-') && mantissa == unsigned {
        return Err(MAYBE_A_RANGE);
    }
    Ok(is_fortran.then(|| format!("{mantissa}e{exponent}")))
}

fn split_exponent(text: &str) -> (&str, Option<&str>) {
    match text.split_once(['e', 'E', 'd', 'D', 'q', 'Q']) {
        Some((mantissa, exponent)) => (mantissa, Some(exponent)),
        None => (text, None),
    }
}

/// The same number in the notation that Rust reads.
fn plain(text: &str) -> Result<String, &'static str> {
    let (sign, unsigned) = match text.strip_prefix(['-', '\u{2212}']) {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (mantissa, exponent) = split_exponent(unsigned);
    let (whole, fraction) = match mantissa.rmatch_indices(['.', ',']).next() {
        Some((_, mark)) if mantissa.matches(mark).count() == 1 => {
            let (whole, fraction) = mantissa.split_once(mark).ok_or(MALFORMED)?;
            if !all_digits(fraction) || (mark == "," && fraction.is_empty()) {
                return Err(MALFORMED);
            }
            if mark == "," && exponent.is_none() && fraction.len() == 3 && is_leading_group(whole) {
                return Err(AMBIGUOUS);
            }
            (whole, fraction)
        }
        _ => (mantissa, ""),
    };
    let whole = ungrouped(whole).ok_or(MALFORMED)?;
    Ok(format!("{sign}{whole}.{fraction}e{}", exponent.unwrap_or("0")))
}

fn ungrouped(whole: &str) -> Option<String> {
    let Some(mark) = whole.chars().find(|c| !c.is_ascii_digit()) else {
        return Some(whole.to_owned());
    };
    let mut groups = whole.split(mark);
    let grouped = (matches!(mark, '.' | ',') || GROUP_MARKS.contains(&mark))
        && groups.next().is_some_and(is_leading_group)
        && groups.all(|group| group.len() == 3 && all_digits(group));
    grouped.then(|| whole.replace(mark, ""))
}

fn is_leading_group(text: &str) -> bool {
    (1..=3).contains(&text.len()) && all_digits(text) && !text.starts_with('0')
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::parse;
    use crate::testing::seeded;

    #[test]
    fn reads_what_programs_print() {
        let cases = [
            ("1.5D+03", 1500.0),
            ("-2d-1", -0.2),
            ("1.5Q+03", 1500.0),
            ("1.5000-120", 1.5e-120),
            ("-0.1234+101", -1.234e100),
            ("-.5-100", -5e-101),
            ("0.000-120", 0.0),
            ("150.000-123", 1.5e-121),
            ("2.-120", 2e-120),
            (" +3\r", 3.0),
            (".5", 0.5),
            ("5.", 5.0),
            ("0.000E+12", 0.0),
            ("1.234", 1.234),
            ("1,234.5", 1234.5),
            ("1,234,567", 1_234_567.0),
            ("1,5", 1.5),
            ("0,125", 0.125),
            ("1234,567", 1234.567),
            ("1,234E+02", 123.4),
            ("1.026,25", 1026.25),
            ("1.298.894", 1_298_894.0),
            ("1\u{202f}234,567", 1234.567),
            ("\u{2212}4", -4.0),
        ];
        for (text, value) in cases {
            assert_eq!(parse(text), Ok(value), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        let texts = "nan -nan NaN inf -Infinity 1e999 1e-999 - . , e5 1e 1d 12, 1.2.3 1,2,3 1,23.4 0,123.4 \
                     1,234.567,8 1.5s 0x10 --1 +-1 1e1.5 ***** 1_000 1.5-3 ١ \
                     1.50-12 1.50-012 1.50-1200 10-120 12.50-120 0.5-100 2024-120 2024-01-120 1.2.3-120 1.00+999 1.00-999";
        for text in texts.split(' ').chain(["", "1 2"]) {
            assert!(parse(text).is_err(), "{text} gave {:?}", parse(text));
        }
    }

    #[test]
    fn a_comma_before_three_digits_names_the_cause_and_the_fix() {
        let message = parse("-1,234").unwrap_err();
        assert!(message.contains("`-1,234` is ambiguous") && message.contains("LC_ALL=C"), "{message}");
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn gives_a_finite_number_or_an_error(text in "[-+0-9.,eEdD' naif\u{2212}\u{a0}]{0,12}") {
            prop_assert!(parse(&text).ok().is_none_or(f64::is_finite));
        }

        #[test]
        fn reads_back_every_notation(value in prop::num::f64::NORMAL, thousands in 1..1000u32, rest in 0..1000u32) {
            let scientific = format!("{value:e}");
            for text in [value.to_string(), scientific.replace('e', "D"), scientific.replace('.', ",")] {
                prop_assert_eq!(parse(&text), Ok(value));
            }
            let grouped = f64::from(thousands * 1000 + rest) + 0.25;
            prop_assert_eq!(parse(&format!("{thousands},{rest:03}.25")), Ok(grouped));
            prop_assert_eq!(parse(&format!("{thousands}.{rest:03},25")), Ok(grouped));
        }
    }
}
