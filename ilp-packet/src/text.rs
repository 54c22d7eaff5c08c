use core::fmt::{self, Write};

/// Displays text from a peer with its control characters escaped, so that it is safe in a log
/// or on a terminal.
///
/// ```
/// assert_eq!(ilpv4_packet::Printable("a\u{1b}[2J").to_string(), r"a\u{1b}[2J");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for c in self.0.chars() {
            // Separators and bidirectional overrides rearrange a line as control codes do.
            let rearranges = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || rearranges {
                write!(f, "{}", c.escape_default())?;
            } else {
                f.write_char(c)?;
            }
        }
        Ok(())
    }
}
