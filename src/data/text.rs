//! Decides whether a text column holds numbers or levels.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::Level;

/// Up to this many values that look like numbers or dates are taken for levels.
const FEW_LOOKALIKES: usize = 12;

pub enum Reading<'a> {
    Numbers,
    Levels,
    /// Many values look like numbers or dates, but these are not plain numbers.
    Ambiguous(Vec<&'a Level>),
}

/// NaN for blank text.
pub fn parse_number(text: &str) -> Option<f64> {
    let text = text.trim();
    if text.is_empty() { Some(f64::NAN) } else { text.parse().ok() }
}

fn has_leading_zero(text: &str) -> bool {
    let text = text.trim();
    matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) && parse_number(text).is_some()
}

fn looks_like_number_or_date(text: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let currency = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]\s?|(?:USD|EUR|GBP|CHF)\s?)";
        let digits =
            r"(?:(?:\d+|\d{1,3}(?:[,.'’_ \xA0\x{202F}]\d{2,3})+)(?:[.,]\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?";
        let unit = r"(?:\s?[%‰$€£¥°]|\s[A-Za-z/°]{1,6}|k|K|M|kg|g|km|cm|mm|m|°C|°F)";
        let number = format!(r"[(<>~]?\s?[-+−]?{currency}?[-−]?{digits}{unit}?[)-]?");
        let month = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?";
        let named =
            format!(r"(?:[A-Za-z]+,? )?(?:\d\d?[-. ]+)?{month}[- ]+(?:\d\d?[a-z]{{0,2}},? )?\d{{2,4}}");
        let date = format!(r"\d{{4}}[-/.]\d\d?(?:[-/.]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|{named}");
        let time = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp][Mm])?\s?(?:Z|UTC|GMT|[-+]\d\d:?\d\d)?";
        Regex::new(&format!(r"^(?:{number}|(?:{date})(?:,?[ T]{time})?|{time})$")).expect("a valid pattern")
    });
    text.len() <= 48 && text.bytes().any(|byte| byte.is_ascii_digit()) && PATTERN.is_match(text.trim())
}

/// Reads a column from its distinct values.
pub fn read<'a>(values: &[&'a Level]) -> Reading<'a> {
    // The pattern is slow, and this many values settle what a column looks like.
    const EXAMINED: usize = 1000;
    let text = |level: &'a Level| if let Level::Text(text) = level { Some(text.as_str()) } else { None };
    let mut odd: Vec<_> = values.iter().filter_map(|&level| Some((text(level)?, level))).collect();
    let has_fractions = odd.iter().any(|(text, _)| text.contains('.') && parse_number(text).is_some());
    odd.retain(|(text, _)| parse_number(text).is_none() || has_leading_zero(text));
    if odd.is_empty() {
        return Reading::Numbers;
    } else if !has_fractions && odd.iter().any(|(text, _)| has_leading_zero(text)) {
        return Reading::Levels;
    }
    odd.sort_unstable_by_key(|(text, _)| *text);
    let step = odd.len().div_ceil(EXAMINED);
    let near_misses =
        step * odd.iter().step_by(step).filter(|(text, _)| looks_like_number_or_date(text)).count();
    let lookalikes = values.len() - odd.len() + near_misses;
    if lookalikes > FEW_LOOKALIKES && 2 * lookalikes > values.len() {
        Reading::Ambiguous(odd.into_iter().map(|(_, level)| level).collect())
    } else {
        Reading::Levels
    }
}

#[cfg(test)]
mod tests {
    use super::looks_like_number_or_date;

    #[test]
    fn numbers_and_dates_as_people_write_them_are_recognised() {
        let written = "1,5|12%|$1,200.50|1.200,50 €|(300)|1 200|12 kg|−4|<0.5|2020-01-31|31/01/2020|1/2/20|\
                       2020-01-31T10:00:00Z|2020-01-31 10:00|5 Jan 2020|January 5, 2020|05-Jan-20|10:30|9:05 PM";
        for text in written.split('|') {
            assert!(looks_like_number_or_date(text), "{text}");
        }
    }

    #[test]
    fn codes_and_bands_are_not() {
        for text in "18-24|A12|12A|N14228|555-123-4567|level 7|10.0.0.1|e5|(0, 10]|May".split('|') {
            assert!(!looks_like_number_or_date(text), "{text}");
        }
    }
}
