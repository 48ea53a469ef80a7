//! A broker that only counts and confirms.
