//! Finds the day that a file or folder is named for.

use super::Day;

/// The first day in `name`, written year first: `orders_2024-01-31.csv`, `20240131093000.parquet`,
/// `2024_1_31` or `2024年1月31日`. An order such as `01-02-2024` is ambiguous, and is no day.
pub fn day_in_name(name: &str) -> Option<Day> {
    const YEARS: std::ops::RangeInclusive<i32> = 1900..=2199;
    let is_apart = |c: char| !c.is_ascii_digit();
    let pieces: Vec<_> = name.split(is_apart).collect();
    (0..pieces.len()).find_map(|at| {
        let (year, month, day) = match pieces[at..] {
            // A time of day may follow at once.
            [run, ..] if matches!(run.len(), 8 | 10 | 12 | 14) => {
                (&run[..4], &run[4..6], &run[6..8])
            }
            [year, month, day, ..] if month.len() <= 2 && day.len() <= 2 => (year, month, day),
            _ => return None,
        };
        let year = year.parse().ok().filter(|year| YEARS.contains(year))?;
        Day::from_ymd(year, month.parse().ok()?, day.parse().ok()?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_found_among_other_numbers() {
        for name in [
            "2024-01-31",
            "dt=20240131",
            "shop7_2024_01_31_v2.csv",
            "12345678-20240131093000.parquet",
            "客户2024年1月31日.csv",
        ] {
            assert_eq!(day_in_name(name), Day::from_ymd(2024, 1, 31), "{name}");
        }
    }

    #[test]
    fn what_is_not_surely_a_day_is_none() {
        for name in [
            "01-02-2024.csv",
            "2024-01.csv",
            "2024-02-30",
            "202401311",
            "latest.csv",
        ] {
            assert_eq!(day_in_name(name), None, "{name}");
        }
    }
}
