//! What one line of a program's output may hold.

pub(super) const MAX_BYTES: usize = 32 << 20;
/// Once parsed, a value takes about 32 bytes, and an object twenty times that.
const MAX_WEIGHT: usize = 2_000_000;
const CONTAINER_WEIGHT: usize = 20;

/// Whether parsing it could take many times its length in memory.
pub(super) fn is_too_intricate(line: &[u8]) -> bool {
    let (mut bytes, mut is_text, mut weight) = (line.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match (byte, is_text) {
            (b'"', _) => is_text = !is_text,
            (b'\\', true) => drop(bytes.next()),
            (b'{' | b'[', false) => weight += CONTAINER_WEIGHT,
            (b',', false) => weight += 1,
            _ => {}
        }
    }
    weight > MAX_WEIGHT
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_count_only_outside_a_text() {
        let many = "{},".repeat(100_000);
        assert!(!is_too_intricate(format!(r#"["\"{many}"]"#).as_bytes()));
        assert!(is_too_intricate(format!(r#"["\\",{many}0]"#).as_bytes()));
    }
}
