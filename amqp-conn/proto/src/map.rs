use std::collections::HashMap;

/// For keys that the session makes itself. With a fixed seed, a simulation runs the same way twice.
pub(crate) type Map<K, V> = HashMap<K, V, foldhash::fast::FixedState>;
