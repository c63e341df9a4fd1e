//! Averaging periods and verdicts against a norm. No I/O and no clock.
